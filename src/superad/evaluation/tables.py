"""Tables of figures over categories."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from superad.reports.html import percent
from superad.support.atomic import write_file

Figures: TypeAlias = dict[str, Any]
Column: TypeAlias = Callable[[Figures], float | None]

_RATES = ("recall", "false_reject_rate")
COLUMNS: dict[str, Column] = {
    "Image AUROC": lambda figures: figures["image_auroc"],
    "Recall": lambda figures: figures["recall"]["value"],
    "False rejects": lambda figures: figures["false_reject_rate"]["value"],
    "AU-PRO 0.05": lambda figures: figures["au_pro_005"],
    "SegF1": lambda figures: figures["seg_f1"],
    "Best F1 (labels)": lambda figures: figures["best_f1"],
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def markdown(self) -> str:
        rows = [self.header, ["---"] * len(self.header), *self.rows]
        lines = "\n".join(f"| {' | '.join(map(_escape, row))} |" for row in rows)
        return f"## {self.title}\n\n{lines}\n\n{self.note}".rstrip() + "\n"


@dataclass(frozen=True)
class Results:
    """What a run over categories has to say."""

    data: dict[str, Any]
    tables: list[Table]
    errors: list[str]

    def write(self, folder: Path) -> None:
        write_file(folder / "results.json", json.dumps(self.data, indent=1))
        write_file(folder / "results.md", "\n".join(table.markdown() for table in self.tables))


def mean(values: Sequence[float | None]) -> float | None:
    """The mean of those that are known."""
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def means(categories: Sequence[Figures]) -> Figures:
    plain = ("image_auroc", "mean_recall", "au_pro_005", "pixel_auroc_005", "seg_f1", "best_f1")
    figures: Figures = {name: mean([each[name] for each in categories]) for name in plain}
    for name in _RATES:
        figures[name] = {"value": mean([each[name]["value"] for each in categories])}
    return figures


def over_seeds(runs: Sequence[Figures]) -> Figures:
    """The means of one category's runs. Counts and intervals stay those of the first."""
    averaged = means(runs)
    return averaged | {name: runs[0][name] | averaged[name] for name in _RATES}


def pooled_rate(categories: Sequence[Figures], name: str) -> float | None:
    rates = [each[name] for each in categories if each[name]["total"]]
    return (
        sum(r["value"] * r["total"] for r in rates) / sum(r["total"] for r in rates)
        if rates
        else None
    )


def figure_table(
    title: str, categories: dict[str, Figures], columns: dict[str, Column], note: str = ""
) -> Table:
    """A row for each category and one for their mean, in per cent."""
    values = {name: [get(each) for get in columns.values()] for name, each in categories.items()}
    averages = [mean(column) for column in zip(*values.values(), strict=True)]
    rows = [[name, *map(percent, row)] for name, row in (*values.items(), ("Mean", averages))]
    if any(None in row for row in values.values()):
        note = f"{note} A mean leaves out the categories that lack its figure.".strip()
    return Table(title, ["Category", *columns], rows, note)


def kind_table(confusion: dict[str, Figures]) -> Table:
    """The misses of each kind and, if the model names any, what it took the others for."""
    named = sorted({name for row in confusion.values() for name in row["named"]})
    header = ["Kind of defect", "Parts", "Missed", *(f"Named {name}" for name in named)]
    rows = []
    for kind, row in sorted(confusion.items()):
        parts = row["missed"] + row["unknown"] + sum(row["named"].values())
        counts = [parts, row["missed"], *(row["named"].get(name, 0) for name in named)]
        rows.append([kind, *map(str, [*counts, row["unknown"]] if named else counts)])
    return Table("Kinds", [*header, "Unknown"] if named else header, rows)


def lighting_tables(categories: dict[str, Figures]) -> list[Table]:
    """One table of means by lighting, if the file names state any."""
    lights = sorted({light for each in categories.values() for light in each["by_lighting"]})
    rows = []
    for light in lights:
        lit = [c["by_lighting"][light] for c in categories.values() if light in c["by_lighting"]]
        rows.append([light, str(len(lit)), *(percent(get(means(lit))) for get in COLUMNS.values())])
    return [Table("By lighting", ["Lighting", "Categories", *COLUMNS], rows)] if rows else []


def _escape(cell: str) -> str:
    return "".join(f"\\{each}" if each in "\\|<[*`" else each for each in cell)

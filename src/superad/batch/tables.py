"""The files of a result folder: results.jsonl, results.csv, and the journal behind both."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from superad.batch.job import Record
from superad.reports.spreadsheet import csv_lines
from superad.support.atomic import replacing

JOURNAL, LINES, TABLE = ".journal.jsonl", "results.jsonl", "results.csv"
PAGE = "ranking.html"
_COLUMNS = ("image", "verdict", "reason", "score", "threshold", "regions", "area", "error")
_NAMES = ("kind", "zone")


def json_line(value: Record) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n"


def write_lines(path: Path, lines: Iterable[bytes]) -> None:
    with replacing(path) as file:
        file.writelines(lines)


def read_journal(folder: Path) -> Iterator[Record]:
    """Each entry has an image's absolute `file`, the `key` of its inputs, and its `record`."""
    with (folder / JOURNAL).open("rb") as file:
        for line in file:
            with suppress(ValueError):  # The line that a kill cut short.
                yield json.loads(line)


def write_table(
    folder: Path, records: Iterable[Record], pictures: Sequence[str], decimal_comma: bool
) -> None:
    header = [*_COLUMNS, "warnings", *pictures, *_NAMES]
    rows = ([row.get(name) for name in header] for row in map(_flatten, records))
    write_lines(folder / TABLE, csv_lines(header, rows, decimal_comma))


def _flatten(record: Record) -> Record:
    regions = record["regions"]
    area = sum(region["area"] for region in regions)
    names = {key: "; ".join(dict.fromkeys(x[key] for x in regions if x.get(key))) for key in _NAMES}
    return (
        record
        | names
        | {
            "regions": len(regions),
            "area": area,
            "warnings": " ".join(record["warnings"]),
        }
    )

"""Fit and evaluate over any folder of categories."""

from collections.abc import Callable, Sequence
from pathlib import Path

from superad.errors import SettingsError
from superad.evaluation.benchmarks.runner import Runner, Task
from superad.evaluation.datasets import read_categories
from superad.evaluation.tables import (
    COLUMNS,
    Column,
    Results,
    figure_table,
    lighting_tables,
    means,
    pooled_rate,
)
from superad.imaging.labels.names import USUAL_NAMES, FolderNames
from superad.model.presets import PRESETS
from superad.reports.html import percent
from superad.settings import Runtime, Settings
from superad.support.progress import Progress

LABELS_NOTE = "Only Best F1 chooses its threshold with labels. The others use good images alone."
_UNDER_CHANGE: dict[str, tuple[str, Column]] = {
    "relit": ("Relit, rejected", lambda each: each["relit"]["false_reject_rate"]["value"]),
    "moved": ("Moved, rejected", lambda each: each["moved"]["false_reject_rate"]["value"]),
    "recoloured": (
        "Recoloured, rejected",
        lambda each: each["recoloured"]["false_reject_rate"]["value"],
    ),
}


def run_benchmark(
    root: Path,
    output: Path,
    names: list[str] | None,
    settings: Settings,
    runtime: Runtime,
    roi: Path | None = None,
    changes: Sequence[str] = (),
    progress: Progress | None = None,
    folders: FolderNames = USUAL_NAMES,
    announce: Callable[..., None] | None = None,
    seeds: int = 1,
) -> Results:
    """`announce` is given each folder's role and count, before the work starts."""
    if seeds < 1:
        raise SettingsError("--seeds must be at least 1.")
    seeds = seeds if PRESETS[settings.recipe].sampling else 1  # Such a bank is no random draw.
    tasks = [Task(category, settings) for category in read_categories(root, names, folders)]
    if announce:
        announce(*(line for task in tasks for line in task.category.lines))
    runner = Runner(tasks, output, runtime, roi, changes, progress, seeds)
    categories = {task.category.name: runner.run(task)[1] for task in tasks}
    pooled = pooled_rate([*categories.values()], "false_reject_rate")
    note = f"Of all good parts together, {percent(pooled)}% were rejected. {LABELS_NOTE}"
    title = f"The {settings.recipe} recipe" + f", as a mean of {seeds} bank seeds" * (seeds > 1)
    tables = [figure_table(title, categories, COLUMNS, note)]
    if changes:
        columns = dict(_UNDER_CHANGE[change] for change in changes)
        tables.append(figure_table("Good parts after a change", categories, columns))
    if "relit" in changes:
        changed = {name: figures["relit"] for name, figures in categories.items()}
        tables.append(figure_table("With the test images relit", changed, COLUMNS))
    data = {
        "recipe": settings.recipe,
        "mean": means([*categories.values()]),
        "pooled_false_reject_rate": pooled,
        "seeds": seeds,
        "categories": categories,
    }
    errors = [error for figures in categories.values() for error in figures["errors"]]
    results = Results(data, tables + lighting_tables(categories), errors)
    results.write(output)
    return results

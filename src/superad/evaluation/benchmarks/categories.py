"""Fit and evaluate over any folder of categories."""

from collections.abc import Callable
from pathlib import Path

from superad.evaluation.benchmarks.runner import Runner, Task
from superad.evaluation.datasets import read_categories
from superad.evaluation.tables import COLUMNS, Results, figure_table, lighting_tables, means
from superad.imaging.labels.names import USUAL_NAMES, FolderNames
from superad.settings import Runtime, Settings
from superad.support.progress import Progress

LABELS_NOTE = "Only Best F1 chooses its threshold with labels. The others use good images alone."


def run_benchmark(
    root: Path,
    output: Path,
    names: list[str] | None,
    settings: Settings,
    runtime: Runtime,
    roi: Path | None = None,
    relit: bool = False,
    progress: Progress | None = None,
    folders: FolderNames = USUAL_NAMES,
    announce: Callable[..., None] | None = None,
) -> Results:
    """`announce` is given each folder's role and count, before the work starts."""
    tasks = [Task(category, settings) for category in read_categories(root, names, folders)]
    if announce:
        announce(*(line for task in tasks for line in task.category.lines))
    runner = Runner(tasks, output, runtime, roi, relit, progress)
    categories = {task.category.name: runner.run(task)[1] for task in tasks}
    tables = [figure_table(f"The {settings.recipe} recipe", categories, COLUMNS, LABELS_NOTE)]
    if relit:
        changed = {name: figures["relit"] for name, figures in categories.items()}
        tables.append(figure_table("With the test images relit", changed, COLUMNS))
    data = {
        "recipe": settings.recipe,
        "mean": means([*categories.values()]),
        "categories": categories,
    }
    errors = [error for figures in categories.values() for error in figures["errors"]]
    results = Results(data, tables + lighting_tables(categories), errors)
    results.write(output)
    return results

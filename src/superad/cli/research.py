"""Commands that run benchmarks."""

from pathlib import Path
from typing import TYPE_CHECKING

from superad.cli.options import (
    DEFAULT_FOLDERS,
    DEFAULT_RUNTIME,
    DEFAULT_SETTINGS,
    FolderFlags,
    OutputFolder,
    Roi,
    RuntimeFlags,
    SettingsFlags,
    Switch,
)
from superad.cli.terminal import complain, say, show_table, showing_progress

if TYPE_CHECKING:
    from superad.evaluation.tables import Results

PROBLEMS_SHOWN = 20


def benchmark(
    root: Path,
    /,
    *,
    output: OutputFolder,
    category: list[str] | None = None,
    seeds: int = 3,
    relight: Switch = False,
    move: Switch = False,
    recolour: Switch = False,
    roi: Roi = None,
    folders: FolderFlags = DEFAULT_FOLDERS,
    settings: SettingsFlags = DEFAULT_SETTINGS,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> int:
    """Fit and evaluate every category of a data set, such as MVTec AD, MVTec LOCO or VisA.

    Args:
        root: The folder that holds the categories.
        category: Only this category. May be repeated.
        seeds: How many random draws of the bank the figures are a mean of.
        relight: Also evaluate with the test images under seeded changes of lighting.
        move: Also inspect the good test images shifted by up to 5% or turned by 5°.
        recolour: Also inspect the good test images with the part in a wrong colour or shade.
    """
    from superad.evaluation.benchmarks.categories import run_benchmark

    wanted = {"relit": relight, "moved": move, "recoloured": recolour}
    changes = [name for name, is_wanted in wanted.items() if is_wanted]
    with showing_progress() as progress:
        results = run_benchmark(
            root, output, category, settings, runtime, roi, changes, progress, folders, say, seeds
        )
    return _show(results, output)


def mvtec_ad2(
    root: Path,
    /,
    *,
    output: OutputFolder,
    category: list[str] | None = None,
    roi: Roi = None,
    settings: SettingsFlags = DEFAULT_SETTINGS,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> int:
    """Run the MVTec AD 2 benchmark and write a submission.

    Args:
        root: The folder that holds can, fabric and the other categories.
        category: Only this category. May be repeated.
    """
    from superad.evaluation.benchmarks.mvtec_ad2 import run_mvtec_ad2

    with showing_progress() as progress:
        results = run_mvtec_ad2(root, output, category, settings, runtime, roi, progress)
    code = _show(results, output)
    _show_problems(output / "submission.tar.gz", results.data["submission"]["problems"])
    return code


def check_submission(archive: Path, /) -> int:
    """Check an archive against the contract of the MVTec AD 2 server.

    Args:
        archive: A NAME.tar.gz file.
    """
    from superad.evaluation.benchmarks.submission import check_submission

    problems = check_submission(archive)
    _show_problems(archive, problems)
    return int(bool(problems))


def _show(results: "Results", output: Path) -> int:
    complain(*results.errors)
    for table in results.tables:
        show_table(table.title, table.header, table.rows)
        say(*filter(None, [table.note]))
    say("", f"Wrote {output / 'results.json'}, and a report in each category's folder.")
    return int(bool(results.errors))


def _show_problems(archive: Path, problems: list[str]) -> None:
    if not problems:
        say(f"{archive} keeps the server's contract.")
        return
    say(f"The server will not accept {archive}:", *(f"  {p}" for p in problems[:PROBLEMS_SHOWN]))
    if len(problems) > PROBLEMS_SHOWN:
        say(f"  And {len(problems) - PROBLEMS_SHOWN} more.")

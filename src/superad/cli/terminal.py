"""What reaches the terminal. File names are shown as text, never as markup or control codes."""

import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from superad.support.progress import Progress

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_LOG_SECONDS = 15


def printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    escaped = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def say(*lines: str) -> None:
    sys.stdout.writelines(f"{printable(line)}\n" for line in lines)
    sys.stdout.flush()


def complain(*lines: str) -> None:
    sys.stderr.writelines(f"{printable(line)}\n" for line in lines)


def show_table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[str]], ends_in_text: bool = False
) -> None:
    """Columns are never cut to the terminal's width, which would hide figures."""
    table = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    say("", title)
    if ends_in_text:
        widths[-1] = 0
    for name, *cells in table:
        say("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Bars with the time left on a terminal, and a line now and then in a log."""
    if not sys.stderr.isatty():
        yield _log_progress()
        return
    from rich import console, progress

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        speed_estimate_period=3600,
    )
    tasks: dict[str, progress.TaskID] = {}

    def update(step: str, done: int, total: int) -> None:
        if step not in tasks:
            tasks[step] = bars.add_task(printable(step))
        bars.update(tasks[step], completed=done, total=total, visible=done < total)

    with bars:
        yield update


def _log_progress() -> Progress:
    started: dict[str, tuple[float, int]] = {}
    logged: dict[str, float] = {}

    def update(step: str, done: int, total: int) -> None:
        now = time.monotonic()
        start, first = started.setdefault(step, (now, done))
        if done > first and now - logged.setdefault(step, start) > _LOG_SECONDS:
            logged[step] = now
            left = timedelta(seconds=round((now - start) * (total - done) / (done - first)))
            complain(f"{step}: {done} of {total}, about {left} left")

    return update

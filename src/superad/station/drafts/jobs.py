"""Long work on a draft, one job at a time. It goes on when the page is closed."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from superad.errors import LessonError, SuperADError
from superad.station.drafts.schemas import Job
from superad.station.drafts.shelf import Shelf

_log = logging.getLogger(__name__)
_ENDING_SECONDS = 10


class Cancelled(SuperADError):
    """Ends a job from within its progress function."""


class Run:
    def __init__(self, draft: int, kind: Literal["fit", "check"]) -> None:
        self.draft, self.job = draft, Job(kind=kind)
        self.cancelled, self.ended = threading.Event(), threading.Event()
        self.problem: str | None = None
        self.on_cancel: Callable[[], object] = lambda: None

    def progress(self, step: str, done: int = 0, total: int = 0) -> None:
        if self.cancelled.is_set():
            raise Cancelled(f"The {self.job.kind} was cancelled.")
        self.job = Job(kind=self.job.kind, step=step, done=done, total=total)


class Jobs:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf, self._lock = shelf, threading.Lock()
        self.last: Run | None = None
        """It knows its problem even if the disk was too full to store that."""

    def start(self, run: Run, work: Callable[[Run], None]) -> None:
        with self._lock:
            if (last := self.last) and not last.ended.is_set():
                busy = f"The {last.job.kind} of {self._shelf.get(last.draft).product} is running."
                raise LessonError(f"{busy} Wait for it, or cancel it.")
            # This is what stays if the station is killed.
            problem = f"The station stopped during the {run.job.kind}. Start it again."
            self._shelf.update(run.draft, problem=problem)
            self.last = run
            threading.Thread(target=self._run, args=(run, work), name="draft", daemon=True).start()

    def cancel(self, draft: int | None = None) -> None:
        """Without a draft, whichever job is running."""
        if (run := self.last) and draft in (None, run.draft):
            run.cancelled.set()
            run.on_cancel()
            run.ended.wait(_ENDING_SECONDS)

    def forget_problem(self, draft: int) -> bool:
        """False while a job of that draft is running."""
        if not ((run := self.last) and run.draft == draft):
            return True
        if has_ended := run.ended.is_set():
            run.problem = None
        return has_ended

    def _run(self, run: Run, work: Callable[[Run], None]) -> None:
        try:
            work(run)
        except (SuperADError, OSError) as error:
            run.problem = str(error)
        except Exception as error:  # A device or the memory can fail in any way.
            _log.exception("The %s of a draft failed.", run.job.kind)
            run.problem = f"The {run.job.kind} failed: {error!r}."
        with suppress(SuperADError, OSError):
            self._shelf.update(run.draft, problem=run.problem)
            self._shelf.tidy(run.draft)
        run.ended.set()

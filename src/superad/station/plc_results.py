"""Which result the PLC sees. Nothing here runs on a timer: it is worked out at each request."""

import threading
import time
from collections import deque
from dataclasses import dataclass

from superad.station.parts import Part
from superad.station.schemas import Inspection

# When two results follow each other closely, the first stays until it is read, or for this long.
HOLD_SECONDS = 0.5
_MOST_WAITING = 64


@dataclass(frozen=True)
class Result:
    trigger: int = 0
    verdict: str | None = None
    reason: str | None = None
    cause: str | None = None
    score: float = 0
    threshold: float = 0
    record: int = 0
    part_id: str | None = None

    @classmethod
    def of(cls, found: Inspection) -> "Result":
        figures = (found.score or 0, found.threshold or 0, found.id, found.part_id)
        return cls(found.trigger or 0, found.verdict, found.reason, found.cause, *figures)


@dataclass(eq=False)
class _Awaited:
    part: Part
    decided: float | None = None


class Results:
    def __init__(self, shown: Result) -> None:
        self._shown, self._lock = shown, threading.Lock()
        self._awaited: deque[_Awaited] = deque()
        self._held_until, self._is_valid = 0.0, False

    def expect(self, part: Part) -> None:
        awaited = _Awaited(part)
        part.recorded.add_done_callback(lambda _: setattr(awaited, "decided", time.monotonic()))
        with self._lock:
            self._advance()
            # A number that is used again must not show the result of the earlier part.
            number = part.trigger or 0
            if self._shown.trigger == number:
                self._shown = Result()
            others = [each for each in self._awaited if not number or each.part.trigger != number]
            self._awaited, self._is_valid = deque([*others[-_MOST_WAITING:], awaited]), False

    def acknowledge(self) -> None:
        with self._lock:
            self._is_valid = False

    def current(self, is_read: bool) -> tuple[Result, bool]:
        """The result, and whether it is that of the latest trigger and not acknowledged yet."""
        with self._lock:
            self._advance()
            if is_read:
                self._held_until = 0
            return self._shown, self._is_valid

    def _advance(self) -> None:
        now = time.monotonic()
        while self._awaited and now >= self._held_until:
            if not (result := _result_of(self._awaited[0].part)):
                return
            decided = self._awaited.popleft().decided or now
            self._shown, self._is_valid = result, not self._awaited
            self._held_until = decided + HOLD_SECONDS if result.trigger else 0


def _result_of(part: Part) -> Result | None:
    if part.recorded.done() and not part.recorded.exception():
        return Result.of(part.recorded.result())
    if part.recorded.done() or part.has_expired:
        cause = "history" if part.recorded.done() and part.recorded.exception() else "deadline"
        return Result(part.trigger or 0, "error", cause=cause, part_id=part.part_id)
    return None

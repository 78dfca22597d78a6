"""An inspection that is about to be recorded, and the rule that makes one verdict of its views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from superad.prediction import Verdict, error_dict
from superad.station.schemas import Cause, Source


@dataclass(frozen=True)
class ViewEntry:
    name: str
    image: str
    model: str
    model_version: int
    result: dict[str, Any]
    """What `Prediction.to_dict` gives."""
    cause: Cause | None = None
    brightness: float | None = None
    sharpness: float | None = None

    @property
    def verdict(self) -> Verdict:
        verdict: Verdict = self.result["verdict"]
        return verdict

    @property
    def score(self) -> float | None:
        return self.result.get("score")

    @property
    def threshold(self) -> float | None:
        return self.result.get("threshold")

    def as_error(self, cause: Cause, message: str) -> "ViewEntry":
        return replace(self, result=error_dict(message), cause=cause)


@dataclass(frozen=True)
class Entry:
    product: str
    source: Source
    part_id: str | None
    trigger: int | None
    views: list[ViewEntry]
    watched: tuple[str, str | None] | None = None
    """For a file of the watched folder, the identities of the file and of its content."""

    @property
    def verdict(self) -> Verdict:
        return deciding(self.views).verdict


class _Judged(Protocol):
    @property
    def verdict(self) -> Verdict: ...
    @property
    def cause(self) -> Cause | None: ...
    @property
    def score(self) -> float | None: ...
    @property
    def threshold(self) -> float | None: ...


Judged = TypeVar("Judged", bound=_Judged)


def deciding(views: Sequence[Judged]) -> Judged:
    """The worst view, so that a part passes only if every view does.

    A defect says more than a view that an upload left out, and less than any other error.
    """

    def severity(view: Judged) -> tuple[int, float]:
        rank = 1 if view.cause == "no_view" else {"pass": 0, "fail": 2, "error": 3}[view.verdict]
        return rank, (view.score or 0) / (view.threshold or 1)

    return max(views, key=severity)

"""Judge stored parts again, to see what another model would have made of them."""

import json
from collections.abc import Iterator
from functools import lru_cache

from superad.detector import Detector
from superad.errors import ImageError
from superad.prediction import Verdict
from superad.station.history import History
from superad.station.schemas import Outcome, Replayed
from superad.station.store import ModelStore, Served
from superad.support.progress import Progress, track

_LATEST = """
SELECT views.*, part_id FROM views INDEXED BY by_model
JOIN pictures ON pictures.view = views.id JOIN inspections ON inspections.id = inspection
WHERE model = ? AND views.verdict = ? AND inspection > ? ORDER BY inspection DESC LIMIT ?
"""
# Older parts have mostly lost their pictures, and looking for the few that have not is slow.
_SEARCHED = 50_000
_MOST_INSPECTED_AGAIN = 50


def outcome_of(detector: Detector, content: bytes) -> Outcome:
    try:
        found = detector.predict(content)
    except ImageError as error:
        return Outcome(verdict="error", reason=None, score=None, error=str(error))
    limit = detector.passes_from(found)
    return Outcome(verdict=found.verdict, reason=found.reason, score=found.score, passes_from=limit)


class RecentOutcomes:
    """What a model that is live makes of its latest parts, whichever version inspected them."""

    def __init__(self, history: History, store: ModelStore) -> None:
        self._history, self._store = history, store
        self._again = lru_cache(4 * _MOST_INSPECTED_AGAIN)(self._inspect)

    def of(self, live: Served, count: int) -> list[Outcome]:
        """They end at the first part that would have to be inspected again and cannot be."""
        versions = self._store.since_the_fit(live.name)
        scored = next(n for n, each in enumerate(versions) if each["action"] != "threshold")
        alike = [each["id"] for each in versions[: scored + 1]]  # These give the same scores.
        outcomes, inspected = list[Outcome](), 0
        for row in reversed(self._history.recent(live.name, count)):
            if row["model_version"] in alike and not live.detector.model.has_min_area:
                outcomes.append(Outcome.model_validate(json.loads(row["details"]) | dict(row)))
                continue
            inspected += 1
            if inspected > _MOST_INSPECTED_AGAIN:
                break
            if (outcome := self._again(live.name, live.version, row["id"])) is None:
                break
            outcomes.append(outcome)
        return outcomes

    def _inspect(self, model: str, version: int, view: int) -> Outcome | None:
        pictures, live = self._history.pictures.get(view), self._store.served[model]
        if not pictures or live.version != version:
            return None
        return outcome_of(live.detector, pictures.original)


def replay(
    history: History,
    live: Served,
    other: Detector,
    counts: dict[Verdict, int],
    progress: Progress | None = None,
) -> Iterator[Replayed]:
    """The latest views with each verdict whose pictures are kept, the newest first."""
    oldest = history.latest - _SEARCHED
    rows = [
        row
        for verdict, most in counts.items()
        for row in history.database.rows(_LATEST, live.name, verdict, oldest, most)
    ]
    for row in track(sorted(rows, key=lambda row: -row["id"]), "Replaying recent parts", progress):
        if not (pictures := history.pictures.get(row["id"])):
            continue
        before = Outcome(**row)
        if row["model_version"] != live.version:
            before = outcome_of(live.detector, pictures.original)
        after = outcome_of(other, pictures.original)
        yield Replayed(**row, view=row["name"], before=before, after=after)

"""Judge stored parts again, to see what another model would have made of them."""

from collections.abc import Iterator

from superad.detector import Detector
from superad.errors import ImageError
from superad.prediction import Verdict
from superad.station.history import History
from superad.station.schemas import Outcome, Replayed
from superad.station.store import Served
from superad.support.progress import Progress, track

_LATEST = """
SELECT views.*, part_id FROM views INDEXED BY by_model
JOIN pictures ON pictures.view = views.id JOIN inspections ON inspections.id = inspection
WHERE model = ? AND views.verdict = ? AND inspection > ? ORDER BY inspection DESC LIMIT ?
"""
# Older parts have mostly lost their pictures, and looking for the few that have not is slow.
_SEARCHED = 50_000


def outcome_of(detector: Detector, content: bytes) -> Outcome:
    try:
        found = detector.predict(content)
    except ImageError as error:
        return Outcome(verdict="error", reason=None, score=None, error=str(error))
    limit = detector.passes_from(found)
    return Outcome(verdict=found.verdict, reason=found.reason, score=found.score, passes_from=limit)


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

"""What a screen may show now. A verdict stands only while nothing has happened since."""

from datetime import UTC, datetime
from functools import lru_cache

from superad.errors import OutputError
from superad.station.equipment import Equipment
from superad.station.pipeline import Pipeline
from superad.station.schemas import Inspection, Showing, Status
from superad.station.station import Station

# The verdict before stays for this long while the next part is inspected, so that it can be read.
INSPECTING_SECONDS = 1.0
# After this long, the part that passed is hardly still the one at the station.
FRESH_SECONDS = 30.0


class Watch:
    def __init__(self, station: Station, pipeline: Pipeline, equipment: Equipment) -> None:
        self._station, self._pipeline, self._equipment = station, pipeline, equipment
        self._waiting = lru_cache(1)(lambda *_: station.history.waiting())

    def status(self) -> Status:
        history, monitor = self._station.history, self._station.monitor
        faults = monitor.faults() + ["Another program has locked the history."] * (
            history.database.is_locked()
        )
        part, changes, to_review = None, 0, 0
        # This is read before the part, so that it cannot vouch for a part older than it knows of.
        lapse, age = monitor.lapse.reason, monitor.lapse.seconds_since_a_verdict
        try:
            part, changes = history.get(history.latest), self._station.logbook.latest()
            to_review = self._waiting(history.latest, changes)
        except OutputError as error:
            faults.append(str(error))
        if part and age is None:
            age = (datetime.now(UTC) - datetime.fromisoformat(part.time)).total_seconds()
        if faults:
            monitor.lapse.note_fault()
        showing, message = self._showing(part, faults, lapse, age or 0)
        return Status(
            showing=showing,
            message=message,
            part=part,
            age_seconds=age,
            warnings=monitor.health().warnings,
            line=self._equipment.state(),
            to_review=to_review,
            changes=changes,
        )

    def _showing(
        self,
        part: Inspection | None,
        faults: list[str],
        lapse: tuple[Showing, str] | None,
        age: float,
    ) -> tuple[Showing, str | None]:
        if faults:
            return "fault", " ".join(faults)
        if self._pipeline.longest_wait > INSPECTING_SECONDS and age > INSPECTING_SECONDS:
            return "inspecting", "The next part has no verdict yet."
        if lapse or not part:
            return lapse or ("waiting", "No part has been inspected yet.")
        if part.product != self._station.store.active.name:
            return "waiting", f"The last part was inspected as {part.product}."
        if part.verdict == "pass" and age > FRESH_SECONDS:
            return "waiting", "No part has come for a while."
        return "verdict", None

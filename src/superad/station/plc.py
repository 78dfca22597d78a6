"""What the registers mean: writes become triggers and changeovers, and reads show the station."""

import asyncio
import time
from contextlib import suppress

from superad.errors import SuperADError
from superad.line import registers
from superad.line.registers import Control, Holding, Input, Status
from superad.station.logbook import Author
from superad.station.parts import Part
from superad.station.pipeline import Pipeline
from superad.station.plc_results import Result, Results
from superad.station.schemas import Inspection
from superad.station.station import Station
from superad.station.triggers import Triggers

BEATS_PER_SECOND = 20
# A trigger is confirmed once it would outlive a crash, unless the disk takes longer than this.
_NOTING_SECONDS = 0.05
_VERDICT_BITS = {"pass": Status.PASS, "fail": Status.FAIL, "error": Status.ERROR}
_WORD = 2**16


class Plc:
    def __init__(
        self,
        station: Station,
        pipeline: Pipeline,
        triggers: Triggers,
        interrupted: Inspection | None,
    ) -> None:
        self._station, self._pipeline, self._triggers = station, pipeline, triggers
        self.holding = [0] * registers.REGISTERS
        # A PLC may write its last number again after our restart. That part has gone by.
        self.holding[Holding.TRIGGER] = station.history.database.note("last trigger") or 0
        self.last_request: float | None = None
        is_awaited = interrupted and interrupted.trigger
        self._results = Results(Result.of(interrupted) if interrupted and is_awaited else Result())
        self._heartbeat = 0
        triggers.on_part = self._on_part

    async def write(self, address: int, values: list[int]) -> bool:
        """The job and the part id take effect before a trigger in the same request."""
        self.last_request = time.monotonic()
        before, now = self.holding, self.holding.copy()
        now[address : address + len(values)] = values
        rising = now[Holding.CONTROL] & ~before[Holding.CONTROL]
        number = now[Holding.TRIGGER] if now[Holding.TRIGGER] != before[Holding.TRIGGER] else 0
        if address <= Holding.JOB < address + len(values):
            self._choose(now[Holding.JOB])
        if rising & Control.ACKNOWLEDGE:
            self._results.acknowledge()
        part = None
        if number or rising & Control.TRIGGER:
            part_id = registers.text_of(now[Holding.PART_ID :])
            try:
                part = self._triggers.fire("plc", part_id, number or None)
            except SuperADError:
                return False
        self.holding = now
        if part:
            await asyncio.wait([asyncio.wrap_future(part.noted)], timeout=_NOTING_SECONDS)
        return True

    def inputs(self, wanted: range) -> list[int]:
        self.last_request = time.monotonic()
        # Busy is read first, so that it is never seen to have ended without its result.
        status = self._status()
        result, is_valid = self._results.current(is_read=Input.VERDICT in wanted)
        if is_valid and result.verdict:
            status |= Status.RESULT_VALID | _VERDICT_BITS[result.verdict]
            status = status & ~Status.BUSY | Status.READY * self._triggers.is_ready
        if not self._pipeline.has_hung:
            self._heartbeat = int(time.monotonic() * BEATS_PER_SECOND)
        counts = self._triggers.counts
        counted = [counts[each] for each in ("triggers", "pass", "fail", "error", "overruns")]
        return [
            status,
            result.trigger,
            registers.VERDICTS.get(result.verdict or "", 0),
            self._heartbeat % _WORD,
            self._station.store.active.job,
            registers.reason_code(result.verdict or "", result.reason, result.cause),
            round(min(1000 * result.score / (result.threshold or 1), 2**15 - 1)),
            *(count % _WORD for count in counted),
            *registers.words("If", result.record % _WORD**2, result.score),
            *registers.text_words(result.part_id),
        ]

    def _status(self) -> int:
        triggers = self._triggers
        bits = {
            Status.ONLINE: triggers.is_online,
            Status.READY: triggers.is_ready,
            Status.BUSY: triggers.is_busy,
            Status.FAULT: self._station.monitor.faults(),
            Status.OVERRUN: triggers.has_overrun,
            Status.TRIGGER_SEEN: self.holding[Holding.CONTROL] & Control.TRIGGER,
        }
        return sum(bit for bit, is_set in bits.items() if is_set)

    def _choose(self, job: int) -> None:
        """Until the wanted job is active, that is a fault and every trigger is an error."""
        store = self._station.store
        wanted = next((each for each in store.products.values() if each.job == job), store.active)
        if wanted is not store.active:
            with suppress(SuperADError):
                self._station.change_over(wanted, Author("plc"))
        self._triggers.wanted_job = job

    def _on_part(self, part: Part) -> None:
        if part.source != "api":  # The PLC must not take a part from the page for its own.
            self._results.expect(part)

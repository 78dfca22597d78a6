"""Start and stop the cameras, the PLC's server and the link to the broker, in a safe order."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TYPE_CHECKING

from superad.errors import OutputError
from superad.line.cameras.camera import Camera
from superad.line.cameras.replay import Position
from superad.line.plan import CameraPlan, Line
from superad.station.database import set_note
from superad.station.pipeline import Pipeline
from superad.station.plc import Plc
from superad.station.schemas import CameraState, LineState, PlcState
from superad.station.station import Station
from superad.station.triggers import Triggers

if TYPE_CHECKING:
    from superad.station.publishing import Publisher

_FIRST_CONNECTION_SECONDS = 10
_POSITIONS = "positions"
# At a stop, the PLC gets this long to read the last result.
_LAST_READ_SECONDS = 0.25


class Equipment:
    def __init__(self, station: Station, pipeline: Pipeline, line: Line, queue: int) -> None:
        self._station, self._pipeline, self._line = station, pipeline, line
        self.publisher: Publisher | None = None
        self.plc_address: str | None = None
        if line.mqtt:
            from superad.station import publishing

            self.publisher = publisher = publishing.Publisher(station, line.mqtt)
            pipeline.outputs.append(lambda _: publisher.news.set())
        self.interrupted = station.history.recover()
        """The part that was being inspected when the last run ended abruptly."""
        self._played = station.history.database.note(_POSITIONS) or {}
        self.cameras = {plan.name: self._camera(plan) for plan in line.cameras}
        pipeline.notes[_POSITIONS] = self._positions
        self.triggers = Triggers(station, pipeline, self.cameras, queue)
        self._plc = line.modbus and Plc(station, pipeline, self.triggers, self.interrupted)
        station.monitor.fault_probes.append(self._faults)

    @contextmanager
    def running(self) -> Iterator[None]:
        """At the end, accepted parts are finished while the cameras and the outputs still work."""
        with ExitStack() as stack:
            for device in (self.publisher, *self.cameras.values()):
                if device:
                    stack.enter_context(device.running())
            give_up = time.monotonic() + _FIRST_CONNECTION_SECONDS
            for camera in self.cameras.values():
                camera.has_tried.wait(give_up - time.monotonic())
            self._note_positions()
            stack.callback(self._note_positions)
            self.triggers.is_online = True
            if self._plc and (plan := self._line.modbus):
                from superad.line.modbus import serving

                port = stack.enter_context(serving(plan, self._plc))
                self.plc_address = f"{plan.address[0]}:{port}"
                stack.callback(time.sleep, _LAST_READ_SECONDS)
            stack.enter_context(closing(self._pipeline))
            stack.callback(self.triggers.go_offline)
            yield

    def state(self) -> LineState:
        product, deadline, plc = self._station.store.active, self._line.deadline_seconds, None
        if self._plc and self.plc_address:
            heard = self._plc.last_request
            silence = None if heard is None else time.monotonic() - heard
            plc = PlcState(address=self.plc_address, silent_seconds=silence)
        return LineState(
            product=product.name,
            job=product.job,
            busy=self.triggers.is_busy,
            deadline_ms=round(deadline * 1000) if deadline else None,
            cameras=[
                CameraState(name=name, connected=camera.is_connected, problem=camera.fault)
                for name, camera in self.cameras.items()
            ],
            plc=plc,
            mqtt=self.publisher.state() if self.publisher else None,
        )

    def _faults(self) -> list[str]:
        product = self._station.store.active
        is_blind = bool(self._plc) and any(view.camera is None for view in product.views)
        return [f"{product.name} has no camera for the PLC to trigger. Choose one."] * is_blind

    def _camera(self, plan: CameraPlan) -> Camera:
        played = self._played.get(str(plan.source))
        product = self.interrupted and self._station.store.products.get(self.interrupted.product)
        missed = sum(view.camera == plan.name for view in product.views) if product else 0
        return Camera(plan, Position(*played) if played else None, missed)

    def _positions(self) -> dict[str, object]:
        now = {str(c.plan.source): c.position for c in self.cameras.values() if c.position}
        return {**self._played, **now}

    def _note_positions(self) -> None:
        with suppress(OutputError), self._station.history.database.transaction() as db:
            set_note(db, _POSITIONS, self._positions())

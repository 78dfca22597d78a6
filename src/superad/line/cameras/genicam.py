"""Industrial cameras, triggered by software, by their own line, or started for each frame."""

import time
from typing import Any

from superad.line.cameras import gentl
from superad.line.cameras.device import LATE_SECONDS
from superad.line.cameras.pixels import frame_of, parse_format
from superad.line.frames import CameraError, Frame, FrameError
from superad.line.plan import CameraPlan

_BUFFERS = 8
_FETCH_SECONDS, _CHECK_SECONDS = 0.02, 0.25
_INCOMPLETE = "A frame came incomplete. Check the cable, the packet size and the bandwidth."


class GenICam:
    def __init__(self, plan: CameraPlan) -> None:
        self._plan, self._trigger = plan, plan.trigger
        self._acquirer: Any = None
        self._frame_id: int | None = None
        self._checked = 0.0

    def open(self) -> None:
        self._acquirer = gentl.connect(str(self._plan.source).removeprefix("genicam:"))
        self._acquirer.num_buffers, self._frame_id = _BUFFERS, None
        has_trigger = hasattr(self._nodes, "TriggerMode")
        self._trigger = self._plan.trigger or ("software" if has_trigger else "free")
        for name, value in self._plan.features.items():
            self._set(name, value)
        self._set("AcquisitionMode", "Continuous")
        parse_format(self._nodes.PixelFormat.value)
        if "FrameStart" in getattr(getattr(self._nodes, "TriggerSelector", None), "symbolics", ()):
            self._set("TriggerSelector", "FrameStart")
        if self._trigger != "free":
            self._set("TriggerSource", "Software" if self._trigger == "software" else self._trigger)
            self._set("TriggerMode", "On")
            self._acquirer.start()
        elif has_trigger:
            self._set("TriggerMode", "Off")

    def take(self, since: float, until: float) -> Frame:
        if time.monotonic() > since + LATE_SECONDS:
            raise FrameError("It was still busy with the frame before.")
        if self._trigger == "free":
            self._acquirer.stop()  # This empties the buffers.
            self._acquirer.start()
        else:
            while stale := self._acquirer.try_fetch(timeout=0.0005):
                stale.queue()
            self._nodes.TriggerSoftware.execute()
        # This is no FrameError, because only a new connection keeps the frame from coming later.
        if not (frame := self._fetch(max(until - time.monotonic(), _FETCH_SECONDS))):
            raise CameraError("No frame came in time.")
        return frame

    def idle(self) -> Frame | None:
        if time.monotonic() > self._checked + _CHECK_SECONDS:
            self._checked = time.monotonic()
            self._nodes.Width.get_value(False, True)  # Past the cache, so that a lost camera shows.
        if self._trigger == "free":
            self._acquirer.stop()
        return self._fetch(_FETCH_SECONDS) if self._plan.has_own_trigger else None

    def close(self) -> None:
        acquirer, self._acquirer = self._acquirer, None
        if acquirer:
            gentl.disconnect(acquirer)

    @property
    def _nodes(self) -> Any:
        return self._acquirer.remote_device.node_map

    def _set(self, name: str, value: object) -> None:
        if (node := getattr(self._nodes, name, None)) is None:
            raise CameraError(f"It has no feature {name}.")
        try:
            if node.value != value:  # A feature that has only one value may refuse even that.
                node.value = value
        except Exception as error:
            choices = ", ".join(getattr(node, "symbolics", ()))
            cause = f"It offers {choices}." if choices else str(error)
            raise CameraError(f"{name} cannot be set to {value!r}. {cause}") from error

    def _fetch(self, seconds: float) -> Frame | None:
        started = time.time()  # The clock by which harvesters times out.
        if not (buffer := self._acquirer.try_fetch(timeout=seconds)):
            # harvesters drops a spoiled frame, and then returns nothing before its time is up.
            if time.time() - started < seconds:
                self._frame_id = None
                raise FrameError(_INCOMPLETE)
            return None
        try:
            if self._plan.has_own_trigger:
                self._require_no_gap(buffer.module.frame_id)
            image = buffer.payload.components[0]
            return frame_of(
                self._plan.name, image.data_format, image.data, image.height, image.width
            )
        finally:
            buffer.queue()

    def _require_no_gap(self, frame_id: int) -> None:
        """After a gap, nobody knows which of the parts that have gone by this frame shows."""
        last, self._frame_id = self._frame_id, frame_id
        if last is not None and frame_id > last + 1:
            raise FrameError(f"It has lost {frame_id - last - 1} of its frames.")

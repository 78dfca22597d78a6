"""A simulated line: drawn parts, cameras that are folders, and a PLC that speaks Modbus."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from superad.demo.defects import DEFECTS
from superad.demo.flange import Flange
from superad.imaging.drawing import encode_png
from superad.line import registers
from superad.line.registers import Holding, Input, Status
from superad.support.arrays import Pixels

SIZE, GOOD_IMAGES = 252, 30
PLAN = """\
# The simulated line. For a real one, put its cameras and its PLC's address here.
deadline_ms = 5000

[modbus]
listen = "127.0.0.1:0"

[[cameras]]
name = "above"
source = "cameras/above"

[[cameras]]
name = "below"
source = "cameras/below"

[[products]]
name = "steel flange"
job = 1
views = [
    { name = "top", camera = "above", model = "steel.superad" },
    { name = "bottom", camera = "below", model = "steel.superad" },
]

[[products]]
name = "brass flange"
job = 2
views = [{ name = "top", camera = "above", model = "brass.superad" }]
"""
METALS = {"steel": (1.0, 1.0, 1.0), "brass": (1.2, 0.98, 0.5)}
CAMERAS = ("above", "below")
_JOBS = {1: ("steel", CAMERAS), 2: ("brass", CAMERAS[:1])}
_WORDS = {code: word for word, code in (registers.REASONS | registers.CAUSES).items()}
_VERDICTS = {code: word for word, code in registers.VERDICTS.items()}


@dataclass(frozen=True)
class Step:
    job: int
    defect: str | None = None
    """It is drawn on the last view."""
    unplugged: str | None = None


STORY = (
    *(Step(1), Step(1), Step(1, "rust"), Step(1), Step(1, unplugged="below"), Step(1)),
    *(Step(1, "chip"), Step(2), Step(2, "dent"), Step(2), Step(2, "scratch"), Step(2)),
)


def draw(metal: str, seed: list[int], defect: str | None = None, size: int | None = None) -> Pixels:
    flange = Flange(np.random.default_rng(seed), size or SIZE)
    flange.colour *= METALS[metal]
    if defect:
        DEFECTS[defect](flange)
    return flange.photograph()


def good_images(metal: str) -> list[Pixels]:
    return [draw(metal, [0, index]) for index in range(GOOD_IMAGES)]


class SimulatedPlc:
    """It takes the steps that the manual gives. Whatever goes wrong, the part is rejected."""

    def __init__(self, address: str, poll_seconds: float = 0.005) -> None:
        host, _, port = address.rpartition(":")
        self._client = ModbusTcpClient(host, port=int(port), timeout=2, retries=0)
        self._poll_seconds, self._job = poll_seconds, 0

    def close(self) -> None:
        self._client.close()  # type: ignore[no-untyped-call]

    def read(self) -> list[int]:
        return [*self._client.read_input_registers(0, count=registers.REGISTERS).registers]

    def choose(self, job: int) -> None:
        self._job = job
        self._client.write_register(Holding.JOB, job)

    def wait_until_ready(self, seconds: float) -> None:
        give_up = time.monotonic() + seconds
        while not self.read()[Input.STATUS] & Status.READY and time.monotonic() < give_up:
            time.sleep(self._poll_seconds)

    def trigger(self, number: int, part_id: str) -> bool:
        """Whether the station accepted it."""
        block = [0] * Holding.PART_ID
        block[Holding.TRIGGER], block[Holding.JOB] = number, self._job
        return not self._client.write_registers(0, block + registers.text_words(part_id)).isError()

    def result(self, number: int, seconds: float) -> tuple[str, str | None]:
        """The verdict and its reason."""
        give_up = time.monotonic() + seconds
        try:
            while time.monotonic() < give_up:
                if (inputs := self.read())[Input.TRIGGER] == number:
                    return _VERDICTS[inputs[Input.VERDICT]], _WORDS.get(inputs[Input.REASON])
                time.sleep(self._poll_seconds)
        except (ModbusException, OSError):
            return "no answer", "the station is gone"
        return "no answer", None

    def last_number(self) -> int:
        return self._client.read_holding_registers(Holding.TRIGGER).registers[0]


def show_part(camera: Path, name: str, image: Pixels) -> None:
    """Take the part before from under a camera, and put this one there."""
    for earlier in camera.glob("*.png"):
        earlier.unlink()
    (camera / f"{name}.png").write_bytes(encode_png(image))


@contextmanager
def unplugged(camera: Path | None) -> Iterator[None]:
    away = camera and camera.rename(camera.with_suffix(".unplugged"))
    try:
        yield
    finally:
        if camera and away:
            away.rename(camera)


def run_parts(plc: SimulatedPlc, cameras: Path) -> Iterator[str]:
    """Send one part after another down the line, and say what became of each."""
    first = plc.last_number()
    for index in count():
        step, number = STORY[index % len(STORY)], (first + index) % 65535 + 1
        (metal, used), part_id = _JOBS[step.job], f"DEMO-{number:05}"
        if plc.read()[Input.JOB] != step.job:
            plc.choose(step.job)
        plc.wait_until_ready(5)
        for view, camera in enumerate(used):
            defect = step.defect if camera == used[-1] else None
            show_part(cameras / camera, part_id, draw(metal, [1, number, view], defect))
        with unplugged(cameras / step.unplugged if step.unplugged else None):
            plc.trigger(number, part_id)
            verdict, reason = plc.result(number, 6)
        drawn = "a camera unplugged" if step.unplugged else step.defect or "good"
        gate = "accepts" if verdict == "pass" else "rejects"
        outcome = f"{verdict} ({reason})" if reason else verdict
        is_false_alarm = (drawn, verdict) == ("good", "fail")
        hint = " That is a false alarm: mark it as good on the page." * is_false_alarm
        yield f"{part_id}  job {step.job}, {metal}, {drawn}: {outcome}. The PLC {gate} it.{hint}"

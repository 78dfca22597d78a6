"""The register map. PLC programs depend on these numbers, so none may ever change."""

import struct
from collections.abc import Sequence
from enum import IntEnum, IntFlag

REGISTERS = 32
MIRROR = 100
"""From this holding register on, the input registers can be read too, as some PLCs need."""


class Holding(IntEnum):
    TRIGGER = 0
    JOB = 1
    CONTROL = 2
    PART_ID = 16


class Input(IntEnum):
    STATUS = 0
    TRIGGER = 1
    VERDICT = 2
    HEARTBEAT = 3
    JOB = 4
    REASON = 5
    SCORE_PER_MILLE = 6
    TRIGGERS = 7
    PASSES = 8
    FAILS = 9
    ERRORS = 10
    OVERRUNS = 11
    RECORD = 12
    SCORE = 14
    PART_ID = 16


class Control(IntFlag):
    """The bits of holding register 2, which are also the coils."""

    TRIGGER = 1 << 0
    ACKNOWLEDGE = 1 << 1


class Status(IntFlag):
    """The bits of input register 0, which are also the discrete inputs."""

    ONLINE = 1 << 0
    READY = 1 << 1
    BUSY = 1 << 2
    FAULT = 1 << 3
    OVERRUN = 1 << 4
    RESULT_VALID = 1 << 5
    PASS = 1 << 6
    FAIL = 1 << 7
    ERROR = 1 << 8
    TRIGGER_SEEN = 1 << 9


VERDICTS = {"pass": 1, "fail": 2, "error": 3}
REASONS = {
    "defect": 1,
    "no_part": 2,
    "exposure": 3,
    "focus": 4,
    "channels": 5,
    "cut_off": 6,
    "foreign_object": 7,
}
CAUSES = {
    "camera": 101,
    "deadline": 102,
    "overrun": 103,
    "job": 104,
    "repeated": 105,
    "unreadable": 106,
    "engine": 107,
    "history": 108,
    "interrupted": 109,
}
OTHER_REASON, OTHER_CAUSE = 99, 199
_TEXT_BYTES = 2 * (REGISTERS - Holding.PART_ID)


def reason_code(verdict: str, reason: str | None, cause: str | None) -> int:
    if verdict == "error":
        return CAUSES.get(cause or "", OTHER_CAUSE)
    return REASONS.get(reason or "", OTHER_REASON) if verdict == "fail" else 0


def words(layout: str, *values: object) -> list[int]:
    """Values as `struct` packs them, with the high word and the high byte first."""
    return [word for (word,) in struct.iter_unpack(">H", struct.pack(f">{layout}", *values))]


def text_words(text: str | None) -> list[int]:
    return words(f"{_TEXT_BYTES}s", (text or "").encode("latin-1", "replace"))


def text_of(registers: Sequence[int]) -> str | None:
    """PLCs end a text with a zero, or fill it up with spaces."""
    content = struct.pack(f">{len(registers)}H", *registers)
    return content.partition(b"\0")[0].decode("latin-1").strip() or None

"""Notice a frozen camera. Two exposures always differ in their noise, so equal frames are one."""

from superad.station.entries import ViewEntry
from superad.station.examining import Finding
from superad.station.parts import Part


class Repeats:
    def __init__(self, last_frames: dict[str, tuple[int, str | None]]) -> None:
        self.last_frames = last_frames
        """By origin: the last frame's checksum, and the part that it first came with."""

    def checked(self, part: Part, finding: Finding) -> ViewEntry:
        """The finding's entry, or an error in place of a pass for a frame that came before."""
        entry = finding.entry
        if not finding.evidence:
            return entry
        origin, checksum = _origin(part, entry.name), finding.evidence.checksum
        last_checksum, last_id = self.last_frames.get(origin, (None, None))
        if checksum != last_checksum:
            self.last_frames[origin] = (checksum, part.identity)
            return entry
        # A person may try one picture twice, and a client may ask again about the same part.
        is_same_part = not part.is_triggered and part.identity in (None, last_id)
        if is_same_part or entry.verdict != "pass":
            return entry
        return entry.as_error(
            "repeated", "The frame equals the one before it. The camera may have frozen."
        )


def _origin(part: Part, view: str) -> str:
    if not part.is_triggered:
        return f"{part.source} {view}"
    return next(f"camera {each.camera}" for each in part.setup.product.views if each.name == view)

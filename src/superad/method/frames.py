"""Frames that cannot be judged: no part, a wrong exposure, or no focus.

Nearest neighbours cannot see these, because every patch of an empty fixture is in the bank.
"""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from superad.support.arrays import Floats, Halves, Mask, Pixels

BRIGHTNESS, SHARPNESS, CLIPPED, SURROUND, STRUCTURE = range(5)
"""Places in a frame's statistics. The last two only help to name a fault, and decide nothing."""
CLIPPED_ABOVE = 249.9
DETAIL_BOXES = (3, 7)
# Limits, as multiples of the good images' extremes. Lamps and exposures differ by up to about 2.
DARKEST, BRIGHTEST, SOFTEST = 0.4, 2.5, 0.4
# Clipping holds a blown frame's mean down. So this is enough, if this much more of it is white.
GLARING, MORE_CLIPPED = 1.45, 0.1

# A landmark is a kind of patch that every good image shows somewhere. It is lost if its best match
# falls to this share of the worst among them.
LANDMARKS = 32
RELIABLE, LOST = 0.65, 0.55
FEWEST_LOST = 2


@dataclass(frozen=True, eq=False)
class FrameLimits:
    low: Floats
    high: Floats
    """The extremes of the good images' statistics."""
    landmarks: Halves
    """(landmarks, width) vectors of the last layer."""
    floors: Floats
    """The similarity below which each landmark is lost."""

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """What brightness, sharpness and the clipped share must lie between."""
        least = [DARKEST * self.low[BRIGHTNESS], SOFTEST * self.low[SHARPNESS], 0]
        most = [BRIGHTEST * self.high[BRIGHTNESS], np.inf, (2 + self.high[CLIPPED]) / 3]
        return np.array(least, np.float32), np.array(most, np.float32)

    @property
    def glare(self) -> Floats:
        """A frame that lies above all three of these is blown out."""
        limits = [GLARING * self.high[BRIGHTNESS], -1, self.high[CLIPPED] + MORE_CLIPPED]
        return np.array(limits, np.float32)

    def fault(
        self, frame: Floats, presence: Floats, has_defect: bool
    ) -> Literal["no_part", "exposure", "focus"] | None:
        if (frame[:SURROUND] > self.glare).all():
            return "exposure"
        least, most = self.bounds
        outside = (frame[:SURROUND] < least) | (frame[:SURROUND] > most)
        if outside[BRIGHTNESS] or outside[CLIPPED]:
            # An empty fixture changes the mean too, but leaves the frame's border as it was.
            same_light = self.low[SURROUND] / 1.4 < frame[SURROUND] < self.high[SURROUND] * 1.4
            washed_out = frame[CLIPPED] > most[CLIPPED] or frame[BRIGHTNESS] < 2
            return "no_part" if same_light and not washed_out else "exposure"
        if outside[SHARPNESS]:
            return "focus" if frame[STRUCTURE] > self.low[STRUCTURE] / 2 else "no_part"
        return "no_part" if (presence < self.floors).sum() >= self.lost_needed(has_defect) else None

    def lost_needed(self, has_defect: bool) -> int:
        """A part that lacks one piece is better shown by its map than by a whole-frame mask."""
        return max(FEWEST_LOST, has_defect * len(self.floors) * 2 // 3)


def frame_statistics(working: Pixels, inspected: Mask) -> Floats:
    """Of a (height, width, 3) image, within the inspected cells of its patch grid."""

    def by_cell(values: Floats) -> Floats:
        cells = cv2.resize(values, inspected.shape[::-1], interpolation=cv2.INTER_AREA)
        return np.asarray(cells, np.float32)

    grey = np.asarray(cv2.transform(working.astype(np.float32), np.full((1, 3), 1 / 3)), np.float32)
    fine, coarse = (cv2.blur(grey, (n, n), borderType=cv2.BORDER_REPLICATE) for n in DETAIL_BOXES)
    levels = by_cell(grey)
    brightness = levels[inspected].mean()
    detail = np.sqrt(by_cell(np.square(fine - coarse, dtype=np.float32))[inspected].mean())
    clipped = by_cell((grey > CLIPPED_ABOVE).astype(np.float32))[inspected].mean()
    surround = np.median(np.concatenate([*levels[[0, -1]], *levels.T[[0, -1]]]))
    structure = cv2.blur(levels, (3, 3))[inspected].std()
    scale = brightness + 1
    return np.array(
        [brightness, detail / scale, clipped, surround + 1, structure / scale], np.float32
    )


def unusual_frames(frames: Floats, presence: Floats) -> list[str | None]:
    """Judge each good image by the limits that the middle ones would set."""
    low, high = np.quantile(frames, (0.2, 0.8), axis=0).astype(np.float32)
    usual = np.quantile(presence, 0.2, axis=0)
    floors = np.where(usual > RELIABLE, LOST * usual, -1).astype(np.float32)
    gone = (presence < floors).sum(axis=1) > (floors > 0).sum() / 2
    limits = FrameLimits(low, high, np.zeros((0, 0), np.float16), floors[:0])
    faults = [limits.fault(frame, floors[:0], False) for frame in frames]
    return [
        fault or ("no_part" if lost else None) for fault, lost in zip(faults, gone, strict=True)
    ]


def frame_limits(frames: Floats, candidates: Halves, presence: Floats) -> FrameLimits:
    """From the good images' statistics and their (images, candidates) presence."""
    worst = presence.min(axis=0)
    reliable = np.flatnonzero(worst > RELIABLE)
    vectors = candidates[reliable].astype(np.float32)
    # The most different ones, so that a small part counts as much as a wide background.
    chosen: list[int] = []
    likeness = np.full(len(reliable), -1, np.float32)
    while len(chosen) < min(LANDMARKS, len(reliable)):
        chosen.append(int(likeness.argmin()))
        likeness = np.maximum(likeness, vectors @ vectors[chosen[-1]])
    kept = reliable[chosen]
    return FrameLimits(frames.min(axis=0), frames.max(axis=0), candidates[kept], LOST * worst[kept])

"""Frames that cannot be judged: no part, a wrong exposure, or no focus.

Nearest neighbours cannot see these, because every patch of an empty fixture is in the bank. So a
few statistics of the frame are compared with those of the good images, and landmarks are looked
for. A landmark is a kind of patch that every good image shows somewhere.
"""

from typing import Literal, TypeAlias

import numpy as np

from superad.method import ops
from superad.support.arrays import Floats, Halves, Mask, Tensor
from superad.support.records import Count, Parameters, Positive, Record, Share, require

Fault: TypeAlias = Literal["no_part", "exposure", "focus", "cut_off", "channels"]

STATISTICS = BRIGHTNESS, SHARPNESS, CLIPPED, BORDER, STRUCTURE = range(5)
"""Places in a frame's statistics. The last two only help to name a fault, and decide nothing."""


class FrameRecipe(Parameters, frozen=True):
    rejects: bool
    """Whether a faulty frame fails. If not, it only gets a warning."""
    darkest: Positive
    brightest: Positive
    softest: Positive
    """These three limits are multiples of the good images' extremes."""
    white_above: Positive
    """A pixel whose grey level is above this counts as clipped."""
    most_clipped: Share
    """A frame fails if it has gone this share of the way from the good images to all white."""
    glaring: Positive
    more_clipped: Share
    """Clipping hides overexposure from the mean, so a frame also fails if it is `glaring` times as
    bright as the good images and has `more_clipped` more white pixels."""
    detail_boxes: tuple[Count, Count]
    """Sharpness is the difference between the means over squares of these two sides."""
    landmark_candidates: Count
    landmarks: Count
    reliable_above: Share
    """A landmark must have a match this similar in every good image."""
    lost_below: Share
    """It is lost if its best match falls to this share of the worst among the good images."""
    fewest_lost: Count
    """This many lost landmarks fail a part."""
    gone_share: Share
    """A part that has a defect is called missing only once it has lost this share of them, since
    one missing piece is better shown by the map than by a mask over the whole frame."""


class FrameLimits(Record, frozen=True):
    low: Floats
    high: Floats
    """The extremes of the good images' statistics."""
    landmarks: Halves
    """(landmarks, width) vectors of the last layer."""
    floors: Floats
    """The similarity below which each landmark is lost."""

    def __post_init__(self) -> None:
        require(self.low.shape == self.high.shape == (len(STATISTICS),), "Expected 5 statistics")
        require(self.floors.shape == self.landmarks.shape[:1], "Expected a floor for each landmark")

    def faults(
        self, recipe: FrameRecipe, frame: Tensor, presence: Tensor, may_lack_some: Tensor
    ) -> list[tuple[Fault, Tensor]]:
        """Each check with whether it fired. The first that did names the fault.

        With `may_lack_some`, the part is called missing only once most landmarks are lost.
        """
        xp, low, high = ops.namespace(frame), self.low.tolist(), self.high.tolist()
        brightness, sharpness, clipped, border, structure = (frame[each] for each in STATISTICS)
        glaring = (brightness > recipe.glaring * high[BRIGHTNESS]) & (
            clipped > high[CLIPPED] + recipe.more_clipped
        )
        washed_out = clipped > high[CLIPPED] + recipe.most_clipped * (1 - high[CLIPPED])
        wrong_level = (brightness < recipe.darkest * low[BRIGHTNESS]) | (
            brightness > recipe.brightest * high[BRIGHTNESS]
        )
        soft = sharpness < recipe.softest * low[SHARPNESS]
        # An empty fixture changes the mean too, but leaves the frame's border as it was.
        same_light = (
            (border > low[BORDER] / 1.4) & (border < high[BORDER] * 1.4) & (brightness >= 2)
        )
        checks: list[tuple[Fault, Tensor]] = [
            ("exposure", glaring | washed_out | (wrong_level & ~same_light)),
            ("no_part", wrong_level),
            ("focus", soft & (structure > low[STRUCTURE] / 2)),
            ("no_part", soft),
        ]
        if len(self.floors):
            lost = xp.count_nonzero(presence < self.floors)
            gone = lost >= int(recipe.gone_share * len(self.floors) + 1e-9)
            checks.append(("no_part", (lost >= recipe.fewest_lost) & (gone | ~may_lack_some)))
        return checks


def first_fault(checks: list[tuple[Fault, Tensor]]) -> Fault | None:
    return next((name for name, fired in checks if fired), None)


def frame_statistics(recipe: FrameRecipe, working: Tensor, inspected: Mask) -> Tensor:
    """The statistics of an image at the working size, within the inspected patches."""
    xp, patch_size = ops.namespace(working), working.shape[0] // len(inspected)

    def inspected_mean(plane: Tensor) -> Tensor:
        return xp.mean(ops.pick(ops.block_mean(plane, patch_size), inspected))

    grey = ops.to_grey(working, (1 / 3, 1 / 3, 1 / 3))
    fine, coarse = (ops.box_mean(grey, side) for side in recipe.detail_boxes)
    levels = ops.block_mean(grey, patch_size)
    brightness = xp.mean(ops.pick(levels, inspected))
    detail = xp.sqrt(inspected_mean(xp.square(fine - coarse)))
    clipped = inspected_mean(xp.astype(grey > recipe.white_above, xp.float32))
    ring = xp.concat([levels[0, :], levels[-1, :], levels[:, 0], levels[:, -1]])
    structure = xp.std(ops.pick(ops.box_mean(levels, 3), inspected))
    scale = brightness + 1
    border = ops.quantile(ring, 0.5) + 1
    return xp.stack([brightness, detail / scale, clipped, border, structure / scale])


def unusual_frames(recipe: FrameRecipe, frames: Floats, presence: Floats) -> list[Fault | None]:
    """Judge each good image by the limits that the middle ones would set."""
    low, high = np.quantile(frames, (0.2, 0.8), axis=0).astype(np.float32)
    usual = np.quantile(presence, 0.2, axis=0)
    floors = np.where(usual > recipe.reliable_above, recipe.lost_below * usual, -1)
    gone = (presence < floors).sum(axis=1) > (floors > 0).sum() / 2
    nothing = np.zeros(0, np.float32)
    limits = FrameLimits(low, high, np.zeros((0, 0), np.float16), nothing)
    faults = [first_fault(limits.faults(recipe, frame, nothing, np.False_)) for frame in frames]
    return [
        fault or ("no_part" if lost else None) for fault, lost in zip(faults, gone, strict=True)
    ]


def frame_limits(
    recipe: FrameRecipe, frames: Floats, candidates: Halves, presence: Floats
) -> FrameLimits:
    """From the good images' statistics, and each candidate landmark's best match in each."""
    worst = presence.min(axis=0)
    reliable = np.flatnonzero(worst > recipe.reliable_above)
    vectors = candidates[reliable].astype(np.float32)
    # The most different ones are chosen, so that a small part counts as much as a wide background.
    chosen: list[int] = []
    likeness = np.full(len(reliable), -1, np.float32)
    while len(chosen) < min(recipe.landmarks, len(reliable)):
        chosen.append(int(likeness.argmin()))
        likeness = np.maximum(likeness, vectors @ vectors[chosen[-1]])
    kept = reliable[chosen]
    floors = recipe.lost_below * worst[kept]
    return FrameLimits(frames.min(axis=0), frames.max(axis=0), candidates[kept], floors)

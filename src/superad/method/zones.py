"""Zones: areas of the part that have a threshold of their own, or are not inspected."""

from functools import cached_property
from typing import Any, Self

import cv2
import numpy as np
from msgspec.structs import replace

from superad.method import ops
from superad.method.framing import Framing
from superad.support.arrays import Floats, Mask, Pixels, Shape, Tensor
from superad.support.records import NotNegative, Positive, Record, Share, require

IGNORE = "ignore"
_SAMPLES = 8


class Zone(Record, frozen=True):
    name: str
    outlines: tuple[Floats, ...]
    """Each (points, 2): x and y as shares of the main look, so that they ride on the part."""
    gain: Positive = 1.0
    """Its scores are multiplied by this before they meet the model's one threshold."""
    min_area: NotNegative | None = None
    threshold: Positive | None = None
    """Its own, which the model's does not move. Without one, it follows the model's."""
    false_reject_rate: Share | None = None
    """The rate that its own threshold comes from, unless that was typed."""

    def __post_init__(self) -> None:
        require(all(x.ndim == 2 and x.shape[1] == 2 for x in self.outlines), "Expected outlines")

    def under(self, threshold: float) -> float:
        """Its threshold under this one of the model's."""
        return self.threshold or threshold / self.gain

    def painted(self, shape: Shape) -> Pixels:
        canvas = np.zeros(shape, np.uint8)
        for outline in self.outlines:  # One at a time, so that overlaps stay filled.
            points = ((outline * shape[::-1] - 0.5) * 16).round().astype(np.int32)
            cv2.fillPoly(canvas, [points], (1,), shift=4)
        return canvas

    def covers(self, framing: Framing, points: Floats) -> bool:
        """Whether all of these (points, 2) pixels of an image lie in it."""
        area = np.pad(self.painted(framing.main.working), 1)
        places = framing.shares_of(points)[:, ::-1] * framing.main.working + 1
        rows, columns = places.clip(0, np.subtract(area.shape, 1)).astype(int).T
        return bool(area[rows, columns].all())

    def shares(self, grid: Shape) -> Floats:
        """(rows, columns): how much of each patch it covers."""
        fine = self.painted((_SAMPLES * grid[0], _SAMPLES * grid[1])).astype(np.float32)
        return np.asarray(cv2.resize(fine, grid[::-1], interpolation=cv2.INTER_AREA), np.float32)


class Zones(Record, frozen=True):
    named: tuple[Zone, ...]
    rest_gain: Positive
    """The gain of all that lies in no zone."""
    ignored: Zone | None
    cover: Pixels | None
    """The main look of a good image. Its pixels replace whatever is new in the ignored zone, since
    a strong mark there would raise the patches around it too."""
    cover_slack: Positive = 0.12
    """A pixel is new if it differs from all within half a patch by this share of the mean."""
    member_above: Share = 0.25
    """A patch belongs to every zone that covers this share of it."""

    def members(self, framing: Framing) -> list[Mask]:
        """The inspected patches of each named zone, and then those of the rest."""
        grid = framing.main.grid
        if grid not in self._by_grid:
            self._by_grid[grid] = self._members(grid)
        *named, outside = (framing.padded(each) for each in self._by_grid[grid])
        return [each & framing.inspected for each in (*named, ~outside)]

    @property
    def every(self) -> tuple[Zone, ...]:
        return (*self.named, self.ignored) if self.ignored else self.named

    @property
    def gains(self) -> list[float]:
        return [*(zone.gain for zone in self.named), self.rest_gain]

    @property
    def follow_the_model(self) -> list[bool]:
        """For each gain, whether the model's threshold moves that zone's."""
        return [*(zone.threshold is None for zone in self.named), True]

    def at(self, threshold: float) -> Self:
        """With the gains that keep each zone's own threshold under this one of the model's."""
        named = [replace(x, gain=threshold / x.threshold) if x.threshold else x for x in self.named]
        moved = replace(self, named=tuple(named))
        vars(moved)["_by_grid"] = self._by_grid  # The outlines are the same.
        return moved

    def patch_gains(self, framing: Framing) -> Floats:
        """Where zones meet, the stricter one counts."""
        gains = np.array(self.gains, np.float32)[:, None] * self.members(framing)
        return np.asarray(gains.max(axis=0))

    def zone_of(self, framing: Framing, patch: int) -> Zone | None:
        gains = [g * m[patch] for g, m in zip(self.gains, self.members(framing), strict=True)]
        return (*self.named, None)[int(np.argmax(gains))] if any(gains) else None

    def calmed(self, picture: Tensor, patch_size: int) -> Tensor:
        """The main look without what is new in the ignored zone. A good part's stays as it is."""
        if self.ignored is None or self.cover is None:
            return picture
        xp, shape = ops.namespace(picture), picture.shape[:2]
        cover, square = (
            cv2.resize(self.cover, shape[::-1]),
            np.ones((patch_size | 1,) * 2, np.uint8),
        )
        inside, slack = (
            self.ignored.painted(shape).astype(np.float32),
            self.cover_slack * cover.mean(),
        )
        low, high = (each(cover, square).astype(np.float32) for each in (cv2.erode, cv2.dilate))
        values, outside = xp.astype(picture, xp.float32), 1 - inside[..., None]
        light = (xp.sum(values * outside) + 1) / float((cover * outside).sum() + 1)
        excess = xp.max(xp.maximum(light * low - values, values - light * high), axis=2)
        is_new = xp.clip(excess / float(slack + 1) - 1, 0.0, 1.0) * inside
        share = (ops.box_mean(ops.box_max(is_new, len(square)), 5) * inside)[..., None]
        calm = values + share * (light * cover.astype(np.float32) - values)
        return xp.astype(xp.minimum(calm + 0.5, 255.0), xp.uint8)

    @cached_property
    def _by_grid(self) -> dict[Shape, list[Any]]:
        return {}

    def _members(self, grid: Shape) -> list[Mask]:
        """Each named zone's patches, and then all that do not belong to the rest."""
        shares = [zone.shares(grid) for zone in self.named]
        ignored = np.zeros(grid, bool)
        if self.ignored:
            ignored = self.ignored.shares(grid) >= self.member_above
        named = [(x > 0) & (x >= min(self.member_above, x.max() / 2)) & ~ignored for x in shares]
        return [*named, ignored | (sum(shares, np.zeros(grid)) > 1 - self.member_above)]

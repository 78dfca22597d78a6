"""A turned steel flange on a rubber belt, drawn as a height field and lit by one lamp."""

import cv2
import numpy as np

from superad.support.arrays import Doubles, Pixels

SIZE = 480
RIM, BORE, HUB, BOLT_CIRCLE, BOLT_HOLE = 0.42, 0.10, 0.18, 0.31, 0.036
BOLTS = 6
LOOSE_SHARE = 0.6


class Flange:
    """One part. Lengths are shares of the side of a picture that it fills, from the part's centre.

    A loose part is smaller in the picture, and lies anywhere on the belt at any angle.
    """

    def __init__(self, random: np.random.Generator, size: int = SIZE, loose: bool = False) -> None:
        self.random, self.size = random, size
        self.side = size * (LOOSE_SHARE if loose else 1)
        """The pixels in a length of 1."""
        play, turn = (0.17, np.pi) if loose else (0.025, 0.2)
        centre = size * (0.5 + random.uniform(-play, play, 2))
        self.y, self.x = (np.mgrid[:size, :size] - centre[:, None, None]) / self.side
        self.radius, angle = np.hypot(self.x, self.y), np.arctan2(self.y, self.x)
        self.bolt_angles = random.uniform(-turn, turn) + np.arange(BOLTS) * 2 * np.pi / BOLTS
        holes = [self.distance(BOLT_CIRCLE, each) - BOLT_HOLE for each in self.bolt_angles]
        self.inside: Doubles = np.min([RIM - self.radius, self.radius - BORE, *holes], axis=0)
        """How far each pixel lies within the metal. Negative outside it."""
        rings = np.linspace(0, 0.8, round(self.side))
        tool_marks = np.interp(self.radius, rings, random.normal(size=len(rings)))
        self.relief: Doubles = 0.012 * np.clip((HUB - self.radius) / 0.014, 0, 1)
        sheen = 0.13 * np.cos(2 * angle + 0.9 + random.normal(0, 0.1))
        grey = 0.66 + sheen + 0.022 * tool_marks + 0.012 * self.noise(0.05)
        self.colour: Doubles = grey[..., None] * (0.97, 1.0, 1.04)

    def distance(self, radius: float, angle: float) -> Doubles:
        """From each pixel to a point given in polar form."""
        return np.asarray(
            np.hypot(self.x - radius * np.cos(angle), self.y - radius * np.sin(angle))
        )

    def noise(self, grain: float) -> Doubles:
        """Smooth noise of unit deviation."""
        cells = max(2, round(self.size / self.side / grain))
        coarse = self.random.normal(size=(cells, cells))
        field = cv2.resize(coarse, (self.size, self.size), interpolation=cv2.INTER_CUBIC)
        return np.asarray(field / field.std(), np.float64)

    def photograph(self) -> Pixels:
        chamfer = np.clip(self.inside, 0, 0.009)
        down, across = np.gradient(self.relief + chamfer, 1 / self.side)
        lit = (1 + 0.45 * down + 0.3 * across) / np.sqrt(1 + 0.3 * (down**2 + across**2))
        cover = np.clip(self.inside * self.side + 0.5, 0, 1)
        shadow = cv2.GaussianBlur(
            np.roll(cover, int(self.side) // 70, (0, 1)), (0, 0), self.side / 80
        )
        belt = (0.2 + 0.012 * self.noise(0.008)) * (1 - 0.7 * np.asarray(shadow, np.float64))
        scene = (cover * lit)[..., None] * self.colour
        scene += ((1 - cover) * belt)[..., None] * (0.75, 1.0, 1.05)
        scene *= self.random.uniform(0.95, 1.05)
        scene += self.random.normal(0, 0.006, scene.shape)
        return np.asarray(np.clip(255 * scene, 0, 255).round(), np.uint8)

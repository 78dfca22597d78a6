"""Ways to spoil a flange. Each changes the part and returns the true mask."""

from collections.abc import Callable

import numpy as np

from superad.demo.flange import RIM, Flange
from superad.support.arrays import Mask


def scratch(part: Flange) -> Mask:
    angle, heading = _between_bolts(part), part.random.uniform(0, np.pi)
    x, y = part.x - 0.3 * np.cos(angle), part.y - 0.3 * np.sin(angle)
    along = x * np.cos(heading) + y * np.sin(heading)
    off = y * np.cos(heading) - x * np.sin(heading) + part.random.uniform(-1.5, 1.5) * along**2
    taper = np.clip(1.6 * (1 - (along / part.random.uniform(0.07, 0.1)) ** 2), 0, 1)
    groove = np.exp(-((off / 0.006) ** 2)) * taper * (1 + 0.15 * part.noise(0.015))
    part.relief -= 0.006 * groove
    part.colour *= 1 - 0.4 * groove[..., None]
    return np.asarray((groove > 0.1) & (part.inside > 0))


def rust(part: Flange) -> Mask:
    reach = part.distance(0.3, _between_bolts(part)) + 0.01 * part.noise(0.04)
    cover = np.clip((part.random.uniform(0.04, 0.06) - reach) / 0.015, 0, 0.85)
    oxide = (1 + 0.15 * part.noise(0.01))[..., None] * (0.5, 0.29, 0.15)
    part.colour += cover[..., None] * (oxide - part.colour)
    return np.asarray((cover > 0.1) & (part.inside > 0))


def dent(part: Flange) -> Mask:
    reach = part.distance(0.3, _between_bolts(part)) / part.random.uniform(0.028, 0.04)
    bowl = np.clip(1 - reach**2 + 0.05 * part.noise(0.025), 0, None)
    part.relief -= 0.018 * bowl
    part.colour *= 1 - 0.25 * bowl[..., None]
    return np.asarray(bowl > 0)


def chip(part: Flange) -> Mask:
    reach = part.distance(RIM + 0.01, _between_bolts(part)) + 0.007 * part.noise(0.03)
    remaining = reach - part.random.uniform(0.05, 0.065)
    lost = (part.inside > 0) & (remaining < 0.009)
    part.inside = np.minimum(part.inside, remaining)
    return np.asarray(lost)


def _between_bolts(part: Flange) -> float:
    half_step = (part.bolt_angles[1] - part.bolt_angles[0]) / 2
    return float(part.random.choice(part.bolt_angles) + half_step + part.random.normal(0, 0.06))


DEFECTS: dict[str, Callable[[Flange], Mask]] = {
    each.__name__: each for each in (scratch, rust, dent, chip)
}

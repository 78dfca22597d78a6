"""Where a part lies in an image."""

import math
from typing import NamedTuple, Self

import numpy as np

from superad.method import ops
from superad.support.arrays import Tensor

# From a placement's values to cos, -sin, sin and cos. Picking each out would slow `export` down.
_TURNING = np.zeros((5, 4), np.float32)
_TURNING[2:4] = (1, 0, 0, 1), (0, -1, 1, 0)


class Placement(NamedTuple):
    values: Tensor
    """The centre's x and y, the axis's x and y, and the area."""

    @classmethod
    def at(cls, x: float, y: float, degrees: float) -> Self:
        angle = -math.radians(degrees)
        return cls(np.array([x, y, math.cos(angle), math.sin(angle), 0], np.float32))

    @property
    def centre(self) -> Tensor:
        return self.values[:2]

    @property
    def axis(self) -> Tensor:
        """The unit vector along which the close-up's rows run in the image."""
        return self.values[2:4]

    @property
    def degrees(self) -> float:
        """How far the part is turned from its common pose, anticlockwise."""
        return 0.0 - math.degrees(math.atan2(self.axis[1], self.axis[0]))

    @property
    def area(self) -> Tensor:
        """The silhouette's area in the image's pixels."""
        return self.values[4]

    def turning(self) -> Tensor:
        """The (2, 2) matrix that turns the part's own directions into the image's."""
        return ops.namespace(self.values).reshape(ops.matmul(self.values, _TURNING), (2, 2))

    def to_image(self, points: Tensor) -> Tensor:
        """From (points, 2) offsets in the part's own directions to places in the image."""
        xp = ops.namespace(self.values)
        return ops.matmul(xp.asarray(points), self.turning().mT) + self.centre

    def to_part(self, points: Tensor) -> Tensor:
        return ops.matmul(ops.namespace(self.values).asarray(points) - self.centre, self.turning())

    def moved(self, motion: Tensor) -> "Placement":
        """After a shift in the part's own x and y, and a turn about its centre in radians."""
        xp, turning = ops.namespace(self.values), self.turning()
        axis = ops.matmul(turning, xp.stack([xp.cos(motion[2]), xp.sin(motion[2])]))
        centre = self.centre + ops.matmul(turning, motion[:2])
        return Placement(xp.concat([centre, axis, self.values[4:]]))

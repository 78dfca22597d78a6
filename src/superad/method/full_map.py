"""An anomaly map at its image's size, which is drawn only when someone reads it."""

from dataclasses import dataclass
from functools import cached_property

from superad.imaging.masks import scale_mask
from superad.method import ops
from superad.support.arrays import Mask, Shape, Tensor


@dataclass(frozen=True, eq=False)
class FullMap:
    fine: Tensor
    """A smaller map of the whole frame."""
    shape: Shape
    roi: Mask | None

    @cached_property
    def values(self) -> Tensor:
        """They are 0 outside the region of interest."""
        xp, enlarged = ops.namespace(self.fine), ops.resize(self.fine, self.shape)
        if self.roi is None:
            return enlarged
        return xp.where(xp.asarray(scale_mask(self.roi, self.shape)), enlarged, 0.0)

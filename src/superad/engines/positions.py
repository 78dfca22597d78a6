"""DINOv2's position table, resampled to a patch grid exactly as Meta's own code does it."""

import numpy as np

from superad.support.arrays import Doubles, Floats, Shape
from superad.support.blas import one_blas_thread


@one_blas_thread()
def position_table(table: Floats, grid: Shape, has_registers: bool) -> Floats:
    """Resample a (1, 1 + side², width) table to (1, 1 + rows * columns, width)."""
    side = round((table.shape[1] - 1) ** 0.5)
    if grid == (side, side):
        return table
    weights = _antialiased_weights if has_registers else _offset_weights
    down, across = (weights(side, count).astype(np.float32) for count in grid)
    rows = (down @ table[0, 1:].reshape(side, -1)).reshape(grid[0], side, -1)
    patches = (across @ rows).reshape(1, grid[0] * grid[1], -1)
    return np.concatenate([table[:, :1], patches], axis=1)


def _offset_weights(source: int, target: int) -> Doubles:
    """(target, source) bicubic weights at the scale (target + 0.1) / source, edges repeated."""
    centres = (np.arange(target) + 0.5) * source / (target + 0.1) - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    weights = np.zeros((target, source))
    cells = (np.arange(target)[:, None], taps.clip(0, source - 1))
    np.add.at(weights, cells, _cubic(taps - centres[:, None], -0.75))
    return weights


def _antialiased_weights(source: int, target: int) -> Doubles:
    """(target, source) bicubic weights whose support widens when shrinking."""
    step = source / target
    offsets = np.arange(source) + 0.5 - (np.arange(target)[:, None] + 0.5) * step
    weights = _cubic(offsets / max(step, 1.0), -0.5)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def _cubic(offsets: Doubles, a: float) -> Doubles:
    x = np.abs(offsets)
    near = ((a + 2) * x - (a + 3)) * x * x + 1
    far = a * (((x - 5) * x + 8) * x - 4)
    return np.where(x < 1, near, np.where(x < 2, far, 0.0))

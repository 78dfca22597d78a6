"""Any size and tiling: every pixel is covered, and a mark comes back where it was."""

import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from superad import ImageError
from superad.imaging.masks import cells_touched
from superad.method import ops
from superad.method.geometry import Geometry
from superad.method.layout import plan_layout
from superad.model.presets import DEFAULT, PAPER
from superad.settings import Settings

TILING = DEFAULT.scale.tiling
sides = st.integers(1, 2600)


@given(sides, sides, st.floats(0.2, 1.3), st.sampled_from([14, 16]))
def test_each_patch_comes_from_its_own_place_in_exactly_one_tile(height, width, scale, patch):
    layout = plan_layout((height, width), scale, patch, TILING)
    numbers = np.arange(math.prod(layout.grid), dtype=np.int32).reshape(layout.grid)
    tiles = layout.tiles(numbers.repeat(patch, 0).repeat(patch, 1))
    assert math.prod(layout.tile) <= TILING.most_patches
    assert np.array_equal(tiles[:, ::patch, ::patch].ravel()[layout.kept()], numbers.ravel())


@given(sides, sides, st.floats(0.3, 1.3), st.booleans(), st.floats(0, 1), st.floats(0, 1))
def test_a_mark_comes_back_where_it_was(height, width, scale, tiled, down, across):
    assume(height * width < 2e6)
    layout = plan_layout((height, width), scale, 14, TILING if tiled else None)
    y, x = round(down * (height - 1)), round(across * (width - 1))
    image = np.zeros((height, width, 3), np.uint8)
    image[y, x] = 255
    tiles = layout.tiles(layout.to_working(image))[..., 0].astype(np.float32)
    patches = tiles.reshape(len(tiles), layout.tile[0], 14, layout.tile[1], 14).sum(axis=(2, 4))
    back = ops.resize(patches.ravel()[layout.kept()].reshape(layout.grid), layout.image)
    row, column = np.unravel_index(back.argmax(), back.shape)
    assert back.shape == (height, width)
    assert back[y, x] > 0
    assert abs(row - y) <= height / layout.grid[0] + 1
    assert abs(column - x) <= width / layout.grid[1] + 1


@given(st.integers(30, 500), st.integers(30, 500), st.integers(1, 60), st.integers(0, 10**6))
def test_the_thinnest_region_of_interest_keeps_its_cell(height, width, cells, place):
    y, x = divmod(place % (height * width), width)
    mask = np.zeros((height, width), bool)
    mask[y, x] = True
    assert cells_touched(mask, (cells, cells))[y * cells // height, x * cells // width]


@pytest.mark.parametrize("shape", [(256, 2800), (3648, 5472), (10_000, 10_000)])
def test_strips_and_large_frames_are_not_squashed_and_cost_in_proportion(shape):
    layout = Geometry.plan([shape], DEFAULT.scale, Settings(), 14).layout(shape)
    encoded = len(layout.starts(0)) * len(layout.starts(1)) * math.prod(layout.tile)
    assert layout.grid[1] / layout.grid[0] == pytest.approx(shape[1] / shape[0], rel=0.05)
    assert encoded < 1.6 * math.prod(layout.grid)


def test_the_paper_recipe_has_no_tiles_and_refuses_what_it_cannot_hold():
    settings = PAPER.complete(Settings())
    layout = Geometry.plan([(2048, 2448)], PAPER.scale, settings, 14).layout((2048, 2448))
    assert layout.working == (672, 798)
    assert layout.tile == layout.grid
    with pytest.raises(ImageError, match="--short-side"):
        Geometry.plan([(256, 2800)], PAPER.scale, settings, 14).layout((256, 2800))


def test_the_smallest_defect_sets_the_scale_in_pixels_or_millimetres():
    in_pixels = Geometry.plan([(900, 900)], DEFAULT.scale, Settings(smallest_defect=10), 14)
    in_mm = Geometry.plan(
        [(900, 900)], DEFAULT.scale, Settings(smallest_defect=0.5, mm_per_pixel=0.05), 14
    )
    assert in_pixels.smallest_defect == pytest.approx(10)
    assert in_mm.scale == pytest.approx(in_pixels.scale)

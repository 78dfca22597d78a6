"""Show a defect beside the good patch that is most like it."""

import cv2
import numpy as np

from superad.imaging.drawing import encode_webp
from superad.inspection.prepare import BLANK, only_patches
from superad.method.layout import Layout
from superad.method.references import rotated
from superad.model.learned import Model, Picture
from superad.prediction import GoodPatch, Prediction
from superad.support.arrays import Ints, Pixels
from superad.support.records import Content

CROP_PATCHES = 7
CROP_SIDE = 224
_GAP = 8


def source_picture(name: str, layout: Layout, working: Pixels, patches: Ints | None) -> Picture:
    """A picture of only the surroundings of these patches, which keeps the model file small."""
    if patches is not None:
        used = np.zeros(layout.grid, np.uint8)
        used.flat[patches] = 1
        near = cv2.dilate(used, np.ones((CROP_PATCHES, CROP_PATCHES), np.uint8)) > 0
        working = only_patches(working, near)
    return Picture(name, layout.image, Content(encode_webp(working)))


def good_patch(model: Model, entry: int) -> GoodPatch:
    source, rotation, patch = model.bank.origins[entry].tolist()
    picture = model.sources[source]
    layout = model.geometry.layout(picture.shape)
    row, column = divmod(patch, layout.grid[1])
    box = layout.box_in_image(column, row, column + 1, row + 1)
    return GoodPatch(picture.name, box, rotation, entry)


def explain(model: Model, prediction: Prediction, region: int) -> Pixels:
    found = prediction.regions[region]
    layout = model.geometry.layout((prediction.image.shape[0], prediction.image.shape[1]))
    here = _crop(layout.to_working(prediction.image), layout, *layout.patch_at(*found.peak))

    source, rotation, patch = model.bank.origins[found.nearest_good.entry].tolist()
    picture = model.sources[source]
    layout = model.geometry.layout(picture.shape)
    good = rotated(layout.to_working(picture.pixels()), rotation)
    there = _crop(good, layout, *divmod(patch, layout.grid[1]))
    return np.hstack([here, np.full((CROP_SIDE, _GAP, 3), 255, np.uint8), there])


def _crop(working: Pixels, layout: Layout, row: int, column: int) -> Pixels:
    size, zoom = layout.patch_size, CROP_SIDE / (CROP_PATCHES * layout.patch_size)
    left, top = ((each - CROP_PATCHES // 2) * size * zoom for each in (column, row))
    move = np.array([[zoom, 0, zoom / 2 - 0.5 - left], [0, zoom, zoom / 2 - 0.5 - top]])
    crop = cv2.warpAffine(working, move, (CROP_SIDE, CROP_SIDE), borderValue=(BLANK,) * 3)
    return np.asarray(crop, np.uint8)

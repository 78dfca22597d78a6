"""Show a defect beside the good patch that is most like it."""

from collections.abc import Sequence

import cv2
import numpy as np

from superad.imaging.drawing import encode_webp
from superad.inspection.measure import Scorer, framing_of
from superad.inspection.prepare import BLANK, View, only_patches
from superad.method.framing import Framing, PartFraming
from superad.method.locating.placement import Placement
from superad.method.references import rotated
from superad.model.learned import Model
from superad.model.pictures import Picture
from superad.prediction import GoodPatch, Prediction, Region
from superad.support.arrays import Ints, Pixels
from superad.support.records import Content

CROP_PATCHES = 7
CROP_SIDE = 224
_GAP = 8


def source_picture(name: str, view: View, patches: Ints | None) -> Picture:
    """The looks, one below the other. Only the surroundings of these patches are kept, which keeps
    the model file small."""
    framing, pictures = view.framing, list(view.pictures)
    if patches is not None:
        used = [np.zeros(look.grid, np.uint8) for look in framing.looks]
        for look, row, column in map(framing.place_of, patches.tolist()):
            used[look][row, column] = 1
        square = np.ones((CROP_PATCHES, CROP_PATCHES), np.uint8)
        near = [cv2.dilate(each, square) > 0 for each in used]
        pictures = [only_patches(*each) for each in zip(pictures, near, strict=True)]
    width = max(each.shape[1] for each in pictures)
    sheet = np.vstack([np.pad(x, ((0, 0), (0, width - x.shape[1]), (0, 0))) for x in pictures])
    placement = framing.placement.values if isinstance(framing, PartFraming) else None
    return Picture(name, framing.frame.image, Content(encode_webp(sheet)), placement)


def good_patch(model: Model, entry: int) -> GoodPatch:
    source, rotation, patch = model.bank.origins[entry].tolist()
    picture = model.sources[source]
    box = framing_of(model, picture.shape, picture.placement).box_of(patch)
    return GoodPatch(picture.name, box, rotation, entry)


def placement_of(prediction: Prediction) -> Placement | None:
    return Placement.at(pose.x, pose.y, pose.degrees) if (pose := prediction.pose) else None


def explain(scorer: Scorer, prediction: Prediction, regions: Sequence[Region]) -> Pixels:
    """Each region beside its good patch, one below the other."""
    view = scorer.camera.view(scorer.engine, prediction.image, None, placement_of(prediction))
    return np.vstack([_pair(scorer.model, view, each) for each in regions])


def _pair(model: Model, view: View, found: Region) -> Pixels:
    here = _crop(view.pictures, view.framing, view.framing.patch_at(*found.peak))
    source, rotation, patch = model.bank.origins[found.nearest_good.entry].tolist()
    picture = model.sources[source]
    framing, sheet = framing_of(model, picture.shape, picture.placement), picture.pixels()
    looks = np.split(sheet, [framing.main.working[0]])
    looks = [x[:, : look.working[1]] for x, look in zip(looks, framing.looks, strict=False)]
    there = _crop([rotated(looks[0], rotation), *looks[1:]], framing, patch)
    return np.hstack([here, np.full((CROP_SIDE, _GAP, 3), 255, np.uint8), there])


def _crop(pictures: Sequence[Pixels], framing: Framing, patch: int) -> Pixels:
    (look, row, column), size = framing.place_of(patch), framing.main.patch_size
    zoom = CROP_SIDE / (CROP_PATCHES * size)
    left, top = ((each - CROP_PATCHES // 2) * size * zoom for each in (column, row))
    move = np.array([[zoom, 0, zoom / 2 - 0.5 - left], [0, zoom, zoom / 2 - 0.5 - top]])
    crop = cv2.warpAffine(pictures[look], move, (CROP_SIDE, CROP_SIDE), borderValue=(BLANK,) * 3)
    return np.asarray(crop, np.uint8)

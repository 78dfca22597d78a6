"""Find the good images that do not look good."""

import cv2
import numpy as np
from msgspec.structs import replace

from superad.imaging.drawing import encode_jpeg, shrink, with_heat
from superad.learning.calibration import HeldOut
from superad.learning.views import Views
from superad.method.frames import unusual_frames
from superad.method.regions import find_blobs
from superad.method.thresholds import suspect_bar
from superad.model.learned import Suspect
from superad.support.arrays import Ints
from superad.support.records import Content

PICTURED = 24
PICTURE_SIDE = 640
_FRAME_FAULTS = {"no_part": "no part", "exposure": "a wrong exposure", "focus": "out of focus"}


def find_suspects(
    views: Views, held: HeldOut, groups: Ints, known: dict[int, Suspect]
) -> dict[int, Suspect]:
    """The suspects that are not yet known, the worst first."""
    scores, recipe = held.scores(), views.recipe.audit
    if len({groups[image] for image in scores}) < recipe.fewest_images:
        return {}
    one_each = np.array(list({groups[image]: score for image, score in scores.items()}.values()))
    bar, usual = suspect_bar(recipe, one_each), float(np.median(one_each))
    frames = np.stack([views.traits[image].frame for image in range(len(views))])
    faults = unusual_frames(views.recipe.frames, frames, held.presence)
    low = held.lower_quartiles()
    usual_low = float(np.median(list(low.values())))
    found: dict[int, Suspect] = {}
    for image in sorted(scores.keys() - known.keys(), key=lambda each: -scores[each]):
        if not (fault := faults[image]) and scores[image] <= bar:
            continue
        rise = scores[image] / usual
        is_variant = not fault and low[image] > usual_low * max(recipe.variant_rise, rise)
        reason = _FRAME_FAULTS[fault] if fault else f"{rise:.1f} times the usual score"
        pictured = len(known) + len(found) < PICTURED
        suspect = _suspect(views, held, image, reason, bar if pictured else None)
        found[image] = replace(suspect, is_variant=is_variant)
    return found


def _suspect(views: Views, held: HeldOut, image: int, reason: str, scale: float | None) -> Suspect:
    score, patch_scores = held.result(image)
    highest = find_blobs(patch_scores >= 0.7 * patch_scores.max(), patch_scores)[0]
    box = views.layouts[image].box_in_image(*highest.box)
    plain = heated = None
    if scale:
        picture = shrink(views.good.read(image), PICTURE_SIDE)
        heat = np.asarray(cv2.resize(patch_scores, picture.shape[1::-1]), np.float32)
        plain, heated = (
            Content(encode_jpeg(x)) for x in (picture, with_heat(picture, heat, scale))
        )
    return Suspect(views.good.images[image].name, reason, score, box, plain, heated, False)

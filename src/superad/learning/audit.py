"""Find the good images that do not look good."""

from dataclasses import replace

import cv2
import numpy as np

from superad.imaging.drawing import encode_jpeg, shrink, with_heat
from superad.learning.calibration import HeldOut
from superad.learning.views import Views
from superad.method.frames import unusual_frames
from superad.method.regions import find_blobs
from superad.method.thresholds import FEWEST_AUDITED, suspect_bar
from superad.model.learned import Suspect
from superad.support.arrays import Ints

# A defect raises the score most. If even the calmest patches have risen more than the score, and
# at least this many times, the whole scene is another: another belt, lamp or kind of part.
VARIANT_RISE = 3
PICTURED = 24
PICTURE_SIDE = 640
_FRAME_FAULTS = {"no_part": "no part", "exposure": "a wrong exposure", "focus": "out of focus"}


def find_suspects(
    views: Views, held: HeldOut, groups: Ints, known: dict[int, Suspect]
) -> dict[int, Suspect]:
    """Those that are not yet known, the worst first."""
    scores = held.scores()
    if len({groups[image] for image in scores}) < FEWEST_AUDITED:
        return {}
    one_each = np.array(list({groups[image]: score for image, score in scores.items()}.values()))
    bar, usual = suspect_bar(one_each), float(np.median(one_each))
    frames = np.stack([views.traits[image].frame for image in range(len(views))])
    faults = unusual_frames(frames, held.presence)
    calm = held.calm_levels()
    usual_calm = float(np.median(list(calm.values())))
    found: dict[int, Suspect] = {}
    for image in sorted(scores.keys() - known.keys(), key=lambda each: -scores[each]):
        if not (fault := faults[image]) and scores[image] <= bar:
            continue
        rise = scores[image] / usual
        is_variant = not fault and calm[image] > usual_calm * max(VARIANT_RISE, rise)
        reason = _FRAME_FAULTS[fault] if fault else f"{rise:.1f} times the usual score"
        pictured = len(known) + len(found) < PICTURED
        suspect = _suspect(views, held, image, reason, bar if pictured else None)
        found[image] = replace(suspect, is_variant=is_variant)
    return found


def _suspect(views: Views, held: HeldOut, image: int, reason: str, scale: float | None) -> Suspect:
    score, patch_scores = held.result(image)
    height, width = views.layouts[image].image
    x0, y0, x1, y1 = find_blobs(patch_scores >= 0.7 * patch_scores.max(), patch_scores)[0].box
    rows, columns = patch_scores.shape
    box = (x0 * width // columns, y0 * height // rows, x1 * width // columns, y1 * height // rows)
    plain = heated = None
    if scale:
        picture = shrink(views.good.read(image), PICTURE_SIDE)
        heat = np.asarray(cv2.resize(patch_scores, picture.shape[1::-1]), np.float32)
        plain, heated = encode_jpeg(picture), encode_jpeg(with_heat(picture, heat, scale))
    return Suspect(views.good.images[image].name, reason, score, box, plain, heated)

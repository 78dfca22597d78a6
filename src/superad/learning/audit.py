"""Make a good set that nobody has sorted safe to learn from, and name what looks wrong in it.

The oddest images are never learned from, whether or not they are defective: the others show all
that good parts have in common. Every image is then scored as if it were new.
"""

from typing import NamedTuple

import cv2
import numpy as np

from superad.errors import DatasetError
from superad.imaging.drawing import encode_jpeg, shrink, with_heat
from superad.inspection.measure import in_metric
from superad.learning.bank_building import BuiltBank
from superad.learning.calibration import HeldOut
from superad.learning.views import Views
from superad.method import ops
from superad.method.frames import unusual_frames
from superad.method.oddness import distances_to_median_group
from superad.method.regions import find_blobs
from superad.model.learned import OddImage
from superad.settings import Settings
from superad.support.arrays import Ints
from superad.support.progress import Progress
from superad.support.records import Content

# The audit shows at least this many images, and pictures of at most that many.
FEWEST_SHOWN, MOST_PICTURED = 10, 24
PICTURE_SIDE = 480
_FRAME_FAULTS = {"no_part": "no part", "exposure": "a wrong exposure", "focus": "out of focus"}


class Audit(NamedTuple):
    suspects: dict[int, str]
    """The images that look defective. Each has its frame's fault in words, or no words."""
    trusted: list[int]
    """The images that set the threshold: all but the suspects and their twins."""


def oddest_images(views: Views, twins: Ints, built: BuiltBank) -> Ints:
    """The share of the references that is left out, with their twins."""
    recipe, first, engine = views.recipe.audit, views.recipe.bank_term, views.engine
    distinct = np.unique(twins[list(built.unusual)])
    if len(distinct) < recipe.fewest_images or not recipe.left_out:
        return np.zeros(0, np.int64)
    owners = twins[built.bank.source]
    groups = np.searchsorted(distinct, owners) % recipe.groups
    bank, oddness = engine.place(built.bank.vectors), np.zeros(len(twins))
    for view in views.each(list(built.unusual)):
        patches, framing = built.unusual[view.image], view.encoded.framing
        queries = engine.take(view.encoded.features.patches, patches)
        label = twins[view.image]
        similarities = engine.similarities(in_metric(engine, built.bank, queries), bank)
        similarities[..., owners == label] = -1
        distances = first.over_layers(distances_to_median_group(similarities, groups))
        weights = framing.weights() * first.edge_weights(framing)
        own = ops.top_mean(distances * weights[patches], first.top_patches)
        oddness[label] = max(oddness[label], own)
    oddest = np.argsort(-oddness)[: round(recipe.left_out * len(distinct))]
    return np.flatnonzero(np.isin(twins, oddest))


def audit(views: Views, held: HeldOut, settings: Settings, progress: Progress | None) -> Audit:
    """Score the good images without the odd ones, and leave out the suspects as well."""
    everything, odd = range(len(views)), held.built.left_out
    held.measure(everything, odd, progress)
    suspects = _suspects(views, held) if settings.audit else {}
    if views.recipe.audit.left_out and not set(suspects) <= set(odd):
        left_out = np.union1d(odd, _with_twins(held, suspects))
        if np.isin(held.built.bank.source, left_out).all():
            raise DatasetError(
                f"Every reference looks defective, such as {views.name(next(iter(suspects)))}. "
                "Take it out, or give more --references."
            )
        # A suspect in the bank may have hidden the same defect in an odd image.
        held.measure(left_out.tolist(), left_out, progress)
        suspects |= {i: why for i, why in _suspects(views, held).items() if i in left_out}
    trusted = np.setdiff1d(everything, _with_twins(held, suspects))
    return Audit(suspects, trusted.tolist())


def shown_images(
    views: Views, held: HeldOut, found: Audit, threshold: float
) -> tuple[OddImage, ...]:
    """All suspects, and then the highest of the others."""
    scores = held.scores()
    suspects = sorted(found.suspects, key=lambda image: -scores[image])
    others = held.highest_of_twins({i: scores[i] for i in found.trusted if i in scores})
    images = [*suspects, *others[: max(0, FEWEST_SHOWN - len(suspects))]]
    usual = float(np.median(list(scores.values()))) + 1e-9

    def shown(place: int, image: int) -> OddImage:
        framing, values = views.framing(image), held.result(image).patch_scores
        heat = framing.to_frame(framing.main_grid(values), values)
        corners = np.reshape(find_blobs(heat >= 0.7 * heat.max(), heat)[0].box, (2, 2))
        corners = corners * np.divide(framing.frame.image, heat.shape)[::-1]
        x0, y0, x1, y1 = corners.round().astype(int).ravel().tolist()
        plain = heated = None
        if place < MOST_PICTURED:
            picture = shrink(views.good.read(image), PICTURE_SIDE)
            heat = np.asarray(cv2.resize(heat, picture.shape[1::-1]), np.float32)
            plain = Content(encode_jpeg(picture))
            heated = Content(encode_jpeg(with_heat(picture, heat, threshold)))
        return OddImage(
            name=views.name(image),
            reason=found.suspects.get(image)
            or f"{scores[image] / usual:.1f} times the usual score",
            score=scores[image],
            box=(x0, y0, x1, y1),
            plain=plain,
            heated=heated,
            is_suspect=image in found.suspects,
            left_out=image in held.built.left_out,
        )

    return tuple(shown(place, image) for place, image in enumerate(images))


def _suspects(views: Views, held: HeldOut) -> dict[int, str]:
    """The images that fail a frame check, with its name, and those that score far too high."""
    scores, recipe = held.scores(), views.recipe.audit
    distinct = np.array([scores[image] for image in held.highest_of_twins(scores)], np.float32)
    if len(distinct) < recipe.fewest_images:
        return {}
    bar = recipe.suspect_bar(distinct)
    found = {image: "" for image, score in scores.items() if score > bar}
    if not held.groups:  # With several products, each would look like a faulty frame of another.
        frames = np.stack([views.traits[image].frame for image in range(len(views))])
        faults = unusual_frames(views.recipe.frames, frames, held.presence)
        found |= {image: _FRAME_FAULTS[fault] for image in scores if (fault := faults[image])}
    return found


def _with_twins(held: HeldOut, images: dict[int, str]) -> Ints:
    return np.flatnonzero(np.isin(held.twins, held.twins[list(images)]))

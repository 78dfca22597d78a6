"""Find the good images that do not look good."""

from typing import NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace

from superad.errors import DatasetError
from superad.imaging.drawing import encode_jpeg, shrink, with_heat
from superad.learning.bank_building import BuiltBank
from superad.learning.calibration import SCORING_STEP, HeldOut
from superad.learning.views import Views
from superad.method.bank import Bank
from superad.method.frames import unusual_frames
from superad.method.regions import find_blobs
from superad.method.scoring import Scores
from superad.method.thresholds import suspect_bar
from superad.model.learned import Suspect
from superad.settings import Settings
from superad.support.progress import Progress
from superad.support.records import Content

PICTURED = 24
PICTURE_SIDE = 640
# The images with the most unusual patches are scored again without this many others each.
MOST_UNUSUAL, SHARERS = 6, 3
FEWEST_FOR_SHARED_MARKS = 12
_FRAME_FAULTS = {"no_part": "no part", "exposure": "a wrong exposure", "focus": "out of focus"}


class Audit(NamedTuple):
    bank: Bank
    trusted: list[int]
    suspects: dict[int, Suspect]
    shared_marks: tuple[Suspect, ...]


def audit(
    views: Views, held: HeldOut, built: BuiltBank, settings: Settings, progress: Progress | None
) -> Audit:
    """Score the good images, and take the suspects out of the bank and the trusted images."""
    bank, twins, recipe = built.bank, held.twins, views.recipe.audit
    trusted = list(range(len(views)))
    held.measure(trusted, bank, trusted, SCORING_STEP, progress)
    suspects: dict[int, Suspect] = {}
    for _ in range(recipe.rounds if settings.audit else 0):
        if not (found := _find_suspects(views, held, suspects)):
            break
        suspects |= found
        trusted = np.flatnonzero(~np.isin(twins, twins[list(suspects)])).tolist()
        if not recipe.removes:
            break
        variants = [image for image, suspect in suspects.items() if suspect.is_variant]
        spoiled = np.isin(twins, twins[list(suspects.keys() - variants)])
        if spoiled[bank.source].all():
            raise DatasetError(
                f"Every reference looks defective, such as {next(iter(suspects.values())).name}. "
                "Take it out, or give more --references."
            )
        bank, scores = bank.only(~spoiled[bank.source]), held.scores()
        highest = sorted(trusted, key=lambda image: -scores.get(image, 0))[: recipe.rescored]
        step = "Scoring again without the suspects"
        held.measure(highest, bank, trusted, step, progress, variants)
    shared = _shared_marks(views, held, built, trusted) if settings.audit else ()
    return Audit(bank, trusted, suspects, shared)


def _bar(views: Views, held: HeldOut) -> tuple[float, float]:
    """The score above which an image is a suspect, and the usual score."""
    one_each = np.array(list({held.twins[i]: score for i, score in held.scores().items()}.values()))
    return suspect_bar(views.recipe.audit, one_each), float(np.median(one_each))


def _find_suspects(views: Views, held: HeldOut, known: dict[int, Suspect]) -> dict[int, Suspect]:
    """The suspects that are not yet known, the worst first."""
    scores, recipe = held.scores(), views.recipe.audit
    if len({held.twins[image] for image in scores}) < recipe.fewest_images:
        return {}
    bar, usual = _bar(views, held)
    frames = np.stack([views.traits[image].frame for image in range(len(views))])
    # With several products, each would look like a faulty frame of another.
    faults = (
        [None] * len(views)
        if held.groups
        else unusual_frames(views.recipe.frames, frames, held.presence)
    )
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
        suspect = _suspect(views, image, held.result(image), reason, bar if pictured else None)
        found[image] = replace(suspect, is_variant=is_variant)
    return found


def _shared_marks(
    views: Views, held: HeldOut, built: BuiltBank, trusted: list[int]
) -> tuple[Suspect, ...]:
    """A mark in a few good images matches itself, so none of them is a suspect."""
    candidates = [image for image in built.unusual if image in trusted]
    if len(set(held.twins[candidates])) < FEWEST_FOR_SHARED_MARKS:
        return ()
    (bar, usual), marks, named = _bar(views, held), [], set()
    candidates = sorted(candidates, key=lambda image: -built.unusual[image].distance)
    for view in views.each(candidates[:MOST_UNUSUAL]):
        if view.image in named:
            continue
        scores, others = held.without_lookalikes(
            view, built.unusual[view.image].patches, SHARERS, bar
        )
        if others and scores.score > bar:
            reason = f"{scores.score / usual:.1f} times the usual score without the others"
            suspect = _suspect(views, view.image, scores, reason, bar)
            marks.append(replace(suspect, shared_with=tuple(map(views.name, others))))
            named |= set(others)
    return tuple(marks)


def _suspect(views: Views, image: int, scores: Scores, reason: str, scale: float | None) -> Suspect:
    framing, values = views.framing(image), scores.patch_scores
    heat = framing.to_frame(framing.main_grid(values), values)
    box = np.reshape(find_blobs(heat >= 0.7 * heat.max(), heat)[0].box, (2, 2))
    x0, y0, x1, y1 = (
        (box * np.divide(framing.frame.image, heat.shape)[::-1])
        .round()
        .astype(int)
        .ravel()
        .tolist()
    )
    plain = heated = None
    if scale:
        picture = shrink(views.good.read(image), PICTURE_SIDE)
        heat = np.asarray(cv2.resize(heat, picture.shape[1::-1]), np.float32)
        plain, heated = (
            Content(encode_jpeg(x)) for x in (picture, with_heat(picture, heat, scale))
        )
    score = float(scores.score)
    return Suspect(views.name(image), reason, score, (x0, y0, x1, y1), plain, heated, False)

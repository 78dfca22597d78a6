"""Place zones on the part, and calibrate the thresholds on the good images' kept scores."""

import numpy as np
from msgspec.structs import replace

from superad.errors import SettingsError
from superad.inspection.examining import check_outline
from superad.inspection.judge import frame_fault
from superad.inspection.measure import Scorer
from superad.inspection.promise import held_out_scores
from superad.inspection.sizes import check_size
from superad.method.framing import PartFraming
from superad.method.thresholds import threshold_for
from superad.method.zones import IGNORE, Zone, Zones
from superad.model.edits import Zoning
from superad.model.learned import Model
from superad.support.arrays import Floats


def calibrate(model: Model, typed: float | None) -> Model:
    """With the threshold that was typed, or else that of its rate, and with those of its zones."""
    if typed:
        return model.at(typed)
    if not len(model.good_set.scores):
        raise SettingsError("The model holds no scores of good images. Give a threshold's value.")
    return _with_zone_gains(replace(model, threshold=model.calibrated_threshold()))


def with_zones(scorer: Scorer, zoning: Zoning) -> Model:
    model = replace(scorer.model, zones=None)
    if not model.good_set.maps or model.threshold is None:
        raise SettingsError("This model keeps no maps of its good images. Fit it again for zones.")
    if not zoning.zones or (picture := zoning.picture) is None:
        return model
    check_size(model, picture.shape, "The zones' image")
    scorer = scorer.with_model(model)
    view = scorer.prepare(picture.pixels(), picture.shape)
    if fault := frame_fault(model, picture.shape, scorer.measure(scorer.encode(view)), False):
        raise SettingsError(f"The zones' image fails the frame check ({fault}). Take another.")
    placed = {}
    for zone in zoning.zones:
        zone = replace(zone, outlines=tuple(map(view.framing.shares_of, zone.outlines)))
        if not zone.shares(view.framing.main.grid).any():
            raise SettingsError(
                f"The zone {zone.name} does not lie on the part. For an area that is fixed in the "
                "frame, use --roi or --locate off."
            )
        area = zone.painted(view.framing.main.working) > 0
        if isinstance(view.framing, PartFraming) and not view.framing.is_symmetric(area):
            raise SettingsError(
                f"The part looks alike in several poses, so the zone {zone.name} could land on "
                "another side of it. Draw it on each such side, or as a ring on a round part. If a "
                "fixture holds the part, fit with --locate off."
            )
        placed[zone.name] = zone
    ignored = placed.pop(IGNORE, None)
    zones = Zones(tuple(placed.values()), 1.0, ignored, view.pictures[0] if ignored else None)
    members = zones.members(view.framing)
    for zone, own in zip(zones.named, members, strict=False):
        if not own.any():
            raise SettingsError(f"The zone {zone.name} is wholly ignored, or outside --roi.")
    if not np.any([view.framing.main_grid(each) for each in members]):
        raise SettingsError("The ignored zone covers everything, so nothing would be inspected.")
    zoned = scorer.with_model(_with_zone_gains(replace(model, zones=zones)))
    for lesson in model.lessons:
        check_outline(zoned, lesson)
    return zoned.model


def _with_zone_gains(model: Model) -> Model:
    """A zone that follows the model first gets the threshold that it would have alone. Under a
    rate, those are then raised together, until they share it."""
    if (zones := model.zones) is None or model.threshold is None:
        return model
    tail, rate = model.recipe.tail, model.settings.false_reject_rate
    scores = held_out_scores(replace(model, terms=model.fitted_terms))
    whole = threshold_for(tail, model.good_set.fitted_scores, rate)
    for_play = (model.fitted_threshold or whole) / whole

    def alone(zone: Zone, own: Floats) -> float:
        # A zone that good parts never vary in must not get a threshold that noise would cross.
        return max(threshold_for(tail, own, zone.false_reject_rate or rate), whole / 2)

    limits = np.array([*map(alone, zones.named, scores.T), whole])
    named = [
        replace(zone, threshold=for_play * limit) if zone.false_reject_rate else zone
        for zone, limit in zip(zones.named, limits.tolist(), strict=False)
    ]
    following = replace(zones, named=tuple(named)).follow_the_model
    if sum(following) > 1 and not model.is_typed:
        limits *= max(1, threshold_for(tail, (scores / limits)[:, following].max(axis=1), rate))
    *gains, rest_gain = (whole / limits).tolist()
    named = [replace(zone, gain=gain) for zone, gain in zip(named, gains, strict=True)]
    zones = replace(zones, named=tuple(named), rest_gain=rest_gain)
    return replace(model, zones=zones).at(model.threshold)

"""Give a model zones, and calibrate them on the maps that it keeps of its good images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from superad.errors import SettingsError
from superad.imaging.decoding import ImageSource
from superad.imaging.labels.zones import DrawnZones
from superad.imaging.sources import Named
from superad.inspection.judge import frame_fault
from superad.inspection.measure import Scorer, framing_of
from superad.method.framing import Framing
from superad.method.scoring import zone_scores
from superad.method.thresholds import threshold_for
from superad.method.zones import IGNORE, Zone, Zones
from superad.model.learned import Model
from superad.support.arrays import Floats, Pixels


def with_zones(scorer: Scorer, drawn: DrawnZones | None, image: Pixels | None) -> Model:
    """`image` is the one that they were drawn on. `relearned` then brings the scores up to date."""
    model, good = replace(scorer.model, zones=None), scorer.model.good_set
    if not good.maps or model.threshold is None:
        raise SettingsError("This model keeps no maps of its good images. Fit it again for zones.")
    if drawn is None or not drawn.zones:
        return replace(model, good_set=replace(good, zoned_scores=None))
    assert image is not None
    if drawn.shape not in (None, image.shape[:2]):
        raise SettingsError("The zones were drawn on an image of another size than the one given.")
    scorer = Scorer(model, scorer.engine, scorer.searcher)
    view = scorer.prepare(image)
    measurement = scorer.measure(scorer.encode(view))
    if fault := frame_fault(model, view.framing.frame.image, measurement, False):
        raise SettingsError(f"The zones' image fails the frame check ({fault}). Take another.")
    placed = {}
    for name, zone in drawn.zones.items():
        outlines = tuple(view.framing.shares_of(each) for each in zone.outlines)
        placed[name] = Zone(name, outlines, 1.0, zone.settings.get("min_area"))
        if not placed[name].shares(view.framing.main.grid).any():
            raise SettingsError(
                f"The zone {name} does not lie on the part. For an area that is fixed in the "
                "frame, use --roi or --locate off."
            )
    ignored = placed.pop(IGNORE, None)
    zones = Zones(tuple(placed.values()), 1.0, ignored, view.pictures[0] if ignored else None)
    members = zones.members(view.framing)
    if empty := [
        zone.name for zone, own in zip(zones.named, members, strict=False) if not own.any()
    ]:
        raise SettingsError(f"The zone {empty[0]} is wholly ignored, or outside --roi.")
    if not np.any([view.framing.main_grid(each) for each in members]):
        raise SettingsError("The ignored zone covers everything, so nothing would be inspected.")
    given = [drawn.zones[name].settings.get("threshold") for name in placed]
    return _calibrated(model, zones, [*given, None])


def zones_image(drawn: DrawnZones, given: ImageSource | None, good: Sequence[Named]) -> ImageSource:
    """The image that the zones were drawn on. It may have moved to lie among the good ones."""
    namesakes = [source for name, source in good if Path(name).name == drawn.image_name]
    for image in (given, drawn.image, *namesakes[: len(namesakes) == 1]):
        if image is not None:
            return image
    raise SettingsError(
        f"The zones were drawn on {drawn.image_name or 'an image'}, which is neither in their file "
        "nor beside it. Put it there, or save the file with its image data."
    )


def outlines_in_image(zones: Zones | None, framing: Framing) -> list[tuple[str, Floats]]:
    every = [*zones.named, *filter(None, [zones.ignored])] if zones else []
    return [(zone.name, framing.points_at(each)) for zone in every for each in zone.outlines]


def _calibrated(model: Model, zones: Zones, given: list[float | None]) -> Model:
    """Each zone first gets the threshold that it would have alone. Those are then raised together,
    until all zones reject as many good parts as the model did."""
    good, tail, rate = model.good_set, model.recipe.tail, model.settings.false_reject_rate
    rows = []
    for kept in good.maps:
        framing = framing_of(model, kept.shape, kept.placement)
        maps = kept.term_maps.astype(np.float32)
        rows.append(zone_scores(model.fitted_terms, maps, framing, zones.members(framing)))
    scores, whole = np.array(rows, np.float32), threshold_for(tail, good.fitted_scores, rate)
    # A zone that good parts never vary in must not get a threshold that noise would cross.
    own = np.array([*(max(threshold_for(tail, x, rate), whole / 2) for x in scores.T[:-1]), whole])
    free = np.array([each is None for each in given])
    highest = (scores / own)[:, free].max(axis=1)
    own *= max(1, threshold_for(tail, highest, rate))
    assert model.threshold
    gains = [
        model.threshold / x if x else whole / y for x, y in zip(given, own.tolist(), strict=True)
    ]
    named = tuple(replace(zone, gain=gain) for zone, gain in zip(zones.named, gains, strict=False))
    # The promise is about the calibrated zones. One with a given threshold may reject more.
    zoned = np.asarray(highest * whole / threshold_for(tail, highest, rate), np.float32)
    zones = replace(zones, named=named, rest_gain=gains[-1])
    return replace(model, zones=zones, good_set=replace(good, zoned_scores=zoned))

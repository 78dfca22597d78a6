"""A draft's zones as the library takes them, and a model's zones as a draft holds them."""

from collections.abc import Sequence
from typing import Any

from superad.detector import Detector
from superad.learning.carrying import strictness_factor
from superad.model.learned import Model
from superad.prediction import Prediction
from superad.station.drafts.schemas import Zone
from superad.station.places import as_polygon


def as_labelme(zones: Sequence[Zone]) -> dict[str, Any]:
    def shape(zone: Zone) -> dict[str, Any]:
        given = {"threshold": zone.threshold, "min_area": zone.min_area}
        given["false_reject_rate"] = None if zone.threshold else zone.false_reject_rate
        settings = " ".join(
            f"{name}={value:.12f}" for name, value in given.items() if value is not None
        )
        drawn = {"label": zone.name, "shape_type": zone.shape, "points": zone.points}
        return drawn | {"description": settings}

    return {"shapes": [*map(shape, zones)]}


def zones_on(detector: Detector, found: Prediction, refit: Model) -> list[Zone]:
    """As polygons on this image. A typed threshold is as strict in the refit as it was."""
    model = detector.model
    own = {zone.name: zone for zone in model.zones.every} if model.zones else {}
    factor, zones = strictness_factor(refit, model), []
    for name, outline in detector.zone_outlines(found):
        zone = own[name]
        is_typed = zone.threshold and not zone.false_reject_rate
        zones.append(
            Zone(
                name=name,
                shape="polygon",
                points=as_polygon(outline),
                threshold=factor * (zone.threshold or 0) if is_typed else None,
                false_reject_rate=zone.false_reject_rate,
                min_area=zone.min_area,
            )
        )
    return zones

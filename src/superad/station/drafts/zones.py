"""A draft's zones as the library takes them, and a model's zones as a draft holds them."""

from collections.abc import Sequence
from typing import Any

from superad.detector import Detector
from superad.learning.carrying import in_units_of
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
    own = {x.name: in_units_of(refit, model, x) for x in model.zones.every} if model.zones else {}
    zones = []
    for name, outline in detector.zone_outlines(found):
        zone = own[name]
        zones.append(
            Zone(
                name=name,
                shape="polygon",
                points=as_polygon(outline),
                threshold=None if zone.false_reject_rate else zone.threshold,
                false_reject_rate=zone.false_reject_rate,
                min_area=zone.min_area,
            )
        )
    return zones

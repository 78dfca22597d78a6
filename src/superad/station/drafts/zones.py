"""A draft's zones as the library takes them, and a model's zones as a draft holds them."""

from collections.abc import Sequence
from typing import Any

from superad.detector import Detector
from superad.prediction import Prediction
from superad.station.drafts.schemas import Zone
from superad.station.places import as_polygon


def as_labelme(zones: Sequence[Zone]) -> dict[str, Any]:
    def shape(zone: Zone) -> dict[str, Any]:
        given = {"threshold": zone.threshold, "min_area": zone.min_area}
        settings = " ".join(f"{name}={value:.12f}" for name, value in given.items() if value)
        drawn = {"label": zone.name, "shape_type": zone.shape, "points": zone.points}
        return drawn | {"description": settings}

    return {"shapes": [*map(shape, zones)]}


def zones_on(detector: Detector, found: Prediction) -> list[Zone]:
    """As polygons on this image. Each keeps its present threshold, so that none becomes laxer."""
    areas = {z.name: z.min_area for z in detector.model.zones.named} if detector.model.zones else {}
    limits = {name: each.threshold for name, each in found.zones.items()}
    return [
        Zone(
            name=name,
            shape="polygon",
            points=as_polygon(outline),
            threshold=limits.get(name),
            min_area=areas.get(name) or None,
        )
        for name, outline in detector.zone_outlines(found)
    ]

"""The answer for one image, or for several."""

import base64
import html
import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from superad.errors import ImageError
from superad.imaging.drawing import MASK_OUTLINE, encode_jpeg, shrink, with_heat, with_outline
from superad.method.full_map import FullMap
from superad.support.arrays import Floats, Mask, Pixels

Verdict: TypeAlias = Literal["pass", "fail", "error"]
Reason: TypeAlias = Literal[
    "defect", "foreign_object", "no_part", "exposure", "focus", "cut_off", "channels"
]
SCORE_REASONS = ("defect", "foreign_object")
"""The reasons that a score above the threshold gives. The others are faults of the frame."""
NEVER = 1e30
"""In place of the threshold from which a part passes, if it fails at all of them."""
Box: TypeAlias = tuple[int, int, int, int]
"""x0, y0, x1, y1 in the upright image's pixels, ends excluded."""


@dataclass(frozen=True)
class GoodPatch:
    """The place in a good image that looks most like a region's highest point."""

    image: str
    box: Box
    """In that good image, after turning it anticlockwise by `rotation` degrees."""
    rotation: int
    entry: int
    """Its index in this model's bank."""


@dataclass(frozen=True)
class Pose:
    """Where the part lies."""

    x: float
    y: float
    """Its centre, in the upright image's pixels."""
    degrees: float
    """How far it is turned anticlockwise from its common pose. 0 for a round part."""


@dataclass(frozen=True)
class Region:
    """One connected part of the mask."""

    box: Box
    area: int
    score: float
    """What the part would score with this flaw alone. The highest region has the part's score."""
    peak: tuple[int, int]
    """x and y of the highest map value in it."""
    nearest_good: GoodPatch
    size_mm: tuple[float, float] | None = None
    """The box's width and height, if the model knows the size of a pixel."""
    area_mm2: float | None = None
    kind: str | None = None
    """The known kind of defect that it is like."""
    zone: str | None = None
    """The zone that its peak lies in."""


@dataclass(frozen=True)
class ZoneResult:
    score: float
    threshold: float | None


@dataclass(frozen=True, eq=False)
class Prediction:
    verdict: Verdict
    """`error` if there is no threshold, or if this one of several images could not be read."""
    reason: Reason | None
    score: float
    threshold: float | None
    regions: tuple[Region, ...]
    full_map: FullMap | None = field(repr=False)
    mask: Mask = field(repr=False)
    """(height, width). Not empty exactly when the verdict is `fail`."""
    image: Pixels = field(repr=False)
    """The upright (height, width, 3) RGB image that was inspected."""
    brightness: float = field(repr=False)
    sharpness: float = field(repr=False)
    warnings: tuple[str, ...] = ()
    error: str | None = None
    pose: Pose | None = None
    """None if the model does not locate the part, or did not find it."""
    zones: dict[str, ZoneResult] = field(default_factory=dict)
    name: str | None = None
    """Which of several images this is."""
    measurement: Any = field(default=None, repr=False)
    """What the verdict was made from, so that its detector can judge it at another threshold."""

    def __bool__(self) -> bool:
        return self.passed

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def anomaly_map(self) -> Floats:
        """(height, width), in the same units as the score."""
        return np.asarray(self.full_map.values) if self.full_map else np.zeros((0, 0), np.float32)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The known kinds among its regions, that of the highest first."""
        return tuple(dict.fromkeys(region.kind for region in self.regions if region.kind))

    def overlay(self, longest: int = 4096) -> Pixels:
        """The image with its heat map and the mask's outline, at most `longest` pixels long."""
        if not self.image.size:
            raise ImageError(str(self.error))
        scale = self.threshold or max(self.score, 1e-6)
        heated = with_heat(shrink(self.image, longest), self.anomaly_map, scale)
        return with_outline(heated, self.mask, MASK_OUTLINE) if self.regions else heated

    def to_dict(self) -> dict[str, Any]:
        """Everything but the pictures, ready for JSON."""
        if not self.image.size:
            return error_dict(str(self.error))
        return {
            "verdict": self.verdict,
            "reason": self.reason,
            "score": self.score,
            "threshold": self.threshold,
            "regions": [asdict(region) for region in self.regions],
            "pose": self.pose and asdict(self.pose),
            "zones": {name: asdict(each) for name, each in self.zones.items()},
            "warnings": list(self.warnings),
            "error": self.error,
        }

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        facts = [self.name, self.reason, self.error, *self.warnings]
        picture = ""
        if self.image.size:
            limit = f", threshold {self.threshold:.4g}" if self.threshold else ""
            facts.insert(2, f"score {self.score:.4g}{limit}")
            content = base64.b64encode(encode_jpeg(self.overlay(640))).decode()
            picture = f'<br><img alt="The heat map" src="data:image/jpeg;base64,{content}">'
        text = html.escape("; ".join(filter(None, facts)))
        return f"<p><b>{self.verdict.upper()}</b> {text}{picture}</p>"


class Predictions(tuple[Prediction, ...]):
    """The answers for several images. Unlike a plain tuple, it is true only if all passed."""

    def __bool__(self) -> bool:
        return self.passed

    @property
    def passed(self) -> bool:
        return len(self) > 0 and all(self)

    def _repr_html_(self) -> str:
        rejects = [each for each in self if not each]
        shown = "".join(each._repr_html_() for each in rejects[:12])
        more = "<p>Only the first 12 rejects are shown.</p>" * (len(rejects) > 12)
        return f"<p>{len(self) - len(rejects)} of {len(self)} passed.</p>{shown}{more}"


def not_inspected(name: str, error: str) -> Prediction:
    """Its arrays are empty. Its score is infinite, so that no threshold passes it."""
    return Prediction(
        verdict="error",
        reason=None,
        score=math.inf,
        threshold=None,
        regions=(),
        full_map=None,
        mask=np.zeros((0, 0), bool),
        image=np.zeros((0, 0, 3), np.uint8),
        brightness=math.nan,
        sharpness=math.nan,
        error=error,
        name=name,
    )


def error_dict(message: str) -> dict[str, Any]:
    """The fields of `Prediction.to_dict` for an image that could not be inspected."""
    nothing = dict.fromkeys(("reason", "score", "threshold", "pose"))
    return {
        "verdict": "error",
        **nothing,
        "regions": [],
        "zones": {},
        "warnings": [],
        "error": message,
    }

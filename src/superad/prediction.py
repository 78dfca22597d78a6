"""The answer for one image."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

from superad.imaging.drawing import MASK_OUTLINE, shrink, with_heat, with_outline
from superad.support.arrays import Floats, Mask, Pixels

Verdict: TypeAlias = Literal["pass", "fail", "error"]
Reason: TypeAlias = Literal["defect", "no_part", "exposure", "focus"]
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
class Region:
    """One connected part of the mask."""

    box: Box
    area: int
    score: float
    """The highest map value in it."""
    peak: tuple[int, int]
    """x and y of that value."""
    nearest_good: GoodPatch
    size_mm: tuple[float, float] | None = None
    """The box's width and height, if the model knows the size of a pixel."""
    area_mm2: float | None = None


@dataclass(frozen=True, eq=False)
class Prediction:
    verdict: Verdict
    """`error` only if the model has no threshold and none was given."""
    reason: Reason | None
    score: float
    threshold: float | None
    regions: tuple[Region, ...]
    anomaly_map: Floats = field(repr=False)
    """(height, width), in the same units as the score."""
    mask: Mask = field(repr=False)
    """(height, width). Not empty exactly when the verdict is `fail`."""
    image: Pixels = field(repr=False)
    """The upright (height, width, 3) RGB image that was inspected."""
    brightness: float = field(repr=False)
    sharpness: float = field(repr=False)
    warnings: tuple[str, ...] = ()
    error: str | None = None

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def overlay(self, longest: int = 4096) -> Pixels:
        """The image with its heat map and the mask's outline, at most `longest` pixels long."""
        scale = self.threshold or max(self.score, 1e-6)
        heated = with_heat(shrink(self.image, longest), self.anomaly_map, scale)
        return with_outline(heated, self.mask, MASK_OUTLINE) if self.regions else heated

    def to_dict(self) -> dict[str, Any]:
        """Everything but the pictures, ready for JSON."""
        return {
            "verdict": self.verdict,
            "reason": self.reason,
            "score": self.score,
            "threshold": self.threshold,
            "regions": [asdict(region) for region in self.regions],
            "warnings": list(self.warnings),
            "error": self.error,
        }


def error_dict(message: str) -> dict[str, Any]:
    """The fields of `Prediction.to_dict` for an image that could not be inspected."""
    nothing = dict.fromkeys(("reason", "score", "threshold"))
    return {"verdict": "error", **nothing, "regions": [], "warnings": [], "error": message}

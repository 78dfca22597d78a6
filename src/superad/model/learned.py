"""All that fit learns. A model never changes: teaching makes a new one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

from superad.imaging.depth import Depth
from superad.method.bank import Bank
from superad.method.frames import FrameLimits
from superad.method.geometry import Geometry
from superad.method.scoring import Scoring
from superad.model.container import checksum
from superad.prediction import Box, Reason
from superad.settings import Settings
from superad.support.arrays import Floats, Ints, Mask, Pixels, Shape
from superad.support.fingerprint import pixels_fingerprint
from superad.support.records import Tensors, pack

Label: TypeAlias = Literal["good", "defect"]


@dataclass(frozen=True)
class BackboneId:
    name: str
    revision: str | None
    digest: str


@dataclass(frozen=True)
class Picture:
    """An image file's content at the working size, and what it was made from."""

    name: str
    shape: Shape
    content: bytes


@dataclass(frozen=True)
class Suspect:
    """A good image that does not look good."""

    name: str
    reason: str
    score: float
    box: Box
    plain: bytes | None
    heated: bytes | None
    is_variant: bool = False
    """It differs all over, not in one place. It stays in the bank, but sets no threshold."""


@dataclass(frozen=True, eq=False)
class GoodSet:
    """What the good images were like, and what the audit found."""

    count: int
    distinct: int
    fingerprints: Ints
    scores: Floats
    """The held-out scores that set the threshold: one for each group of twins."""
    brightness: Floats
    sharpness: Floats
    samples: tuple[Picture, ...]
    """A few typical ones, lossless, for the self-check."""
    twins: tuple[tuple[str, ...], ...]
    suspects: tuple[Suspect, ...]
    notes: tuple[str, ...]
    """Files that were left out, and why."""


@dataclass(frozen=True)
class Lesson:
    label: Label
    picture: Picture
    time: str
    who: str | None
    why: str | None
    score: float = 0.0
    """At the latest replay."""
    reason: Reason | None = "defect"
    """Why it failed then."""


@dataclass(frozen=True)
class Weights:
    """A backbone's two files."""

    config: bytes
    tensors: bytes


@dataclass(frozen=True, eq=False)
class Model:
    settings: Settings
    backbone: BackboneId
    geometry: Geometry
    depth: Depth | None
    roi: Mask | None
    bank: Bank
    sources: tuple[Picture, ...]
    """The images that the bank's entries come from, for explanations."""
    fitted_sources: int
    """Sources from this one on were taught."""
    scoring: Scoring | None
    """None in the paper recipe, which scores by cosine distance alone."""
    frames: FrameLimits
    threshold: float | None
    mask_level: float | None
    """The map value from which a failed part is marked."""
    good_set: GoodSet
    mask_gain: float = 1.0
    """Multiplies every mask level. Defects with masks, given at fit, set it."""
    lessons: tuple[Lesson, ...] = ()
    weights: Weights | None = None

    @cached_property
    def id(self) -> str:
        """Changes with anything that could change an answer."""
        tensors: Tensors = {}
        return checksum(repr(pack(replace(self, weights=None), tensors)), tensors, "")[:16]

    def was_fitted_on(self, image: Pixels) -> bool:
        return pixels_fingerprint(image) in self.good_set.fingerprints

    def defects_passed_at(self, threshold: float) -> list[str]:
        defects = (each for each in self.lessons if each.reason == "defect")
        return [each.picture.name for each in defects if each.score <= threshold]

"""All that fit learns. A model never changes: teaching makes a new one."""

import io
import json
from functools import cached_property
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from msgspec import Meta
from msgspec.structs import replace
from PIL import Image

from superad.imaging.depth import Depth
from superad.imaging.window import Window
from superad.method.bank import Bank
from superad.method.frames import FrameLimits
from superad.method.geometry import Geometry
from superad.model.container import checksum
from superad.model.recipe import AnyTerm, Recipe
from superad.prediction import Box, Reason
from superad.settings import Settings
from superad.support.arrays import Floats, Ints, Mask, Pixels
from superad.support.fingerprint import pixels_fingerprint
from superad.support.records import (
    Content,
    Count,
    NotNegative,
    Positive,
    Record,
    require,
    to_stored,
)

Label: TypeAlias = Literal["good", "defect"]


class BackboneId(Record, frozen=True):
    name: str
    revision: str | None
    digest: str


class Picture(Record, frozen=True):
    """A copy of an image at the working size, as a PNG or WebP file."""

    name: str
    shape: tuple[Count, Count]
    """The size of the image that it was made from."""
    content: Content
    strays: Floats | None = None
    """Its `stray_map`, which the smaller copy could not give again."""

    def pixels(self) -> Pixels:
        picture = Image.open(io.BytesIO(self.content), formats=["PNG", "WEBP"])
        return np.asarray(picture.convert("RGB"))


class Suspect(Record, frozen=True):
    """A good image that does not look good."""

    name: str
    reason: str
    score: float
    box: Box
    plain: Content | None
    heated: Content | None
    is_variant: bool
    """It differs all over, not in one place. It stays in the bank, but sets no threshold."""


class GoodSet(Record, frozen=True):
    """What the good images were like, and what the audit found."""

    count: Count
    distinct: Count
    fingerprints: Ints
    scores: Floats
    """The held-out scores that set the threshold: one for each group of twins."""
    brightness: Floats
    sharpness: Floats
    samples: tuple[Picture, ...]
    """A few typical good images, lossless, for the self-check."""
    twins: tuple[tuple[str, ...], ...]
    suspects: tuple[Suspect, ...]
    notes: tuple[str, ...]
    """Files that were left out, and why."""


class Lesson(Record, frozen=True):
    label: Label
    picture: Picture
    time: str
    who: str | None
    why: str | None
    score: float = 0.0
    """Its score when the lessons were last replayed."""
    reason: Reason | None = "defect"
    """Why it failed then, if it did."""


class Weights(Record, frozen=True):
    """A backbone's two files."""

    config: Content
    tensors: Content


class Model(Record, frozen=True):
    settings: Settings
    recipe: Recipe
    backbone: BackboneId
    geometry: Geometry
    depth: Depth | None
    roi: Mask | None
    bank: Bank
    sources: tuple[Picture, ...]
    """The images that the bank's entries come from, for explanations."""
    fitted_sources: int
    """Sources from this one on were taught."""
    terms: Annotated[tuple[AnyTerm, ...], Meta(min_length=1)]
    """The recipe's terms that suit this product, fitted and calibrated."""
    usual_distance: NotNegative
    """The median of the first term's map in held-out good images."""
    frames: FrameLimits
    threshold: NotNegative | None
    mask_level: NotNegative | None
    """The map value from which a failed part is marked."""
    good_set: GoodSet
    mask_gain: Positive = 1.0
    """Multiplies every mask level. Defects with masks, given at fit, set it."""
    lessons: tuple[Lesson, ...] = ()
    weights: Weights | None = None
    window: Window | None = None
    """How thermal, X-ray and height values are read. A model with a window has no depth."""

    def __post_init__(self) -> None:
        layers = len(self.recipe.encoding.depths)
        require(
            len(self.bank) and len(self.bank.vectors) == layers, "Expected a bank of each layer"
        )
        require(self.bank.source.max() < len(self.sources), "Expected each entry's source")
        require(self.roi is None or (self.roi.ndim == 2 and self.roi.any()), "Expected a region")
        own = self.geometry.recipe == self.recipe.scale
        own &= all(term.recipe in self.recipe.terms for term in self.terms)
        require(own, "Expected steps that were fitted with the model's recipe")

    @cached_property
    def id(self) -> str:
        """A hash of the content, or for a loaded model the id in its file, which outlives upgrades.

        A changed copy of a model gets an id of its own.
        """
        description, tensors = to_stored(replace(self, weights=None))
        return checksum(json.dumps(description), tensors, "")[:16]

    def known_as(self, identity: str) -> Self:
        """A copy that has this id."""
        copy = replace(self)
        vars(copy)["id"] = identity  # This is where the cached property keeps its value.
        return copy

    @property
    def suspects_were_removed(self) -> bool:
        return self.settings.audit and self.recipe.audit.removes

    def was_fitted_on(self, image: Pixels) -> bool:
        return pixels_fingerprint(image) in self.good_set.fingerprints

    def defects_passed_at(self, threshold: float) -> list[str]:
        defects = (each for each in self.lessons if each.reason == "defect")
        return [each.picture.name for each in defects if each.score <= threshold]

"""All that fit learns. A model never changes: teaching makes a new one."""

import json
import math
from functools import cached_property
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from superad.engines.quantisation import Quantisation
from superad.imaging.decoding import decode
from superad.imaging.depth import Depth, to_rgb
from superad.imaging.masks import read_mask
from superad.imaging.window import Window
from superad.method.bank import Bank
from superad.method.frames import FrameLimits
from superad.method.framing import Framing
from superad.method.geometry import Geometry
from superad.method.groups import Groups
from superad.method.locating.locator import Locator
from superad.method.scoring import Scores, combine
from superad.method.terms.colour import Colour
from superad.method.terms.known_defects import HighPatches, KnownDefects
from superad.method.thresholds import threshold_for
from superad.method.variation import play_matters_at
from superad.method.zones import Zones
from superad.model.container import checksum
from superad.model.recipe import AnyTerm, Recipe
from superad.prediction import SCORE_REASONS, Box, Reason
from superad.settings import Settings
from superad.support.arrays import Floats, Halves, Ints, Mask, Pixels, Tensor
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
    """An image or a smaller copy of it, as a PNG, JPEG or WebP file."""

    name: str
    shape: tuple[Count, Count]
    """The size of the image that it was made from."""
    content: Content
    placement: Floats | None = None
    """If it shows the looks at a located part: the values of that part's `Placement`."""

    def pixels(self) -> Pixels:
        return to_rgb(decode(bytes(self.content)), None)


class OddImage(Record, frozen=True):
    """A good image that the audit shows."""

    name: str
    reason: str
    score: float
    box: Box
    plain: Content | None
    heated: Content | None
    is_suspect: bool
    """It looks defective, and sets no threshold. Otherwise it is only among the highest."""
    left_out: bool
    """Nothing was learned from it."""


class GoodMaps(Record, frozen=True):
    """The terms' maps of one held-out good image, which zones are calibrated on."""

    shape: tuple[Count, Count]
    placement: Floats | None
    term_maps: Halves


class GoodSet(Record, frozen=True):
    """What the good images were like, and what the audit found."""

    count: Count
    distinct: Count
    fingerprints: Ints
    scores: Floats
    """The held-out scores that set the threshold: one for each group of twins, highest first."""
    brightness: Floats
    sharpness: Floats
    samples: tuple[Picture, ...]
    """A few typical good images, lossless, for the self-check."""
    twins: tuple[tuple[str, ...], ...]
    notes: tuple[str, ...]
    """Files that were left out, and why."""
    high: tuple[HighPatches, ...] = ()
    """The highest patches of the images that the first of the scores belong to."""
    maps: tuple[GoodMaps, ...] = ()
    """Those images' maps, or of as many as there is room for."""
    unraised_scores: Floats | None = None
    """The scores as they were at fit, if zones or known defects have changed them since."""
    zoned_scores: Floats | None = None
    """The scores with the zones, but without the known defects."""
    oddest: tuple[OddImage, ...] = ()
    left_out: int = 0
    """How many images were not learned from."""
    names: tuple[str, ...] = ()
    """The images that the scores belong to."""
    lookalikes: tuple[str, ...] = ()
    """Those of them that look like known defects."""
    raised_for_play: Positive = 1.0
    """The factor by which ordinary play needs a higher threshold than the scores do."""

    @property
    def suspects(self) -> tuple[OddImage, ...]:
        return tuple(each for each in self.oddest if each.is_suspect)

    @property
    def fitted_scores(self) -> Floats:
        return self.scores if self.unraised_scores is None else self.unraised_scores


class Outline(Record, frozen=True):
    """One kind of defect in a lesson."""

    kind: str | None
    mask: Content | None
    """A PNG file of the image's size."""


class Lesson(Record, frozen=True):
    label: Label
    picture: Picture
    time: str
    who: str | None
    why: str | None
    score: float = 0.0
    """Its score when the lessons were last checked."""
    reason: Reason | None = "defect"
    """Why it failed then, if it did."""
    effect: str = ""
    """What teaching it changed, in words."""
    outlines: tuple[Outline, ...] = ()
    examples: HighPatches | None = None
    example_kinds: tuple[str | None, ...] = ()
    """A defect's patches that are learned, and the kind of each."""
    high: HighPatches | None = None
    plain_score: float = 0.0
    bank_score: float = 0.0
    """Its highest patches, its score without the known defects, and that of the bank's term. These
    let later lessons check this one without the network."""
    lookalikes: tuple[str, ...] = ()
    """The good images that seem to hold this defect too."""

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(each.kind for each in self.outlines if each.kind)

    def mask(self) -> Mask | None:
        masks = [read_mask(bytes(each.mask)) for each in self.outlines if each.mask]
        return np.asarray(np.any(masks, axis=0)) if masks else None


class Weights(Record, frozen=True):
    """A backbone's two files."""

    config: Content
    tensors: Content


class Pace(Record, frozen=True):
    """What `--cycle-time` chose, and how long a verdict took where the model was fitted."""

    milliseconds: NotNegative
    zoom: Positive
    """The scale, as a multiple of the usual one."""
    is_finest: bool
    engine: str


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
    locator: Locator | None = None
    not_located: str | None = None
    """Why `fit` chose to examine the whole frame."""
    groups: Groups | None = None
    zones: Zones | None = None
    quantisation: Quantisation | None = None
    pace: Pace | None = None
    set_aside: Bank | None = None
    """The entries of the good images that look like known defects. They are not searched."""

    def __post_init__(self) -> None:
        layers = len(self.recipe.encoding.depths)
        require(
            len(self.bank) and len(self.bank.vectors) == layers, "Expected a bank of each layer"
        )
        require(self.bank.source.max() < len(self.sources), "Expected each entry's source")
        require(self.roi is None or (self.roi.ndim == 2 and self.roi.any()), "Expected a region")
        needs_colours = self.recipe.channels or any(isinstance(x, Colour) for x in self.terms)
        require(self.bank.colours is not None or not needs_colours, "Expected the bank's colours")
        own = self.geometry.recipe == self.recipe.scale
        own &= all(term.recipe in (*self.recipe.terms, self.recipe.defects) for term in self.terms)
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
    def known_defects(self) -> KnownDefects | None:
        return self.terms[-1] if isinstance(self.terms[-1], KnownDefects) else None

    @property
    def fitted_terms(self) -> tuple[AnyTerm, ...]:
        """Those that were fitted on the good images."""
        return self.terms[:-1] if self.known_defects else self.terms

    def calibrated_threshold(
        self, rate: float | None = None, scores: Floats | None = None
    ) -> float:
        """The threshold that the good images give, at its own rate and scores unless others are."""
        good, rate = self.good_set, rate or self.settings.false_reject_rate
        scores = good.scores if scores is None else scores
        factor = good.raised_for_play if play_matters_at(rate) else 1
        return factor * threshold_for(self.recipe.tail, scores, rate)

    def combine(self, term_maps: Tensor, framing: Framing) -> Scores:
        """An image's scores from its terms' maps."""
        scoring, usual = self.recipe.scoring, self.usual_distance
        return combine(
            scoring, self.terms, term_maps, framing, usual, self.zones, self.fitted_threshold
        )

    @cached_property
    def fitted_threshold(self) -> float | None:
        scores = self.good_set.fitted_scores
        return self.calibrated_threshold(scores=scores) if len(scores) else None

    def is_calibrated(self, threshold: float) -> bool:
        """Whether this is that threshold. Zones and lessons may have rounded it differently."""
        return math.isclose(threshold, self.calibrated_threshold(), rel_tol=1e-4)

    @property
    def has_min_area(self) -> bool:
        zones = self.zones.named if self.zones else ()
        return bool(self.settings.min_area or any(zone.min_area for zone in zones))

    def was_fitted_on(self, image: Pixels) -> bool:
        return pixels_fingerprint(image) in self.good_set.fingerprints

    def defects_passed_at(self, threshold: float) -> list[str]:
        defects = (each for each in self.lessons if each.reason in SCORE_REASONS)
        return [each.picture.name for each in defects if each.score <= threshold]

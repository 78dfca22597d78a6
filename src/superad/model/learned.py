"""All that fit learns. A model never changes: teaching makes a new one."""

import dataclasses
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from superad.engines.interface import ENGINE_MARGIN, LOCATED_MARGIN, WIDE_MARGIN
from superad.engines.quantisation import Quantisation
from superad.imaging.depth import Depth
from superad.imaging.window import Window
from superad.method.bank import Bank
from superad.method.frames import FrameLimits
from superad.method.framing import Framing
from superad.method.geometry import Geometry
from superad.method.groups import Groups
from superad.method.kinds import Kinds
from superad.method.locating.locator import Locator
from superad.method.scoring import Scores, combine
from superad.method.terms.colour import Colour
from superad.method.terms.known_defects import HighPatches, KnownDefects
from superad.method.thresholds import threshold_for
from superad.method.variation import play_matters_at
from superad.method.zones import Zones
from superad.model.container import checksum
from superad.model.edits import UNKNOWN_TIME, AnyEdit, Checkpoint, Lesson, ThresholdSetting, Zoning
from superad.model.pictures import Picture
from superad.model.recipe import AnyTerm, Recipe
from superad.prediction import Box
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


class BackboneId(Record, frozen=True):
    name: str
    revision: str | None
    digest: str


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
    """The scores at fit, if a release up to 0.2.0 has changed them for zones or lessons."""
    oddest: tuple[OddImage, ...] = ()
    left_out: int = 0
    """How many images were not learned from."""
    names: tuple[str, ...] = ()
    """The images that the scores belong to."""
    raised_for_play: Positive = 1.0
    """The factor by which ordinary play needs a higher threshold than the scores do."""

    @property
    def suspects(self) -> tuple[OddImage, ...]:
        return tuple(each for each in self.oddest if each.is_suspect)

    @property
    def mapped(self) -> Ints:
        """The places among the scores of the images whose maps are kept."""
        return np.linspace(0, len(self.scores) - 1, len(self.maps)).round().astype(np.int64)

    @property
    def fitted_scores(self) -> Floats:
        return self.scores if self.unraised_scores is None else self.unraised_scores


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
    edits: tuple[AnyEdit, ...] = ()
    """What people have changed since the fit. The other fields hold the result."""
    is_typed: bool = False
    """Whether a person gave the threshold's value. If not, the settings' rate gives it."""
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

    @cached_property
    def lessons(self) -> tuple[Lesson, ...]:
        """Those that are in force."""
        return tuple(x for x in self.edits if isinstance(x, Lesson) and not x.left_out)

    @property
    def left_out(self) -> tuple[AnyEdit, ...]:
        return tuple(each for each in self.edits if each.left_out)

    @property
    def removable(self) -> tuple[AnyEdit, ...]:
        """The edits that a person can take out, in the order of their numbers."""
        return (*self.lessons, *self.left_out)

    @property
    def settings_in_force(self) -> list[Zoning | ThresholdSetting]:
        """The last zones, the last rate, and the value that was typed after it, in their order."""
        last: dict[str, Zoning | ThresholdSetting] = {}
        if self.zones:  # Formats up to 3 have only the results, and no edits for them.
            last["zones"] = Zoning(self.zones.every, None, time=UNKNOWN_TIME)
        if self.is_typed:
            last["value"] = ThresholdSetting(self.threshold, time=UNKNOWN_TIME)
        for edit in self.edits:
            if not (edit.left_out or isinstance(edit, Lesson)):
                slot = "zones" if isinstance(edit, Zoning) else "value" if edit.value else "rate"
                # Zones depend on whether a value was typed when they were drawn, so a value that
                # follows another keeps that one's place.
                if not (slot == "value" and edit.before and edit.before.is_typed):
                    last.pop(slot, None)
                last[slot] = edit
        return [each for slot, each in last.items() if slot != "value" or self.is_typed]

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(
            sources=len(self.sources),
            examples=tuple(term.taught_examples for term in self.fitted_terms),
            exemplars=len(self.known_defects.exemplars) if self.known_defects else 0,
            threshold=self.threshold,
            is_typed=self.is_typed,
            false_reject_rate=self.settings.false_reject_rate,
            zones=self.zones,
            scores=self.good_set.scores,
        )

    def before_edit(self, place: int) -> Self:
        """The model as it was before this edit, which must have a checkpoint."""
        before, known, bank = self.edits[place].before, self.known_defects, self.bank
        assert before
        pairs = zip(self.fitted_terms, before.examples, strict=True)
        terms = [term.with_first_examples(count) for term, count in pairs]
        if known and before.exemplars:
            terms.append(replace(known, exemplars=known.exemplars[: before.exemplars]))
        if before.sources < len(self.sources):
            bank = bank.only(bank.source < before.sources)
        return replace(
            self,
            edits=self.edits[:place],
            bank=bank,
            sources=self.sources[: before.sources],
            terms=tuple(terms),
            threshold=before.threshold,
            is_typed=before.is_typed,
            settings=dataclasses.replace(self.settings, false_reject_rate=before.false_reject_rate),
            zones=before.zones and before.zones.at(before.threshold or 0),
            good_set=replace(self.good_set, scores=before.scores),
        )

    def with_edits(self, *edits: AnyEdit) -> Self:
        """With these at the end of its list. Their effects must be in its other fields already."""
        return replace(self, edits=(*self.edits, *edits))

    def with_lessons(self, new: Mapping[Lesson, Lesson]) -> Self:
        """With these records in place of those of some of its lessons."""
        edits = (new.get(each, each) if isinstance(each, Lesson) else each for each in self.edits)
        return replace(self, edits=tuple(edits))

    def with_policy(self, setting: ThresholdSetting) -> Self:
        """Its threshold is yet to be calibrated."""
        rate = setting.rate or self.settings.false_reject_rate
        settings = dataclasses.replace(self.settings, false_reject_rate=rate)
        return replace(self, settings=settings, is_typed=setting.value is not None)

    def knows_defects_like(self, lesson: Lesson) -> bool:
        """Whether another of its lessons is as like this one as two of a kind must be."""
        others = [x for each in self.lessons if each is not lesson for x in each.signatures]
        recipe = self.recipe.kinds
        return bool(
            recipe and any(recipe.are_alike(x, y) for x in lesson.signatures for y in others)
        )

    @cached_property
    def lookalikes(self) -> tuple[str, ...]:
        """The good images that look like taught defects."""
        return tuple(dict.fromkeys(name for each in self.lessons for name in each.lookalikes))

    @cached_property
    def lookalike_entries(self) -> Mask | None:
        """Their entries and their twins'. The bank's term does without these."""
        names = set(self.lookalikes)
        names.update(*(group for group in self.good_set.twins if names.intersection(group)))
        fitted = enumerate(self.sources[: self.fitted_sources])
        sources = [number for number, picture in fitted if picture.name in names]
        return np.isin(self.bank.source, sources) if sources else None

    @cached_property
    def kinds(self) -> Kinds | None:
        """If an image was taught again under another name, the later one counts."""
        latest = {lesson.picture.digest: lesson for lesson in self.lessons if lesson.kinds}
        named = [each for lesson in latest.values() for each in lesson.signatures if each.kind]
        return Kinds(self.recipe.kinds, named) if named and self.recipe.kinds else None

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

    def at(self, threshold: float) -> Self:
        """The same with another threshold. The zones that have their own keep it."""
        return replace(self, threshold=threshold, zones=self.zones and self.zones.at(threshold))

    @property
    def engine_margin(self) -> float:
        """By which share another engine's score may differ."""
        return LOCATED_MARGIN if self.locator and not self.locator.template else ENGINE_MARGIN

    @property
    def term_margins(self) -> Floats:
        """(terms, 1): the same for each term's map."""
        unsteady = Colour | KnownDefects
        margins = [
            WIDE_MARGIN if isinstance(x, unsteady) else self.engine_margin for x in self.terms
        ]
        return np.array(margins, np.float32)[:, None]

    @property
    def has_min_area(self) -> bool:
        zones = self.zones.named if self.zones else ()
        return bool(self.settings.min_area or any(zone.min_area for zone in zones))

    def was_fitted_on(self, image: Pixels) -> bool:
        return pixels_fingerprint(image) in self.good_set.fingerprints

    def defects_at_risk(self, threshold: float) -> list[str]:
        """The taught defects that raising the threshold to this could pass on some engine."""
        if threshold <= (self.threshold or 0):
            return []
        defects = (each for each in self.lessons if each.label == "defect")
        return [each.picture.name for each in defects if each.shortfall(threshold) > 1e-6]

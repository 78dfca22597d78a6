"""What people change in a fitted model: lessons, zones and the threshold.

A model keeps its edits in order, as they were given, so that another fit can be given them too.
`learning.editing` applies them.
"""

from collections.abc import Hashable
from datetime import UTC, datetime
from typing import Literal, Self, TypeAlias

import numpy as np
from msgspec import field
from msgspec.structs import replace

from superad.imaging.masks import read_mask
from superad.imaging.window import Window
from superad.method.kinds import Signature
from superad.method.terms.known_defects import HighPatches
from superad.method.zones import Zone, Zones
from superad.model.pictures import Picture
from superad.prediction import Reason
from superad.support.arrays import Floats, Mask
from superad.support.records import Content, NotNegative, Positive, Record, Share

Label: TypeAlias = Literal["good", "defect"]
UNKNOWN_TIME = "0"
"""For the zones and thresholds of formats up to 3. It sorts before every time."""


class Checkpoint(Record, frozen=True):
    """What it takes to bring a model back to how it was before an edit.

    Edits only append to the bank, the terms' examples and the exemplars, so counts are enough.
    """

    sources: int
    examples: tuple[int, ...]
    """How many taught examples each fitted term had."""
    exemplars: int
    threshold: NotNegative | None
    is_typed: bool
    false_reject_rate: Share
    zones: Zones | None
    scores: Floats


class Edit(Record, frozen=True, kw_only=True, tag_field="edit"):
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    before: Checkpoint | None = None
    """Of the lessons of formats up to 3, which were learned together, only the first has one."""
    left_out: str | None = None
    """Why it could not be applied. It is then kept, and has no effect."""

    @property
    def subject(self) -> str:
        """How a sentence about it starts."""
        raise NotImplementedError

    @property
    def key(self) -> Hashable:
        """It is the same for this edit in every copy of a model."""
        raise NotImplementedError

    def for_model(self, window: Window | None) -> Self:
        """As it was given, without what another model made of it."""
        return replace(self, left_out=None)


class Outline(Record, frozen=True):
    """One kind of defect in a lesson."""

    kind: str | None
    mask: Content | None
    """A PNG file of the image's size."""


class Lesson(Edit, frozen=True, tag="lesson"):
    label: Label
    picture: Picture
    who: str | None = None
    why: str | None = None
    outlines: tuple[Outline, ...] = ()
    score: float = 0.0
    """Its score when it was last checked."""
    reason: Reason | None = "defect"
    """Why it failed then, if it did."""
    bound: NotNegative = 0.0
    """On every engine, a defect fails below this threshold, and a good part passes from it on."""
    is_checked: bool = True
    """Formats up to 3 kept no bound, so theirs is a guess until the lesson is examined."""
    was_missed: bool = False
    """Whether it is a defect that passed before it was taught."""
    may_be_ignored: bool = False
    """Whether it stood out only in the ignored zone."""
    repeats: int = 0
    """How often more of a good part had to be taught, so that it still passes."""
    effect: str = ""
    """What teaching it changed, in words."""
    signatures: tuple[Signature, ...] = ()
    lookalikes: tuple[str, ...] = ()
    """The good images that seem to hold this defect too."""
    high: HighPatches | None = None
    """A good part's highest patches, which later exemplars must let pass."""

    @property
    def subject(self) -> str:
        return f"The lesson on {self.picture.name}"

    @property
    def key(self) -> tuple[Hashable, ...]:
        """It also stays the same in every fit that the lesson is carried to."""
        return self.label, self.picture.digest, *((each.kind, each.mask) for each in self.outlines)

    def for_model(self, window: Window | None) -> Self:
        picture = self.picture.through(window)
        picture.check_values()
        return type(self)(self.label, picture, self.who, self.why, self.outlines, time=self.time)

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(each.kind for each in self.outlines if each.kind)

    def mask(self) -> Mask | None:
        masks = [read_mask(bytes(each.mask)) for each in self.outlines if each.mask]
        return np.asarray(np.any(masks, axis=0)) if masks else None

    def shortfall(self, threshold: float) -> float:
        """The share by which it misses its bound at this threshold, or 0 if it holds."""
        low, high = (self.bound, threshold) if self.label == "defect" else (threshold, self.bound)
        return 1 - low / high if low < high else 0.0


class Zoning(Edit, frozen=True, tag="zones"):
    """It replaces the zones before it."""

    zones: tuple[Zone, ...]
    """As they were drawn: the outlines are in the picture's pixels."""
    picture: Picture | None

    @property
    def subject(self) -> str:
        names = ", ".join(zone.name for zone in self.zones)
        return f"The change of the zones to {names}" if names else "The removal of the zones"

    @property
    def key(self) -> Hashable:
        drawn = ((x.name, x.threshold, *(y.tobytes() for y in x.outlines)) for x in self.zones)
        return self.time, *drawn

    def for_model(self, window: Window | None) -> Self:
        return replace(self, left_out=None, picture=self.picture and self.picture.through(window))


class ThresholdSetting(Edit, frozen=True, tag="threshold"):
    """A typed value, or else a false-reject rate."""

    value: Positive | None = None
    rate: Share | None = None

    @property
    def subject(self) -> str:
        if self.value:
            return f"A threshold of {self.value:.4g}"
        return f"A false-reject rate of {self.rate:g}"

    @property
    def key(self) -> Hashable:
        return self.time, self.value, self.rate


AnyEdit: TypeAlias = Lesson | Zoning | ThresholdSetting

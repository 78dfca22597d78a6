"""A recipe: every number behind a verdict. It is stored in the model file.

Each step's parameters are defined and explained beside that step. `presets` gives their values.
"""

import dataclasses
from typing import Annotated, TypeAlias, cast

from msgspec import Meta

from superad.engines.interface import Encoding, SearchRecipe
from superad.engines.quantisation import QuantisingRecipe
from superad.method.channels import ChannelRecipe
from superad.method.foreground import ForegroundRecipe
from superad.method.frames import FrameRecipe
from superad.method.geometry import ScaleRecipe
from superad.method.groups import GroupRecipe
from superad.method.kinds import KindRecipe
from superad.method.locating.locator import LocatorRecipe
from superad.method.oddness import AuditRecipe
from superad.method.outlines import MaskRecipe
from superad.method.scoring import ScoringRecipe
from superad.method.terms.arrangement import Arrangement, ArrangementRecipe
from superad.method.terms.bank_distance import BankDistance, BankDistanceRecipe
from superad.method.terms.colour import Colour, ColourRecipe
from superad.method.terms.composition import Composition, CompositionRecipe
from superad.method.terms.known_defects import KnownDefects, KnownDefectsRecipe
from superad.method.thresholds import QuartileTail, TopTail
from superad.method.twins import TwinRecipe
from superad.method.variation import LightingRecipe, PlayRecipe
from superad.method.whitening import WhiteningRecipe
from superad.settings import Settings
from superad.support.records import Count, Parameters, Share, require

# The only classes that a file can name.
AnyTermRecipe: TypeAlias = BankDistanceRecipe | ArrangementRecipe | CompositionRecipe | ColourRecipe
AnyTerm: TypeAlias = BankDistance | Arrangement | Composition | Colour | KnownDefects


class Sampling(Parameters, frozen=True):
    """A bank of bounded size, drawn at random with a preference for unusual patches."""

    entries: Count
    relit_entries: Count
    moved_entries: int
    """Further entries, from the good images in other light and with play."""
    pilot_entries: Count
    pilot_images: Count
    """A patch's distance from a small, evenly drawn pilot bank says how unusual it is."""
    turned_images: Count
    """How many images `--rotate` turns."""


class LessonRecipe(Parameters, frozen=True):
    most_entries: Count
    """All good lessons together may add this many entries to the bank."""
    target: Share
    """A good lesson adds its highest patches until it scores this share of the threshold. The
    room that is left lets the next such part pass too."""
    first_round: Count
    """It adds this many patches at first, and twice as many in each further round."""
    most_rejected: Share
    """To catch a known defect, the threshold may fall until it rejects this share of the good
    images. With 0 it never falls below the calibrated one."""


class Recipe(Parameters, frozen=True):
    backbone: str
    short_side: Count | None
    references: Count | None
    """These three apply unless the user's settings give them."""
    encoding: Encoding
    quantising: QuantisingRecipe | None
    search: SearchRecipe
    scale: ScaleRecipe
    locator: LocatorRecipe | None
    whitening: WhiteningRecipe | None
    sampling: Sampling | None
    """None keeps every patch of the references."""
    lighting: LightingRecipe
    play: PlayRecipe | None
    foreground: ForegroundRecipe
    terms: Annotated[tuple[AnyTermRecipe, ...], Meta(min_length=1)]
    """The terms that `fit` tries. The first always suits, and sets the units of the score."""
    scoring: ScoringRecipe
    frames: FrameRecipe
    channels: ChannelRecipe | None
    mask: MaskRecipe
    twins: TwinRecipe
    groups: GroupRecipe | None
    audit: AuditRecipe
    tail: QuartileTail | TopTail | None
    lessons: LessonRecipe
    defects: KnownDefectsRecipe | None
    """None lets a known defect only lower the threshold."""
    kinds: KindRecipe | None

    def __post_init__(self) -> None:
        require(isinstance(self.terms[0], BankDistanceRecipe), "Expected the bank's term first")

    @property
    def bank_term(self) -> BankDistanceRecipe:
        return cast(BankDistanceRecipe, self.terms[0])

    def complete(self, settings: Settings) -> Settings:
        """The settings, with this recipe's values for those that were not given."""
        return dataclasses.replace(
            settings,
            backbone=settings.backbone or self.backbone,
            short_side=None if settings.smallest_defect else settings.short_side or self.short_side,
            references=settings.references or self.references,
        )

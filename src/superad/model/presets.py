"""The recipes that `fit` offers. A saved model has its own copy, so these may change freely."""

from msgspec.structs import replace

from superad.engines.interface import Encoding, SearchRecipe
from superad.engines.quantisation import QuantisingRecipe
from superad.method.channels import ChannelRecipe
from superad.method.foreground import ForegroundRecipe
from superad.method.frames import FrameRecipe
from superad.method.geometry import ScaleRecipe
from superad.method.groups import GroupRecipe
from superad.method.kinds import KindRecipe
from superad.method.layout import Tiling
from superad.method.locating.locator import LocatorRecipe
from superad.method.locating.marks import MarksRecipe
from superad.method.locating.template import TemplateRecipe
from superad.method.oddness import AuditRecipe
from superad.method.outlines import MaskRecipe, PeakLevels, Tidying
from superad.method.scoring import ScoringRecipe
from superad.method.terms.arrangement import ArrangementRecipe
from superad.method.terms.bank_distance import BankDistanceRecipe
from superad.method.terms.colour import ColourRecipe
from superad.method.terms.composition import CompositionRecipe
from superad.method.terms.known_defects import KnownDefectsRecipe
from superad.method.thresholds import QuartileTail, TopTail
from superad.method.twins import TwinRecipe
from superad.method.variation import LightingRecipe, PlayRecipe
from superad.method.whitening import WhiteningRecipe
from superad.model.recipe import LessonRecipe, Recipe, Sampling

_STAIN = ColourRecipe(
    top_patches=3,
    top_share=0.0,
    edge_weight=1.0,
    map_share=0.7,
    tolerance=0.21,
    aspect="stain",
    box=5,
    dark_level=16.0,
    most_cast=0.12,
    most_glare=0.4,
    border_quantile=0.3,
    lighter_share=0.6,
)

TOP_TAIL = TopTail(usual_scale=0.08, prior_images=12.0, highest_rate=0.08, top_share=0.1)

DEFAULT = Recipe(
    backbone="small",
    short_side=None,
    references=None,
    encoding=Encoding(
        depths=(4 / 12, 8 / 12, 1.0),
        mean=(0.485, 0.456, 0.406),
        deviation=(0.229, 0.224, 0.225),
    ),
    quantising=QuantisingRecipe(
        fewest_patches=300, images=4, float_blocks=1, headroom=1.6, narrowest=0.9, most_error=0.01
    ),
    search=SearchRecipe(joint=True, sketch=64, shortlist=6),
    scale=ScaleRecipe(
        patches=38 * 38,  # About the size that DINOv2 was trained at.
        fewest_patches=700,
        scales=(1 / 3, 2.0),
        fewest_across=18,
        defect_in_patches=0.5,
        stride=1.5,
        tiling=Tiling(most_patches=2048, longest_side=74, overlap=8),
        most_patches=250_000,
        size_slack=1.15,
        most_extra_slack=1.5,
        takes_any_size=False,
    ),
    locator=LocatorRecipe(
        overview_patches=256,
        closeup_patches=700,
        filling_patches=28 * 28,
        least_scale=0.85,
        most_frame_patches=50_000,
        stride=1.5,
        fewest_across=8,
        images=24,
        moved_images=12,
        distinct_above=0.4,  # Textures stay below 0.34, and parts lie above 0.5.
        most_on_border=0.15,
        one_piece=0.8,
        busy_above=0.12,
        most_busy=0.3,
        most_frame_share=0.7,
        ridge=1e-3,
        dead_zone=0.15,
        harmonics=6,
        round_below=0.22,
        marks=MarksRecipe(side=64, rings=6, harmonics=(3, 16), faintest=10.0, agreement=0.75),
        prefer_usual=0.02,
        softness=0.002,
        spare_degrees=10.0,
        margin=2.0,
        merging_from=400,
        merging_images=12,
        background_weight=0.7,
        missing_below=0.25,
        most_cut_off=0.01,
        template=TemplateRecipe(points=4000, steps=5, most_shift=0.6, least_contrast=0.4),
    ),
    whitening=WhiteningRecipe(
        power=0.25, floor=0.02, few_images=1.0, few_patches=8.0, images=14, patches=300
    ),
    sampling=Sampling(
        entries=9_000,
        relit_entries=3_000,
        moved_entries=2_000,
        pilot_entries=1024,
        pilot_images=32,
        turned_images=16,
    ),
    lighting=LightingRecipe(images=24, exposure=0.4, unevenness=0.13, glare=0.15, most_glare=0.4),
    play=PlayRecipe(images=24, shift=0.05, degrees=5.0, slip=0.3, room=1.15, highest_floor=0.13),
    foreground=ForegroundRecipe(projection_above=1.0, kernel=3),
    terms=(
        BankDistanceRecipe(
            top_patches=3,
            top_share=0.0,
            edge_weight=0.8,
            map_share=1.0,
            tolerance=None,
            layer_mean="geometric",
        ),
        ArrangementRecipe(
            top_patches=3,
            top_share=0.0,
            edge_weight=0.8,
            map_share=0.4,  # Its cells are too coarse to outline a defect.
            tolerance=None,
            cell_patches=3.0,
            most_cells=256,
            fold=4,
            fewest_examples=8,
            most_examples=96,
            ridge=0.3,
            offset=10.0,
            power=0.5,
            damping=8.0,
            level_quantile=0.7,
            level_power=0.7,
        ),
        CompositionRecipe(
            top_patches=3,
            top_share=0.0,
            edge_weight=1.0,
            map_share=0.7,
            tolerance=0.0,
            fewest_examples=8,
            most_examples=96,
            ridge=0.3,
            offset=10.0,
            layer=1,
            kinds=64,
            sharpness=10.0,
        ),
        _STAIN,
        replace(_STAIN, aspect="hue", top_share=0.12, tolerance=0.11),
        replace(_STAIN, aspect="shade", top_share=0.12, tolerance=0.28),
    ),
    scoring=ScoringRecipe(
        limit_rate=0.005,
        least_scale=0.06,
        guard_room=2.0,
        guard_levels=(0.9, 1.12),
        narrows_rim=False,
        rise_removed=0.8,
    ),
    frames=FrameRecipe(
        rejects=True,
        darkest=0.4,  # Ordinary lamps and exposures differ by a factor of up to about 2.
        brightest=2.5,
        softest=0.4,
        white_above=249.9,
        most_clipped=2 / 3,
        glaring=1.45,
        more_clipped=0.1,
        detail_boxes=(3, 7),
        landmark_candidates=256,
        landmarks=32,
        reliable_above=0.65,
        lost_below=0.55,
        fewest_lost=2,
        gone_share=2 / 3,
    ),
    channels=ChannelRecipe(least_colour=4.0, swapped_below=0.35, grey_below=0.05),
    mask=MaskRecipe(
        cells=7,
        good_quantile=None,
        base_share=0.41,
        highest_share=0.9,
        area_level=0.85,
        sharpening=None,
        peaks=PeakLevels(
            box=7,
            own_quantile=0.9,
            towering=1.7,
            gain=0.85,
            tightest=0.72,
            lowest_share=0.36,
            rise_gain=0.0,
        ),
        tidying=Tidying(closing=2, seed=1.0),
    ),
    twins=TwinRecipe(neighbours=6, gap=0.7, other_product=0.3, without_others=0.08),
    groups=GroupRecipe(apart=0.3, fewest_images=4, unequal_above=1.25),
    audit=AuditRecipe(
        left_out=0.15,  # Twice the share of defects that a good set may hold.
        groups=16,
        patches=48,
        fewest_images=6,
        suspect_above=1.75,
    ),
    # Real tails are longer than their quartiles say, and the quartiles of a small set say little.
    tail=QuartileTail(
        usual_scale=0.105, prior_images=150.0, highest_rate=0.08, most_defective=0.08
    ),
    lessons=LessonRecipe(most_entries=16_384, target=0.8, first_round=8, most_rejected=0.0),
    defects=KnownDefectsRecipe(
        top_patches=3,
        top_share=0.0,
        edge_weight=0.8,
        map_share=0.2,
        tolerance=None,
        looked_at=48,
        good_images=100,
        good_patches=16,
        fold=4,
        sharpness=1.0,
        ridge=0.1,
        chance=1.5,
        strength=3.0,
        room=1.05,
        lookalike_below=0.8,
        most_lookalikes=0.15,
    ),
    kinds=KindRecipe(context=0.5, reach=1.5, least_likeness=(0.55, 0.7), lead=0.02),
)

# The method of the SuperAD report. superad's own checks only warn under it.
PAPER = replace(
    DEFAULT,
    backbone="large",
    short_side=672,
    references=16,
    encoding=replace(DEFAULT.encoding, depths=(1 / 4, 2 / 4, 3 / 4, 1.0)),
    scale=replace(
        DEFAULT.scale, stride=None, tiling=None, most_patches=16_384, takes_any_size=True
    ),
    quantising=None,
    search=SearchRecipe(joint=False, sketch=64, shortlist=4),
    locator=None,
    whitening=None,
    sampling=None,
    play=None,
    groups=None,
    defects=None,
    kinds=None,
    lessons=replace(DEFAULT.lessons, most_rejected=0.25),
    lighting=replace(DEFAULT.lighting, images=0),
    terms=(
        BankDistanceRecipe(
            top_patches=1,
            top_share=0.01,
            edge_weight=1.0,
            map_share=1.0,
            tolerance=None,
            layer_mean="arithmetic",
        ),
    ),
    scoring=replace(DEFAULT.scoring, rise_removed=0.0),
    frames=replace(DEFAULT.frames, rejects=False),
    mask=replace(
        DEFAULT.mask, good_quantile=0.999, cells=1, base_share=1.0, peaks=None, tidying=None
    ),
    audit=replace(DEFAULT.audit, left_out=0.0),
    tail=TOP_TAIL,
)

PRESETS = {"default": DEFAULT, "paper": PAPER}

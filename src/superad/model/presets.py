"""The recipes that `fit` offers. A saved model has its own copy, so these may change freely."""

from msgspec.structs import replace

from superad.engines.interface import Encoding
from superad.method.foreground import ForegroundRecipe
from superad.method.frames import FrameRecipe
from superad.method.geometry import ScaleRecipe
from superad.method.layout import Tiling
from superad.method.lighting import LightingRecipe
from superad.method.outlines import MaskRecipe, PeakLevels, Sharpening
from superad.method.scoring import ScoringRecipe
from superad.method.terms.arrangement import ArrangementRecipe
from superad.method.terms.bank_distance import BankDistanceRecipe
from superad.method.thresholds import AuditRecipe
from superad.method.twins import TwinRecipe
from superad.model.recipe import LessonRecipe, Recipe, Sampling

DEFAULT = Recipe(
    backbone="small",
    short_side=None,
    references=None,
    encoding=Encoding(
        depths=(1 / 4, 2 / 4, 3 / 4, 1.0),
        mean=(0.485, 0.456, 0.406),
        deviation=(0.229, 0.224, 0.225),
    ),
    scale=ScaleRecipe(
        patches=38 * 38,  # About the size that DINOv2 was trained at.
        scales=(1 / 3, 2.0),
        fewest_across=18,
        defect_in_patches=0.5,
        tiling=Tiling(most_patches=2048, longest_side=74, overlap=8),
        most_patches=250_000,
        size_slack=1.15,
        most_extra_slack=1.5,
        takes_any_size=False,
    ),
    sampling=Sampling(
        entries=10_000,
        relit_entries=4_000,
        pilot_entries=1024,
        pilot_images=32,
        largest_share=3.0,
        turned_images=16,
    ),
    lighting=LightingRecipe(images=32, exposure=0.4, unevenness=0.13, glare=0.15, most_glare=0.4),
    foreground=ForegroundRecipe(projection_above=1.0, kernel=3),
    terms=(
        BankDistanceRecipe(top_patches=3, top_share=0.0, edge_weight=0.9, map_share=1.0),
        ArrangementRecipe(
            top_patches=3,
            top_share=0.0,
            edge_weight=1.0,
            map_share=0.4,  # Its cells are too coarse to outline a defect.
            cell_patches=3.0,
            most_cells=256,
            fold=4,
            fewest_examples=8,
            most_examples=96,
            aligned_below=0.04,
            ridge=0.3,
            offset=10.0,
            power=0.7,
            damping=8.0,
        ),
    ),
    scoring=ScoringRecipe(matched_quantile=0.9, rise_removed=0.8),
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
    mask=MaskRecipe(
        good_quantile=0.999,
        base_share=0.85,
        highest_share=0.9,
        sharpening=Sharpening(
            cells=7,
            guide_box=29,
            flat=1e-4,
            guided_share=0.7,
            spot_box=3,
            surround_box=15,
            norm_box=25,
            noise=1e-3,
            most_salience=3.0,
            salience_gain=0.1,
        ),
        peaks=PeakLevels(
            box=7,
            own_quantile=0.95,
            towering=1.5,
            gain=0.85,
            tightest=0.65,
            lowest_share=0.3,
            rise_gain=0.5,
        ),
    ),
    twins=TwinRecipe(correlation=0.96, longest_burst=10),
    audit=AuditRecipe(
        removes=True,
        fewest_images=6,
        spreads=3.0,
        factors=(1.5, 2.5),
        variant_rise=3.0,
        rounds=3,
        rescored=24,
    ),
    lessons=LessonRecipe(
        most_entries=16_384, target=0.7, first_round=64, defect_margin=0.95, most_rejected=0.25
    ),
)

# The method of the SuperAD report. superad's own checks only warn under it.
PAPER = replace(
    DEFAULT,
    backbone="large",
    short_side=672,
    references=16,
    encoding=replace(DEFAULT.encoding, depths=(1 / 4, 2 / 4, 3 / 4, 1.0)),
    scale=replace(DEFAULT.scale, tiling=None, most_patches=16_384, takes_any_size=True),
    sampling=None,
    lighting=replace(DEFAULT.lighting, images=0),
    terms=(BankDistanceRecipe(top_patches=1, top_share=0.01, edge_weight=1.0, map_share=1.0),),
    scoring=replace(DEFAULT.scoring, rise_removed=0.0),
    frames=replace(DEFAULT.frames, rejects=False),
    mask=replace(DEFAULT.mask, base_share=1.0, sharpening=None, peaks=None),
    audit=replace(DEFAULT.audit, removes=False),
)

PRESETS = {"default": DEFAULT, "paper": PAPER}

"""Score each good image as if it were new: without itself or its twins."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from superad.inspection.measure import landmark_presence, patch_distances
from superad.learning.bank_building import spread
from superad.learning.views import Views
from superad.method.arrangement import (
    POWER,
    Arrangement,
    cells_for,
    damping_for,
    sketch,
    unexplained_share,
)
from superad.method.bank import Bank
from superad.method.scoring import EDGE_WEIGHT, Scoring, rank_value, score_patches
from superad.settings import Settings
from superad.support.arrays import Floats, Halves, Ints
from superad.support.progress import Progress, track

SCORING_STEP = "Scoring the good images"
LANDMARK_CANDIDATES = 256
FEWEST_EXAMPLES, MOST_EXAMPLES = 8, 96
# Parts count as aligned if mixing other good images leaves less than this share of a frame's
# variety unexplained. Parts in a fixture leave 1 to 3%, loose parts and textures 6% or more.
ALIGNED = 0.04
HIGH = 0.9


class HeldOut:
    """The held-out distances of the good images, and the scores that follow from them."""

    def __init__(
        self, views: Views, groups: Ints, settings: Settings, bank: Bank, relit: list[int]
    ) -> None:
        self._relit = relit
        self._views, self._groups, self._settings = views, groups, settings
        self.candidates: Halves = np.stack(spread(list(bank.vectors[-1]), LANDMARK_CANDIDATES))
        self.presence = np.zeros((len(views), len(self.candidates)), np.float32)
        self._distances: dict[int, Floats] = {}
        self._left_over: dict[int, Floats] = {}
        self.scoring: Scoring | None = None

    def measure(
        self,
        images: Sequence[int],
        bank: Bank,
        trusted: Sequence[int],
        step: str,
        progress: Progress | None,
        variants: Sequence[int] = (),
    ) -> None:
        """Compare these images with the bank, and with the trusted images and the variants."""
        engine, groups = self._views.engine, self._groups
        placed = engine.index(bank.vectors)
        examples = spread(list({groups[each]: each for each in trusted}.values()), MOST_EXAMPLES)
        examples += variants
        # A later round corrects a few scores. It must measure them as the first did the others.
        first_round = not self._distances
        is_used = not self._settings.is_paper if first_round else bool(self._left_over)
        arrangement = self._arrangement(examples, first_round) if is_used else None
        for image, seen in zip(
            track(images, step, progress), self._views.each(images), strict=True
        ):
            view, own = seen.view, groups[bank.source] == groups[image]
            self.presence[image] = landmark_presence(engine, self.candidates, view)
            if own.all():  # There is nothing else to compare it with.
                continue
            foreground = self._settings.foreground
            self._distances[image] = patch_distances(engine, placed, view, foreground, own)[0]
            if arrangement:
                drawn = sketch(
                    engine.fetch(view.features.patches), view.layout.grid, arrangement.cells
                )
                self._left_over[image] = arrangement.left_over(
                    drawn, groups[examples] == groups[image]
                )
        if not self._settings.is_paper:
            self.scoring = self._scoring(arrangement, trusted)

    def scores(self) -> dict[int, float]:
        return {image: self.result(image)[0] for image in self._distances}

    def calm_levels(self) -> dict[int, float]:
        """The distance that each image's calmest quarter stays below."""
        inspected = self._views.inspected
        return {i: rank_value(each[inspected(i)], 0.25) for i, each in self._distances.items()}

    def result(self, image: int) -> tuple[float, Floats]:
        """An image's score and patch scores, as predict would give them."""
        arrangement = self.scoring and self.scoring.arrangement
        left_over = arrangement.gain * self._left_over[image] if arrangement else None
        inspected = self._views.inspected(image)
        return score_patches(self._distances[image], left_over, inspected, self.scoring)[:2]

    def _arrangement(self, examples: list[int], if_aligned: bool) -> Arrangement | None:
        if len(examples) < FEWEST_EXAMPLES and if_aligned:
            return None
        views = self._views
        cells = cells_for(views.layouts[examples[0]].grid)

        def sketches(images: list[int], relit: bool = False) -> Floats:
            seen = (each.view for each in views.each(images, relit))
            fetch = views.engine.fetch
            return np.stack([sketch(fetch(v.features.patches), v.layout.grid, cells) for v in seen])

        drawn = sketches(examples)
        if if_aligned and unexplained_share(drawn, cells) >= ALIGNED:
            return None
        damping = damping_for(sketches(self._relit, True) - sketches(self._relit))
        return replace(Arrangement.of(drawn, cells, damping), power=POWER)

    def _scoring(self, arrangement: Arrangement | None, trusted: Sequence[int]) -> Scoring:
        """Scale the arrangement so that its high scores of good images match the bank's.

        Its scores vary far more, so matching the medians would lift the threshold above the
        small defects that the bank can see.
        """
        unscaled, medians, by_bank, by_arrangement = Scoring(np.inf, None, EDGE_WEIGHT), [], [], []
        for image in filter(self._distances.__contains__, trusted):
            distances, inspected = self._distances[image], self._views.inspected(image)
            medians.append(rank_value(distances[inspected], 0.5))
            if arrangement:
                by_bank.append(score_patches(distances, None, inspected, unscaled)[0])
                alone = score_patches(distances * 0, self._left_over[image], inspected, unscaled)
                by_arrangement.append(alone[0])
        if arrangement:
            gain = np.quantile(by_bank, HIGH) / max(np.quantile(by_arrangement, HIGH), 1e-9)
            arrangement = replace(arrangement, gain=float(gain))
        # With nothing to hold out, no image can be said to have risen. Distances end at 2.
        return Scoring(float(np.median(medians)) if medians else 2.0, arrangement, EDGE_WEIGHT)

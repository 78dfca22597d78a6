"""Fit the terms, and score each good image as if it were new: without itself or its twins."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from superad.errors import EngineError
from superad.inspection.measure import NOT_FINITE, features_on_grid, landmark_presence, search
from superad.learning.bank_building import spread
from superad.learning.views import Views
from superad.method import ops
from superad.method.bank import Bank
from superad.method.scoring import combine
from superad.model.recipe import AnyTerm
from superad.settings import Settings
from superad.support.arrays import Floats, Halves, Ints
from superad.support.progress import Progress, track

SCORING_STEP = "Scoring the good images"
LARGEST_DISTANCE = 2.0


@dataclasses.dataclass(frozen=True)
class TrustedFeatures:
    """The `GoodFeatures` that terms are fitted on."""

    views: Views
    distinct: list[int]
    """One trusted image of each group of twins."""
    variants: Sequence[int]
    relit_images: list[int]

    def examples(self, most: int) -> Iterator[tuple[int, Floats]]:
        images = [*spread(self.distinct, most), *self.variants]
        return zip(images, self._features(images, False), strict=True)

    def relit(self) -> Iterator[tuple[Floats, Floats]]:
        shot, lit = (self._features(self.relit_images, relit) for relit in (False, True))
        return zip(shot, lit, strict=True)

    def _features(self, images: list[int], relit: bool) -> Iterator[Floats]:
        for view in self.views.each(images, relit):
            yield features_on_grid(self.views.engine, view.encoded)


class HeldOut:
    """The calibrated terms, and their maps of the held-out good images."""

    def __init__(
        self, views: Views, groups: Ints, settings: Settings, bank: Bank, relit: list[int]
    ) -> None:
        self._views, self._groups, self._settings, self._relit = views, groups, settings, relit
        count = views.recipe.frames.landmark_candidates
        self.candidates: Halves = np.stack(spread(list(bank.vectors[-1]), count))
        self.presence = np.zeros((len(views), len(self.candidates)), np.float32)
        self._maps: dict[int, Floats] = {}
        """For each image that could be held out, the terms' maps before their gains."""
        self.terms: tuple[AnyTerm, ...] = ()
        self.usual_distance = LARGEST_DISTANCE

    def measure(
        self,
        images: Sequence[int],
        bank: Bank,
        trusted: Sequence[int],
        step: str,
        progress: Progress | None,
        variants: Sequence[int] = (),
    ) -> None:
        """Fit the terms on the trusted images and the variants, and measure `images` with them."""
        views, groups = self._views, self._groups
        engine, index = views.engine, views.engine.index(bank.vectors)
        distinct = list({groups[each]: each for each in trusted}.values())
        good = TrustedFeatures(views, distinct, variants, self._relit)
        # A later round of the audit corrects only a few maps, so it must keep the same terms.
        kept = [term.recipe for term in self.terms]
        terms = [each.fit(good) for each in kept or views.recipe.terms if kept or each.suits(good)]
        for image, view in zip(track(images, step, progress), views.each(images), strict=True):
            self.presence[image] = landmark_presence(engine, self.candidates, view.encoded)
            own = groups[bank.source] == groups[image]
            if own.all():  # There is nothing else to compare it with.
                continue
            evidence = search(engine, index, views.recipe, self._settings, view.encoded, own)
            evidence = dataclasses.replace(
                evidence, held_out=np.flatnonzero(groups == groups[image])
            )
            self._maps[image] = np.stack([term.anomaly_map(evidence) for term in terms])
            if not np.isfinite(self._maps[image]).all():
                raise EngineError(NOT_FINITE)
        self.terms = tuple(terms)
        if scored := [image for image in trusted if image in self._maps]:
            self._calibrate(scored)

    def scores(self) -> dict[int, float]:
        return {image: self.result(image)[0] for image in self._maps}

    def lower_quartiles(self) -> dict[int, float]:
        return {image: self._first_term_quantile(image, 0.25) for image in self._maps}

    def result(self, image: int) -> tuple[float, Floats]:
        """An image's score and patch scores, as predict would give them."""
        recipe, inspected = self._views.recipe.scoring, self._views.inspected(image)
        scores = combine(recipe, self.terms, self._maps[image], inspected, self.usual_distance)
        return float(scores.score), scores.patch_scores

    def _calibrate(self, images: list[int]) -> None:
        """Give each term the gain that brings its high scores of good images to the first's."""
        inspected, share = self._views.inspected, self._views.recipe.scoring.matched_quantile
        high = [
            np.quantile(
                [term.recipe.score(self._maps[i][place], inspected(i)) for i in images], share
            )
            + 1e-9
            for place, term in enumerate(self.terms)
        ]
        pairs = zip(self.terms, high, strict=True)
        self.terms = tuple(replace(term, gain=float(high[0] / own)) for term, own in pairs)
        self.usual_distance = float(np.median([self._first_term_quantile(i, 0.5) for i in images]))

    def _first_term_quantile(self, image: int, share: float) -> float:
        return float(ops.quantile(self._maps[image][0][self._views.inspected(image)], share))

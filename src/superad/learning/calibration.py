"""Fit the terms, and score each good image as if it were new: without itself or its twins."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
from msgspec.structs import replace

from superad.errors import EngineError
from superad.inspection.measure import NOT_FINITE, Searcher, landmark_presence, term_maps
from superad.learning.bank_building import BuiltBank, varied_among
from superad.learning.views import GoodView, Variation, Views, spread
from superad.method.bank import Bank
from superad.method.groups import Groups, find_groups
from superad.method.scoring import Scores, combine, main_quantile
from superad.method.terms.interface import Evidence, main_features
from superad.method.terms.known_defects import HighPatches
from superad.method.twins import second_photograph
from superad.model.recipe import AnyTerm
from superad.settings import Settings
from superad.support.arrays import Floats, Ints
from superad.support.blas import one_blas_thread
from superad.support.prefetch import ahead
from superad.support.progress import Progress, track

SCORING_STEP = "Scoring the good images"
LARGEST_DISTANCE = 2.0
PLAYED = 16


@dataclasses.dataclass(frozen=True)
class TrustedFeatures:
    """The `GoodFeatures` that terms are fitted on."""

    views: Views
    distinct: list[int]
    """One trusted image of each group of twins."""
    variants: Sequence[int]
    varied: dict[Variation, list[int]]

    @property
    def is_located(self) -> bool:
        return self.views.camera.locator is not None

    def examples(self, most: int) -> Iterator[tuple[int, Floats]]:
        return self._features([*spread(self.distinct, most), *self.variants], None)

    def moved(self) -> Iterator[tuple[int, Floats]]:
        return self._features(self.varied["moved"], "moved")

    def relit(self) -> Iterator[tuple[Floats, Floats]]:
        shot, lit = (self._features(self.varied["relit"], each) for each in (None, "relit"))
        return ((one, other) for (_, one), (_, other) in zip(shot, lit, strict=True))

    def _features(self, images: list[int], variation: Variation) -> Iterator[tuple[int, Floats]]:
        for view in self.views.each(images, variation):
            features = self.views.engine.fetch(view.encoded.features.patches)
            yield view.image, main_features(view.encoded.framing, features)


class HeldOut:
    """The calibrated terms, and their maps of the held-out good images."""

    def __init__(
        self, views: Views, twins: Ints, settings: Settings, built: BuiltBank, references: list[int]
    ) -> None:
        self._views, self.twins, self._settings = views, twins, settings
        self._references, self.candidates = references, built.landmark_candidates
        self.presence = np.zeros((len(views), len(self.candidates)), np.float32)
        self._maps: dict[int, Floats] = {}
        """For each image that could be held out, the terms' maps before their gains."""
        self._relit_maps: dict[int, Floats] = {}
        self.high: dict[int, HighPatches] = {}
        self.second_photographs: dict[int, int] = {}
        """For an image whose part another shows too, that other's group of twins."""
        self.terms: tuple[AnyTerm, ...] = ()
        self.usual_distance = LARGEST_DISTANCE
        self.groups: Groups | None = None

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
        views, recipe, is_first = self._views, self._views.recipe, not self.terms
        self._searcher = Searcher(views.engine, bank, recipe, self._settings)
        distinct = list({self.twins[each]: each for each in trusted}.values())
        varied: dict[Variation, list[int]] = {
            kind: [each for each in varied_among(views, self._references, kind) if each in trusted]
            for kind in ("relit", "moved")
        }
        good = TrustedFeatures(views, distinct, variants, varied)
        # A later round of the audit corrects only a few maps, so it must keep the same terms.
        kept = [term.recipe for term in self.terms]
        fitted = [each.fit(good) for each in kept or recipe.terms if kept or each.suits(good)]
        self.terms = tuple(cast(list[AnyTerm], fitted))
        measured = ahead(self._measure, views.each(images), 2)
        for image, found in zip(track(images, step, progress), measured, strict=True):
            if found:
                self._maps[image], high = found
                if high:
                    self.high[image] = high
        if is_first and any(term.recipe.tolerance is not None for term in self.terms):
            relit = [image for image in varied["relit"] if image in self._maps]
            held_out = ahead(self._held_out, views.each(relit, "relit"), 2)
            self._relit_maps = {i: maps for i, (maps, _) in zip(relit, held_out, strict=True)}
        if scored := [image for image in trusted if image in self._maps]:
            self._calibrate(scored)
            if is_first and recipe.groups:
                self._find_groups(scored)

    def threshold_with_play(self, trusted: Sequence[int], usual: float) -> float:
        """The usual threshold, or a higher one if ordinary play needs that."""
        views, play = self._views, self._views.recipe.play
        rate = self._settings.false_reject_rate
        if play is None or usual >= play.highest_floor or not play.matters_at(rate):
            return usual
        moved = varied_among(views, self._references, "moved")
        images = spread([i for i in moved if i in trusted and i in self._maps], PLAYED)
        scores = []
        for view in views.each(images, "moved"):
            maps, framing = (
                self._held_out(view)[0] * self.group_gain(view.image),
                view.encoded.framing,
            )
            scores.append(combine(views.recipe.scoring, self.terms, maps, framing, 0).score)
        needed = play.room * np.quantile(scores or [0], play.accepted)
        threshold = float(np.clip(needed, usual, play.highest_floor))
        # Play does not change colours, so the guards keep their limits.
        self.terms = tuple(
            term
            if term.recipe.tolerance is None
            else replace(term, gain=term.gain * threshold / usual)
            for term in self.terms
        )
        return threshold

    def scores(self) -> dict[int, float]:
        return {image: float(self.result(image).score) for image in self._maps}

    def maps(self, image: int) -> Floats:
        return self._maps[image] * self.group_gain(image)

    def lower_quartiles(self) -> dict[int, float]:
        return {image: self._first_term_quantile(image, 0.25) for image in self._maps}

    def result(self, image: int, maps: Floats | None = None) -> Scores:
        """An image's scores, as predict would give them."""
        recipe, framing = self._views.recipe.scoring, self._views.framing(image)
        maps = self.maps(image) if maps is None else maps * self.group_gain(image)
        return combine(recipe, self.terms, maps, framing, self.usual_distance)

    def without_lookalikes(
        self, view: GoodView, patches: Ints, most: int, bar: float
    ) -> tuple[Scores, list[int]]:
        """An image's scores without the few others that hold the nearest entries of these patches.

        They are left out one by one, until the score passes the bar.
        """
        others: list[int] = []
        while True:
            maps, evidence = self._held_out(view, others)
            if (scores := self.result(view.image, maps)).score > bar or len(others) == most:
                return scores, others
            sources = evidence.bank.source[evidence.entries[:, patches]]
            others.append(int(np.bincount(sources.ravel()).argmax()))

    def group_gain(self, image: int) -> float:
        token = self._views.traits[image].class_token
        return float(self.groups.gain_of(token)) if self.groups else 1.0

    def _measure(self, view: GoodView) -> tuple[Floats, HighPatches | None] | None:
        """An image's held-out maps and highest patches. Two threads measure side by side."""
        views, bank, image = self._views, self._searcher.bank, view.image
        self.presence[image] = landmark_presence(views.engine, self.candidates, view.encoded)
        owners = self.twins[bank.source]
        if not len(offered := owners[owners != self.twins[image]]):
            return None  # There is nothing else to compare it with.
        maps, evidence = self._held_out(view)
        if image not in self.second_photographs:
            matched = owners[evidence.entries[:, evidence.coverage > 0]].ravel()
            if (other := second_photograph(views.recipe.twins, matched, offered)) is not None:
                self.second_photographs[image] = other
                maps, evidence = self._held_out(view)
        if not np.isfinite(maps).all():
            raise EngineError(NOT_FINITE)
        learning = views.recipe.defects
        return maps, learning.high_patches(evidence) if learning else None

    @one_blas_thread()
    def _held_out(self, view: GoodView, also: Sequence[int] = ()) -> tuple[Floats, Evidence]:
        left_out = [view.image, self.second_photographs.get(view.image, view.image), *also]
        images = np.flatnonzero(np.isin(self.twins, self.twins[left_out]))
        evidence = self._searcher.search(view.encoded, np.isin(self._searcher.bank.source, images))
        evidence = dataclasses.replace(evidence, held_out=images)
        return term_maps(self.terms, evidence), evidence

    def _calibrate(self, images: list[int]) -> None:
        """Give each term the gain that brings its high scores of good images to the first's."""
        recipe, framings = self._views.recipe.scoring, {i: self._views.framing(i) for i in images}

        def high(place: int, maps: dict[int, Floats]) -> float:
            score = self.terms[place].recipe.score
            scores = [
                score(maps[i][place], x) * self.group_gain(i)
                for i, x in framings.items()
                if i in maps
            ]
            return float(np.quantile(scores or [0], recipe.matched_quantile)) + 1e-9

        def gain(place: int) -> float:
            if (tolerance := self.terms[place].recipe.tolerance) is None:
                return first / high(place, self._maps)
            allowed = max(tolerance, high(place, self._maps), high(place, self._relit_maps))
            return recipe.guard_share * first / allowed

        first = high(0, self._maps)
        self.terms = tuple(replace(term, gain=gain(at)) for at, term in enumerate(self.terms))
        self.usual_distance = float(np.median([self._first_term_quantile(i, 0.5) for i in images]))

    def _find_groups(self, images: list[int]) -> None:
        views, scores = self._views, self.scores()
        assert views.recipe.groups
        tokens = np.stack([views.traits[image].class_token for image in images])
        own = np.array([scores[image] for image in images], np.float32)
        self.groups = find_groups(views.recipe.groups, tokens, own, [*map(views.name, images)])
        if self.groups:
            self._calibrate(images)

    def _first_term_quantile(self, image: int, share: float) -> float:
        quantile = main_quantile(self._maps[image][0], self._views.framing(image), share)
        return float(quantile) * self.group_gain(image)

"""Which patches of the good images go into the bank, and in which metric."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from superad.engines.interface import Engine
from superad.learning.views import GoodView, Variation, Views, spread
from superad.method.bank import Bank
from superad.method.references import ROTATIONS, choose_references
from superad.method.whitening import whitening_matrix
from superad.model.recipe import Sampling
from superad.settings import Settings
from superad.support.arrays import Floats, Halves, Ints
from superad.support.halves import to_floats, to_halves
from superad.support.progress import Progress, track

_STEPS = {"relit": "Trying other light", "moved": "Trying other places"}


class BuiltBank(NamedTuple):
    bank: Bank
    """Its sources are the numbers of good images."""
    last_layer: Halves
    """(entries, width): the entries' last layer as the network gave it, without the metric."""
    unusual: dict[int, Ints]
    """Each reference's patches that are farthest from the pilot bank, if the bank was drawn."""
    varied: dict[Variation, list[int]]
    """The images that were relit and moved."""
    left_out: Ints
    """The images that have no entries, because they may be defective."""

    def without(self, images: Ints) -> "BuiltBank":
        if np.isin(images, self.left_out).all():
            return self
        kept = ~np.isin(self.bank.source, images)
        varied = {kind: [x for x in own if x not in images] for kind, own in self.varied.items()}
        left_out = np.union1d(self.left_out, images)
        return BuiltBank(
            self.bank.only(kept), self.last_layer[kept], self.unusual, varied, left_out
        )


def pick_references(views: Views, count: int | None) -> list[int]:
    if count is None:
        return list(range(len(views)))
    tokens = np.stack([views.traits[index].class_token for index in range(len(views))])
    return choose_references(tokens, count)


def varied_among(views: Views, references: list[int], variation: Variation) -> list[int]:
    """A few images are moved twice each, since play goes in more directions than light does."""
    if variation == "relit":
        return spread(references, views.recipe.lighting.images)
    count = views.recipe.play.images if views.recipe.play else 0
    return spread(references * (1 + (len(references) < count)), count)


def build_bank(
    views: Views,
    references: list[int],
    settings: Settings,
    find_odd: Callable[[BuiltBank], Ints],
    progress: Progress | None,
) -> BuiltBank:
    """`find_odd` names the images to leave out, from a bank of all references."""
    sampling, nobody = views.recipe.sampling, np.zeros(0, np.int64)
    turned = spread(references, sampling.turned_images) if sampling else references
    offered = _offered(views, references, turned if settings.rotate else [], progress)
    if sampling is None:
        bank = Bank.joined([_covered(view) for view in offered])
        return BuiltBank(bank, bank.vectors[-1], {}, {"relit": [], "moved": []}, nobody)

    def varied(images: list[int], variation: Variation) -> Iterator[GoodView]:
        steps = track(images, _STEPS[str(variation)], progress)
        return (view for _, view in zip(steps, views.each(images, variation), strict=True))

    sampler = _Sampler(views, references, sampling, settings.seed)
    relit = varied_among(views, references, "relit")
    banks = sampler.draw(offered, sampling.entries)
    banks += sampler.draw(varied(relit, "relit"), sampling.relit_entries)
    drawn, metric = Bank.joined(banks), sampler.metric()
    bank = _with_metric(views.engine, drawn, metric)
    built = BuiltBank(bank, drawn.vectors[-1].copy(), sampler.unusual, {"relit": relit}, nobody)
    built = built.without(find_odd(built))
    # Each motion goes in another direction, so none may be lost with an image that is left out.
    moved = varied_among(views, [x for x in references if x not in built.left_out], "moved")
    more = sampler.draw(varied(moved, "moved"), sampling.moved_entries)
    return built._replace(
        bank=Bank.joined([built.bank, *(_with_metric(views.engine, x, metric) for x in more)]),
        last_layer=np.concatenate([built.last_layer, *(x.vectors[-1] for x in more)]),
        varied=built.varied | {"moved": moved},
    )


def _with_metric(engine: Engine, bank: Bank, metric: Floats | None) -> Bank:
    if metric is None:
        return bank
    vectors = to_halves(engine.fetch(engine.transform(engine.place(bank.vectors), metric)))
    return replace(bank, vectors=vectors, metric=metric)


def _offered(
    views: Views, references: list[int], turned: list[int], progress: Progress | None
) -> Iterator[GoodView]:
    yield from views.each(references)
    for index in track(turned, "Turning the references", progress):
        yield from views.turned(index, ROTATIONS[1:])


def _covered(view: GoodView) -> Bank:
    """Without the overview's patches of the part, which would excuse a second part beside it."""
    return view.entries.only(view.encoded.framing.coverage() > 0)


class _Sampler:
    """Draws entries by weighted reservoir sampling.

    A patch's chance grows with the square of its distance from a small, evenly drawn pilot bank, so
    rare patches are kept, and a plain background is not kept a thousand times.
    """

    def __init__(self, views: Views, references: list[int], sampling: Sampling, seed: int) -> None:
        self._views, self._references = views, references
        self._random = np.random.default_rng(seed)
        images = spread(references, sampling.pilot_images)
        share = sampling.pilot_entries // len(images)
        self._pilot = Bank.joined([self._some(view, share) for view in views.each(images)])
        self._index = views.engine.index(self._pilot.vectors, views.recipe.search)
        self.unusual: dict[int, Ints] = {}

    def draw(self, offered: Iterator[GoodView], size: int) -> list[Bank]:
        """Also notes each image's most unusual patches, the first time that it is offered."""
        banks: list[Bank] = []
        keys, bar, met = np.zeros(0), np.inf, set()
        for view in offered:
            identity = view.entries.vectors[:, ::8].tobytes()  # A copy of an image adds nothing.
            if hash(identity) in met:
                continue
            met.add(hash(identity))
            bank, weights = _covered(view), view.encoded.framing.weights()
            distances = self._nearest(bank)[0] * weights[weights > 0]
            farthest = np.argsort(-distances)[: self._views.recipe.audit.patches]
            self.unusual.setdefault(view.image, bank.patch[farthest].astype(np.int64))
            weight = distances.astype(np.float64) ** 2 + 1e-9
            drawn = self._random.exponential(size=len(bank)) / weight
            banks.append(bank.only(drawn < bar))
            keys = np.append(keys, drawn[drawn < bar])
            if len(keys) > 1.5 * size:
                bar = np.sort(keys)[size]
                banks, keys = [Bank.joined(banks).only(keys < bar)], keys[keys < bar]
        return [Bank.joined(banks).only(np.sort(np.argsort(keys)[:size]))] if banks else []

    def metric(self) -> Floats | None:
        """From the way in which good patches, some in other light, differ from the pilot's."""
        views, references = self._views, self._references
        if (recipe := views.recipe.whitening) is None:
            return None
        relit = spread(varied_among(views, references, "relit"), recipe.images)
        layers, residuals = np.arange(len(self._pilot.vectors))[:, None], []
        for view in chain(
            views.each(spread(references, recipe.images)), views.each(relit, "relit")
        ):
            some = self._some(view, recipe.patches)
            nearest = self._pilot.vectors[layers, self._nearest(some)[1]]
            residuals.append(to_floats(some.vectors) - to_floats(nearest))
        distinct = len({views.traits[each].fingerprint for each in references})
        return whitening_matrix(recipe, np.concatenate(residuals, axis=1), distinct)

    def _some(self, view: GoodView, count: int) -> Bank:
        covered = np.flatnonzero(view.encoded.framing.coverage() > 0)
        return view.entries.only(self._random.permutation(covered)[:count])

    def _nearest(self, bank: Bank) -> tuple[Floats, Ints]:
        """The mean distances of one image's patches from the pilot's others, and those entries."""
        engine, own = self._views.engine, self._pilot.source == bank.source[0]
        matches = engine.nearest(
            engine.place(bank.vectors), self._index, 0, None if own.all() else own
        )
        return matches.distances.mean(axis=0), matches.entries

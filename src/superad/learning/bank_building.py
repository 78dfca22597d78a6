"""Which patches of the good images go into the bank."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from superad.learning.views import GoodView, Views
from superad.method.bank import Bank
from superad.method.references import ROTATIONS, choose_references
from superad.model.recipe import Sampling
from superad.settings import Settings
from superad.support.arrays import Doubles
from superad.support.progress import Progress, track

Item = TypeVar("Item")


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of them, evenly spaced."""
    places = np.linspace(0, len(items) - 1, min(count, len(items))).round()
    return [items[int(place)] for place in places]


def pick_references(views: Views, count: int | None) -> list[int]:
    if count is None:
        return list(range(len(views)))
    views.encode_all()
    tokens = np.stack([views.traits[index].class_token for index in range(len(views))])
    return choose_references(tokens, count)


def build_bank(
    views: Views, references: list[int], settings: Settings, progress: Progress | None
) -> Bank:
    """A bank whose sources are the numbers of good images."""
    sampling = views.recipe.sampling
    turned = spread(references, sampling.turned_images) if sampling else references
    offered = _offered(views, references, turned if settings.rotate else [], progress)
    if sampling is None:
        return Bank.joined([_entries(view, angle) for view, angle in offered])
    pilot, relit = _pilot(views, references, sampling), relit_among(views, references)
    plain = _sample(views, offered, pilot, sampling, sampling.entries)
    steps = zip(track(relit, "Trying other light", progress), views.each(relit, True), strict=True)
    lit = _sample(views, ((view, 0) for _, view in steps), pilot, sampling, sampling.relit_entries)
    return Bank.joined([plain, lit])


def relit_among(views: Views, references: list[int]) -> list[int]:
    return spread(references, views.recipe.lighting.images)


def _offered(
    views: Views, references: list[int], turned: list[int], progress: Progress | None
) -> Iterator[tuple[GoodView, int]]:
    yield from ((view, 0) for view in views.each(references))
    for index in track(turned, "Turning the references", progress):
        yield from zip(views.turned(index, ROTATIONS[1:]), ROTATIONS[1:], strict=True)


def _entries(view: GoodView, angle: int) -> Bank:
    return Bank.of(view.vectors, np.flatnonzero(view.encoded.inspected), view.image, angle)


def _pilot(views: Views, references: list[int], sampling: Sampling) -> Bank:
    images = spread(references, sampling.pilot_images)
    random, share = np.random.default_rng(0), sampling.pilot_entries // len(images)
    banks = (_entries(view, 0) for view in views.each(images))
    return Bank.joined([bank.only(random.permutation(len(bank))[:share]) for bank in banks])


def _sample(
    views: Views,
    offered: Iterator[tuple[GoodView, int]],
    pilot: Bank,
    sampling: Sampling,
    size: int,
) -> Bank:
    """Draw entries by weighted reservoir sampling.

    A patch's chance grows with the square of its distance from the pilot bank, so rare patches are
    kept, and a plain background is not kept a thousand times.
    """
    engine, random = views.engine, np.random.default_rng(0)
    placed = engine.index(pilot.vectors)

    def weights(bank: Bank, source: int) -> Doubles:
        own = pilot.source == source
        matches = engine.nearest(
            engine.place(bank.vectors), placed, barred=None if own.all() else own
        )
        return np.asarray(matches.distances.mean(axis=0) ** 2 + 1e-9, np.float64)

    sources = np.unique(pilot.source).tolist()
    usual = np.median([weights(pilot.only(pilot.source == s), s).mean() for s in sources])
    banks: list[Bank] = []
    keys, bar, met = np.zeros(0), np.inf, set()
    for view, angle in offered:
        if (identity := (views.traits[view.image].fingerprint, angle)) in met:
            continue
        met.add(identity)
        bank = _entries(view, angle)
        weight = weights(bank, view.image)
        weight /= max(1, weight.mean() / (sampling.largest_share * usual))
        drawn = random.exponential(size=len(bank)) / weight
        banks.append(bank.only(drawn < bar))
        keys = np.append(keys, drawn[drawn < bar])
        if len(keys) > 1.5 * size:
            bar = np.sort(keys)[size]
            banks, keys = [Bank.joined(banks).only(keys < bar)], keys[keys < bar]
    return Bank.joined(banks).only(np.sort(np.argsort(keys)[:size]))

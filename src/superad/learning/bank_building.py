"""Which patches of the good images go into the bank."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from superad.learning.views import Seen, Views
from superad.method.bank import Bank
from superad.method.references import ROTATIONS, choose_references
from superad.settings import Settings
from superad.support.arrays import Doubles
from superad.support.progress import Progress, track

# Entries from the good images as they are, and from some of them in other light.
BANK_ENTRIES, RELIT_ENTRIES, RELIT_IMAGES = 10_000, 4_000, 32
# A small random bank, whose distances say how unusual each patch is.
PILOT_ENTRIES, PILOT_IMAGES = 1024, 32
# No image gets more than this many times the usual share, so junk cannot crowd out the rest.
LARGEST_SHARE = 3
TURNED_IMAGES = 16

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
    """Its sources are indices of good images."""
    turned = references if settings.is_paper else spread(references, TURNED_IMAGES)
    offered = _offered(views, references, turned if settings.rotate else [], progress)
    if settings.is_paper:
        return Bank.joined([_entries(seen, angle) for seen, angle in offered])
    pilot, relit = _pilot(views, spread(references, PILOT_IMAGES)), relit_among(references)
    plain = _sample(views, offered, pilot, BANK_ENTRIES)
    steps = zip(track(relit, "Trying other light", progress), views.each(relit, True), strict=True)
    lit = _sample(views, ((seen, 0) for _, seen in steps), pilot, RELIT_ENTRIES)
    return Bank.joined([plain, lit])


def relit_among(references: list[int]) -> list[int]:
    return spread(references, RELIT_IMAGES)


def _offered(
    views: Views, references: list[int], turned: list[int], progress: Progress | None
) -> Iterator[tuple[Seen, int]]:
    yield from ((seen, 0) for seen in views.each(references))
    for index in track(turned, "Turning the references", progress):
        yield from zip(views.turned(index, ROTATIONS[1:]), ROTATIONS[1:], strict=True)


def _entries(seen: Seen, angle: int) -> Bank:
    return Bank.of(seen.vectors, np.flatnonzero(seen.view.inspected), seen.image, angle)


def _pilot(views: Views, images: list[int]) -> Bank:
    random, share = np.random.default_rng(0), PILOT_ENTRIES // len(images)
    banks = (_entries(seen, 0) for seen in views.each(images))
    return Bank.joined([bank.only(random.permutation(len(bank))[:share]) for bank in banks])


def _sample(views: Views, offered: Iterator[tuple[Seen, int]], pilot: Bank, size: int) -> Bank:
    """A weighted reservoir: a patch's chance grows with the square of its distance from the pilot,
    so that rare looks are kept and a plain background is not kept a thousand times."""
    engine, random = views.engine, np.random.default_rng(0)
    placed = engine.index(pilot.vectors)

    def weights(bank: Bank, source: int) -> Doubles:
        own = pilot.source == source
        matches = engine.nearest(engine.place(bank.vectors), placed, None if own.all() else own)
        return np.asarray(matches.distances.mean(axis=0) ** 2 + 1e-9, np.float64)

    sources = np.unique(pilot.source).tolist()
    usual = np.median([weights(pilot.only(pilot.source == s), s).mean() for s in sources])
    banks: list[Bank] = []
    keys, bar, met = np.zeros(0), np.inf, set()
    for seen, angle in offered:
        if (identity := (views.traits[seen.image].fingerprint, angle)) in met:
            continue
        met.add(identity)
        bank = _entries(seen, angle)
        weight = weights(bank, seen.image)
        weight /= max(1, weight.mean() / (LARGEST_SHARE * usual))
        drawn = random.exponential(size=len(bank)) / weight
        banks.append(bank.only(drawn < bar))
        keys = np.append(keys, drawn[drawn < bar])
        if len(keys) > 1.5 * size:
            bar = np.sort(keys)[size]
            banks, keys = [Bank.joined(banks).only(keys < bar)], keys[keys < bar]
    return Bank.joined(banks).only(np.sort(np.argsort(keys)[:size]))

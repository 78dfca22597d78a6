"""How long work tells its caller where it is. The library itself never prints."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeAlias, TypeVar

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with the step's name, the items done and the items in all."""

Item = TypeVar("Item")


def track(items: Collection[Item], step: str, progress: Progress | None) -> Iterator[Item]:
    for done, item in enumerate(items):
        if progress:
            progress(step, done, len(items))
        yield item
    if progress and items:
        progress(step, len(items), len(items))

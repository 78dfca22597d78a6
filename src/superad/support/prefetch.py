"""Run a slow step, such as decoding, ahead of the loop that uses its results."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import cv2

Item = TypeVar("Item")
Result = TypeVar("Result")

# Python runs one thread's own code at a time, so more are unlikely to help. This is not measured.
MOST_IN_FLIGHT = 8
# An inspection needs up to 20 bytes for a pixel, so this many take about 1 GB.
PIXELS_IN_FLIGHT = 50_000_000


def images_in_flight(threads: int | None, pixels: int) -> int:
    """How many images of this size to work on at once: one for each core, and at least two, so
    that one is read or written while the other is in the network."""
    cores = threads or cv2.getNumberOfCPUs()  # It heeds a container's limit too.
    return max(2, min(cores, MOST_IN_FLIGHT, PIXELS_IN_FLIGHT // pixels))


def ahead(
    step: Callable[[Item], Result], items: Iterable[Item], workers: int = 1
) -> Iterator[Result]:
    """Like `map`, in threads, and never more than `workers` results ahead of the reader."""
    pending: deque[Future[Result]] = deque()
    source, failure = iter(items), None
    with ThreadPoolExecutor(workers) as pool:
        while True:
            try:
                item = next(source)
            except StopIteration:
                break
            except Exception as error:  # The items before it still get their results.
                failure = error
                break
            pending.append(pool.submit(step, item))
            # The next item may be long in coming, as a camera's next frame is.
            while len(pending) > workers or (pending and pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    if failure:
        raise failure

"""A thread that lives as long as a `with` block."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# A driver or a network share can hang for good, and must not keep the program from ending.
_JOIN_SECONDS = 5


@contextmanager
def in_background(name: str, work: Callable[[threading.Event], None]) -> Iterator[None]:
    """`work` is to return soon after the event that it is given has been set."""
    stop = threading.Event()
    thread = threading.Thread(target=work, args=(stop,), name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_JOIN_SECONDS)

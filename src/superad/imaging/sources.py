"""One image or many, in any of the forms that the Python API takes, each with a name."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from superad.errors import SettingsError
from superad.imaging.decoding import ImageSource
from superad.imaging.finding import require_images

ImageSources: TypeAlias = ImageSource | Iterable[ImageSource] | Mapping[str, ImageSource]


class Named(NamedTuple):
    name: str
    source: ImageSource


def split_sources(sources: ImageSources) -> tuple[list[Path], list[Named]]:
    """The files and folders, and the images that are in memory or were given a name."""
    items = list(_items(sources))
    paths = [each for each in items if isinstance(each, Path)]
    return paths, [each for each in items if isinstance(each, Named)]


def stream_sources(sources: ImageSources) -> Iterator[Named]:
    """Each image in turn, with folders searched. An endless source is read only as needed."""
    for item in _items(sources):
        if isinstance(item, Named):
            # A camera may fill the same array again while this frame still waits for its turn.
            is_array = isinstance(item.source, np.ndarray)
            yield Named(item.name, np.array(item.source)) if is_array else item
        elif os.path.isdir(item):
            found = require_images([item])
            for note in found.notes:
                warnings.warn(note, stacklevel=2)
            yield from (Named(str(path), path) for path in found.images)
        else:
            yield Named(str(item), item)


def is_several(sources: ImageSources) -> bool:
    """Whether it is a folder or a collection, even one that holds a single image."""
    if isinstance(sources, str | os.PathLike):
        return sources != "" and os.path.isdir(sources)
    return isinstance(sources, Iterable) and not _is_single(sources)


def _is_single(sources: ImageSources) -> bool:
    if isinstance(sources, np.ndarray):
        return sources.ndim != 4
    return isinstance(sources, str | os.PathLike | bytes | bytearray | memoryview | Image.Image)


def _items(sources: ImageSources) -> Iterator[Path | Named]:
    if isinstance(sources, Mapping):
        yield from (Named(str(name), source) for name, source in sources.items())
        return
    items: Any = [sources] if _is_single(sources) else sources
    if not isinstance(items, Iterable):
        raise SettingsError(f"Expected images or folders, got {type(sources).__name__}.")
    for number, each in enumerate(items):
        yield Path(each) if isinstance(each, str | os.PathLike) else Named(f"image {number}", each)

"""One image or many, in any of the forms that the Python API takes, each with a name."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from superad.errors import ImageError, SettingsError
from superad.imaging.decoding import MAX_PIXELS, ImageSource, decode
from superad.imaging.finding import require_images

ImageSources: TypeAlias = ImageSource | Iterable[ImageSource] | Mapping[str, ImageSource]


class Named(NamedTuple):
    name: str
    source: ImageSource


def split_sources(sources: ImageSources) -> tuple[list[Path], list[Named]]:
    """The files and folders, and the images that are in memory or were given a name."""
    items = _items(sources)
    if not (isinstance(sources, list | tuple | dict | np.ndarray) or _is_single(sources)):
        items = (_kept(each, MAX_PIXELS) for each in items)
    listed = list(items)
    paths = [each for each in listed if isinstance(each, Path)]
    return paths, [each for each in listed if isinstance(each, Named)]


def stream_sources(sources: ImageSources, max_pixels: int) -> Iterator[Named]:
    """Each image in turn, with folders searched. An endless source is read only as needed."""
    for item in _items(sources):
        if isinstance(item := _kept(item, max_pixels), Named):
            yield item
        elif os.path.isdir(item):
            found = require_images([item])
            for note in found.notes:
                warnings.warn(note, stacklevel=2)
            yield from (Named(str(path), path) for path in found.images)
        else:
            yield Named(str(item), item)


def _kept(item: Path | Named, max_pixels: int) -> Path | Named:
    """A copy, since a camera may fill the same memory again while this frame waits for its turn."""
    if isinstance(item, Path):
        return item
    source: Any = item.source
    if isinstance(source, np.ndarray):
        source = np.array(source)
    elif isinstance(source, bytearray | memoryview):
        source = bytes(source)
    elif isinstance(source, Image.Image):
        try:
            source = decode(source, max_pixels)
        except ImageError as error:
            source = error  # It is raised when the image's turn comes.
    return Named(item.name, source)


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

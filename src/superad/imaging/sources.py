"""One image or many, in any of the forms that the Python API takes, each with a name."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from superad.errors import SettingsError
from superad.imaging.decoding import ImageSource

ImageSources: TypeAlias = ImageSource | Iterable[ImageSource] | Mapping[str, ImageSource]


class Named(NamedTuple):
    name: str
    source: ImageSource


def split_sources(sources: ImageSources) -> tuple[list[Path], list[Named]]:
    """The files and folders, and the images that are in memory or were given a name."""
    if isinstance(sources, Mapping):
        return [], [Named(str(name), source) for name, source in sources.items()]
    is_stack = isinstance(sources, np.ndarray) and sources.ndim == 4
    if isinstance(sources, str | os.PathLike | bytes | Image.Image | np.ndarray) and not is_stack:
        items: list[ImageSource] = [sources]
    elif isinstance(sources, Iterable):
        items = list(sources)  # type: ignore[arg-type]
    else:
        raise SettingsError(f"Expected images or folders, got {type(sources).__name__}.")
    paths = [Path(each) for each in items if isinstance(each, str | os.PathLike)]
    named = [
        Named(f"image {number}", each)
        for number, each in enumerate(items)
        if not isinstance(each, str | os.PathLike)
    ]
    return paths, named

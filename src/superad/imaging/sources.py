"""One image or many, in any of the forms that the Python API takes, each with a name."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from superad.errors import SettingsError
from superad.imaging.decoding import ImageSource
from superad.imaging.finding import require_images

ImageSources: TypeAlias = ImageSource | Iterable[ImageSource] | Mapping[str, ImageSource]


class Named(NamedTuple):
    name: str
    source: ImageSource


def name_sources(sources: ImageSources) -> tuple[list[Named], int]:
    """Folders are searched. Also returns how many files in them were not images."""
    if isinstance(sources, Mapping):
        return [Named(str(name), source) for name, source in sources.items()], 0
    is_stack = isinstance(sources, np.ndarray) and sources.ndim == 4
    if isinstance(sources, str | os.PathLike | bytes | Image.Image | np.ndarray) and not is_stack:
        items: list[ImageSource] = [sources]
    elif isinstance(sources, Iterable):
        items = list(sources)  # type: ignore[arg-type]
    else:
        raise SettingsError(f"Expected images or folders, got {type(sources).__name__}.")
    paths = [each for each in items if isinstance(each, str | os.PathLike)]
    named = [
        Named(f"image {number}", each)
        for number, each in enumerate(items)
        if not isinstance(each, str | os.PathLike)
    ]
    if named and not paths:
        return named, 0
    found = require_images(paths)
    return [*(Named(str(path), path) for path in found.images), *named], len(found.skipped)

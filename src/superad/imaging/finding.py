"""Turn files and folders into a list of image files."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from superad.errors import DatasetError

READABLE_SUFFIXES = ".png .jpg .jpeg .jpe .jfif .tif .tiff .bmp .dib .webp .pgm .ppm .pnm .pbm"
# Pictures that cannot be read are listed too: each must get an error, not be passed over.
UNREADABLE_SUFFIXES = ".gif .heic .heif .avif .jp2 .jxl .exr .tga .raw .dng .cr2 .cr3 .nef .arw"
IMAGE_SUFFIXES = frozenset(f"{READABLE_SUFFIXES} {UNREADABLE_SUFFIXES}".split())
OUTPUT_MARKER = ".superad-output"
"""A file of this name marks a folder of superad's own pictures, which searches leave out."""


@dataclass
class Found:
    images: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    """Files in the folders that are not images."""


def find_images(places: Iterable[str | os.PathLike[str]]) -> Found:
    """Search folders recursively, in natural order. A file that is named is always listed."""
    found = Found()
    for place in map(Path, places):
        if not place.is_dir():
            found.images.append(place)
            continue
        for path in _walk(place, frozenset()):
            # "._x.png" is the metadata that macOS leaves beside x.png on foreign disks.
            is_image = path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith("._")
            (found.images if is_image else found.skipped).append(path)
    first_spelling: dict[str, Path] = {}
    for path in found.images:
        first_spelling.setdefault(os.path.abspath(path), path)
    found.images = list(first_spelling.values())
    return found


def require_images(places: Iterable[str | os.PathLike[str]]) -> Found:
    """As `find_images`, but finding nothing is an error that says where it looked."""
    paths = [Path(place) for place in places]
    found = find_images(paths)
    if not any(os.path.lexists(path) for path in found.images):
        where = ", ".join(f"{path}{'' if path.exists() else ' (does not exist)'}" for path in paths)
        skipped = f" {len(found.skipped)} other files were skipped." if found.skipped else ""
        raise DatasetError(
            f"No images were found in {where or 'an empty list'}.{skipped} "
            "superad reads PNG, JPEG, TIFF, BMP, WebP and PGM/PPM."
        )
    return found


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # A link that leads back up the tree.
        return
    try:
        entries = sorted(folder.iterdir(), key=_natural_order)
    except OSError as error:
        raise DatasetError(f"The folder {folder} cannot be read: {error.strerror}.") from error
    for entry in entries:
        if not entry.is_dir():
            yield entry
        elif not (entry / OUTPUT_MARKER).exists():
            yield from _walk(entry, ancestors | {real})


def _natural_order(path: Path) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(24), path.name), path.name

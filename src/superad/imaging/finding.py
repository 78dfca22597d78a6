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
# Programs keep copies, previews and deleted files in folders of these names.
_LITTER = re.compile(
    r"\.ipynb_checkpoints|__MACOSX|\.AppleDouble|@eaDir|\.@__thumb|\.thumbnails|\.git|\.svn|\.dvc"
    r"|\.Trash(es|-\d+)?|\$RECYCLE\.BIN|#recycle",
    re.IGNORECASE,
)


@dataclass
class Found:
    images: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    """Files in the folders that are not images."""
    notes: list[str] = field(default_factory=list)
    """A sentence for each subfolder that was skipped."""


def find_images(places: Iterable[str | os.PathLike[str]]) -> Found:
    """Search folders recursively, in natural order. A file that is named is always listed."""
    found = Found()
    for place in map(Path, places):
        if not place.is_dir():
            found.images.append(place)
            continue
        for path in _walk(place, frozenset(), found.notes):
            (found.images if is_image_name(path) else found.skipped).append(path)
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
        skipped += "".join(f" {note}" for note in found.notes[:3])
        raise DatasetError(
            f"No images were found in {where or 'an empty list'}.{skipped} "
            "superad reads PNG, JPEG, TIFF, BMP, WebP and PGM/PPM."
        )
    return found


def is_image_name(path: Path) -> bool:
    # "._x.png" is the metadata that macOS leaves beside x.png on foreign disks.
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith("._")


def is_left_out(folder: Path) -> bool:
    """Whether searches skip this subfolder."""
    return bool(_LITTER.fullmatch(folder.name)) or os.path.exists(folder / OUTPUT_MARKER)


def list_folder(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir(), key=_natural_order)
    except OSError as error:
        raise DatasetError(f"The folder {folder} cannot be read: {error.strerror}.") from error


def _walk(folder: Path, ancestors: frozenset[Path], notes: list[str]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # A link that leads back up the tree.
        return
    # Unlike Path's methods, those of os.path do not raise where permission is denied.
    for entry in list_folder(folder):
        if not os.path.isdir(entry):
            yield entry
        elif _LITTER.fullmatch(entry.name):
            notes.append(f"The folder {entry} holds another program's files. It was skipped.")
        elif not os.path.exists(entry / OUTPUT_MARKER):
            try:
                yield from _walk(entry, ancestors | {real}, notes)
            except DatasetError as error:
                notes.append(f"{error} It was skipped.")


def _natural_order(path: Path) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(24), path.name), path.name

"""The folders and file names of the pictures that superad writes."""

import os
import re
from pathlib import Path

from superad.errors import OutputError
from superad.imaging.finding import OUTPUT_MARKER
from superad.support.atomic import write_file
from superad.support.fingerprint import fingerprint


def claim(folder: Path) -> None:
    """Mark a folder as ours. Searches skip it from then on, so it must hold nobody's images."""
    if not (folder / OUTPUT_MARKER).exists():
        if folder.is_dir() and any(not each.name.startswith(".") for each in folder.iterdir()):
            raise OutputError(f"{folder} holds files that are not superad's. Choose another -o.")
        write_file(folder / OUTPUT_MARKER, "superad's pictures. It does not inspect this folder.\n")


def picture_stem(image: Path) -> str:
    """Readable, legal on every file system, and different for a/1.png, b/1.png and a/1.jpg."""
    readable = re.sub(r"[^\w-]+", "_", image.stem)[:48].lstrip("-")
    return f"{readable}-{fingerprint(os.path.abspath(image))[:12]}"


def pictures_in(folder: Path) -> list[Path]:
    """The files in it that superad wrote."""
    if not (folder / OUTPUT_MARKER).exists():
        return []
    return [each for each in folder.iterdir() if re.fullmatch(r".*-[0-9a-f]{12}", each.stem)]

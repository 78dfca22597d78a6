"""The archive that the MVTec AD 2 server takes: writing it, and checking it."""

import io
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image

from superad.imaging.drawing import encode_map, encode_mask
from superad.support.arrays import Floats, Mask
from superad.support.atomic import replacing

PRIVATE_SPLITS = {"test_private": "regular", "test_private_mixed": "mixed"}
FILES_PER_SPLIT = {
    "can": 321,
    "fabric": 314,
    "fruit_jelly": 255,
    "rice": 277,
    "sheet_metal": 142,
    "vial": 276,
    "wallplugs": 232,
    "walnuts": 228,
}
_FOLDERS = {".tiff": "anomaly_images", ".png": "anomaly_images_thresholded"}
# The server takes any size. At full size the maps alone would be over 30 GB.
REDUCTION = 4


class Submission:
    def __init__(self, archive: tarfile.TarFile, top: str) -> None:
        self._archive, self._top = archive, top

    def add(self, category: str, split: str, stem: str, anomaly_map: Floats, mask: Mask) -> None:
        size = [max(1, side // REDUCTION) for side in mask.shape[::-1]]
        small_map, share = (
            cv2.resize(each.astype(np.float32), size, interpolation=cv2.INTER_AREA)
            for each in (anomaly_map, mask)
        )
        files = {
            ".tiff": encode_map(small_map.astype(np.float16)),
            ".png": encode_mask(share >= 0.5),
        }
        for suffix, content in files.items():
            member = tarfile.TarInfo(_member_name(self._top, category, split, stem, suffix))
            member.size = len(content)
            self._archive.addfile(member, io.BytesIO(content))


@contextmanager
def writing_submission(path: Path) -> Iterator[Submission]:
    with (
        replacing(path) as file,
        tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as archive,
    ):
        yield Submission(archive, path.name.removesuffix(".tar.gz"))


def check_submission(path: Path, counts: Mapping[str, int] = FILES_PER_SPLIT) -> list[str]:
    """Why the server would refuse an archive. Empty if it keeps the contract."""
    if not path.name.endswith(".tar.gz"):
        return [f"{path.name} must be named NAME.tar.gz."]
    top = path.name.removesuffix(".tar.gz")
    expected = {
        _member_name(top, category, split, f"{number:03}_{light}", suffix): category
        for category, count in counts.items()
        for split, light in PRIVATE_SPLITS.items()
        for number in range(count)
        for suffix in _FOLDERS
    }
    folders = {parent.as_posix() for name in expected for parent in Path(name).parents}
    problems, has_masks = [], False
    try:
        with tarfile.open(path, "r:gz") as archive:
            for member in archive:
                has_masks |= Path(member.name).parts[:2] == (top, _FOLDERS[".png"])
                if member.isdir() and member.name in folders:
                    continue
                file = archive.extractfile(member) if member.isfile() else None
                if file is None or expected.pop(member.name, None) is None:
                    problems.append(f"{member.name} does not belong in the archive.")
                elif fault := _fault(member.name, io.BytesIO(file.read())):
                    problems.append(f"{member.name} {fault}.")
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        return [f"{path} cannot be read as a .tar.gz archive ({error})."]
    if not has_masks:  # The masks are optional, but their folder must be whole if it is there.
        expected = {name: owner for name, owner in expected.items() if name.endswith(".tiff")}
    absent = []
    for category, count in counts.items():
        missing = [name for name, owner in expected.items() if owner == category]
        if len(missing) == count * len(PRIVATE_SPLITS) * (1 + has_masks):
            absent.append(f"The category {category} is missing.")
        elif missing:
            absent.append(
                f"{category} needs {count} images in each private split, numbered from 000. "
                f"{len(missing)} files are missing, such as {missing[0]}."
            )
    return absent + problems


def _member_name(top: str, category: str, split: str, stem: str, suffix: str) -> str:
    return f"{top}/{_FOLDERS[suffix]}/{category}/{split}/{stem}{suffix}"


def _fault(name: str, file: io.BytesIO) -> str | None:
    is_map = name.endswith(".tiff")
    try:
        values = tifffile.imread(file) if is_map else np.asarray(Image.open(file, formats=["PNG"]))
    except Exception:  # Decoders raise all kinds of errors on damaged files.
        return "cannot be decoded"
    if values.ndim != 2:
        return f"must have 2 dimensions, not {values.ndim}"
    if not is_map:
        return None if np.isin(values, (0, 255)).all() else "must hold only 0 and 255"
    if values.dtype != np.float16:
        return f"must be float16, not {values.dtype}"
    return None if np.isfinite(values).all() else "must hold finite numbers"

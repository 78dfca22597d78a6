"""Read a category's folder: which images are good, which are defective, and their masks."""

import csv
import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from superad.errors import DatasetError
from superad.imaging.finding import OUTPUT_MARKER, find_images

GOOD_NAMES = frozenset({"good", "ok", "io", "normal", "pass"})
TRUTH_NAMES = frozenset({"ground_truth", "groundtruth", "masks", "mask", "gt"})
FIT_NAMES = ("train", "validation")
TEST_NAMES = ("test_public", "test")
VISA_SPLIT = Path("split_csv/1cls.csv")
_MASK_SUFFIX = re.compile(r"[_-](mask|gt|label)$", re.IGNORECASE)
_LIGHTING = re.compile(r"_(regular|overexposed|underexposed|shift_\d+)$")


@dataclass(frozen=True)
class Sample:
    """One labelled test image."""

    image: Path
    defect: str | None
    """The kind of defect. None for a good part."""
    masks: tuple[Path, ...] = ()
    """Files whose union is the true mask."""

    @property
    def lighting(self) -> str | None:
        """The light that an MVTec AD 2 file name states."""
        match = _LIGHTING.search(self.image.stem)
        return match[1] if match else None


@dataclass(frozen=True)
class Category:
    name: str
    train: list[Path]
    validation: list[Path]
    samples: list[Sample]


def read_samples(folder: Path) -> list[Sample]:
    """The test images of an MVTec AD, LOCO or AD 2 category, or of plain good/bad folders."""
    top = _folders(folder)
    test = next((top[name] for name in TEST_NAMES if name in top), folder)
    inner = _folders(test)
    truth = next(
        (path for name, path in (*inner.items(), *top.items()) if name in TRUTH_NAMES), None
    )
    kinds = {n: path for n, path in inner.items() if n not in TRUTH_NAMES and n not in FIT_NAMES}
    good = [path for name, path in kinds.items() if name in GOOD_NAMES]
    bad = {
        path: images
        for name, path in kinds.items()
        if name not in GOOD_NAMES and (images := find_images([path]).images)
    }
    samples = [Sample(image, None) for image in find_images(good).images]
    # With no good folder, any folder of folders would pass for a set of defects.
    if not (samples or (bad and (good or truth or test != folder or "bad" in kinds))):
        raise DatasetError(
            f"{folder} holds no labelled test images. Expected good/ and bad/ in it, or "
            "test/good/ beside a folder for each kind of defect."
        )
    masks = _index_masks(truth) if truth else {}
    for kind, images in bad.items():
        for image in images:
            found = _masks_of(image.relative_to(test), masks, len(bad) == 1)
            if masks and not found:
                raise DatasetError(
                    f"{image} has no mask. Expected {image.stem}_mask.png or {image.stem}.png in "
                    f"{Path(truth or '', image.parent.relative_to(test))}."
                )
            samples.append(Sample(image, kind.name, found))
    return samples


def read_category(folder: Path) -> Category:
    top = _folders(folder)
    train, validation = (
        find_images(path for name, path in split.items() if name in GOOD_NAMES).images
        for split in (_folders(top[name]) if name in top else {} for name in FIT_NAMES)
    )
    if not train:
        raise DatasetError(f"{folder} has no images in train/good.")
    return Category(_name(folder), train, validation, read_samples(folder))


def read_categories(root: Path, names: list[str] | None = None) -> list[Category]:
    """All categories under a root, or the named ones. The root may be one category itself."""
    if (root / VISA_SPLIT).is_file():
        visa = _read_visa(root)
        return [visa[name] for name in _chosen(root, list(visa), names)]
    folders = [root] if "train" in _folders(root) else list(_folders(root).values())
    found = {
        _name(path): path for path in folders if _folders(path).keys() & {*FIT_NAMES, *TEST_NAMES}
    }
    return [read_category(found[name]) for name in _chosen(root, list(found), names)]


def _chosen(root: Path, found: list[str], names: list[str] | None) -> list[str]:
    if not found:
        raise DatasetError(
            f"{root} holds no categories. Expected CATEGORY/train/good and CATEGORY/test (or "
            f"test_public) in it, or VisA's {VISA_SPLIT.as_posix()}."
        )
    if missing := [name for name in names or [] if name not in found]:
        raise DatasetError(f"{root} has no category {missing[0]}. It has {', '.join(found)}.")
    return list(dict.fromkeys(names or found))


def _name(folder: Path) -> str:
    return Path(os.path.abspath(folder)).name


def _folders(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise DatasetError(f"{folder} is not a folder.")
    return {
        path.name.lower(): path
        for path in sorted(folder.iterdir())
        if path.is_dir() and not path.name.startswith(".") and not (path / OUTPUT_MARKER).exists()
    }


def _index_masks(truth: Path) -> dict[Path, list[Path]]:
    """Masks by each name that their image may have, relative and without a suffix."""
    index = defaultdict(list)
    for mask in find_images([truth]).images:
        relative = mask.relative_to(truth)
        for stem in {mask.stem, _MASK_SUFFIX.sub("", mask.stem)}:
            index[relative.with_name(stem or mask.stem)].append(mask)
        if len(relative.parts) > 2:  # MVTec LOCO has a folder of masks for each image.
            index[relative.parent].append(mask)
    return dict(index)


def _masks_of(image: Path, index: dict[Path, list[Path]], one_kind: bool) -> tuple[Path, ...]:
    name = image.with_suffix("")
    # Masks may lie loose in their folder only if no other kind of defect can share their names.
    loose = index.get(Path(*name.parts[1:]), []) if one_kind else []
    return tuple(index.get(name, loose))


def _read_visa(root: Path) -> dict[str, Category]:
    path = root / VISA_SPLIT
    categories: dict[str, Category] = {}
    for line, row in _visa_rows(path):
        kind = (row["split"].lower(), row["label"].lower())
        if kind not in {("train", "normal"), ("test", "normal"), ("test", "anomaly")}:
            raise DatasetError(
                f"{path}, line {line}: expected train/normal, test/normal or test/anomaly, got "
                f"{row['split']!r} and {row['label']!r}."
            )
        columns = ("image", "mask") if kind[1] == "anomaly" else ("image",)
        files = [root / PureWindowsPath(row[column]).as_posix() for column in columns]
        for column, file in zip(columns, files, strict=True):
            if not file.is_file():
                raise DatasetError(f"{path}, line {line}: the {column} {row[column]!r} is missing.")
        name = unicodedata.normalize("NFC", row["object"])
        if not re.fullmatch(r"\w[\w .-]*", name):  # It becomes the name of an output folder.
            raise DatasetError(f"{path}, line {line}: {name!r} is no name for an object.")
        category = categories.setdefault(name, Category(name, [], [], []))
        if kind[0] == "train":
            category.train.append(files[0])
        else:
            defect = "anomaly" if kind[1] == "anomaly" else None
            category.samples.append(Sample(files[0], defect, tuple(files[1:])))
    for category in categories.values():
        if not (category.train and category.samples):
            raise DatasetError(f"{path} needs both train and test rows for {category.name}.")
    return categories


def _visa_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    columns = ("object", "split", "label", "image", "mask")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            table = [[cell.strip() for cell in row] for row in csv.reader(file)]
    except (UnicodeError, csv.Error) as error:
        raise DatasetError(f"{path} is not a UTF-8 CSV file ({error}).") from error
    rows = [(line, row) for line, row in enumerate(table, 1) if any(row)]
    header = [cell.lower() for cell in rows[0][1]] if rows else []
    if any(header.count(column) != 1 for column in columns):
        raise DatasetError(f"{path} must start with the comma-separated line {','.join(columns)}.")
    blank = dict.fromkeys(columns, "")
    return [(line, blank | dict(zip(header, row, strict=False))) for line, row in rows[1:]]

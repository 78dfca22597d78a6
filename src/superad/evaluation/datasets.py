"""The categories of a benchmark: their good images for fitting, and their labelled test images."""

import csv
import io
import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from superad.errors import DatasetError
from superad.imaging.finding import OUTPUT_MARKER, list_folder
from superad.imaging.labels.folders import good_images, labelled_images
from superad.imaging.labels.listing import Listing
from superad.imaging.labels.names import USUAL_NAMES, FolderNames, Split, meaning_of
from superad.imaging.labels.reading import read_text, reading
from superad.imaging.labels.samples import Sample
from superad.imaging.labels.surroundings import read_tree
from superad.imaging.labels.tree import name_of

VISA_SPLIT = Path("split_csv/1cls.csv")


@dataclass(frozen=True)
class Category:
    name: str
    train: list[Path]
    validation: list[Path]
    samples: list[Sample]
    lines: tuple[str, ...] = ()
    """Each folder's role and count."""


def read_samples(folder: Path, folders: FolderNames = USUAL_NAMES) -> list[Sample]:
    return labelled_images(read_tree(folder, folders)).samples


def read_category(folder: Path, folders: FolderNames = USUAL_NAMES) -> Category:
    tree = read_tree(folder, folders)
    train, tested = good_images(tree, "train"), labelled_images(tree)
    if not train.samples:
        raise DatasetError(f"{folder} has no images in train/good.")
    test_split = tree.place(tested.samples[0].image).split
    if test_split == "train":
        raise DatasetError(f"{folder} has no test images. Expected test/ beside train/.")
    validation = Listing() if test_split == "validation" else good_images(tree, "validation")
    used = (line for each in (train, validation, tested) for line in each.lines(only_used=True))
    lines = (*used, *tested.notes)
    return Category(name_of(folder), train.images, validation.images, tested.samples, lines)


def read_categories(
    root: Path, names: list[str] | None = None, folders: FolderNames = USUAL_NAMES
) -> list[Category]:
    """All categories under a root, or the named ones. The root may be one category itself."""
    if (root / VISA_SPLIT).is_file():
        visa = _read_visa(root)
        return [visa[name] for name in _chosen(root, list(visa), names)]
    candidates = [root] if "train" in _splits(root) else _subfolders(root)
    found = {name_of(path): path for path in candidates if _splits(path)}
    return [read_category(found[name], folders) for name in _chosen(root, list(found), names)]


def _chosen(root: Path, found: list[str], names: list[str] | None) -> list[str]:
    if not found:
        raise DatasetError(
            f"{root} holds no categories. Expected CATEGORY/train/good and CATEGORY/test (or "
            f"test_public) in it, or VisA's {VISA_SPLIT.as_posix()}."
        )
    if missing := [name for name in names or [] if name not in found]:
        raise DatasetError(f"{root} has no category {missing[0]}. It has {', '.join(found)}.")
    return list(dict.fromkeys(names or found))


def _subfolders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise DatasetError(f"{folder} is not a folder.")
    return [
        path
        for path in list_folder(folder)
        if path.is_dir() and os.access(path, os.R_OK | os.X_OK)
        if not path.name.startswith(".") and not (path / OUTPUT_MARKER).exists()
    ]


def _splits(folder: Path) -> set[Split]:
    return {split for path in _subfolders(folder) if (split := meaning_of(path.name).split)}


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
    with reading(path):
        text = re.sub(r"\Asep=.", "", read_text(path))  # The line by which Excel is told.
    # No column's name holds a separator, so the header tells which one a spreadsheet used.
    separator = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    try:
        cells = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        table = [[cell.strip() for cell in row] for row in cells]
    except csv.Error as error:
        raise DatasetError(f"{path} is not a CSV file ({error}).") from error
    rows = [(line, row) for line, row in enumerate(table, 1) if any(row)]
    header = [cell.lower() for cell in rows[0][1]] if rows else []
    if any(header.count(column) != 1 for column in columns):
        raise DatasetError(f"{path} must start with the line {','.join(columns)}.")
    blank = dict.fromkeys(columns, "")
    return [(line, blank | dict(zip(header, row, strict=False))) for line, row in rows[1:]]

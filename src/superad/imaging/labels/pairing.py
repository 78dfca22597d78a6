"""Give each mask and each label file to its image: by name and folder, never by order."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from superad.errors import DatasetError
from superad.imaging.labels.files import LABEL_SUFFIXES, read_labels
from superad.imaging.labels.names import fold, meaning_of
from superad.imaging.labels.samples import Sample
from superad.imaging.labels.shapes import Annotation
from superad.imaging.labels.tree import MASK_AFFIX, Tree
from superad.imaging.labels.yolo import lists_classes, read_class_names

# A file with such a name is meant as labels, so it is an error if it cannot be read.
_LABEL_FILE = re.compile(
    r"annotation|coco|instances|label|result|export|project-|(train|val|valid|test)\."
)


@dataclass
class Labels:
    masks: dict[Path, list[Path]] = field(default_factory=lambda: defaultdict(list))
    annotations: dict[Path, list[Annotation]] = field(default_factory=lambda: defaultdict(list))
    unpaired: list[str] = field(default_factory=list)
    """Masks and labels whose image was not found."""
    notes: list[str] = field(default_factory=list)

    def sample(self, image: Path, defect: str | None) -> Sample:
        masks, annotations = self.masks.get(image, ()), self.annotations.get(image, ())
        return Sample(image, defect, tuple(masks), tuple(annotations))

    def __contains__(self, image: Path) -> bool:
        return image in self.masks or image in self.annotations


def pair_labels(tree: Tree, wanted: Collection[Path]) -> Labels:
    """The labels of the wanted images. A label file of another image is not even opened."""
    finder, labels = _Finder(tree, set(wanted)), Labels()
    for mask in tree.masks:
        if (image := finder.image_of(mask)) is None:
            labels.unpaired.append(str(mask))
        elif image in finder.wanted:
            labels.masks[image].append(mask)
    for file in tree.other_files:
        is_hidden = file.name.startswith(".")
        if file.suffix.lower() in LABEL_SUFFIXES and not is_hidden and not lists_classes(file):
            for name, image, annotation in finder.annotations_in(file):
                if image is None:
                    labels.unpaired.append(name)
                elif image in finder.wanted:
                    labels.annotations[image].append(annotation)
    labels.notes = finder.notes
    return labels


class _Finder:
    def __init__(self, tree: Tree, wanted: set[Path]) -> None:
        self._tree, self.wanted = tree, wanted
        self.notes: list[str] = []
        # Thousands of folders may each hold an image.png, so a name is also indexed with each
        # word of its context, and with its folder.
        self._by_name: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for image in tree.images:
            for hint in ("", f"{fold(image.parent.name)}/", *self._context(image)):
                for name in {fold(image.stem), fold(image.name)}:
                    self._by_name[name, hint].append(image)
        self._class_files = [each for each in tree.other_files if lists_classes(each)]
        self._class_names: dict[Path, dict[int, str]] = {}

    def image_of(self, label: Path) -> Path | None:
        tries = [(label.stem, label), (MASK_AFFIX.sub("", label.stem), label)]
        if label.parent != self._tree.root and self._tree.place(label).role == "labels":
            tries.append((label.parent.name, label.parent))  # MVTec LOCO has a folder for each.
        for name, file in tries:
            context = self._tree.place(file).context
            named = min((self._named(name, hint) for hint in ("", *context)), key=len)
            if fitting := [each for each in named if context <= self._context(each)]:
                return self._best(str(label), file, fitting, ())
        return None

    def annotations_in(self, file: Path) -> Iterator[tuple[str, Path | None, Annotation]]:
        """Each with a name for messages, and its image."""
        image = self.image_of(file)
        if image is not None and image not in self.wanted:
            return
        if image is None and file.suffix.lower() == ".txt":  # Such as a list of files, or notes.
            return
        try:
            annotations = read_labels(file, partial(self._classes_for, file.parent))
        except DatasetError as error:
            if image or _LABEL_FILE.search(fold(file.name)):
                raise
            self.notes.append(f"{error} It was skipped.")
            return
        for each in annotations:
            if each.image_name is None:
                yield str(file), image, each
            else:
                name = f"{each.image_name} in {file}"
                yield name, self._image_named(name, file, each.image_name), each

    def _image_named(self, label: str, file: Path, written: str) -> Path | None:
        """The path in a COCO file is often one of another machine, so only its end counts."""
        split = self._tree.place(file).split or meaning_of(file.stem).split
        for path in (PureWindowsPath(written), PureWindowsPath(unquote(written))):
            in_folder = self._named(path.name, f"{fold(path.parent.name)}/")
            named = in_folder or self._named(path.name) or self._named(path.stem)
            said = {each.role for each in map(meaning_of, path.parts[-2:-1])} & {
                "good",
                "defective",
            }
            if fitting := [
                each
                for each in named
                if said <= self._context(each) | self._context(each, unsorted="good")
                and (not split or self._tree.place(each).split in (None, split))
            ]:
                return self._best(label, file, fitting, path.parts)
        return None

    def _named(self, name: str, hint: str = "") -> list[Path]:
        return self._by_name.get((fold(name), hint), [])

    def _context(self, image: Path, unsorted: str = "defective") -> frozenset[str]:
        place = self._tree.place(image)
        return place.context | {place.role or unsorted}

    def _best(self, label: str, file: Path, images: list[Path], written: tuple[str, ...]) -> Path:
        def closeness(image: Path) -> tuple[int, ...]:
            return (
                _shared_ending(image.parts, written),
                image.parent == file.parent,
                fold(image.parent.name) == fold(file.parent.name),
                self._tree.place(image).role != "good",
                image in self.wanted,
            )

        first, *others = sorted(images, key=closeness, reverse=True)
        if others and first in self.wanted and closeness(others[0]) == closeness(first):
            raise DatasetError(
                f"{label} could belong to {first} or to {others[0]}. Rename one of them, or keep "
                "the labels in folders that are named as those of the images."
            )
        return first

    def _classes_for(self, folder: Path) -> dict[int, str]:
        """From the nearest list of class names, in this folder or above it."""
        if folder not in self._class_names:
            here = (read_class_names(each) for each in self._class_files if each.parent == folder)
            names = next(filter(None, here), {})
            is_top = folder == self._tree.root
            self._class_names[folder] = (
                names if names or is_top else self._classes_for(folder.parent)
            )
        return self._class_names[folder]


def _shared_ending(these: tuple[str, ...], those: tuple[str, ...]) -> int:
    pairs = zip(reversed(these), reversed(those), strict=False)
    return [*(fold(this) == fold(that) for this, that in pairs), False].index(False)

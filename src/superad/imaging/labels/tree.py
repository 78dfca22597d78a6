"""The files below a data set's folder, and what the path of each says about it."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from superad.imaging.finding import Found
from superad.imaging.labels.names import FolderNames, Meaning, Role, Split, fold, meaning_of
from superad.imaging.masks import looks_like_mask

MASK_AFFIX = re.compile(
    r"[_. -](mask|gt|label|seg|groundtruth)s?([_-]?\d+)?$|^(mask|gt|label)[_-]", re.IGNORECASE
)
# Nobody keeps a mask as a JPEG under the very name of its image.
_LOSSY = (".jpg", ".jpeg", ".jpe", ".jfif")


@dataclass(frozen=True)
class Place:
    """What the names along a folder's path add up to."""

    folder: Path
    role: Role | None = None
    split: Split | None = None
    named_by: Path | None = None
    """The folder whose name gave the role."""
    kind: Path | None = None
    """The folder whose name would be the kind of defect."""
    product: Path | None = None
    """The folder that holds the split."""
    context: frozenset[str] = frozenset()
    """What the path says, apart from words for images and labels. A mask's context is part of
    its image's: ground_truth/crack goes with test/crack."""


class Tree:
    def __init__(
        self, root: Path, found: Found, names: FolderNames, given: tuple[Path, Role] | None = None
    ) -> None:
        """`given` is a folder that the user named, and the role that they named it for."""
        self.root, self.names, self.notes, self._given = root, names, found.notes, given
        self._children: dict[Path, set[Path]] = defaultdict(set)
        self._an_image: dict[Path, Path] = {}
        for folder, image in {path.parent: path for path in found.images}.items():
            while folder != root:
                self._children[folder.parent].add(folder)
                self._an_image.setdefault(folder, image)
                folder = folder.parent
        self._meanings: dict[Path, Meaning] = {}
        self._hold_good = {
            folder
            for folder in self._children
            if any(each.role == "good" for each in self.children(folder))
        }
        self._places = {root: self._as_given(Place(root))}
        in_use = [path for path in found.images if self.place(path).role != "labels"]
        beside = _masks_beside([path for path in in_use if self.place(path).role != "skipped"])
        self.images = [path for path in in_use if path not in beside]
        photographs = set(self.images)
        self.masks = [path for path in found.images if path not in photographs]
        self.other_files = [path for path in found.skipped if self.place(path).role != "skipped"]

    def place(self, file: Path) -> Place:
        return self._place_of(file.parent)

    def meaning(self, folder: Path) -> Meaning:
        if folder not in self._meanings:
            meaning, image = meaning_of(name_of(folder), self.names), self._an_image.get(folder)
            # A folder such as torn_label holds a kind of defect, unless its pictures are masks.
            if (
                meaning.role == "labels"
                and meaning.subject
                and image
                and not looks_like_mask(image)
            ):
                meaning = Meaning(meaning.also, meaning.split, meaning.subject)
            self._meanings[folder] = meaning
        return self._meanings[folder]

    def children(self, folder: Path) -> list[Meaning]:
        """What the folders of images in this folder are called."""
        return [self.meaning(child) for child in self._children.get(folder, ())]

    def is_beside_good(self, folder: Path) -> bool:
        return folder.parent in self._hold_good

    def _roles_below(self, folder: Path) -> set[Role | None]:
        below = self._children.get(folder, set())
        return {self.meaning(each).role for each in below}.union(*map(self._roles_below, below))

    def _as_given(self, place: Place) -> Place:
        """The user's word outweighs the names of that folder and of those above it."""
        if self._given is None or place.folder != self._given[0]:
            return place
        folder, role = self._given
        meaning = self.meaning(folder)
        kind = folder if meaning.subject or meaning.role else place.kind
        if meaning.role == role and not meaning.subject and not self._is_wrapper(folder):
            return replace(place, role=role, named_by=folder, kind=kind)
        return replace(place, role=None, named_by=None, kind=kind)

    def _is_wrapper(self, folder: Path) -> bool:
        """Such as anomaly_data, which holds both good/ and bad/."""
        own, inner = self.meaning(folder).role, self._roles_below(folder) - {"labels", "skipped"}
        if fold(folder.name) in self.names.given() or "good" not in inner:
            return False
        return own != "labels" and len(inner) > 1

    def _place_of(self, folder: Path) -> Place:
        if folder not in self._places:
            self._places[folder] = self._as_given(
                self._below(self._place_of(folder.parent), folder)
            )
        return self._places[folder]

    def _below(self, above: Place, folder: Path) -> Place:
        meaning = self.meaning(folder)
        own, role, named_by = meaning.role, above.role, above.named_by
        is_given = fold(folder.name) in self.names.given()
        own = None if self._is_wrapper(folder) else own
        if own and own != role and role not in ("labels", "skipped"):
            is_contrary = {own, role} == {"good", "defective"} and (named_by, role) != self._given
            is_doubted = is_contrary or (role == "unclear" and own in ("good", "defective"))
            role, named_by = "unclear" if is_doubted and not is_given else own, folder
        elif own == "skipped":
            role, named_by = own, folder
        kind = above.kind
        has_kind = kind and self.meaning(kind).subject
        if named_by == folder or (
            meaning.subject and (not has_kind or self.is_beside_good(folder))
        ):
            kind = folder
        quality = own if own in ("good", "defective") else meaning.also
        said = {meaning.split, quality, meaning.subject and f"/{meaning.subject}"}
        return Place(
            folder,
            role,
            above.split or meaning.split,
            named_by,
            None if meaning.split and not own and not above.split else kind,
            above.product or (folder.parent if meaning.split else None),
            above.context | {each for each in said if each},
        )


def name_of(folder: Path) -> str:
    """Also for a path such as . or .., which has no name of its own."""
    return Path(os.path.abspath(folder)).name


def _masks_beside(images: list[Path]) -> set[Path]:
    """Such as 1_mask.png beside 1.png, or 1.png beside 1.jpg if it looks like a mask."""
    by_stem: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path in images:
        by_stem[path.parent, fold(path.stem)].append(path)
    masks = set()
    for (folder, stem), paths in by_stem.items():
        if (bare := MASK_AFFIX.sub("", stem)) != stem:
            # A photograph may be called bottle_label.png, so such a name alone is not enough.
            is_certain = (folder, bare) in by_stem and "label" not in stem and "seg" not in stem
            masks |= {path for path in paths if is_certain or looks_like_mask(path)}
        elif len(paths) > 1:
            flat = {p for p in paths if p.suffix.lower() not in _LOSSY and looks_like_mask(p)}
            masks |= flat if len(flat) < len(paths) else set()
    return masks

"""What `fit` and `teach` take from the files, folders and arrays that they are given."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from superad.errors import DatasetError
from superad.imaging.decoding import ImageSource
from superad.imaging.finding import Found, find_images, require_images
from superad.imaging.labels.folders import defective_images, good_images
from superad.imaging.labels.listing import Listing
from superad.imaging.labels.names import FLAGS, USUAL_NAMES, FolderNames, fold, meaning_of
from superad.imaging.labels.samples import Sample
from superad.imaging.labels.surroundings import tree_around
from superad.imaging.labels.tree import Tree, name_of
from superad.imaging.sources import ImageSources, Named, split_sources


@dataclass
class Selection:
    """It can be given to `fit` and `teach` in place of what it was selected from."""

    images: list[Named]
    samples: dict[str, Sample] = field(default_factory=dict)
    """The labels of the files among the images, by name."""
    lines: list[str] = field(default_factory=list)
    """Each folder's role and count."""
    notes: list[str] = field(default_factory=list)
    """What was passed over."""

    def __iter__(self) -> Iterator[ImageSource]:
        return (image.source for image in self.images)


def select_good(
    sources: ImageSources, names: FolderNames = USUAL_NAMES, roi: object = None
) -> Selection:
    """The file of the region of interest may lie among the images. It is no image or label."""
    if isinstance(sources, Selection):
        return sources
    paths, in_memory = split_sources(sources)
    groups, listings, skipped = _by_folder(paths, in_memory, names), [], 0
    region = os.path.abspath(roi) if isinstance(roi, str | os.PathLike) else None
    for folder, found in groups.items():
        skipped += len(found.skipped)
        found.skipped = [each for each in found.skipped if os.path.abspath(each) != region]
        found.images = [each for each in found.images if os.path.abspath(each) != region]
        listings.append(good_images(Tree(folder, found, names, (folder, "good"))))
    selection = _joined(listings, in_memory, "good", paths)
    if left_out := [folder for listing in listings for folder in listing.left_out]:
        more = ", and more" * (len(left_out) > 5)
        selection.notes.append(f"Not taken as good images: {', '.join(left_out[:5])}{more}.")
    if skipped:
        selection.notes.append(f"{skipped} file(s) skipped: not images.")
    return selection


def select_defects(sources: ImageSources, names: FolderNames = USUAL_NAMES) -> Selection:
    if isinstance(sources, Selection):
        return sources
    paths, in_memory = split_sources(sources)
    listings = []
    for folder, found in _by_folder(paths, in_memory, names, wanted="defective").items():
        # The masks may lie above the folder, which a path such as "." does not show.
        if not folder.is_absolute() and (
            not folder.parts or ".." in folder.parts or _is_inside(names)
        ):
            folder, found = _absolute(folder), _absolute_files(found)
        tree = tree_around(folder, found, names)
        listings.append(defective_images(tree, folder, found.images))
    return _joined(listings, in_memory, "defective", paths)


def _is_inside(names: FolderNames) -> bool:
    """Whether the working folder is itself a part of a data set, such as test/."""
    meaning = meaning_of(name_of(Path()), names)
    return bool(meaning.split or meaning.role) and not meaning.subject


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _absolute_files(found: Found) -> Found:
    return Found([*map(_absolute, found.images)], [*map(_absolute, found.skipped)], found.notes)


def _by_folder(
    paths: list[Path], in_memory: list[Named], names: FolderNames, wanted: str = "good"
) -> dict[Path, Found]:
    """The files of each folder that was named, and the named files by their folders."""
    groups: dict[Path, Found] = defaultdict(Found)
    folders = {path for path in paths if path.is_dir()}
    for path in paths:
        if path in folders:
            groups[path] = find_images([path, *groups[path].images])
        else:
            groups[path.parent].images.append(path)
    has_images = any(os.path.lexists(path) for each in groups.values() for path in each.images)
    if not has_images and (paths or not in_memory):
        require_images(paths)
    # A pattern such as data/* names the good folder along with all the others.
    meanings = {folder: meaning_of(name_of(folder), names) for folder in groups}
    roles = {folder: meaning.role for folder, meaning in meanings.items()}
    if parents := {folder.parent for folder, role in roles.items() if role == wanted}:
        contrary = {"good", "defective", "labels"} - {wanted}
        mixed = [
            folder
            for folder, meaning in meanings.items()
            if meaning.role in contrary and (folder.parent in parents or not meaning.subject)
        ]
        # In test/, each folder beside the good one is a kind of defect.
        tests = {
            p for p in parents if wanted == "good" and fold(name_of(p)) in ("test", "test_public")
        }
        mixed += [folder for folder, role in roles.items() if not role and folder.parent in tests]
        if mixed:
            raise DatasetError(
                f"{mixed[0]} was given with the {wanted} images, but seems to hold others. "
                f"Leave it out, or say what it holds with {FLAGS}."
            )
    return {folder: found for folder, found in groups.items() if roles[folder] != "skipped"}


def _joined(
    listings: list[Listing], in_memory: list[Named], wanted: str, paths: list[Path]
) -> Selection:
    first_spelling: dict[str, Sample] = {}
    for sample in (sample for listing in listings for sample in listing.samples):
        first_spelling.setdefault(os.path.abspath(sample.image), sample)
    samples = {str(sample.image): sample for sample in first_spelling.values()}
    lines = [line for each in listings for line in each.lines()]
    if not samples and not in_memory:
        raise DatasetError(
            f"There are no {wanted} images in {', '.join(map(str, paths[:5]))}. "
            f"{''.join(f'{line}. ' for line in lines[:5])}Say which folder is which with {FLAGS}."
        )
    files = [Named(name, sample.image) for name, sample in samples.items()]
    notes = [note for listing in listings for note in listing.notes]
    return Selection([*files, *in_memory], samples, lines, notes)

"""Which files belong to a folder's data set. Its labels may lie beside it, or above it."""

import os
from dataclasses import replace
from itertools import chain
from pathlib import Path

from superad.errors import DatasetError
from superad.imaging.finding import Found, find_images, is_image_name, list_folder
from superad.imaging.labels.names import (
    USUAL_NAMES,
    FolderNames,
    fold,
    meaning_of,
)
from superad.imaging.labels.tree import MASK_AFFIX, Tree

LEVELS_ABOVE = 3
"""How far above a folder of defects its masks may be: ground_truth for test/crack/images."""


def read_tree(folder: Path, names: FolderNames = USUAL_NAMES) -> Tree:
    if not folder.is_dir():
        raise DatasetError(f"{folder} is not a folder.")
    found, meaning = find_images([folder]), meaning_of(folder.name, names)
    if meaning.split and not meaning.subject and not meaning.role:
        # The masks for test/ lie beside it.
        return Tree(folder.parent, _with_labels(found, [folder.parent], names), names)
    return Tree(folder, found, names)


def tree_around(folder: Path, found: Found, names: FolderNames) -> Tree:
    """These defects in a folder, with the masks and label files that lie in it or above it."""
    levels = [folder]
    for above in folder.parents[:LEVELS_ABOVE]:
        if not _continues_above(levels, names):
            break
        levels.append(above)
    stems = {each.stem for each in found.images}
    beside = [
        each
        for each in (list_folder(folder) if folder.is_dir() else [])
        if is_image_name(each) and MASK_AFFIX.sub("", each.stem) in stems
    ]
    found = replace(found, images=[*found.images, *beside])
    return Tree(levels[-1], _with_labels(found, levels, names), names, (folder, "defective"))


def _continues_above(levels: list[Path], names: FolderNames) -> bool:
    """Whether the folder above the last of these may still belong to the same data set."""
    top = levels[-1]
    if not (top.is_dir() and os.access(top, os.R_OK)):
        return False
    own = meaning_of(top.name, names)
    if not own.subject and (own.split or own.role or fold(top.name) == "images"):
        return True
    # Such as line1/hole, whose masks are in ground_truth/hole.
    if len(levels) == 2:
        kinds = (top.parent / name / levels[0].name for name in ("ground_truth", "masks"))
        return any(map(os.path.isdir, kinds))
    inside = [meaning_of(each.name, names) for each in list_folder(top) if os.path.isdir(each)]
    is_whole_set = any(each.role in ("good", "labels") or each.split for each in inside)
    return len(levels) == 1 and not is_whole_set


def _with_labels(found: Found, levels: list[Path], names: FolderNames) -> Found:
    """Add the loose files of these folders, and all that their folders of labels hold."""
    images, others = dict.fromkeys(found.images), dict.fromkeys(found.skipped)
    subjects = {"", *(meaning_of(level.name, names).subject for level in levels)}
    readable = [level for level in levels if os.access(level, os.R_OK)]
    for entry in chain.from_iterable(map(list_folder, readable)):
        meaning = meaning_of(entry.name, names)
        if not os.path.isdir(entry):
            others[entry] = None
        elif meaning.role == "labels" and meaning.subject in subjects:
            near = find_images([entry])
            images |= dict.fromkeys(near.images)
            others |= dict.fromkeys(near.skipped)
    return Found(list(images), list(others), found.notes)

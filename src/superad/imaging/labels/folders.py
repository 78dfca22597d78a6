"""The one reader of labelled folders: the good images, the defects, or the test set in them.

It never takes a folder for good on a guess. Where the names do not tell, it refuses by name.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from superad.errors import DatasetError, ImageError
from superad.imaging.labels.listing import Listing
from superad.imaging.labels.names import (
    FLAGS,
    Role,
    Split,
    fold,
)
from superad.imaging.labels.pairing import Labels, pair_labels
from superad.imaging.labels.samples import Sample
from superad.imaging.labels.tree import Place, Tree, name_of
from superad.imaging.masks import looks_like_mask, read_defect_mask


def good_images(tree: Tree, split: Split | None = None) -> Listing:
    """The good images of one split, or else those that are not kept for testing."""
    listing, places = Listing(notes=list(tree.notes)), _places(tree, tree.images)
    splits = {split} if split else _splits_to_fit(tree, places)
    inside = {p: None for p in places if p.role != "skipped" and p.split in splits}
    _require_one_product(tree, inside)
    chosen = {place for place in inside if place.role == "good"}
    trusted = {image for image in tree.images if tree.place(image) in chosen}
    if not chosen:
        trusted = _good_without_a_name(tree, inside)
    elif unclear := [p for p in inside if p.role == "unclear" and _is_below(p, chosen)]:
        raise _refusal(unclear[0].named_by)
    for image in tree.images:
        place = tree.place(image)
        if image in trusted:
            listing.add(Sample(image, None), place)
        elif place.role in ("defective", "skipped"):
            listing.leave_out(place, place.role)
        else:
            listing.leave_out(place, "not called good" if place in inside else "not for training")
    for mask in tree.masks:
        listing.leave_out(tree.place(mask), "masks")
    return listing


def defective_images(tree: Tree, folder: Path, images: Iterable[Path]) -> Listing:
    """The user calls these images of a folder defects. Good ones and masks are left out."""
    listing, given = Listing(), set(images)
    places = _places(tree, [image for image in tree.images if image in given])
    has_good = any(place.role == "good" for place in places)
    _refuse_unclear(places)
    wanted = []
    for image in filter(given.__contains__, tree.images):
        place = tree.place(image)
        is_kind = place.kind not in (None, folder) and _is_kind(tree, place)
        if place.role in ("good", "skipped"):
            listing.leave_out(place, place.role)
        elif has_good and not place.role and not is_kind:
            listing.leave_out(place, "not called defective")
        else:
            wanted.append(image)
    labels = pair_labels(tree, wanted)
    for image in wanted:
        place = tree.place(image)
        sample = labels.sample(image, _kind(place))
        # In a labelling tool's export, the images with an empty label are the good ones.
        if not place.role and len(wanted) > 1 and image in labels and not _is_marked(sample):
            listing.leave_out(place, "no defect is marked")
        else:
            listing.add(sample, place)
    listing.count_labels(tree, labels)
    if 0 < len(bare := [each for each in listing.images if each not in labels]) < len(wanted):
        listing.notes.append(f"{len(bare)} defect(s), such as {bare[0]}, have no label.")
    return listing


def labelled_images(tree: Tree) -> Listing:
    """The test images of a data set, or all of its images if it has no splits."""
    listing, places = Listing(), _places(tree, tree.images)
    split = _split_to_test(places)
    # Defects are often in no split, since they serve only for testing.
    inside = {
        place: None
        for place in places
        if (place.split == split and place.role != "skipped")
        or (place.role == "defective" and not place.split)
    }
    _require_one_product(tree, inside)
    _refuse_unclear(inside)
    by_place: dict[Place, list[Path]] = defaultdict(list)
    for image in tree.images:
        by_place[tree.place(image)].append(image)
    labels = pair_labels(tree, [image for place in inside for image in by_place[place]])
    is_sorted = any(place.role for place in inside)
    has_labels = bool(labels.masks or labels.annotations)
    for place, images in by_place.items():
        role: Role | None = place.role
        if place in inside and not role:
            role = _role_of_unnamed(tree, place, images, labels, is_sorted)
        for image in images:
            if place not in inside:
                listing.leave_out(place, "skipped" if role == "skipped" else "not for testing")
            elif role:
                kind = None if role == "good" else _kind(place)
                listing.add(_checked(labels.sample(image, kind)), place)
            elif image in labels or (has_labels and not is_sorted):
                defect = "defect" if _is_marked(labels.sample(image, None)) else None
                listing.add(labels.sample(image, defect), place)
            else:
                listing.leave_out(place, "no label")
    if labels.unpaired and not has_labels and any(each.defect for each in listing.samples):
        raise DatasetError(
            f"No label fits an image. {labels.unpaired[0]} needs an image of its name, in a folder "
            "that is named as its own. To go without the labels, use --skip-folder."
        )
    if not listing.samples or (split == "train" and not any(s.defect for s in listing.samples)):
        folders = ", ".join(str(place.folder) for place in places[:5])
        raise DatasetError(
            f"{tree.root} holds no labelled test images{f', only {folders}' * bool(folders)}. "
            "Expected good/ and bad/ in it, test/good/ beside a folder for each kind of defect, "
            f"or label files. Say which folder is which with {FLAGS}."
            + "".join(f" {note}" for note in labels.notes[:1])
        )
    listing.samples.sort(key=lambda each: each.defect is not None)
    listing.count_labels(tree, labels)
    if not is_sorted and (bare := [each for each in listing.samples if each.image not in labels]):
        listing.notes.append(
            f"{len(bare)} image(s) without a label, such as {bare[0].image}, count as good."
        )
    if lost := labels.unpaired:
        listing.notes.append(f"{len(lost)} label(s) fit no image, such as {lost[0]}.")
    return listing


def _places(tree: Tree, images: list[Path]) -> list[Place]:
    return list(dict.fromkeys(map(tree.place, images)))


def _good_without_a_name(tree: Tree, inside: Collection[Place]) -> set[Path]:
    """No folder is called good. That is fine only while nothing speaks of defects."""
    if named := [place for place in inside if place.role]:
        raise DatasetError(
            f"{tree.root} holds {named[0].named_by}, but no folder that is called good. Name the "
            "folder of good images itself, or give --good-folder."
        )
    kinds = {place.folder for place in inside}
    if {re.sub(r"^class.?", "", fold(kind.name)) for kind in kinds} == {"0", "1"}:
        raise _refusal(max(kinds))  # These are how people number good and bad.
    images = [image for image in tree.images if tree.place(image) in inside]
    labels = pair_labels(tree, images)
    marked = {image for image in images if _is_marked(labels.sample(image, None))}
    if not marked:
        unpaired = set(labels.unpaired)
        if lost := [m for m in tree.masks if tree.place(m).named_by and str(m) in unpaired]:
            raise DatasetError(
                f"{lost[0]} fits no image by its name, so it is not clear which images of "
                f"{tree.root} are good. Say so with {FLAGS}."
            )
        return set(images)
    if blank := {image for image in images if image in labels} - marked:
        return blank
    raise DatasetError(
        f"{min(marked)} has a defect marked, and nothing says which images of {tree.root} are "
        "good. Put those into a folder called good, or name theirs with --good-folder."
    )


def _splits_to_fit(tree: Tree, places: list[Place]) -> set[Split | None]:
    present = {place.split for place in places}
    usable = {place.split for place in places if place.role in ("good", None)}
    if "train" in usable:  # Without a test split, the validation images serve as one.
        return {"train", "validation"} if "test" in present else {"train"}
    is_all_good = all(place.named_by == tree.root for place in places)
    return {None, "validation"} if None in usable and not is_all_good else present


def _split_to_test(places: list[Place]) -> Split | None:
    splits = {each.split for each in places if each.split or each.role in ("good", "defective")}
    # Labelling tools call the only split of an export "train".
    order: tuple[Split | None, ...] = ("test", None, "validation", "train")
    return next((split for split in order if split in splits), None)


def _role_of_unnamed(
    tree: Tree, place: Place, images: list[Path], labels: Labels, is_sorted: bool
) -> Role | None:
    """A folder beside a good one is a kind of defect. None leaves it to each image's label."""
    if place.kind is None or place.kind.name.startswith("."):
        return None
    has_labels = any(image in labels for image in images)
    if not is_sorted:
        if place.split != "test" or labels.annotations:
            return None
        are_marked = all(_is_marked(labels.sample(each, None)) for each in images)
        return "defective" if are_marked else None
    beside = tree.children(place.kind.parent)
    # Beside a plain bad/, another folder may hold anything. In test/, each is a kind of defect.
    has_plain_bad = any(each.role == "defective" and not each.subject for each in beside)
    is_kind = bool(place.split) or (_is_kind(tree, place) and not has_plain_bad)
    if not has_labels and (not is_kind or _holds_masks(tree, images)):
        raise _refusal(place.kind)
    return "defective"


def _is_kind(tree: Tree, place: Place) -> bool:
    return place.kind is not None and tree.is_beside_good(place.kind)


def _holds_masks(tree: Tree, images: list[Path]) -> bool:
    photograph = next(each for each in tree.images if tree.place(each).role)
    return all(map(looks_like_mask, images[:3])) and not looks_like_mask(photograph)


def _kind(place: Place) -> str:
    return name_of(place.kind or place.named_by or place.folder) or "defect"


def _is_marked(sample: Sample) -> bool:
    try:
        return bool(sample.marks) or any(read_defect_mask(mask).any() for mask in sample.masks)
    except ImageError as error:
        raise DatasetError(str(error)) from error


def _checked(sample: Sample) -> Sample:
    if sample.defect is None and _is_marked(sample):
        label = sample.masks[0] if sample.masks else sample.annotations[0].file
        raise DatasetError(
            f"{sample.image} is among the good images, but {label} marks a defect in it. Move the "
            "image, or take the label away."
        )
    return sample


def _is_below(place: Place, others: set[Place]) -> bool:
    return any(each.named_by in place.folder.parents for each in others)


def _require_one_product(tree: Tree, places: Collection[Place]) -> None:
    products = list(dict.fromkeys(place.product for place in places if place.product))
    if len(products) > 1:
        raise DatasetError(
            f"{tree.root} holds several data sets, such as {products[0]} and {products[1]}. Name "
            "one of them, or use superad benchmark."
        )


def _refuse_unclear(places: Collection[Place]) -> None:
    if unclear := [place for place in places if place.role == "unclear"]:
        raise _refusal(unclear[0].named_by)


def _refusal(folder: Path | None) -> DatasetError:
    return DatasetError(
        f"It is not clear whether {folder} holds good parts, defects or masks. Say so with {FLAGS}."
    )

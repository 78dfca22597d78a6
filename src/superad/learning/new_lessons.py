"""From images and their labels to lessons that are yet to be taught."""

import os
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeAlias

import numpy as np

from superad.errors import SettingsError
from superad.imaging.decoding import ImageSource
from superad.imaging.drawing import encode_mask, encode_png
from superad.imaging.labels.names import is_only_a_role
from superad.imaging.labels.selection import Selection
from superad.imaging.masks import read_defect_mask
from superad.imaging.sources import Named
from superad.model.learned import Label, Lesson, Outline, Picture
from superad.support.arrays import Mask, Pixels
from superad.support.records import Content

Reader: TypeAlias = Callable[[ImageSource], Pixels]


def good_lessons(images: Selection, read: Reader) -> list[Lesson]:
    return [_lesson("good", _original(each, read(each.source)), {}) for each in images.images]


def defect_lessons(
    images: Selection, read: Reader, kind: str | None, masks: Mapping[str, ImageSource]
) -> list[Lesson]:
    """`kind` names the defects that no label or folder names. `masks` go by the images' names."""
    if unknown := masks.keys() - {each.name for each in images.images}:
        raise SettingsError(f"There is a mask for {min(unknown)}, but no defect of that name.")
    kind, lessons = (kind or "").strip() or None, []
    for image in images.images:
        picture, sample = _original(image, read(image.source)), images.samples.get(image.name)
        outlines: Mapping[str | None, Mask | None] = {kind: None}
        if image.name in masks:
            if (mask := read_defect_mask(masks[image.name])).shape != picture.shape:
                raise SettingsError(f"The mask of {image.name} has another size than the image.")
            outlines = {kind: mask if mask.any() else None}
        elif sample:
            found = sample.truth_by_kind(picture.shape) or dict.fromkeys(sample.kinds)
            by_folder = sample.defect if kind and not sample.marks else None
            outlines = {
                kind if k == by_folder or is_only_a_role(k) else k: m for k, m in found.items()
            }
        lessons.append(_lesson("defect", picture, outlines))
    return lessons


def _lesson(label: Label, picture: Picture, outlines: Mapping[str | None, Mask | None]) -> Lesson:
    drawn = [
        Outline(k, None if m is None else Content(encode_mask(m))) for k, m in outlines.items()
    ]
    time = datetime.now(UTC).isoformat(timespec="seconds")
    return Lesson(label, picture, time, None, None, outlines=tuple(drawn))


def _original(image: Named, pixels: Pixels) -> Picture:
    """A JPEG file is kept as it is, since a lossless copy would be several times as large."""
    name, source, shape = image.name, image.source, (pixels.shape[0], pixels.shape[1])
    content = Path(source).read_bytes() if isinstance(source, str | os.PathLike) else source
    if isinstance(content, bytes) and content.startswith(b"\xff\xd8"):
        picture = Picture(name, shape, Content(content))
        if np.array_equal(picture.pixels(), pixels):
            return picture
    return Picture(name, shape, Content(encode_png(pixels)))

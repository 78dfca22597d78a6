"""From images, labels and drawn zones to edits that are yet to be applied."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np

from superad.errors import SettingsError
from superad.imaging.decoding import ImageSource, decode
from superad.imaging.drawing import encode_mask, encode_png
from superad.imaging.labels.names import is_only_a_role
from superad.imaging.labels.selection import Selection
from superad.imaging.labels.zones import DrawnZones
from superad.imaging.masks import read_defect_mask
from superad.imaging.sources import Named
from superad.imaging.window import Window, encode_values
from superad.method.zones import Zone
from superad.model.edits import Lesson, Outline, Zoning
from superad.model.pictures import Picture
from superad.support.arrays import Mask, Pixels
from superad.support.records import Content

Reader: TypeAlias = Callable[[Named], Picture]


def good_lessons(images: Selection, read: Reader) -> list[Lesson]:
    return [Lesson("good", read(each)) for each in images.images]


def defect_lessons(
    images: Selection, read: Reader, kind: str | None, masks: Mapping[str, ImageSource]
) -> list[Lesson]:
    """`kind` names the defects that no label or folder names. `masks` go by the images' names."""
    if unknown := masks.keys() - {each.name for each in images.images}:
        raise SettingsError(f"There is a mask for {min(unknown)}, but no defect of that name.")
    kind, lessons = (kind or "").strip() or None, []
    for image in images.images:
        picture, sample = read(image), images.samples.get(image.name)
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
        drawn = (
            Outline(k, None if m is None else Content(encode_mask(m))) for k, m in outlines.items()
        )
        lessons.append(Lesson("defect", picture, outlines=tuple(drawn)))
    return lessons


def zoning(drawn: DrawnZones, picture: Picture) -> Zoning:
    if drawn.shape not in (None, picture.shape):
        raise SettingsError("The zones were drawn on an image of another size than the one given.")
    zones = (
        Zone(name, tuple(x.astype(np.float32) for x in zone.outlines), 1.0, **zone.settings)
        for name, zone in drawn.zones.items()
    )
    return Zoning(tuple(zones), picture)


def original(image: Named, pixels: Pixels, window: Window | None) -> Picture:
    """A JPEG file is kept as it is, since a lossless copy would be several times as large."""
    name, source, shape = image.name, image.source, (pixels.shape[0], pixels.shape[1])
    if window:  # A later fit may have another.
        return Picture(name, shape, Content(encode_values(decode(source))), window=window)
    content = Path(source).read_bytes() if isinstance(source, str | os.PathLike) else source
    if isinstance(content, bytes) and content.startswith(b"\xff\xd8"):
        picture = Picture(name, shape, Content(content))
        if np.array_equal(picture.pixels(), pixels):
            return picture
    return Picture(name, shape, Content(encode_png(pixels)))

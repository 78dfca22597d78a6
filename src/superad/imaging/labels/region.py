"""A region of interest, as a painted picture or as a LabelMe file."""

import os
from dataclasses import replace
from pathlib import Path

from superad.errors import SettingsError
from superad.imaging.decoding import ImageSource
from superad.imaging.labels.files import read_labels
from superad.imaging.labels.shapes import Box, Mark
from superad.imaging.masks import read_painted_region
from superad.support.arrays import Mask


def read_roi(source: ImageSource, max_pixels: int) -> Mask:
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".json":
        roi = _outlined_region(Path(source), max_pixels)
    else:
        roi = read_painted_region(source, max_pixels)
    if not roi.any():
        raise SettingsError(
            "The region of interest has no white area or shape, so nothing would be inspected."
        )
    return roi


def _outlined_region(path: Path, max_pixels: int) -> Mask:
    """The shapes called roi, or else all shapes, without those called ignore."""
    annotations = read_labels(path)
    if len(annotations) != 1 or (shape := annotations[0].shape) is None:
        raise SettingsError(
            f"{path} is no region of interest. Expected a LabelMe file, with shapes, imageHeight "
            "and imageWidth."
        )
    if min(shape) < 1 or shape[0] * shape[1] > max_pixels:
        raise SettingsError(
            f"{path} is for an image of {shape[1]}x{shape[0]}, but the limit is "
            f"{max_pixels / 1e6:g} megapixels."
        )
    marks = annotations[0].marks
    holes = [mark for mark in marks if mark.erases]
    areas = [mark for mark in marks if mark.is_region] or [m for m in marks if not m.erases]
    if holes and not areas:
        areas = [Mark("roi", Box(0, 0, 1, 1, is_relative=True))]
    return replace(annotations[0], marks=(*areas, *holes)).draw(shape)

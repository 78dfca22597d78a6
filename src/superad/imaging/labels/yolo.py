"""YOLO's text files, one for each image, with a box or a polygon on each line."""

import re
from collections.abc import Mapping
from pathlib import Path

import yaml

from superad.imaging.labels.reading import TOO_DEEP, read_text, reading
from superad.imaging.labels.shapes import Annotation, Box, Figure, Mark, Polygon, as_points

MAX_NAMES_BYTES = 100_000
# Rounding, and a shape drawn over the frame's edge, take a coordinate somewhat beyond 0 to 1.
_SLACK = 0.25
_NUMBER, _SHARE = r'[\s,;"]+[-+.0-9e]+', r'[\s,;"]+0?[.,][0-9]+'
# A line that is meant as a label, even if it is cut short or has a name for its class.
_LABEL = re.compile(rf'[\s"]*([0-9]+(\.0*)?(({_NUMBER}){{3}}|{_SHARE})|\w+({_SHARE}){{4}})')


def lists_classes(path: Path) -> bool:
    return path.name.lower() == "classes.txt" or path.suffix.lower() in (".names", ".yaml", ".yml")


def read_class_names(path: Path) -> dict[int, str]:
    """From a name on each line, or from the `names` of a data set's YAML file, if it has any."""
    with reading(path):
        text = read_text(path, MAX_NAMES_BYTES)
        if path.suffix.lower() not in (".yaml", ".yml"):
            return dict(enumerate(line.strip() for line in text.strip().splitlines()))
        try:
            # This loader keeps every value as text, so a class called "no" stays a name.
            content = yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from error
        except RecursionError as error:
            raise ValueError(TOO_DEEP) from error
        names = content.get("names", []) if isinstance(content, dict) else []
        pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
        if isinstance(names, str) or not all(isinstance(name, str) for _, name in pairs):
            raise ValueError("its names must be a list, or a name for each class number")
        return {int(number): name for number, name in pairs}


def is_yolo(content: bytes) -> bool:
    """False for other text beside an image, such as a camera's notes, in any encoding."""
    lines = content.replace(b"\0", b"").decode("ascii", "ignore").splitlines()
    return not any(map(str.strip, lines)) or any(map(_LABEL.match, lines))


def parse_yolo(path: Path, text: str, kinds: Mapping[int, str]) -> Annotation:
    marks = []
    for number, line in enumerate(text.splitlines(), 1):
        if fields := line.partition("#")[0].split():
            with reading(path, f", line {number},"):
                marks.append(_mark(fields, kinds))
    return Annotation(path, tuple(marks))


def _mark(fields: list[str], kinds: Mapping[int, str]) -> Mark:
    try:
        number, *values = map(float, fields)
    except ValueError:
        raise ValueError("expected numbers with decimal points, and spaces between them") from None
    if not number.is_integer() or number < 0:
        raise ValueError(f"it must start with a class number, not {fields[0]}")
    if kinds and int(number) not in kinds:
        raise ValueError(f"class {number:g} is not among the {len(kinds)} class names")
    if len(values) < 4 or len(values) % 2:
        raise ValueError(
            f"expected 4 numbers after the class for a box, or x and y of each corner of a "
            f"polygon, but there are {len(values)}"
        )
    if not all(-_SLACK <= value <= 1 + _SLACK for value in values):
        raise ValueError("its coordinates must be shares of the image's size, from 0 to 1")
    figure: Figure
    if len(values) == 4:
        x, y, width, height = values
        if min(width, height) < 0:
            raise ValueError("its box has a negative size")
        figure = Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2, True)
    else:
        figure = Polygon(as_points(values, 3), is_relative=True)
    return Mark(kinds.get(int(number), f"class {number:g}"), figure)

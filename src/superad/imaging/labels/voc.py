"""Pascal VOC's XML files, one for each image, with a box around each object."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from superad.imaging.labels.reading import MAX_NESTING, TOO_DEEP, reading
from superad.imaging.labels.shapes import Annotation, Mark, as_points, box_around

_CHUNK = 1 << 16


class _LimitedTree(TreeBuilder):
    depth = 0

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise ValueError(TOO_DEEP)
        return super().start(tag, attributes)

    def end(self, tag: str, /) -> Element:
        self.depth -= 1
        return super().end(tag)

    def doctype(self, *declaration: str) -> None:
        raise ValueError("it has a DOCTYPE, whose entities could grow without a limit")


def parse_xml(content: bytes) -> Element:
    parser = XMLParser(target=_LimitedTree())
    try:
        for start in range(0, len(content), _CHUNK):  # The parser stops only between chunks.
            parser.feed(content[start : start + _CHUNK])
        root: Element = parser.close()
    except (ParseError, LookupError) as error:
        raise ValueError(f"it is not well-formed XML ({error})") from error
    return root


def parse_voc(path: Path, root: Element) -> Annotation:
    marks = []
    for number, labelled in enumerate(root.iterfind("{*}object"), 1):
        with reading(path, f", object {number},"):
            names = ("xmin", "ymin", "xmax", "ymax")
            box = box_around(as_points([_number(labelled, "bndbox", name) for name in names], 2))
            kind = labelled.findtext("{*}name", "").strip()
            # VOC counts pixels from 1, and includes both ends.
            marks.append(Mark(kind, box._replace(x0=box.x0 - 1, y0=box.y0 - 1)))
    if not root.findtext("{*}size/{*}height", "").strip():
        return Annotation(path, tuple(marks))
    sides = as_points([_number(root, "size", name) for name in ("height", "width")], 1)
    height, width = sides[0].astype(int).tolist()
    return Annotation(path, tuple(marks), (height, width) if height and width else None)


def _number(element: Element, group: str, name: str) -> float:
    text = element.findtext(f"{{*}}{group}/{{*}}{name}", "")
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"expected a number in {group}/{name}, got {text[:40]!r}") from None

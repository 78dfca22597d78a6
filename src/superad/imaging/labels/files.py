"""Read a label file of any of the four formats. Its content tells which it is."""

from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from superad.imaging.labels.coco import parse_coco
from superad.imaging.labels.labelme import parse_labelme
from superad.imaging.labels.reading import read_bytes, read_json_text, read_text, reading
from superad.imaging.labels.shapes import Annotation
from superad.imaging.labels.voc import parse_voc, parse_xml
from superad.imaging.labels.yolo import is_yolo, parse_yolo

LABEL_SUFFIXES = (".json", ".txt", ".xml")
_EXPORT_AGAIN = "it is in {}'s own format. Export the labels as COCO, YOLO or Pascal VOC"


def read_labels(
    path: Path, class_names: Callable[[], Mapping[int, str]] = dict
) -> list[Annotation]:
    """Nothing if the file is something else, such as a camera's settings.

    `class_names` is called only for a YOLO file, which numbers its classes.
    """
    with reading(path):
        match path.suffix.lower():
            case ".json":
                return _from_json(path, read_json_text(path))
            case ".xml":
                root = parse_xml(read_bytes(path))
                tag = root.tag.rpartition("}")[2]
                if tag == "annotations":
                    raise ValueError(_EXPORT_AGAIN.format("CVAT"))
                return [parse_voc(path, root)] if tag == "annotation" else []
        if not is_yolo(read_bytes(path)):
            return []
        return [parse_yolo(path, read_text(path), class_names())]


class _Keys(msgspec.Struct):
    """The keys that tell the formats apart. Their values are not parsed yet."""

    shapes: msgspec.Raw = msgspec.Raw()
    annotations: msgspec.Raw = msgspec.Raw()


def _from_json(path: Path, text: str) -> list[Annotation]:
    if text.lstrip().startswith("["):
        first = msgspec.json.decode(text, type=list[msgspec.Raw])[:1]
        if any(b'"annotations"' in bytes(task) for task in first):
            raise ValueError(_EXPORT_AGAIN.format("Label Studio"))
        return []
    keys = msgspec.json.decode(text, type=_Keys)
    if keys.shapes:
        return [parse_labelme(path, text)]
    return parse_coco(path, text) if keys.annotations else []

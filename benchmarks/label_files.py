"""Whether reading label files takes linear time, and how soon one past a limit is refused.

python benchmarks/label_files.py
"""

import json
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from superad import DatasetError
from superad.imaging.labels.files import read_labels
from superad.imaging.labels.reading import MAX_BYTES
from superad.imaging.labels.samples import Sample

SIDE = 1000


def texts(count):
    places = [(number % 990, number // 990) for number in range(count)]
    triangles = [[x, y, x + 9, y, x, y + 9] for x, y in places]
    shapes = [{"label": "chip", "points": [t[:2], t[2:4], t[4:]]} for t in triangles]
    objects = [{"image_id": 1, "category_id": 1, "segmentation": [t]} for t in triangles]
    box = "<xmin>{0}</xmin><ymin>{1}</ymin><xmax>{2}</xmax><ymax>{5}</ymax>"
    boxes = (f"<object><name>a</name><bndbox>{box.format(*t)}</bndbox></object>" for t in triangles)
    return {
        "labelme.json": json.dumps({"shapes": shapes}),
        "coco.json": json.dumps({"images": [{"id": 1, "file_name": "a"}], "annotations": objects}),
        "yolo.txt": "\n".join(f"0 {x / SIDE} {y / SIDE} .01 .01" for x, y in places),
        "voc.xml": f"<annotation>{''.join(boxes)}</annotation>",
    }


def seconds(path, text):
    """The processor time to read a file and draw its mask."""
    path.write_text(text, "utf-8")
    started = time.process_time()
    with suppress(DatasetError):
        Sample(path, "bad", (), tuple(read_labels(path))).truth((SIDE, SIDE))
    return time.process_time() - started


with tempfile.TemporaryDirectory() as folder:
    few, many = (
        {n: seconds(Path(folder, n), t) for n, t in texts(c).items()} for c in (10**4, 10**5)
    )
    for name, taken in many.items():
        print(f"{name}: 100,000 shapes in {taken:.1f} s, {taken / few[name]:.1f} times 10,000")
    refused = {
        "large.json": " " * (MAX_BYTES + 1),
        "deep.json": "[" * MAX_BYTES,
        "deep at its end.json": "[" + "[]," * (MAX_BYTES // 3 - 99) + "[" * 99,
        "deep.xml": "<a>" * (MAX_BYTES // 3),
    }
    for name, text in refused.items():
        print(f"{name}: refused in {seconds(Path(folder, name), text):.2f} s")

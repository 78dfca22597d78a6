"""LabelMe, COCO, YOLO and Pascal VOC files, as labelling tools export them."""

import base64
import json
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import python, save, weave

from superad import DatasetError
from superad.evaluation.datasets import read_samples
from superad.imaging.drawing import encode_mask
from superad.imaging.labels.coco import decompress_runs
from superad.imaging.labels.files import read_labels
from superad.imaging.labels.reading import MAX_BYTES, MAX_NESTING
from superad.imaging.labels.selection import select_defects, select_good
from superad.imaging.labels.shapes import Polygon

SHAPE = HEIGHT, WIDTH = 40, 50
BOXES = {"chip": (5, 10, 20, 30), "Öl": (30, 0, 50, 8)}


def filled(x0, y0, x1, y1):
    mask = np.zeros(SHAPE, bool)
    mask[y0:y1, x0:x1] = True
    return mask


def corners(x0, y0, x1, y1):
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]


def run_lengths(mask):
    changes = np.flatnonzero(np.diff(mask.T.ravel().astype(int), prepend=0))
    return np.diff([0, *changes, mask.size]).tolist()


def compressed(lengths):
    text = ""
    for index, length in enumerate(lengths):
        number, more = length - (lengths[index - 2] if index > 2 else 0), True
        while more:
            bits, number = number & 31, number >> 5
            more = number != (-1 if bits & 16 else 0)
            text += chr(48 + bits + 32 * more)
    return text


def labelme(boxes, form):
    shapes = []
    for kind, (x0, y0, x1, y1) in boxes.items():
        points = corners(x0, y0, x1 - 1, y1 - 1)
        shape = {"label": kind, "shape_type": form, "points": points[:: 1 + (form != "polygon")]}
        if form == "mask":
            shape["mask"] = base64.b64encode(
                encode_mask(np.ones((y1 - y0, x1 - x0), bool))
            ).decode()
        shapes.append(shape)
    return json.dumps({"shapes": shapes, "imageHeight": HEIGHT, "imageWidth": WIDTH})


def coco(boxes, form):
    annotations = []
    for number, (x0, y0, x1, y1) in enumerate(boxes.values()):
        lengths = run_lengths(filled(x0, y0, x1, y1))
        segmentation = {
            "box": [],
            "polygon": [np.ravel(corners(x0, y0, x1, y1)).tolist()],
            "runs": {"size": SHAPE, "counts": lengths},
            "compressed": {"size": SHAPE, "counts": compressed(lengths)},
        }[form]
        labelled = {"segmentation": segmentation, "bbox": [x0, y0, x1 - x0, y1 - y0]}
        annotations.append({"image_id": 1, "category_id": number, **labelled})
    images = [
        {"id": number, "file_name": f"C:\\up\\{name}.png", "height": HEIGHT, "width": WIDTH}
        for number, name in enumerate("ab")
    ]
    categories = [{"id": number, "name": kind} for number, kind in enumerate(boxes)]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def yolo(boxes, form):
    lines = []
    for number, (x0, y0, x1, y1) in enumerate(boxes.values()):
        box = [[(x0 + x1) / 2, (y0 + y1) / 2], [x1 - x0, y1 - y0]]
        points = np.divide(box if form == "box" else corners(x0, y0, x1, y1), (WIDTH, HEIGHT))
        lines.append(" ".join([str(number), *(f"{each:.6f}" for each in points.ravel())]))
    return "\r\n".join(lines)


def voc(boxes, form):
    objects = "".join(
        f"<object><name>{kind}</name><bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for kind, (x0, y0, x1, y1) in boxes.items()
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation>{size}{objects}</annotation>"


# The writer and its form of shape, the folder of the images, and the label file of b.png.
EXPORTS = [
    (labelme, "polygon", ".", "b.json"),
    (labelme, "rectangle", "images", "labels/b.json"),
    (labelme, "mask", ".", "b.json"),
    (coco, "polygon", "images", "result.json"),
    (coco, "runs", "images/default", "annotations/instances_default.json"),
    (coco, "compressed", "images/Train", "annotations/instances_Train.json"),
    (coco, "box", "valid", "valid/_annotations.coco.json"),
    (yolo, "polygon", "images/val", "labels/val/b.txt"),
    (yolo, "box", "obj_train_data", "obj_train_data/b.txt"),
    (voc, "box", "JPEGImages", "Annotations/b.xml"),
]
each_export = pytest.mark.parametrize(("write", "form", "images", "name"), EXPORTS)


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8-sig", newline="")
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("written")


@each_export
def test_each_export_gives_the_kinds_and_a_mask_for_each(tmp_path, write, form, images, name):
    for stem in "ab":
        save(tmp_path / images / f"{stem}.png", weave(0, *SHAPE))
    put(tmp_path / name, write(BOXES, form))
    put(tmp_path / "data.yaml", "names:\n  0: chip\n  1: Öl")
    good, bad = read_samples(tmp_path)
    assert (good.image.name, good.defect, bad.kinds) == ("a.png", None, ("chip", "Öl"))
    for kind, mask in bad.truth_by_kind(SHAPE).items():
        assert np.array_equal(mask, filled(*BOXES[kind]))
    is_boxed = form in ("box", "rectangle")
    assert (len(bad.boxes), bad.is_outlined) == (2 * is_boxed, not is_boxed)
    assert select_defects(bad.image).samples[str(bad.image)].kinds == bad.kinds
    if write is coco:  # Only this format lists the images that have no defect.
        assert list(select_defects(tmp_path)) == [bad.image]
        assert list(select_good(tmp_path)) == [good.image]
    else:
        with pytest.raises(DatasetError, match=r"b\.png has a defect marked"):
            select_good(tmp_path)


@st.composite
def boxes(draw):
    x, y = (sorted(draw(st.sets(st.integers(0, n), min_size=2, max_size=2))) for n in (50, 40))
    return x[0], y[0], x[1], y[1]


@given(st.sampled_from(EXPORTS), st.lists(boxes(), min_size=1, max_size=4))
def test_any_boxes_come_back_as_they_were_written(folder, export, drawn):
    write, form, _, name = export
    path = put(folder / name, write({f"k{n}": box for n, box in enumerate(drawn)}, form))
    expected = np.any([filled(*box) for box in drawn], axis=0)
    assert np.array_equal(read_labels(path)[-1].draw(SHAPE), expected)


@given(arrays(bool, (7, 9)))
def test_any_mask_comes_back_from_its_run_lengths(folder, mask):
    runs = {"size": mask.shape, "counts": compressed(run_lengths(mask))}
    images, objects = [{"id": 1, "file_name": "a"}], [{"image_id": 1, "segmentation": runs}]
    path = put(folder / "a.json", json.dumps({"images": images, "annotations": objects}))
    assert np.array_equal(read_labels(path)[0].draw(mask.shape), mask)


def test_run_lengths_are_read_as_pycocotools_writes_them():
    assert decompress_runs("b6d0d0000Vk0DVUO0`f0") == run_lengths(
        filled(5, 10, 8, 30) | filled(30, 0, 32, 8)
    )


@given(st.lists(st.tuples(st.floats(-9, 25), st.floats(-9, 25)), min_size=3, max_size=7))
def test_a_polygon_covers_the_pixels_whose_centres_it_holds(points):
    canvas, outline = np.zeros((16, 16), np.uint8), np.float32(points)
    Polygon(np.array(points)).paint(canvas, 1)
    centres = [(x + 0.5, y + 0.5) for y, x in np.ndindex(16, 16)]
    inside = np.reshape([cv2.pointPolygonTest(outline, each, True) for each in centres], (16, 16))
    assert canvas[inside > 0.01].all()
    # A polygon that holds no centre is drawn as a line.
    assert not canvas[inside < (-0.01 if (inside > 0.01).any() else -1.5)].any()


SPLINTERS = [
    "",
    "-",
    "1e999",
    "nan",
    "9" * 30,
    "null",
    '"',
    "[",
    "]",
    "{}",
    "<",
    "&",
    ",",
    " ",
    "\0",
]


@each_export
@given(st.floats(0, 1), st.integers(0, 12), st.sampled_from(SPLINTERS))
def test_a_damaged_file_is_read_or_refused_by_name(folder, write, form, images, name, at, cut, new):
    text = write(BOXES, form)
    start = int(at * len(text))
    path = put(folder / name, text[:start] + new + text[start + cut :])
    try:
        outcome = [each.draw(SHAPE).shape for each in read_labels(path)]
    except DatasetError as error:
        outcome = str(error)
    assert str(path) in outcome or set(outcome) <= {SHAPE}


@given(st.integers(MAX_NESTING - 3, MAX_NESTING + 3), st.text('[]{}"\\a'))
def test_only_real_nesting_counts_towards_the_limit(folder, depth, text):
    path = put(folder / "a.json", "[" * depth + json.dumps(text) + "]" * depth)
    if depth <= MAX_NESTING:
        assert read_labels(path) == []
    else:
        with pytest.raises(DatasetError, match="nested more than"):
            read_labels(path)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("b.txt", "0 0,5 0,5 0,2 0,2", "line 1.*decimal points"),
        ("b.txt", "0 .5 .5 .2 .2\n0 25 20 10 8", "line 2.*shares of the image's size"),
        ("b.txt", "0 .5 .5 .2 .2 .93", "there are 5"),
        ("b.txt", "0 .5 .5", "there are 2"),
        ("b.txt", "chip .5 .5 .2 .2", "expected numbers"),
        ("b.txt", "7 .5 .5 .2 .2", "class 7 is not among"),
        ("b.json", labelme(BOXES, "polygon")[:-9], "truncated"),
        ("b.json", labelme(BOXES, "cuboid"), "'cuboid' is not known"),
        ("b.json", labelme(BOXES, "polygon").replace(": 40", ": 41"), "50x41, but that image"),
        ("b.json", labelme({"chip": (90, 90, 99, 99)}, "polygon"), "mark no pixel"),
        ("b.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation/>', "DOCTYPE"),
        ("annotations.xml", "<annotations/>", "CVAT's own format"),
        ("project-1-at-2025.json", '[{"annotations": []}]', "Label Studio's own format"),
        ("export.json", coco(BOXES, "box")[:-9], "truncated"),
    ],
)
def test_a_wrong_label_file_is_refused_by_cause(tmp_path, name, text, cause):
    save(tmp_path / "bad/b.png", weave(0, *SHAPE))
    put(tmp_path / "classes.txt", "chip")
    put(tmp_path / "bad" / name, text)
    with pytest.raises(DatasetError, match=cause):
        read_samples(tmp_path)[0].truth(SHAPE)


@pytest.mark.skipif(sys.platform != "linux", reason="The memory cap is Linux's.")
def test_files_past_a_limit_are_refused_under_a_2_gb_cap(tmp_path):
    for suffix in ("json", "txt", "xml"):
        with (tmp_path / f"large.{suffix}").open("wb") as file:
            file.truncate(MAX_BYTES + 1)
    put(tmp_path / "deep.json", '{"shapes":' + "[" * 5_000_000)
    put(tmp_path / "deep.xml", "<annotation>" + "<a>" * 5_000_000)
    code = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
from superad.imaging.labels.files import read_labels
from superad.errors import DatasetError
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        read_labels(path)
    except DatasetError as error:
        print(error)
"""
    assert python(code, tmp_path).stdout.count("the limit") == 5

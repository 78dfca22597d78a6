"""Masks and regions of interest, as paint programs and labelling tools save them."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image
from support import save, weave

from superad import ImageError, SettingsError
from superad.imaging.labels.region import read_roi
from superad.imaging.labels.selection import select_good
from superad.imaging.masks import read_defect_mask

TRUTH = cv2.circle(np.zeros((80, 100), np.uint8), (30, 40), 17, 1, -1)
BLANK, PHOTO, LIMIT = TRUTH * 0, weave(0, 80, 100), 10**6
BROWN, PINK = (120, 70, 20), (250, 50, 80)
ON_BLACK = {
    "ones.png": TRUTH,
    "white.png": TRUTH * 255,
    "grey.png": TRUTH * 236,
    "deep.png": TRUTH.astype(np.uint16),
    "green.png": np.dstack([BLANK, TRUTH * 128, BLANK]),
    "rgb.bmp": np.dstack([TRUTH * 255] * 3),
    "opaque.png": np.dstack([TRUTH * 255] * 3 + [BLANK + 255]),
    "layer.png": np.dstack([BLANK] * 3 + [TRUTH * 255]),
    "lossy.jpg": TRUTH * 255,
}
FORMS = ON_BLACK | {
    "brown.png": np.uint8(np.where(TRUTH[..., None], PINK, BROWN)),
    "red on white.png": np.uint8(np.where(TRUTH[..., None], (255, 0, 0), 255)),
    "black on white.png": 255 - TRUTH * 255,
    "black on white.jpg": 255 - TRUTH * 255,
    "two on one.png": TRUTH + 1,
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_mask_marks_the_same_pixels(tmp_path, name):
    assert np.array_equal(read_defect_mask(save(tmp_path / name, FORMS[name])), TRUTH)


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
@pytest.mark.parametrize("palette", [(0, 0, 0, 128, 0, 0), (*BROWN, *PINK), (*BROWN, 0, 0, 0)])
def test_index_0_of_a_palette_is_the_background(tmp_path, suffix, palette):
    truth = TRUTH.copy()
    truth[:, 70:] = 1  # It takes up much of the border.
    image = Image.fromarray(truth)
    image.putpalette(palette)
    image.save(tmp_path / f"a.{suffix}")
    assert np.array_equal(read_defect_mask(tmp_path / f"a.{suffix}"), truth)


@pytest.mark.parametrize(("side", "step"), [(1, 1), (4, 1), (4, 6), (4, 1000)])
def test_every_instance_number_counts(side, step):
    numbers = np.zeros((80, 100), np.uint16)
    numbers[10:50:8, 10:74:8] = step * np.arange(1, 41).reshape(5, 8)
    numbers = cv2.dilate(numbers, np.ones((side, side)))
    assert np.array_equal(read_defect_mask(numbers), numbers > 0)


def test_a_soft_edge_is_cut_at_half_and_a_large_defect_is_not_turned_over():
    soft = cv2.GaussianBlur(TRUTH * 255, (0, 0), 2)
    assert (read_defect_mask(soft) != TRUTH).sum() < 0.05 * TRUTH.sum()
    for large in (BLANK + 255, np.pad(BLANK[5:] + 255, ((5, 0), (0, 0)))):
        assert np.array_equal(read_defect_mask(large), large > 0)


def test_a_photograph_is_no_mask():
    with pytest.raises(ImageError, match="looks like a photograph"):
        read_defect_mask(PHOTO)


@pytest.mark.parametrize("name", ON_BLACK)
def test_every_form_of_region_selects_the_same_pixels(tmp_path, name):
    assert np.array_equal(read_roi(save(tmp_path / name, FORMS[name]), LIMIT), TRUTH)


def test_a_region_may_surround_a_hole():
    assert np.array_equal(read_roi(1 - TRUTH, LIMIT), 1 - TRUTH)


def test_a_region_on_a_photograph_is_read_as_meant_or_refused(tmp_path):
    photo = PHOTO // 2
    photo[35:45, 25:35] = 255
    assert np.array_equal(read_roi(Image.fromarray(np.dstack([photo, TRUTH * 255])), LIMIT), TRUTH)
    painted = np.where(TRUTH[..., None], 255, photo)
    for picture in (
        photo * TRUTH[..., None],
        PHOTO * TRUTH[..., None],
        painted,
        photo,
        PHOTO,
        FORMS["brown.png"],
    ):
        with pytest.raises(SettingsError, match=r"region of interest is not clear"):
            read_roi(picture, LIMIT)


def labelme(path, side, **boxes):
    shapes = [
        {"label": label, "shape_type": "rectangle", "points": corners}
        for label, corners in boxes.items()
    ]
    path.write_text(
        json.dumps({"shapes": shapes, "imageHeight": side, "imageWidth": side}), "utf-8"
    )
    return path


def test_a_region_may_be_a_labelme_file(tmp_path):
    hole, left, speck = [[2, 2], [3, 3]], [[0, 0], [4, 9]], [[8, 8], [9, 9]]
    expected = np.ones((10, 10), bool)
    expected[2:4, 2:4] = False
    assert np.array_equal(read_roi(labelme(tmp_path / "a.json", 10, ignore=hole), LIMIT), expected)
    expected[:, 5:] = False
    path = labelme(tmp_path / "a.json", 10, ignore=hole, ROI=left, speck=speck)
    assert np.array_equal(read_roi(path, LIMIT), expected)
    with pytest.raises(SettingsError, match="limit"):
        read_roi(labelme(path, 10**5, part=left), LIMIT)
    with pytest.raises(SettingsError, match="nothing would be inspected"):
        read_roi(labelme(path, 10), LIMIT)


def test_the_regions_file_may_lie_among_the_good_images(tmp_path):
    save(tmp_path / "0.png", PHOTO)
    roi = labelme(tmp_path / "0.json", 56, part=[[0, 0], [27, 55]])
    assert list(select_good(tmp_path, roi=roi)) == [tmp_path / "0.png"]

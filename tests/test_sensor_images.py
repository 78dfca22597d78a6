"""Thermal, X-ray and height images are read in one stored window, and nothing is clipped."""

import cv2
import numpy as np
import pytest
import tifffile
from msgspec.structs import replace

from superad import DatasetError, Detector, ImageError, LessonError, SettingsError
from superad.export.exporting import export_onnx, start_session
from superad.imaging.decoding import decode
from superad.imaging.drawing import encode_png
from superad.imaging.window import Window, encode_values
from superad.learning.good_images import survey
from superad.model.edits import Lesson, Outline
from superad.model.pictures import Picture
from superad.settings import Settings

ROWS, COLUMNS = np.mgrid[:128, :160]
PLATE = cv2.GaussianBlur(((abs(COLUMNS - 80) < 55) & (abs(ROWS - 64) < 42)).astype("f4"), (0, 0), 2)
UNITS = {
    "uint16": lambda celsius: np.uint16(100 * (celsius + 273)),
    "int16": lambda celsius: np.int16(100 * (celsius - 23)),
    "int32": lambda celsius: np.int32(1e9 + 100 * celsius),
    "float32": np.float32,
    "float64": lambda celsius: 1e6 + celsius / 1000,
}


def plate(seed, spot=0.0):
    """A plate that is 4 degrees warmer than the room, with a spot that is warmer still."""
    random = np.random.default_rng(seed)
    distance = np.hypot(COLUMNS - random.uniform(50, 110), ROWS - random.uniform(45, 85))
    noise = random.normal(0, 0.1) + random.normal(0, 0.05, PLATE.shape)
    return 21 + 4 * PLATE + spot * np.exp(-(distance**2) / 100) + noise


def with_value(image, value, where=np.s_[60, 70]):
    image = image.copy()
    image[where] = value
    return image


def surveyed(images, roi=None, **settings):
    return survey(images, Settings(**settings), roi, 10**6, None)


@pytest.fixture(scope="module")
def thermal(tmp_path_factory):
    path = tmp_path_factory.mktemp("thermal") / "m.superad"
    Detector.fit([np.float32(plate(seed)) for seed in range(8)], short_side=84).save(path)
    return Detector.load(path)


@pytest.mark.parametrize("kind", UNITS)
def test_every_sample_type_gives_the_same_picture(tmp_path, kind):
    for seed in range(3):
        tifffile.imwrite(tmp_path / f"{seed}.tif", UNITS[kind](plate(seed)))
    good = surveyed(tmp_path)
    expected = surveyed([plate(seed) for seed in range(3)]).read(0)
    assert good.window.sample_type == kind
    assert np.ptp(expected) > 150
    assert np.abs(good.read(0).astype(int) - expected).max() <= 1


def test_a_faint_hot_spot_fails_and_no_image_is_stretched_by_itself(thermal):
    assert thermal.predict(plate(20, spot=0.7)).reason == "defect"
    assert sum(thermal.predict(plate(seed)).passed for seed in range(20, 24)) >= 3
    assert thermal.read(plate(20) + 0.5).mean() > thermal.read(plate(20)).mean() + 10


@pytest.mark.parametrize("value", [80, -40, np.inf, -np.inf, np.nan])
def test_one_pixel_outside_the_window_or_without_a_measurement_fails_in_place(thermal, value):
    found = thermal.predict(with_value(plate(0), value), threshold=1)
    assert found.reason == "defect"
    assert found.mask[60, 70]
    assert found.mask.mean() < 0.2


def test_the_exported_file_fails_the_same_pixels(tmp_path, thermal):
    lenient = thermal.with_threshold(1)
    assert export_onnx(lenient, tmp_path / "m.onnx").input_type == "float32"
    session = start_session((tmp_path / "m.onnx").read_bytes())
    for value, fails in ((25, False), (80, True), (-np.inf, True), (np.nan, True)):
        image = np.dstack([np.float32(with_value(plate(0), value))] * 3)
        fail, mask = session.run(["fail", "mask"], {"image": image})
        assert fail == mask[60, 70] == fails


def test_a_stray_pixel_can_be_taught_as_a_defect_but_not_as_good(thermal):
    hot = with_value(plate(0), 80)
    assert thermal.teach(bad=hot).model.lessons[0].score == thermal.predict(hot).score
    with pytest.raises(LessonError, match="outside the model's window"):
        thermal.teach(good=hot)


def test_stuck_pixels_and_a_code_for_no_data_do_not_widen_the_window():
    clean = [UNITS["uint16"](plate(seed)) for seed in range(4)]
    flawed = [with_value(with_value(each, 65535), 0, np.s_[:9, :9]) for each in clean]
    window, expected = surveyed(flawed).window, surveyed(clean).window
    assert (window.low, window.high) == pytest.approx((expected.low, expected.high), abs=10)
    assert (window.no_data, window.most_outside, window.most_invalid) == (0, 1, 81)


def test_one_hot_image_among_the_good_ones_is_named_and_widens_nothing():
    images = [plate(seed) for seed in range(11)]
    good = surveyed([*images, plate(11, spot=60)])
    assert (good.window.high, good.window.most_outside) == (surveyed(images).window.high, 0)
    assert "image 11 has" in good.notes[0]
    assert len(good) == 11


def test_values_outside_the_region_of_interest_do_not_count():
    images = [with_value(plate(seed), 300 + seed, np.s_[:, :10]) for seed in range(3)]
    window = surveyed(images, roi=COLUMNS > 20).window
    assert (window.high < 30, window.most_outside) == (True, 0)


def test_another_unit_than_the_models_is_an_error_that_names_both(thermal):
    for image in (UNITS["uint16"](plate(0)), np.uint8(plate(0))):
        with pytest.raises(ImageError, match=f"{image.dtype} samples, but .* float32"):
            thermal.predict(image)


def test_a_given_window_is_used_and_a_senseless_one_is_refused():
    window = surveyed([plate(0)], window=(10, 40)).window
    assert (window.low, window.high) == (10, 40)
    with pytest.raises(SettingsError, match="--window"):
        Settings(window=(40, 10))
    with pytest.raises(DatasetError, match="outside --window"):
        surveyed([plate(0)], window=(290, 300))
    with pytest.raises(DatasetError, match="only the value 3"):
        surveyed([np.full((30, 30), 3.0)])


def test_a_dull_12_bit_photograph_keeps_its_white_level():
    dull = np.random.default_rng(0).integers(120, 140, (64, 64)).astype(np.uint16) * 16
    good = surveyed([dull])
    assert (good.window, good.depth.white_level) == (None, 4095)


def test_a_lesson_keeps_its_values_for_a_fit_with_a_wider_window(thermal, tmp_path, cli):
    hot = np.float32(plate(20, 9))
    taught = thermal.teach(bad={"hot": hot})
    wide = Detector.fit([np.float32(plate(x)) for x in range(8)], short_side=84, window=(10, 60))
    (lesson,) = wide.with_edits_of(taught).model.lessons
    assert taught.predict(hot).score == thermal.model.window.stray_score
    assert np.array_equal(lesson.picture.pixels(), wide.read(hot))
    taught.save(tmp_path / "m.superad")
    assert cli("lessons", tmp_path / "m.superad", "--images", tmp_path / "kept").code == 0
    assert np.array_equal(tifffile.imread(tmp_path / "kept/bad/001-hot.tiff"), hot)


@pytest.mark.parametrize("kind", UNITS)
def test_kept_values_lose_no_digit(kind):
    values = UNITS[kind](plate(0))
    kept = decode(encode_values(decode(values))).colour[..., 0]
    assert (kept.dtype, kept.tolist()) == (values.dtype, values.tolist())


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_lesson_of_an_earlier_release_is_read_through_a_window_that_needs_no_lost_value(offset):
    old = Window(offset + 20, offset + 26, "float64")
    values = offset + with_value(plate(20, 0.5), 200)[..., None]
    pixels = old.to_pixels(values)
    lesson = Lesson("defect", Picture("hot", PLATE.shape, encode_png(pixels), None, old, old))
    carried = lesson.for_model(replace(old, low=offset + 9))
    true = carried.picture.window.to_pixels(values).astype(int)
    assert np.abs(carried.picture.pixels() - true).max() <= 1
    assert np.array_equal(carried.for_model(old).picture.pixels(), pixels)
    with pytest.raises(ImageError, match=f"original file again, or fit with --window {old.low}"):
        lesson.for_model(replace(old, high=offset + 26.2))


def test_its_original_file_replaces_a_left_out_lesson_of_an_earlier_release(thermal):
    hot, window = np.float32(plate(20, 9)), thermal.model.window
    picture = Picture("old", hot.shape, encode_png(thermal.read(hot)), None, window, window)
    model = thermal.model.with_edits(
        Lesson("defect", picture, outlines=(Outline(None, None),), left_out="Too faint.")
    )
    released = Detector(model, thermal.engine, thermal.runtime)
    assert released.teach(bad=np.float32(plate(21, 9))).model.left_out
    again = released.teach(bad=hot)
    assert len(again.model.edits) == len(again.with_edits_of(released).model.edits) == 1
    assert not again.model.left_out
    assert len(thermal.teach(bad=hot, kind="spot").with_edits_of(released).model.lessons) == 2
    counts = UNITS["uint16"](hot)
    other = Picture("new", hot.shape, encode_values(decode(counts)), None, Window(1, 9, "uint16"))
    assert not picture.is_made_from(other)

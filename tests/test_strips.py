"""Strips from a line-scan camera, which have one width and any length."""

import cv2
import numpy as np
import pytest
from msgspec.structs import replace
from support import marked, weave

from superad import Detector, ImageError
from superad.export.exporting import export_onnx, start_session
from superad.method.geometry import Geometry
from superad.method.strips import share_a_layout
from superad.method.zones import Zones
from superad.model.presets import DEFAULT
from superad.reports.summary import describe
from superad.settings import Settings

WIDTH = 84


def strip(seed, length, is_upright=True, spot=None):
    """`spot` is a place along it."""
    image = weave(seed, length, WIDTH)
    if spot is not None:
        image = marked(image, WIDTH // 2, spot, 6, (50, 50, 50))
    return image if is_upright else np.ascontiguousarray(image.swapaxes(0, 1))


@pytest.fixture(scope="module", params=[True, False], ids=["upright", "lying"])
def is_upright(request):
    return request.param


@pytest.fixture(scope="module")
def cloth(is_upright):
    good = [strip(seed, 400 + 5 * seed, is_upright) for seed in range(10)]
    fitted = Detector.fit(good, short_side=WIDTH)
    # Ten small images leave the threshold no room for a strip with six times as many patches.
    return fitted.with_threshold(1.5 * fitted.threshold)


@pytest.mark.parametrize("length", [56, 150, 2500])
def test_a_strip_of_any_length_passes_or_fails_where_its_spot_lies(cloth, is_upright, length):
    good = cloth.predict(strip(20, length, is_upright))
    assert (good.verdict, good.warnings) == ("pass", ())
    bad = cloth.predict(strip(21, length, is_upright, spot=length - 25))
    assert bad.reason == "defect"
    x, y = bad.regions[0].peak
    x0, y0, x1, y1 = bad.regions[0].box
    assert (y0 if is_upright else x0) < length - 25 < (y1 if is_upright else x1)
    assert abs((y if is_upright else x) - (length - 25)) < 14  # A patch is this wide.


@pytest.mark.parametrize("length", [1, 150, 2500])
def test_a_blank_or_dark_strip_fails_at_any_length(cloth, is_upright, length):
    image = strip(22, length, is_upright)
    assert cloth.predict(np.full_like(image, 130), threshold=1e6).reason == "no_part"
    assert cloth.predict(image // 8).reason == "exposure"


def test_a_short_strip_may_lack_some_of_what_every_long_one_shows(cloth, is_upright):
    def reason(length, share_lost):
        image = strip(23, length, is_upright)
        measurement = cloth.measure(image)
        measurement.presence[: round(share_lost * len(measurement.presence))] = 0
        return cloth.judge(image, measurement).reason

    assert [reason(420, 0.3), reason(150, 0.3), reason(150, 1)] == ["no_part", None, "no_part"]


def test_another_width_or_too_many_patches_is_still_refused(cloth, is_upright):
    for image in (weave(0, 480, 640), strip(0, 420, not is_upright)):
        with pytest.raises(ImageError, match="but the good images are"):
            cloth.predict(image)
    endless = np.zeros((600_000, WIDTH) if is_upright else (WIDTH, 600_000), np.uint8)
    with pytest.raises(ImageError, match="The limit is 250000"):
        cloth.predict(endless)


def test_what_is_tied_to_places_fixes_the_length_and_is_named(cloth, is_upright):
    def assert_refused(cause, **changes):
        detector = Detector(replace(cloth.model, **changes), cloth.engine, cloth.runtime)
        assert detector.read(strip(24, 420, is_upright)).size
        with pytest.raises(ImageError, match=f"no other length because {cause}"):
            detector.predict(strip(24, 1000, is_upright))

    assert_refused("it has a region of interest", roi=np.ones((4, 4), bool))
    assert_refused("it has zones", zones=Zones((), 1.0, None, None))


def connector(seed, play=2, missing=None):
    """Fourteen pins in a row, on a body that is four times as long as the frame is high."""
    image = np.full((112, 456, 3), 200, np.uint8)
    cv2.rectangle(image, (10, 26), (446, 86), (40, 40, 40), -1)
    for pin in set(range(14)) - {missing}:
        cv2.circle(image, (33 + 30 * pin, 56), 8, (210, 180, 90), -1, cv2.LINE_AA)
    random = np.random.default_rng(seed)
    shift = np.float32([[1, 0, random.uniform(-play, play)], [0, 1, random.uniform(-play, play)]])
    image = cv2.warpAffine(image, shift, (456, 112), borderMode=cv2.BORDER_REPLICATE)
    return (image + random.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("is_upright", [True], indirect=True)
def test_a_long_part_is_no_strip_so_it_needs_all_its_pins_and_its_length(cloth):
    fitted = Detector.fit([connector(seed) for seed in range(16)], short_side=112)
    assert ["strips" in " ".join(describe(x.model)) for x in (fitted, cloth)] == [False, True]
    assert fitted.predict(connector(20)).passed
    assert [fitted.predict(connector(21, missing=pin)).reason for pin in (4, 7)] == ["defect"] * 2
    with pytest.raises(ImageError, match="but the good images are"):
        fitted.predict(connector(22)[:, :200])


def test_cropped_images_do_not_turn_a_long_part_into_a_strip():
    images = [connector(seed)[:, : 380 if seed % 2 else None] for seed in range(5)]
    with pytest.raises(ImageError, match="but the good images are"):
        Detector.fit(images, short_side=112).predict(connector(22)[:, :200])


def test_a_layout_is_seen_despite_play_and_none_in_cloth_under_uneven_light():
    assert share_a_layout([connector(seed, play=22) for seed in range(8)], 1)
    assert share_a_layout([connector(seed).swapaxes(0, 1) for seed in range(2)], 0)
    lamp = np.linspace(0.5, 1, 420)[:, None, None]
    assert not share_a_layout([(lamp * strip(seed, 420)).astype(np.uint8) for seed in range(8)], 0)


@pytest.mark.parametrize(
    ("fitted", "given", "is_strip"),
    [
        ([(480, 640)], (480, 1280), False),
        ([(480, 640)], (960, 640), False),
        ([(480, 640), (600, 800)], (480, 2000), False),
        ([(480, 640)] * 16 + [(480, 500)], (480, 1280), False),
        ([(1000, 128)], (300, 128), True),
        ([(500, 2048), (900, 2048)], (5000, 2048), True),
        ([(500, 2048), (900, 2048)], (500, 5000), False),
    ],
)
def test_only_narrow_images_or_those_with_one_free_side_are_strips(fitted, given, is_strip):
    geometry = Geometry.plan(fitted, DEFAULT.scale, Settings(), 14)
    assert geometry.is_strip(given) == is_strip


@pytest.mark.parametrize("is_upright", [True], indirect=True)
def test_a_file_for_short_strips_can_be_exported(cloth, is_upright, tmp_path):
    export_onnx(cloth, tmp_path / "m.onnx", (150, WIDTH))
    session = start_session((tmp_path / "m.onnx").read_bytes())
    images = [strip(25, 150), strip(25, 150, spot=70)]
    assert [session.run(["fail"], {"image": each})[0] for each in images] == [False, True]

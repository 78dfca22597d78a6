"""Verdicts, masks and maps from the Python API."""

import dataclasses
import gc
import json
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest
from PIL import ExifTags, Image
from support import change_preset, marked, save, weave, with_settings

from superad import Detector, ImageError, SettingsError
from superad.demo.flange import Flange
from superad.imaging.masks import read_mask
from superad.inspection import measure as measuring
from superad.method.regions import fill_closed
from superad.method.scoring import combine
from superad.method.terms.arrangement import Arrangement
from superad.method.terms.rebuilding import stored_examples
from superad.model.presets import DEFAULT
from superad.settings import Settings


@pytest.fixture(scope="module")
def cloth():
    """Two tiles, whose seam is in the middle."""
    fitted = Detector.fit([weave(seed, 70, 1120) for seed in range(8)], short_side=70)
    assert len(fitted.model.geometry.layout((70, 1120)).starts(1)) == 2
    return fitted


@pytest.mark.parametrize("kind", ["scratch", "rust", "dent", "chip"])
def test_a_defect_fails_and_the_mask_lies_on_it(detector, parts, kind):
    found = detector.predict(parts / f"test/{kind}/000.png")
    truth = read_mask(parts / f"ground_truth/{kind}/000_mask.png")
    assert (found.verdict, found.reason) == ("fail", "defect")
    assert found.mask.shape == found.anomaly_map.shape == truth.shape
    assert found.mask[truth].mean() > 0.3
    assert found.mask.mean() < 0.15
    assert len(found.regions) == 1
    assert np.array_equal(fill_closed(found.mask), found.mask)
    assert sum(region.area for region in found.regions) == found.mask.sum()


def test_new_good_parts_pass_with_an_empty_mask(detector, parts):
    found = [detector.predict(path) for path in (parts / "test/good").iterdir()]
    assert sum(each.passed for each in found) >= 4
    assert all(each.mask.any() != each.passed for each in found)


@pytest.mark.parametrize("factor", [0.01, 0.999, 1.001, 100])
def test_the_mask_is_empty_exactly_on_a_pass_at_any_threshold(detector, paper, good, factor):
    for each in (detector, paper):
        found = each.predict(good, threshold=each.predict(good).score * factor)
        assert found.passed == (factor > 1) == (not found.mask.any()) == (not found.regions)


@pytest.mark.parametrize("threshold", [float("nan"), float("inf"), 0, -1, "1"])
def test_a_threshold_that_would_mean_nothing_is_refused(detector, good, threshold):
    with pytest.raises(SettingsError):
        detector.predict(good, threshold=threshold)


@pytest.mark.parametrize("place", [(0, 0), (1119, 69), (300, 0), (1119, 35), (560, 35)])
def test_a_mark_at_an_edge_a_corner_or_a_seam_is_found_once_in_place(cloth, place):
    found = cloth.predict(marked(weave(20, 70, 1120), *place, radius=10))
    assert len(found.regions) == 1
    assert np.hypot(*np.subtract(found.regions[0].peak, place)) < 21


def test_the_outermost_patches_count_a_fifth_less_in_the_default_score(detector, paper):
    def score(fitted, row):
        framing = fitted.scorer.camera.framing((224, 224))
        distances = np.zeros(framing.main.grid, np.float32)
        distances[row, 2:5] = 0.5
        return fitted.model.terms[0].recipe.score(distances.ravel(), framing)

    assert [score(detector, row) for row in (0, 1, -2, -1)] == pytest.approx([0.4, 0.5, 0.5, 0.4])
    assert score(paper, 0) == 0.5


@pytest.mark.parametrize("shape", [(448, 448), (112, 112), (224, 448), (3, 3)])
def test_a_size_far_from_the_fitted_ones_says_what_was_expected(detector, good, shape):
    with pytest.raises(ImageError, match=f"{shape[1]}x{shape[0]}.*224x224"):
        detector.predict(cv2.resize(good, shape[::-1]))


def empty_belt():
    flange = Flange(np.random.default_rng(0), 224)
    flange.inside[:] = -1
    return flange.photograph()


SPOILED = {
    "black": (lambda image: image * 0, "exposure"),
    "white": (lambda image: image | 255, "exposure"),
    "dark": (lambda image: image // 6, "exposure"),
    "blown out": (lambda image: cv2.convertScaleAbs(image, alpha=6), "exposure"),
    "glaring": (lambda image: cv2.convertScaleAbs(image, alpha=2.2), "exposure"),
    "blurred": (lambda image: cv2.GaussianBlur(image, (0, 0), 5), "focus"),
    "empty": (lambda _: empty_belt(), "no_part"),
}


@pytest.mark.parametrize("name", SPOILED)
def test_a_frame_that_cannot_be_judged_fails_with_its_reason(detector, paper, good, name):
    spoil, reason = SPOILED[name]
    found = detector.predict(spoil(good), threshold=1e6)
    assert (found.verdict, found.reason) == ("fail", reason)
    assert found.mask.all()
    assert np.isfinite(found.score)
    reported = paper.predict(spoil(good), threshold=1e6)
    assert reported.passed
    assert reason in reported.warnings[0]


LIGHTS = {"darker": 0.7, "brighter": 1.3, "side lamp": np.linspace(0.7, 1.3, 224)[:, None]}


@pytest.mark.parametrize("light", LIGHTS)
def test_a_change_of_light_changes_no_verdict(detector, good, rusty, light):
    found = [detector.predict((x * LIGHTS[light]).clip(0, 255).astype("u1")) for x in (good, rusty)]
    assert [each.reason for each in found] == [None, "defect"]


def test_the_bank_knows_a_glare_that_no_good_image_had(cloth, monkeypatch):
    glow = 0.3 * np.exp(-(np.linspace(-4, 4, 1120)[:, None] ** 2))
    image = weave(20, 70, 1120)
    glaring = (image + (255 - image) * glow).astype(np.uint8)
    change_preset(monkeypatch, "lighting", images=0)
    plain = Detector.fit([weave(seed, 70, 1120) for seed in range(8)], short_side=70)
    assert cloth.predict(glaring).score < 0.9 * plain.predict(glaring).score


def test_damping_hides_light_from_the_arrangement_but_not_a_misplaced_piece():
    random = np.random.default_rng(0)
    lamp, piece = np.eye(64, dtype=np.float32)[:2]
    damping = DEFAULT.terms[1].damping_matrix(random.normal(size=(8, 16, 1)) * lamp)
    mean, examples = np.zeros((16, 64), np.float32), random.normal(0, 0.01, (20, 16 * 64))
    stored = stored_examples(examples, range(20))
    plain, damped = (
        Arrangement(DEFAULT.terms[1], 1.0, *stored, (4, 4), mean, each) for each in (None, damping)
    )

    def highest(term, change):
        features = np.zeros((1, 4, 4, 256), np.float32)
        features[0, 1, 1, ::4] = change
        rest = term.left_over(term.describe(SimpleNamespace(features=features)), np.zeros(0, int))
        return np.square(rest).max()

    assert highest(damped, lamp) < 0.05 * highest(plain, lamp)
    assert highest(damped, piece) > 0.95 * highest(plain, piece)


def test_a_small_part_that_lies_anywhere_is_missed_when_it_is_gone():
    """Brightness and sharpness stay the same, and every background patch is in the bank."""
    places = np.random.default_rng(0).integers(30, 138, (10, 2)).tolist()
    frames = [
        marked(weave(i, 168, 168), x, y, 18, (170, 120, 60)) for i, (x, y) in enumerate(places)
    ]
    found = Detector.fit(frames, short_side=168).predict(weave(50, 168, 168), threshold=1e6)
    assert (found.verdict, found.reason) == ("fail", "no_part")


def test_only_the_region_of_interest_is_inspected_whatever_its_size_or_tag(
    tmp_path, good_files, good
):
    stored = np.zeros((100, 100), np.uint8)
    stored[50:] = 255  # Upright, this is the left half.
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    fitted = Detector.fit(
        good_files[:8], roi=save(tmp_path / "roi.png", stored, exif=exif), short_side=224
    )
    outside, inside = (fitted.predict(marked(good, x, 112, 20)) for x in (180, 100))
    assert outside.score == fitted.predict(good).score
    assert inside.verdict == "fail"
    assert not inside.mask[:, 112:].any()
    assert not inside.anomaly_map[:, 112:].any()


def test_a_foreground_outside_the_region_of_interest_does_not_pass_everything(
    good_files, good, monkeypatch
):
    def right_half(_, __, grid):
        return np.broadcast_to(np.arange(grid[1]) >= grid[1] // 2, grid)

    monkeypatch.setattr(measuring, "foreground_mask", right_half)
    left = np.arange(100)[None] < 40
    fitted = Detector.fit(good_files[:4], roi=left, foreground=True, short_side=112)
    assert fitted.predict(marked(good, 50, 112, 20)).reason == "defect"


def test_an_empty_region_of_interest_is_refused(good_files):
    with pytest.raises(SettingsError, match="white"):
        Detector.fit(good_files, roi=np.zeros((50, 50), np.uint8))


def test_12_bit_files_get_the_verdicts_of_the_8_bit_pictures(tmp_path, good_files, good, rusty):
    def deep(image):
        return (image * (4095 / 255)).round().astype(np.uint16)

    images = [np.asarray(Image.open(path)) for path in good_files[:5]]
    plain = Detector.fit(images, short_side=168)
    Detector.fit(map(deep, images), short_side=168).save(tmp_path / "deep.superad")
    loaded = Detector.load(tmp_path / "deep.superad")
    for image in (good, rusty):
        assert loaded.predict(deep(image)).to_dict() == plain.predict(image).to_dict()


def test_specks_are_ignored_and_regions_are_measured_in_millimetres(good_files, good):
    options = {"short_side": 224, "mm_per_pixel": 0.1}
    image = marked(good, 60, 112, 12)
    region = Detector.fit(good_files[:6], **options, min_area=0.01).predict(image).regions[0]
    assert region.area_mm2 == pytest.approx(region.area / 100)
    assert region.size_mm[0] == pytest.approx((region.box[2] - region.box[0]) / 10)
    lenient = Detector.fit(good_files[:6], **options, min_area=region.area_mm2 * 1.05)
    assert lenient.predict(image).passed
    assert not lenient.predict(marked(good, 60, 112, 40)).passed


def made_up(detector, image, distances, **changes):
    """The verdict if the bank had found these distances, and the other terms nothing."""
    model, measurement = detector.model, detector.measure(image)
    maps = np.zeros_like(measurement.term_maps)
    maps[0], framing = distances.ravel(), detector.scorer.camera.framing(image.shape[:2])
    scores = combine(model.recipe.scoring, model.terms, maps, framing, model.usual_distance)
    changes |= {"term_maps": maps, **scores._asdict()}
    return detector.judge(image, dataclasses.replace(measurement, **changes))


def test_the_highest_region_has_the_parts_score_and_the_others_their_own(detector, good):
    limit = detector.threshold
    risen = np.full((18, 18), 0.8 * limit, np.float32)  # The map takes most of this off.
    strong, weak = risen.copy(), risen.copy()
    strong[3:6, 3:6], weak[12:15, 12:15] = 2.4 * limit, 2 * limit
    alone = [made_up(detector, good, each) for each in (strong, weak)]
    assert [each.regions[0].score for each in alone] == [each.score for each in alone]
    both = made_up(detector, good, np.maximum(strong, weak))
    assert both.regions[0].score == both.score
    assert [each.score for each in both.regions] == pytest.approx([2.4 * limit, 2 * limit])
    assert [each.peak[0] < 112 for each in both.regions] == [True, False]


def test_a_part_that_only_just_fails_has_a_region_above_the_threshold(detector, rusty):
    found = detector.predict(rusty, threshold=0.99 * detector.predict(rusty).score)
    assert found.regions[0].score == found.score > found.threshold


def test_a_speck_below_the_smallest_area_never_turns_a_fail_into_a_pass(detector, good):
    lenient, measurement = with_settings(detector, min_area=900), detector.measure(good)
    calm, wide, speck = np.zeros((3, 18, 18), np.float32)
    wide[2:7, 2:7], speck[13, 13] = 1.2 * detector.threshold, 10 * detector.threshold
    lost = np.where(np.arange(len(measurement.presence)) < 5, 0, measurement.presence)
    assert made_up(lenient, good, speck).passed
    assert [made_up(lenient, good, x, presence=lost).reason for x in (calm, speck)] == [
        "no_part"
    ] * 2
    assert [made_up(lenient, good, x).reason for x in (wide, wide + speck)] == ["defect"] * 2


@pytest.mark.parametrize("min_area", [500, 900, 1400, 2000])
def test_a_higher_peak_never_shrinks_a_flaw_below_the_smallest_area(detector, good, min_area):
    lenient, flaw = with_settings(detector, min_area=min_area), np.zeros((18, 18), np.float32)
    flaw[6:9, 6:9] = 1.2 * detector.threshold
    areas = []
    for peak in (1, 2, 5, 20):
        flaw[7, 7] = peak * 1.2 * detector.threshold
        areas.append(made_up(lenient, good, flaw).mask.sum())
    assert areas == sorted(areas)
    assert all(area == 0 or area >= 0.95 * min_area for area in areas)
    assert bool(areas[0]) == (min_area < 1000)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"recipie": "paper"}, "recipie"),
        ({"recipe": "best"}, "--recipe"),
        ({"references": 0}, "--references"),
        ({"references": True}, "--references"),
        ({"short_side": 100.5}, "--short-side"),
        ({"false_reject_rate": 5}, "--false-reject-rate"),
        ({"min_area": float("nan")}, "--min-area"),
        ({"threads": np.zeros(2)}, "--threads"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(good_files, options, named):
    with pytest.raises(SettingsError, match=named):
        Detector.fit(good_files, **options)


def test_numpy_numbers_and_paths_are_settings_too(tmp_path):
    settings = Settings(short_side=np.int64(56), min_area=np.float32(2), backbone=tmp_path)
    assert json.dumps(dataclasses.asdict(settings))
    assert (settings.short_side, settings.min_area, settings.backbone) == (56, 2, str(tmp_path))


def test_info_names_the_terms_in_use(cli, tmp_path, paper):
    paper.save(tmp_path / "m.superad")
    assert "terms: bank (patches unlike any good patch)." in cli("info", tmp_path / "m.superad").out
    assert (
        "; arrangement ("
        in cli("info", Path(__file__).parent / "data/released/format-1.superad").out
    )


def test_memory_stays_flat_over_many_predictions_and_loads(tmp_path):
    Detector.fit([weave(s, 28, 28) for s in range(4)], short_side=28).save(tmp_path / "m.superad")

    def memory_after(loads):
        for _ in range(loads):
            loaded = Detector.load(tmp_path / "m.superad")
            for seed in range(100):
                loaded.predict(weave(seed, 28, 28))
        gc.collect()
        return psutil.Process().memory_info().rss

    assert -memory_after(2) + memory_after(20) < 40e6

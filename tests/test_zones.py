"""Zones ride on the part, and each has its own threshold and smallest area."""

import json

import cv2
import numpy as np
import pytest
from support import lever, marked, results, save

from superad import DatasetError, Detector, LessonError, SettingsError
from superad.engines.interface import ENGINE_MARGIN
from superad.export.exporting import export_onnx

POSE = (104, 118, 90)  # The arm points up, so its point 30 lies at (104, 88).


def drawn(*shapes):
    keys = ("label", "shape_type", "points", "description")
    return {"shapes": [dict(zip(keys, each, strict=False)) for each in shapes]}


def arm(description="", label="arm"):
    return label, "rectangle", [[122, 92], [176, 132]], description


HEAD = "head", "circle", [[76, 112], [102, 112]]


def test_a_defect_is_named_by_the_zone_that_rides_on_the_part(located):
    zoned = located.with_zones(drawn(arm(), HEAD), lever(30))
    found = zoned.predict(lever(31, *POSE, mark=30))
    assert [region.zone for region in found.regions] == ["arm"]
    on_arm, on_head = (each.score / each.threshold for each in found.zones.values())
    assert on_arm > max(1, 2 * on_head)
    assert found.to_dict()["zones"]["arm"]["score"] == found.zones["arm"].score
    assert cv2.pointPolygonTest(dict(zoned.zone_outlines(found))["arm"], (104, 88), False) > 0
    assert zoned.predict(marked(lever(32), 190, 30, 9)).regions[0].zone is None
    assert sum(zoned.predict(lever(33 + seed, *POSE)).passed for seed in range(4)) >= 3


def test_the_zones_share_the_false_reject_rate(located):
    model = located.with_zones(drawn(arm(), HEAD), lever(30)).model
    assert model.threshold == pytest.approx(located.threshold, rel=1e-3)
    assert (model.good_set.scores > model.threshold).sum() <= 1
    assert len(set(model.zones.gains)) == 3


@pytest.mark.parametrize("lenient", ["threshold=0.9", "a flank, min_area = 2500"])
def test_a_lenient_zone_passes_what_fails_elsewhere(located, lenient):
    zoned = located.with_zones(drawn(arm(lenient)), lever(30))
    spotted = marked(lever(31, *POSE), 104, 72, 3, (160, 110, 50))
    assert (located.predict(spotted).passed, zoned.predict(spotted).passed) == (False, True)
    assert not zoned.predict(marked(lever(31, *POSE), 118, 160, 6)).passed


def test_a_strict_zone_fails_what_passes_without_it(located):
    good = lever(31, *POSE)
    own = located.with_zones(drawn(arm()), lever(30)).predict(good).zones["arm"].score
    strict = located.with_zones(drawn(arm(f"threshold={0.9 * own}")), lever(30))
    assert strict.predict(good).regions[0].zone == "arm"
    assert strict.with_zones(None).predict(good).to_dict() == located.predict(good).to_dict()


def test_whatever_is_printed_in_the_ignored_zone_passes(located):
    zoned = located.with_zones(drawn(arm(label="Ignore")), lever(30))
    coded = marked(lever(31, *POSE), 104, 82, 9, (0, 0, 255))
    assert (located.predict(coded).passed, zoned.predict(coded).passed) == (False, True)
    assert not zoned.predict(marked(coded, 118, 160, 6)).passed


def test_zones_that_would_hide_a_known_defect_are_refused(located):
    taught = located.teach(bad={"crack": lever(31, *POSE, mark=38)})
    with pytest.raises(LessonError, match="crack"):
        taught.with_zones(drawn(arm(label="ignore")), lever(30))


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        (("far", "rectangle", [[0, 0], [20, 20]]), "does not lie on the part"),
        (("ignore", "rectangle", [[0, 0], [224, 224]]), "covers everything"),
        (("edge", "line", [[0, 0], [20, 20]]), "not a line"),
        (arm("treshold=1"), "treshold"),
        (arm("threshold=0"), "cannot be 0"),
    ],
)
def test_a_wrong_zone_is_refused_by_cause(located, shape, cause):
    with pytest.raises((SettingsError, DatasetError), match=cause):
        located.with_zones(drawn(shape), lever(30))


def test_the_commands_take_a_labelme_file_on_a_part_that_fills_the_frame(
    tmp_path, cli, good_files, good
):
    save(tmp_path / "drawn on.png", good)
    file = drawn(("left", "polygon", [[0, 0], [100, 0], [100, 224], [0, 224]]))
    file |= {"imagePath": "..\\gone\\drawn on.png", "imageHeight": 224, "imageWidth": 224}
    (zones := tmp_path / "zones.json").write_text(json.dumps(file), "utf-8-sig")
    model = tmp_path / "m.superad"
    done = cli("fit", *good_files[:6], "--zones", zones, "-o", model, "--short-side", 112)
    assert "The zone left has the threshold" in done.out
    cli(
        "predict",
        model,
        save(tmp_path / "x.png", marked(good, 50, 112, 14)),
        "-o",
        tmp_path / "out",
    )
    assert results(tmp_path / "out")[0]["regions"][0]["zone"] == "left"
    assert cli("zones", model, "none", "-o", model).code == 0
    assert Detector.load(model).model.zones is None


def disc(seed, degrees=0.0, is_marked=True):
    """A round part. Its marks are a slot and a hole, and leave the point (84, 112) free."""
    image = marked(lever(seed, 500), 112, 112, 52, (200, 170, 90))
    if is_marked:
        image = marked(image, 105, 82, 7, (60, 50, 30))
        cv2.line(image, (125, 112), (152, 112), (60, 50, 30), 7)
    return turned(image, degrees) ^ np.random.default_rng(seed).integers(
        0, 4, image.shape, np.uint8
    )


def turned(image, degrees):
    move = cv2.getRotationMatrix2D((112, 112), degrees, 1)
    return cv2.warpAffine(image, move, (224, 224), borderMode=cv2.BORDER_REFLECT)


CODE = "ignore", "rectangle", [[68, 96], [100, 128]]


def test_a_round_part_is_turned_by_its_marks_and_so_are_its_zones(tmp_path):
    fitted = Detector.fit([disc(seed, 37 * seed) for seed in range(10)], short_side=224)
    zoned = fitted.with_zones(drawn(CODE), disc(20))
    inside, across = (marked(disc(21), x, y, 6, (0, 0, 200)) for x, y in ((84, 112), (112, 142)))
    # The second turn brings the spot to where the zone was drawn.
    assert [zoned.predict(turned(x, -90)).passed for x in (inside, across)] == [True, False]
    assert export_onnx(zoned, tmp_path / "m.onnx").largest_difference < ENGINE_MARGIN


def test_on_a_plain_round_part_only_a_zone_that_is_the_same_all_round_is_taken():
    fitted = Detector.fit([disc(seed, 0, False) for seed in range(6)], short_side=224)
    with pytest.raises(SettingsError, match="alike in several poses"):
        fitted.with_zones(drawn(CODE), disc(20, 0, False))
    hub = "hub", "circle", [[112, 112], [136, 112]]
    assert fitted.with_zones(drawn(hub), disc(20, 0, False)).model.zones


def test_on_a_symmetric_part_a_zone_must_lie_on_both_ends():
    def bar(seed, degrees=0):
        plain = cv2.rectangle(lever(seed, 500), (57, 94), (167, 130), (200, 140, 60), -1)
        return turned(plain, degrees)

    fitted = Detector.fit([bar(seed, 41 * seed) for seed in range(8)], short_side=224)
    ends = [("end", "rectangle", [[x, 90], [x + 34, 134]]) for x in (52, 138)]
    with pytest.raises(SettingsError, match="alike in several poses"):
        fitted.with_zones(drawn(ends[0]), bar(20))
    assert fitted.with_zones(drawn(*ends), bar(20)).model.zones

"""Finding the part first, on drawn parts that move and turn."""

import cv2
import numpy as np
import pytest
from support import lever, marked, results, save, weave

from superad import Detector
from superad.method.layout import plan_layout
from superad.method.locating.placement import Placement
from superad.method.locating.template import GoodPart, fit_template
from superad.model.presets import DEFAULT
from superad.reports.summary import describe

POSES = [(100, 125, 35), (128, 98, -100), (112, 112, 170), (95, 100, -20)]


@pytest.fixture(scope="module")
def held():
    """For dark levers that always lie in the same place on dark ground."""
    return Detector.fit([dark(seed) for seed in range(10)], short_side=224)


def dark(seed, *pose, **options):
    return lever(seed, *pose, colour=(52, 50, 48), ground=22, **options)


def along(pose, distance):
    """The place in the image of a point on the lever's arm."""
    angle = np.radians(pose[2])
    return np.add(pose[:2], (distance * np.cos(angle), -distance * np.sin(angle)))


def test_good_parts_pass_anywhere_and_their_pose_follows_them(located):
    found = [located.predict(lever(50 + seed, *pose)) for seed, pose in enumerate(POSES)]
    assert [each.verdict for each in found] == ["pass"] * 4
    turns = np.array([each.pose.degrees - pose[2] for each, pose in zip(found, POSES, strict=True)])
    assert np.abs((turns - turns[0] + 180) % 360 - 180).max() < 0.5
    for each, pose in zip(found, POSES, strict=True):
        assert np.hypot(*along(pose, -3) - (each.pose.x, each.pose.y)) < 8
        corners = located.part_outline(each)
        assert all(cv2.pointPolygonTest(corners, along(pose, x), False) > 0 for x in (-59, 57))


@pytest.mark.parametrize("options", [{}, {"mark": 30}], ids=["good", "marked"])
def test_the_pose_does_not_depend_on_the_silhouettes_error_or_the_light(located, options):
    image = lever(55, 104, 118, 25, **options)
    view, template = located.scorer.prepare(image), located.model.locator.template
    framing, picture = view.framing, view.pictures[1]
    wrong = framing.placement.moved(np.float32([3, -2, 0.02]))
    dimmed = np.uint8(picture * np.linspace(0.6, 0.8, picture.shape[1])[:, None] + 20)
    for shown, pixels in ((picture, 0.02), (dimmed, 0.2)):
        again = template.refine(wrong, framing.overview, shown)
        assert np.abs(again.centre - framing.placement.centre).max() < pixels
        assert abs(again.degrees - framing.placement.degrees) < pixels
    for unlike in (np.zeros_like(picture), 255 - picture, np.roll(picture, 25, axis=0)):
        assert np.array_equal(template.refine(wrong, framing.overview, unlike).values, wrong.values)


def test_parts_whose_pixels_and_silhouettes_disagree_get_no_template():
    layout, places = plan_layout((224, 224), 1.0, 14, None), np.random.default_rng(0)

    def template(most_off, inverted=0):
        good, part = [], np.pad(np.ones((10, 10), np.float32), 3).ravel()
        for x, y in places.integers(-most_off, most_off + 1, (12, 2)).tolist():
            picture = marked(np.full((224, 224, 3), 200, np.uint8), 112 + x, 112 + y, 45)
            picture = 255 - picture if len(good) < inverted else picture
            good.append(GoodPart(Placement.at(112, 112, 0), part, layout, picture))
        return fit_template(DEFAULT.locator.template, good, (-70, -70, 70, 70), can_turn=False)

    assert template(2)
    assert template(8) is None
    assert template(2, inverted=2) is None


@pytest.mark.parametrize("pose", POSES)
def test_a_defect_is_one_region_in_the_images_own_pixels(located, pose):
    found = located.predict(lever(60, *pose, mark=30))
    assert (found.reason, len(found.regions)) == ("defect", 1)
    assert found.mask.shape == found.anomaly_map.shape == (224, 224)
    assert np.hypot(*along(pose, 30) - found.regions[0].peak) < 12
    assert found.mask[tuple(along(pose, 30).round().astype(int)[::-1])]
    pair = located.explain(found)
    assert pair[80:144, 80:144].min() < 60 < pair[80:144, -144:-80].max()


def test_a_foreign_object_or_a_second_part_beside_it_fails_where_it_lies(located):
    found = located.predict(marked(lever(61, 112, 130), 190, 30, 9))
    assert found.reason == "foreign_object"
    assert found.mask[30, 190]
    assert not found.mask[130, 112]
    assert located.explain(found).any()
    assert not located.predict(np.maximum(lever(62, 112, 50), lever(63, 112, 170))).passed


def test_a_part_that_is_absent_cut_off_or_in_two_is_no_pass(located):
    absent = located.predict(lever(64, 500))
    assert (absent.reason, absent.pose, absent.mask.all()) == ("no_part", None, True)
    cut = located.predict(lever(65, 182), threshold=1e6)
    assert (cut.reason, "cut off" in cut.warnings[0]) == ("cut_off", True)
    broken = lever(66)
    broken[:, 135:] = lever(67, 500)[:, 135:]
    assert located.predict(broken).reason == "defect"


@pytest.mark.parametrize("pose", [(123, 112, 0), (112, 101, 0), (112, 112, 5), (106, 118, -4)])
def test_ordinary_play_passes_though_the_good_images_show_none(held, pose):
    assert held.model.locator
    assert held.predict(dark(20, *pose)).passed


def test_a_misplaced_piece_or_a_part_the_wrong_way_round_still_fails(held):
    assert held.predict(dark(21, 120, 112, 3, pin=30)).reason == "defect"
    assert held.predict(dark(22, 112, 112, 180)).reason == "defect"


@pytest.mark.parametrize("change", [(0.02, 0), (0.05, 0), (0, 5)])
def test_ordinary_play_passes_on_a_part_that_fills_the_frame(detector, good, rusty, change):
    move = cv2.getRotationMatrix2D((112, 112), change[1], 1)
    move[0, 2] += 224 * change[0]
    moved = [
        cv2.warpAffine(x, move, (224, 224), borderMode=cv2.BORDER_REFLECT) for x in (good, rusty)
    ]
    assert "fills the frame" in detector.model.not_located
    assert [(x.reason, x.pose) for x in map(detector.predict, moved)] == [
        (None, None),
        ("defect", None),
    ]


def buttons(seed):
    image = lever(seed, 500)
    places = np.array([(55, 55), (165, 55), (55, 165), (165, 165)])
    for x, y in (places + np.random.default_rng(seed).integers(-8, 8, (4, 2))).tolist():
        image = marked(marked(image, x, y, 18, (200, 180, 60)), x, y, 5, (30, 30, 30))
    return image


def board(seed):
    """A large chip amid other components, which must not be taken for background."""
    image = lever(seed, 500, ground=60)
    for x, y, side in (
        np.random.default_rng(0).integers((0, 0, 5), (224, 224, 14), (120, 3)).tolist()
    ):
        cv2.rectangle(image, (x, y), (x + side, y + 6), (200, 200, 150), -1)
    return marked(marked(image, 112, 112, 45, (170, 30, 30)), 112, 112, 15, (240, 240, 240))


@pytest.mark.parametrize(
    ("draw", "why"),
    [
        (lambda seed: weave(seed, 168, 168), "No part stands out"),
        (lambda seed: weave(seed, 42, 420), "too narrow"),
        (buttons, "several"),
        (board, "detail of its own"),
    ],
)
def test_where_there_is_no_single_part_fit_says_so_and_examines_all(draw, why):
    fitted = Detector.fit([draw(0), draw(1)], short_side=min(draw(0).shape[:2]))
    assert fitted.model.locator is None
    assert any(why in line and "whole frame" in line for line in describe(fitted.model))


def test_the_flag_turns_it_off_and_results_carry_the_pose(tmp_path, cli, located):
    files = [save(tmp_path / f"good/{seed}.png", lever(seed)) for seed in range(2)]
    done = cli(
        "fit", *files, "-o", tmp_path / "off.superad", "--locate", "off", "--short-side", 112
    )
    assert "--locate is off, so the whole frame" in done.out
    located.save(tmp_path / "on.superad")
    assert "It may lie at any angle" in cli("info", tmp_path / "on.superad").out
    for name in ("off", "on"):
        cli("predict", tmp_path / f"{name}.superad", files[0], "-o", tmp_path / name)
    assert results(tmp_path / "off")[0]["pose"] is None
    assert results(tmp_path / "on")[0]["pose"] == located.predict(files[0]).to_dict()["pose"]


def test_the_region_of_interest_stays_fixed_in_the_frame_while_the_part_moves():
    roi = np.arange(224)[:, None] < np.full((1, 224), 168)
    fitted = Detector.fit(
        [lever(s, 100 + 5 * s, 70 + 4 * s) for s in range(6)], roi=roi, short_side=224
    )
    image = lever(9, 112, 85)
    assert fitted.predict(image).pose
    assert fitted.predict(marked(image, 112, 195, 20)).score == fitted.predict(image).score
    inside = fitted.predict(marked(image, 112, 150, 14))
    assert inside.mask[150, 112]
    assert not inside.mask[168:].any()

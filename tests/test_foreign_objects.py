"""What lies apart from a located part is a foreign object. What hangs on to it is a defect."""

import re

import cv2
import numpy as np
import pytest
from serving import station
from support import marked, results, save

from superad import Detector, LessonError
from superad.cli import run
from superad.export.exporting import export_onnx, start_session
from superad.station.drift import drift_of

SIDE, BELT, METAL = 336, 70, (190, 185, 170)
DIRT = ("stain", "crumbs", "seam", "crumb in the box")
FLAWS = ("scratch", "burr", "bent pin", "long pin", "bent tip")


def scene(seed, *changes):
    """An L-shaped bracket with two thin pins. It lies near the middle of a belt, at any angle."""
    random = np.random.default_rng(seed)
    image = np.full((SIDE, SIDE, 3), BELT, np.uint8)
    move = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), 1)
    move[:, 2] = SIDE / 2 + random.uniform(-10, 10, 2)

    def draw(points, width, colour=METAL):
        placed = (np.array(points) @ move[:, :2].T + move[:, 2]) * 16
        cv2.polylines(image, [placed.astype(np.int32)], False, colour, width, cv2.LINE_AA, 4)

    draw([(-35, 60), (-35, -35), (45, -35)], 30)
    draw([(-35, -35), (-35, -35)], 12, (90, 60, 40))
    draw([(55, -28), (90, -28)], 2)
    pins = {
        "bent pin": [(55, -42), (65, -42), (80, -62)],
        "bent tip": [(55, -42), (80, -42), (84, -54)],
        "long pin": [(55, -42), (135, -42)],
    }
    draw(next((pins[each] for each in changes if each in pins), [(55, -42), (90, -42)]), 2)
    if "scratch" in changes:
        draw([(-42, 10), (-28, 26)], 2, (40, 30, 30))
    if "burr" in changes:
        draw([(-50, 20), (-62, 24)], 3)
    if "crumb in the box" in changes:
        draw([(60, 55), (61, 55)], 6, (170, 150, 120))
    if "stain" in changes:
        image = marked(image, 30, 300, 14, (40, 35, 30))
    if "crumbs" in changes:
        for place in ((20, 30), (45, 22), (310, 305)):
            image = marked(image, *place, 3, (160, 160, 160))
    if "seam" in changes:
        image[:, 8:11] = 40
    grain = cv2.GaussianBlur(random.normal(0, 0.06, (SIDE, SIDE)), (0, 0), 1)[..., None]
    return (image * (1 + grain) + random.normal(0, 1, image.shape)).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def watching():
    return Detector.fit([scene(seed) for seed in range(16)], short_side=SIDE)


@pytest.fixture(scope="module")
def ignoring(tmp_path_factory):
    """One of its good images has dirt, which must count for as little at fit as it does later."""
    folder = tmp_path_factory.mktemp("belt")
    save(folder / "good/0.png", scene(0, "crumbs", "stain"))
    for seed in range(1, 16):
        save(folder / f"good/{seed}.png", scene(seed))
    flags = ["-o", str(folder / "m.superad"), "--short-side", str(SIDE), "--no-foreign-objects"]
    assert run(["fit", str(folder / "good"), *flags]) == 0
    return Detector.load(folder / "m.superad")


@pytest.mark.parametrize("dirt", DIRT)
def test_dirt_apart_from_the_part_is_a_foreign_object_or_is_ignored(watching, ignoring, dirt):
    image = scene(32, dirt)
    found = watching.predict(image)
    assert (found.verdict, found.reason) == ("fail", "foreign_object")
    assert found.regions[0].score == found.score
    assert ignoring.predict(image).passed


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flaw_on_the_part_or_at_its_rim_stays_a_defect(watching, ignoring, flaw):
    for image in (scene(31, flaw), scene(32, flaw, "stain", "crumbs", "seam")):
        assert [each.predict(image).reason for each in (watching, ignoring)] == ["defect"] * 2
    assert not ignoring.predict(image).mask[:, :16].any()


def test_ignored_dirt_in_a_good_image_is_no_suspect_and_has_no_high_score(ignoring):
    good = ignoring.model.good_set
    assert (good.suspects, len(good.scores)) == ((), 16)
    assert good.scores.max() < ignoring.threshold


def test_a_foreign_object_does_not_hide_that_a_piece_of_the_part_is_gone(watching):
    image = scene(32, "stain")
    measurement = watching.measure(image)
    measurement.presence[:5] = 0
    assert watching.judge(image, measurement).reason == "no_part"


def test_a_foreign_object_can_be_taught_as_good_or_as_a_defect(watching):
    image = scene(32, "stain")
    assert watching.teach(good=image).predict(image).passed
    taught = watching.teach(bad=image, kind="oil")
    found = taught.predict(scene(30, "stain"))
    assert (found.reason, found.kinds) == ("foreign_object", ("oil",))
    with pytest.raises(LessonError, match="could pass the known defect"):
        taught.with_threshold(1e3)


def test_a_higher_threshold_passes_it_in_the_table_too(tmp_path, cli, watching):
    save(tmp_path / "labelled/good/stain.png", scene(32, "stain"))
    save(tmp_path / "labelled/bad/scratch.png", scene(32, "scratch"))
    watching.save(tmp_path / "m.superad")
    table = cli("threshold", tmp_path / "m.superad", "--on", tmp_path / "labelled").out
    (row,) = [line for line in table.splitlines() if "above every good part's score" in line]
    assert re.findall(r"(\d+) of 1\b", row) == ["0", "1"]  # Rejected good parts, caught defects.


def test_the_ranking_names_it_and_offers_to_teach_it(tmp_path, cli, watching):
    image = save(tmp_path / "stain.png", scene(32, "stain"))
    watching.save(tmp_path / "m.superad")
    cli("predict", tmp_path / "m.superad", image, "-o", tmp_path / "out")
    assert results(tmp_path / "out")[0]["reason"] == "foreign_object"
    page = (tmp_path / "out/ranking.html").read_text(encoding="utf-8")
    assert "a foreign object beside the part" in page
    assert "<dt>This is good</dt>" in page


@pytest.mark.parametrize(("name", "dirt_fails"), [("watching", True), ("ignoring", False)])
def test_the_exported_file_follows_the_setting(tmp_path, request, name, dirt_fails):
    export_onnx(request.getfixturevalue(name), tmp_path / "m.onnx")
    session = start_session((tmp_path / "m.onnx").read_bytes())
    images = [scene(32), scene(32, "stain"), scene(32, "stain", "bent pin")]
    fails = [session.run(["fail"], {"image": each})[0] for each in images]
    assert fails == [False, dirt_fails, True]


def test_a_run_of_them_asks_for_a_clean_belt_and_is_no_run_of_defects(watching):
    found = watching.predict(scene(32, "stain"))
    drift = drift_of(watching.model, [vars(found)] * 10)
    assert (drift.drifting, drift.defect_run) == (False, False)
    assert ["Clean the belt" in each for each in drift.warnings] == [True]


def test_the_station_names_explains_finds_and_learns_it(tmp_path, watching):
    watching.save(tmp_path / "m.superad")
    with station(tmp_path / "data", tmp_path / "m.superad") as client:
        part = client.inspect(scene(32, "stain")).json()
        assert (part["verdict"], part["reason"]) == ("fail", "foreign_object")
        assert client.get(part["why"]).is_success
        assert [each["id"] for each in client.listed(kind="foreign_object")] == [part["id"]]
        lesson = client.post(f"/api/inspections/{part['id']}/feedback", json={"label": "good"})
        assert lesson.is_success
        assert client.inspect(scene(32, "stain")).json()["verdict"] == "pass"

"""Explaining a reject, and correcting a model without breaking what worked."""

import cv2
import numpy as np
import pytest
from msgspec.structs import replace
from support import marked, save

from superad import Detector, LessonError


def stamped(image):
    return marked(image, 112, 45, 9, (20, 60, 200))


def test_each_region_names_a_good_patch_and_the_file_alone_can_show_it(model_file, rusty):
    detector = Detector.load(model_file)
    found = detector.predict(rusty)
    nearest = found.regions[0].nearest_good
    x0, y0, x1, y1 = nearest.box
    pair = detector.explain(found)
    side = len(pair)
    middle = pair[side * 3 // 7 : side * 4 // 7, -side * 4 // 7 : -side * 3 // 7]
    original = cv2.resize(detector.read(nearest.image)[y0:y1, x0:x1], middle.shape[1::-1])
    assert np.abs(middle.astype(int) - original).mean() < 8
    assert (pair[:, :side, 0].astype(int) - pair[:, :side, 2]).max() > 40  # The rust.


def test_a_false_alarm_makes_parts_like_it_pass_and_defects_still_fail(detector, parts, rusty):
    first, second, *others = (
        stamped(detector.read(p)) for p in sorted((parts / "test/good").iterdir())
    )
    taught = detector.teach(good=[first, second], who="night shift", why="a new stamp")
    assert not detector.predict(first).passed  # The detector that was taught is unchanged.
    assert taught.predict(first).passed
    for other in others:
        assert taught.predict(other).score < 0.6 * detector.predict(other).score
    assert not taught.predict(rusty).passed
    assert (taught.model.lessons[0].who, taught.model.lessons[0].why) == (
        "night shift",
        "a new stamp",
    )


def test_a_lesson_that_would_pass_a_known_defect_is_refused_by_name(
    tmp_path, cli, model_file, rusty
):
    known, again = (
        save(tmp_path / "known.png", rusty),
        save(tmp_path / "again.jpg", rusty, quality=98),
    )
    assert cli("teach", model_file, "--bad", known, "-o", tmp_path / "1.superad").code == 0
    known.unlink()
    done = cli("teach", tmp_path / "1.superad", "--good", again, "-o", tmp_path / "2.superad")
    assert (done.code, "known.png" in done.err) == (1, True)
    assert not (tmp_path / "2.superad").exists()


def test_a_missed_defect_is_caught_once_it_is_taught_and_holds_the_threshold(detector, rusty):
    score = detector.predict(rusty).score
    taught = detector.with_threshold(1.2 * score).teach(bad={"rust": rusty})
    assert taught.predict(rusty).reason == "defect"
    assert all(check.ok for check in taught.self_check())
    assert [check.label for check in taught.self_check()].count("defect") == 1
    with pytest.raises(LessonError, match="rust"):
        taught.with_threshold(taught.predict(rusty).score)


def test_a_defect_that_looks_like_any_good_part_is_refused(detector, good_files):
    with pytest.raises(LessonError, match="good parts"):
        detector.teach(bad=good_files[0])


def test_a_frame_that_cannot_be_judged_cannot_be_taught_as_good(detector, good):
    with pytest.raises(LessonError, match="exposure"):
        detector.teach(good=good * 0)


def test_the_bank_stays_bounded(detector, good):
    recipe = detector.model.recipe
    small = replace(recipe, lessons=replace(recipe.lessons, most_entries=3))
    detector = Detector.from_model(replace(detector.model, recipe=small))
    with pytest.raises(LessonError, match="full"):
        detector.teach(good=marked(good, 112, 112, 60))


def test_the_paper_recipe_can_be_taught_too(paper, good):
    image = marked(good, 112, 60, 25)
    assert not paper.predict(image).passed
    assert paper.teach(good=image).predict(image).passed

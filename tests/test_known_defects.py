"""Learning from defects, naming their kinds, and keeping lessons for the life of a product."""

import numpy as np
import pytest
from support import marked, results, save

from superad import Detector, LessonError
from superad.demo.defects import DEFECTS
from superad.demo.flange import Flange
from superad.inspection.measure import Scorer


def spoiled(kind, seed, strength=1.0):
    """An image and its mask. A weaker defect is blended with the same part without it."""
    clean, part = (Flange(np.random.default_rng([seed, len(kind)]), 224) for _ in range(2))
    mask = DEFECTS[kind](part)
    clean.random = np.random.default_rng(seed)
    part.random = np.random.default_rng(seed)
    image = strength * part.photograph() + (1 - strength) * clean.photograph()
    return image.round().astype(np.uint8), mask


def taught_with(detector, kind, seeds, strength=1.0):
    pairs = {f"{kind} {seed}": spoiled(kind, seed, strength) for seed in seeds}
    images, masks = ({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))
    return detector.teach(bad=images, masks=masks, kind=kind)


@pytest.fixture(scope="module")
def knowing(detector):
    for kind in DEFECTS:
        detector = taught_with(detector, kind, range(3))
    return detector


@pytest.mark.parametrize("with_masks", [True, False])
def test_a_few_examples_catch_faint_defects_like_them_and_reject_no_more(
    detector, parts, with_masks
):
    examples = [spoiled("rust", seed, 0.065)[0] for seed in range(4)]
    taught = (
        taught_with(detector, "rust", range(4), 0.065)
        if with_masks
        else detector.teach(bad=examples)
    )
    faint = [spoiled("rust", seed, 0.057)[0] for seed in range(10, 18)]
    before, after = (sum(map(bool, each.predict_many(faint))) for each in (detector, taught))
    assert after <= before / 2
    assert before >= 3
    assert taught.threshold >= detector.threshold
    assert sum(map(bool, taught.predict(parts / "test/good"))) >= sum(
        map(bool, detector.predict(parts / "test/good"))
    )
    assert taught.predict(parts / "test/chip/000.png").reason == "defect"
    assert "The threshold" in taught.model.lessons[0].effect


def test_known_kinds_are_named_and_an_unseen_kind_is_caught_without_a_name(knowing, good):
    cases = [(kind, seed) for kind in DEFECTS for seed in range(10, 15)]
    named = [knowing.predict(spoiled(*case)[0]).kinds[:1] == case[:1] for case in cases]
    assert np.mean(named) >= 0.9
    for colour in ((20, 60, 200), (250, 250, 250)):
        unseen = knowing.predict(marked(good, 112, 45, 9, colour))
        assert (unseen.reason, unseen.kinds) == ("defect", ())


def test_a_mislabelled_good_part_is_named_and_the_rest_are_taught(detector, parts, good):
    bad = {"fine": good, "rust": spoiled("rust", 0)[0], "dent": spoiled("dent", 0)[0]}
    taught = detector.teach(bad=bad)
    assert any("fine" in line for line in taught.left_out + taught.doubts)
    assert {"rust", "dent"} <= {lesson.picture.name for lesson in taught.model.lessons}
    assert taught.threshold < 1.05 * detector.threshold
    assert sum(map(bool, taught.predict(parts / "test/good"))) >= 3


def test_a_further_lesson_sends_only_itself_through_the_network(knowing, good, monkeypatch):
    names, encode = [], Scorer.encode_picture
    monkeypatch.setattr(
        Scorer, "encode_picture", lambda self, x: names.append(x.name) or encode(self, x)
    )
    taught = knowing.teach(bad={"new": spoiled("rust", 9)[0]})
    assert names == ["new"]
    taught = taught.teach(good={"stamp": marked(good, 112, 45, 9, (20, 60, 200))})
    assert names == ["new", "stamp"]
    assert all(check.ok for check in taught.self_check())


def test_folders_name_the_kinds_and_the_results_carry_them(tmp_path, cli, model_file):
    for kind in ("rust", "chip"):
        image, mask = spoiled(kind, 0)
        save(tmp_path / f"bad/{kind}/a.jpg", image, quality=97)
        save(tmp_path / f"bad/{kind}/a_mask.png", mask)
    model, new = tmp_path / "m.superad", save(tmp_path / "new.png", spoiled("rust", 11)[0])
    assert cli("teach", model_file, "--bad", tmp_path / "bad", "-o", model).code == 0
    cli("predict", model, new, "-o", tmp_path / "out")
    assert results(tmp_path / "out")[0]["regions"][0]["kind"] == "rust"
    assert ",rust," in (tmp_path / "out/results.csv").read_text("utf-8")
    assert cli("lessons", model, "--images", tmp_path / "kept").code == 0
    (kept,) = (tmp_path / "kept/bad/rust").glob("*.jpg")
    assert kept.read_bytes() == (tmp_path / "bad/rust/a.jpg").read_bytes()
    assert len(list((tmp_path / "kept").rglob("*_mask.png"))) == 2


@pytest.fixture
def taught_file(tmp_path, detector, good):
    stamp = {"stamp": marked(good, 112, 45, 9, (20, 60, 200))}
    detector.teach(stamp, {"rust": spoiled("rust", 0)[0]}, kind="rust", who="me").save(
        path := tmp_path / "m.superad"
    )
    return path, stamp["stamp"]


def test_a_refit_at_another_scale_carries_the_lessons_over(cli, good_files, taught_file):
    path, stamp = taught_file
    done = cli("fit", *good_files[:8], "-o", path, "--short-side", 140)
    refitted = Detector.load(path)
    assert "Carried over 2 of the 2" in done.out
    assert [(x.picture.name, x.who, x.kinds) for x in refitted.model.lessons] == [
        ("rust", "me", ("rust",)),
        ("stamp", "me", ()),
    ]
    assert refitted.predict(stamp).passed
    assert [each.name for each in path.parent.iterdir()] == [path.name]


def test_lessons_that_are_not_carried_over_stay_in_the_old_file(
    tmp_path, cli, good_files, taught_file
):
    path, before = taught_file[0], taught_file[0].read_bytes()
    done = cli("fit", *good_files[:2], "-o", path, "--short-side", 56, "--lessons-from", "none")
    assert (done.code, "m.before-1.superad" in done.err) == (0, True)
    assert (tmp_path / "m.before-1.superad").read_bytes() == before
    assert not Detector.load(path).model.edits


def test_lessons_that_cannot_apply_are_kept_and_named_until_they_are_cleared(
    tmp_path, cli, good, taught_file
):
    path = taught_file[0]
    files = [save(tmp_path / f"good/{n}.png", good[n : n + 100, :100]) for n in (0, 60)]
    done = cli("fit", *files, "-o", path, "--short-side", 56)
    assert (done.code, "Carried over 0 of the 2" in done.out) == (1, True)
    for command in ("info", "lessons"):
        assert "2. The lesson on stamp is left out" in cli(command, path).out
    assert cli("lessons", path, "--images", tmp_path / "kept").code == 0
    assert len(list((tmp_path / "kept").rglob("*-*.png"))) == 2
    assert cli("lessons", path, "--remove", 1, 2, "-o", path).code == 0
    assert "left out" not in cli("lessons", path).out


def test_removing_the_lessons_gives_the_fitted_model_back(cli, detector, taught_file):
    path, stamp = taught_file
    assert "2. stamp is good" in cli("lessons", path).out
    assert cli("lessons", path, "--remove", 3, "-o", path).code == 2
    assert cli("lessons", path, "--remove", 2, "-o", path).code == 0
    assert not Detector.load(path).predict(stamp).passed
    bare = Detector.load(path).without_lessons([1])
    assert bare.predict(stamp).score == pytest.approx(detector.predict(stamp).score)
    assert (bare.threshold, bare.model.lessons) == (pytest.approx(detector.threshold), ())


def test_a_model_file_grows_by_little_more_than_the_lessons_image(tmp_path, knowing):
    knowing.save(tmp_path / "before.superad")
    taught = taught_with(knowing, "dent", [20])
    taught.save(tmp_path / "after.superad")
    before, after = ((tmp_path / f"{x}.superad").stat().st_size for x in ("before", "after"))
    assert after - before < len(taught.model.lessons[-1].picture.content) + 60_000


def test_a_mask_for_no_image_or_of_another_size_is_refused(detector, rusty):
    for masks in ({"other": np.ones((224, 224), bool)}, {"rust": np.ones((20, 20), bool)}):
        with pytest.raises((LessonError, ValueError), match="mask"):
            detector.teach(bad={"rust": rusty}, masks=masks)

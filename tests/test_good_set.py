"""What fit makes of the folders that users really bring."""

import io
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from support import change_preset, marked, save, weave

from superad import DatasetError, Detector, LessonError
from superad.learning import views
from superad.method.thresholds import promised_rate, threshold_for
from superad.model.presets import DEFAULT, PAPER, TOP_TAIL
from superad.reports.audit import render_audit
from superad.reports.summary import describe, promise

QUICK = {"short_side": 168}


def test_no_images_is_an_error_that_says_where_it_looked(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(DatasetError, match=f"No images were found in .*{tmp_path.name}"):
        Detector.fit(tmp_path)


def test_one_image_gives_maps_and_a_verdict_only_with_a_threshold(tmp_path, good_files, rusty):
    Detector.fit(good_files[0], **QUICK).save(tmp_path / "one.superad")
    one = Detector.load(tmp_path / "one.superad")
    found = one.predict(rusty)
    assert (found.verdict, found.passed) == ("error", False)
    assert "--threshold" in found.error
    assert "--threshold" in promise(one.model)
    assert np.isfinite(found.anomaly_map).all()
    assert one.predict(rusty, threshold=found.score / 2).verdict == "fail"


def test_two_images_work_and_promise_one_in_three(good_files, rusty):
    two = Detector.fit(good_files[:2], **QUICK)
    assert np.isfinite(two.predict(rusty).anomaly_map).all()
    assert "33%" in promise(two.model)


@pytest.mark.parametrize("spread", [0.05, 0.15])
@pytest.mark.parametrize("kind", ["normal", "logistic", "gumbel"])
@pytest.mark.parametrize(("count", "rate"), [(5, 0.02), (30, 0.1), (99, 0.02), (250, 0.01)])
def test_the_promised_rate_holds_on_a_set_that_is_known_to_be_good(count, rate, kind, spread):
    logs = getattr(np.random.default_rng(0), kind)(size=(600, count + 500))
    draws = np.exp(spread * logs / logs.std())
    thresholds = np.array([threshold_for(TOP_TAIL, row[:count], rate) for row in draws])
    rejected, promised = (thresholds < draws[:, count:].T).mean(), promised_rate(count, rate)
    assert promised == max(rate, 1 / (count + 1))
    assert (promised / 3 if count > 5 else 0) < rejected < 1.3 * promised


@pytest.mark.parametrize("spread", [0.05, 0.15, 0.2])
@pytest.mark.parametrize("kind", ["normal", "logistic"])
@pytest.mark.parametrize(("count", "rate"), [(5, 0.02), (30, 0.1), (99, 0.02), (2000, 0.01)])
def test_the_promised_rate_holds_on_a_set_that_nobody_has_sorted(count, rate, kind, spread):
    """It errs towards fewer rejects where a small set varies less than real products do."""
    logs = getattr(np.random.default_rng(0), kind)(size=(600, count + 500))
    draws = np.exp(spread * logs / logs.std())
    thresholds = np.array([threshold_for(DEFAULT.tail, row[:count], rate) for row in draws])
    rejected, promised = (thresholds < draws[:, count:].T).mean(), promised_rate(count, rate)
    assert rejected < 1.5 * promised
    assert rejected > promised / 8 or spread < 0.15


@pytest.mark.parametrize("count", [5, 14, 100])
@pytest.mark.parametrize("recipe", [DEFAULT, PAPER])
def test_one_odd_score_cannot_move_the_threshold(recipe, count):
    scores = np.sort(np.random.default_rng(0).lognormal(0, 0.1, count))
    odd = np.append(scores[:-1], 10 * scores[-1])
    assert threshold_for(recipe.tail, odd, 0.02) == threshold_for(recipe.tail, scores, 0.02)


@pytest.mark.parametrize("spread", [0.08, 0.15])
@pytest.mark.parametrize("count", [30, 100, 1000])
def test_defects_among_the_good_scores_raise_the_threshold_by_little(count, spread):
    clean = np.random.default_rng(0).lognormal(0, spread, (200, count))
    spoiled = clean.copy()
    spoiled[:, : round(0.07 * count)] = 3

    def usual_threshold(tail, rows):
        return np.median([threshold_for(tail, row, 0.02) for row in rows])

    before = usual_threshold(DEFAULT.tail, clean)
    assert usual_threshold(DEFAULT.tail, spoiled) < 1.25 * before
    if count > 30:  # With fewer, the tail is placed without most of them anyway.
        assert usual_threshold(PAPER.tail, spoiled) > 1.5 * before


def test_what_more_than_a_tenth_of_the_good_images_reach_is_normal():
    scores = np.random.default_rng(0).lognormal(0, 0.1, 100)
    scores[:20] *= 3
    assert (scores > threshold_for(DEFAULT.tail, scores, 0.02)).mean() <= 0.1


def test_a_higher_rate_never_raises_the_threshold():
    for count in (2, 3, 7, 40, 300):
        scores = np.random.default_rng(count).lognormal(0, 0.15, count)
        thresholds = [threshold_for(DEFAULT.tail, scores, x) for x in np.geomspace(1e-3, 0.5, 200)]
        assert (np.diff(thresholds) <= 1e-9).all()


def test_parts_that_were_photographed_twice_do_not_lower_the_threshold():
    def shot(part, place):
        blots = np.random.default_rng(part).normal(130, 45, (16, 18)).clip(0, 255).astype(np.uint8)
        surface = cv2.resize(blots, (126, 112), interpolation=cv2.INTER_CUBIC)[:, place:][:, :112]
        return cv2.addWeighted(
            np.dstack([surface] * 3), 0.8, weave(part + 100 * place, 112, 112), 0.2, 0
        )

    once = Detector.fit([shot(part, 0) for part in range(12)], short_side=112)
    twice = Detector.fit([shot(p, place) for place in (0, 14) for p in range(12)], short_side=112)
    assert once.model.good_set.distinct == 12
    assert twice.model.good_set.distinct == 12
    new = np.median([twice.predict(shot(part, 0)).score for part in range(30, 50)])
    assert np.median(twice.model.good_set.scores) == pytest.approx(new, rel=0.12)


def test_two_products_in_one_folder_are_named_and_each_keeps_its_sensitivity(detector, good_files):
    def panel(seed):
        image = cv2.rectangle(
            np.full((224, 224, 3), 210, "u1"), (20, 60), (204, 164), (60,) * 3, -1
        )
        return (image + np.random.default_rng(seed).normal(0, 2, image.shape)).astype(np.uint8)

    fitted = Detector.fit([*good_files[:7], *map(panel, range(7))], short_side=112)
    assert fitted.model.groups.sizes == (7, 7)
    assert any("fit them apart" in line for line in describe(fitted.model))
    usual = [fitted.predict(each).score / fitted.threshold for each in (good_files[9], panel(9))]
    assert max(usual) < min(1, 1.4 * min(usual))
    assert max(fitted.model.groups.gains) > 1.4
    assert fitted.predict(marked(panel(9), 112, 112, 4, (90, 90, 90))).reason == "defect"


def saved_again(image, seed):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "jpeg", quality=95 - 3 * seed)
    return file.getvalue()


def burst_frame(image, seed):
    shift = np.float32([[1, 0, 0.4 * seed], [0, 1, -0.3 * seed]])
    moved = cv2.warpAffine(image, shift, (224, 224), borderMode=cv2.BORDER_REFLECT)
    return (moved + np.random.default_rng(seed).normal(0, 1, moved.shape)).clip(0, 255).astype("u1")


def flipped(image, seed):
    return image[:: -1 if seed % 2 else 1, :: -1 if seed // 2 else 1].copy()


@pytest.mark.parametrize("twin", [lambda image, _: image.copy(), saved_again, burst_frame, flipped])
def test_twins_are_reported_and_do_not_collapse_the_threshold(detector, good_files, twin):
    images = [detector.read(path) for path in good_files[:5]]
    honest = Detector.fit(images, **QUICK)
    fitted = Detector.fit([twin(image, seed) for seed in range(4) for image in images], **QUICK)
    assert fitted.model.good_set.distinct == 5
    assert fitted.threshold > 0.75 * honest.threshold
    assert any("twins" in line for line in describe(fitted.model))
    assert "17%" in promise(fitted.model)


def test_the_frames_of_a_video_count_as_one_part_each():
    def frame(part, step):
        blots = np.random.default_rng(part).normal(130, 45, (16, 24)).clip(0, 255).astype(np.uint8)
        surface = cv2.resize(blots, (168, 112), interpolation=cv2.INTER_CUBIC)[:, 2 * step :]
        noise = np.random.default_rng([part, step]).normal(0, 1.5, (112, 112, 3))
        return (surface[:, :112, None] + noise).clip(0, 255).astype(np.uint8)

    frames = [frame(part, step) for part in range(4) for step in range(12)]
    np.random.default_rng(0).shuffle(frames)
    fitted = Detector.fit(frames, short_side=112)
    assert fitted.model.good_set.distinct == 4
    assert "20%" in promise(fitted.model)
    assert sum(fitted.predict(frame(part, 5)).passed for part in range(10, 20)) >= 8


def test_a_scratched_good_image_is_named_and_teaches_nothing(
    tmp_path, cli, parts, good_files, detector
):
    for path in good_files[:19]:
        shutil.copy(path, tmp_path)
    scratched = shutil.copy(parts / "test/scratch/000.png", tmp_path / "<b>oops.png")
    (tmp_path / "broken.png").write_bytes(good_files[0].read_bytes()[:500])
    done = cli(
        "fit",
        tmp_path,
        "-o",
        tmp_path / "m.superad",
        "--short-side",
        252,
        "--audit-page",
        tmp_path / "a.html",
    )
    fitted = Detector.load(tmp_path / "m.superad")
    (suspect,) = fitted.model.good_set.suspects
    x0, y0, x1, y1 = suspect.box
    truth = np.asarray(Image.open(parts / "ground_truth/scratch/000_mask.png"))
    assert truth[y0:y1, x0:x1].any()
    assert "<b>oops.png" in done.out
    assert "broken.png is cut off" in done.out
    assert fitted.threshold < 1.1 * detector.threshold
    assert fitted.predict(scratched).verdict == "fail"
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "&lt;b&gt;oops.png" in page
    assert page.count("data:image/jpeg") == 2 * 10
    assert page.count("Suspect.") == 1
    # Had it been a rare but good variant, the way back is one lesson.
    assert "superad teach" in done.out
    assert fitted.teach(good=scratched).predict(scratched).passed


def test_a_wide_spread_does_not_hide_a_suspect():
    scores = np.array([5, 6, 6, 6, 7, 7, 8, 8, 8, 10, 10, 13, 30], np.float32)
    assert 13 < DEFAULT.audit.suspect_bar(scores) < 30


def test_a_black_frame_among_the_good_does_not_make_black_frames_good(detector, good_files):
    black = np.zeros((224, 224, 3), np.uint8)
    fitted = Detector.fit([*good_files[:9], black], **QUICK)
    assert len(fitted.model.good_set.suspects) == 1
    assert fitted.predict(black).reason == "exposure"


def test_the_audit_shows_the_ten_oddest_images_of_a_clean_set(detector):
    good = detector.model.good_set
    assert not good.suspects
    assert [each.score for each in good.oddest] == pytest.approx(good.scores[:10])
    assert render_audit(detector.model).count("data:image/jpeg") == 2 * 10


@pytest.fixture(scope="module")
def stamped(detector, good_files):
    """Twenty good images, of which the last three have one and the same stamp. Then a fourth."""
    images = [detector.read(path) for path in good_files]
    marks = [marked(image, 112, 45, 10, (20, 60, 200)) for image in (*images[17:], images[0])]
    return images[:17] + marks[:3], marks[3]


def test_a_defect_that_several_good_images_share_is_named_and_not_learned(stamped):
    images, another = stamped
    fitted, clean = Detector.fit(images, **QUICK), Detector.fit(images[:17], **QUICK)
    suspects = fitted.model.good_set.suspects
    assert {each.name for each in suspects} == {"image 17", "image 18", "image 19"}
    assert all(each.left_out and each.box[0] <= 112 <= each.box[2] for each in suspects)
    assert fitted.threshold < 1.1 * clean.threshold
    assert fitted.predict(another).reason == "defect"


def test_without_the_audit_a_rare_variant_is_learned(stamped):
    images, another = stamped
    fitted = Detector.fit(images, audit=False, **QUICK)
    assert fitted.model.good_set.left_out == 0
    assert fitted.predict(another).passed


def test_good_images_that_look_like_taught_defects_are_named_and_left_out(tmp_path, stamped, good):
    images, another = stamped
    fitted = Detector.fit(images[:18], audit=False, **QUICK)
    assert fitted.predict(images[17]).passed
    defect = marked(good, 112, 45, 11, (20, 60, 200))
    fitted.teach(bad={"stamp": defect}).save(tmp_path / "m.superad")
    taught = Detector.load(tmp_path / "m.superad")
    assert taught.model.lookalikes == ("image 17",)
    assert any("look like the taught defects" in line for line in describe(taught.model))
    assert taught.predict(images[17]).reason == taught.predict(another).reason == "defect"
    undone = taught.without_lessons([1])
    assert undone.model.lookalikes == ()
    assert undone.predict(images[17]).passed


def test_a_good_image_stays_in_the_bank_when_its_part_is_damaged_and_taught(detector, good_files):
    damaged = [marked(detector.read(path), 112, 45, 6) for path in good_files[:6]]
    assert detector.teach(bad=damaged).model.lookalikes == ()


def test_a_lone_image_of_another_scene_is_named_and_one_lesson_adds_it(detector, good_files):
    def behind_gauze(index):
        gauze = weave(index, 224, 224).astype(int) - 130
        return (detector.read(good_files[index]) + gauze).clip(0, 255).astype(np.uint8)

    without = Detector.fit(good_files[:12], **QUICK)
    fitted = Detector.fit([*good_files[:12], behind_gauze(13)], **QUICK)
    assert [each.name for each in fitted.model.good_set.suspects] == ["image 12"]
    assert fitted.threshold < 1.1 * without.threshold
    taught = fitted.teach(good=behind_gauze(13))
    assert taught.predict(behind_gauze(14)).score < 0.6 * without.predict(behind_gauze(14)).score


def test_the_bank_is_bounded_draws_on_all_but_the_oddest_images_and_needs_no_disk(monkeypatch):
    change_preset(monkeypatch, "sampling", entries=150, relit_entries=30, moved_entries=20)
    images = [weave(seed, 84, 84) for seed in range(12)]
    cached = Detector.fit(images, short_side=84)
    assert 140 < len(cached.model.bank) < 200  # The entries of the two oddest images are dropped.
    assert len(set(cached.model.bank.source.tolist())) == 10
    monkeypatch.setattr(views, "DISK_BYTES", 0)
    assert Detector.fit(images, short_side=84).model.id == cached.model.id


def test_a_few_defects_with_masks_place_the_thresholds(tmp_path, good_files, parts, detector):
    for kind in ("rust", "dent"):
        shutil.copy(parts / f"test/{kind}/000.png", tmp_path / f"{kind}.png")
        truth = np.asarray(Image.open(parts / f"ground_truth/{kind}/000_mask.png"))
        save(tmp_path / f"{kind}_mask.png", cv2.dilate(truth, np.ones((25, 25), np.uint8)))
    fitted = Detector.fit(good_files, bad=tmp_path, short_side=252)
    assert [lesson.label for lesson in fitted.model.lessons] == ["defect"] * 2
    before, after = (each.predict(tmp_path / "rust.png").mask for each in (detector, fitted))
    assert after.sum() > 1.2 * before.sum()  # It follows the generous outlines.


def test_under_the_paper_recipe_a_defect_lowers_the_threshold_unless_that_was_typed(paper, rusty):
    score = paper.predict(rusty).score
    with pytest.raises(LessonError, match="needs a threshold under"):
        paper.with_threshold(2 * score).teach(bad={"rust": rusty})
    lenient = Detector(paper.model.at(2 * score), paper.engine, paper.runtime)
    taught = lenient.teach(bad={"rust": rusty})
    assert taught.threshold == pytest.approx(0.95 * score, rel=1e-3)
    assert taught.predict(rusty).reason == "defect"

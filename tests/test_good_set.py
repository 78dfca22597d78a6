"""What fit makes of the folders that users really bring."""

import io
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from support import change_preset, marked, save, weave

from superad import DatasetError, Detector
from superad.learning import views
from superad.method.thresholds import promised_rate, suspect_bar, threshold_for
from superad.model.presets import DEFAULT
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


@pytest.mark.parametrize(("count", "rate"), [(5, 0.01), (30, 0.1), (99, 0.01), (250, 0.01)])
def test_the_promised_false_reject_rate_holds_over_random_splits(count, rate):
    draws = np.random.default_rng(0).lognormal(size=(20_000, count + 1))
    rejected = np.mean([row[-1] > threshold_for(row[:-1], rate) for row in draws])
    promised = promised_rate(count, rate)
    assert promised == max(rate, 1 / (count + 1))
    assert 0.6 * promised < rejected < promised + 3 * (promised / 20_000) ** 0.5


def saved_again(image, seed):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "jpeg", quality=95 - 3 * seed)
    return file.getvalue()


def burst_frame(image, seed):
    shift = np.float32([[1, 0, 0.4 * seed], [0, 1, -0.3 * seed]])
    moved = cv2.warpAffine(image, shift, (224, 224), borderMode=cv2.BORDER_REFLECT)
    return (moved + np.random.default_rng(seed).normal(0, 1, moved.shape)).clip(0, 255).astype("u1")


@pytest.mark.parametrize("twin", [lambda image, _: image.copy(), saved_again, burst_frame])
def test_twins_are_reported_and_do_not_collapse_the_threshold(detector, good_files, twin):
    images = [detector.read(path) for path in good_files[:5]]
    honest = Detector.fit(images, **QUICK)
    fitted = Detector.fit([twin(image, seed) for seed in range(4) for image in images], **QUICK)
    assert fitted.model.good_set.distinct == 5
    assert fitted.threshold > 0.75 * honest.threshold
    assert any("twins" in line for line in describe(fitted.model))
    assert "17%" in promise(fitted.model)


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
    assert page.count("data:image/jpeg") == 2
    # Had it been a rare but good variant, the way back is one lesson.
    assert "superad teach" in done.out
    assert fitted.teach(good=scratched).predict(scratched).passed


def test_a_wide_spread_does_not_hide_a_suspect():
    scores = np.array([5, 6, 6, 6, 7, 7, 8, 8, 8, 10, 10, 13, 30], np.float32)
    assert 13 < suspect_bar(DEFAULT.audit, scores) < 30


def test_a_black_frame_among_the_good_does_not_make_black_frames_good(detector, good_files):
    black = np.zeros((224, 224, 3), np.uint8)
    fitted = Detector.fit([*good_files[:9], black], **QUICK)
    assert len(fitted.model.good_set.suspects) == 1
    assert fitted.predict(black).reason == "exposure"


def test_a_variant_with_a_few_examples_is_kept(detector, good_files):
    images = [detector.read(path) for path in good_files[:16]]
    stamped = [marked(image, 112, 45, 10, (20, 60, 200)) for image in images[12:]]
    fitted = Detector.fit(images[:12] + stamped[:3], **QUICK)
    assert not fitted.model.good_set.suspects
    assert fitted.predict(stamped[3]).score < 1.3 * fitted.threshold


def test_a_lone_image_of_another_scene_is_named_and_kept(detector, good_files):
    def behind_gauze(index):
        gauze = weave(index, 224, 224).astype(int) - 130
        return (detector.read(good_files[index]) + gauze).clip(0, 255).astype(np.uint8)

    without = Detector.fit(good_files[:12], **QUICK)
    fitted = Detector.fit([*good_files[:12], behind_gauze(13)], **QUICK)
    assert [each.is_variant for each in fitted.model.good_set.suspects] == [True]
    assert any("kept as variants" in line for line in describe(fitted.model))
    assert fitted.threshold < 1.1 * without.threshold
    assert fitted.predict(behind_gauze(14)).score < 0.6 * without.predict(behind_gauze(14)).score


def test_the_bank_is_bounded_draws_on_all_images_and_needs_no_disk(monkeypatch):
    change_preset(monkeypatch, "sampling", entries=150, relit_entries=50)
    images = [weave(seed, 84, 84) for seed in range(12)]
    cached = Detector.fit(images, short_side=84)
    assert len(cached.model.bank) == 200
    assert len(set(cached.model.bank.source.tolist())) == 12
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


def test_a_known_defect_that_would_pass_lowers_the_threshold_to_just_below_it(good_files, good):
    # One odd image, which the audit is told to leave in, lifts the threshold above the defect.
    images, defect = [*good_files[:9], marked(good, 112, 112, 50)], marked(good, 112, 45, 5)
    plain = Detector.fit(images, audit=False, **QUICK)
    missed = plain.predict(defect)
    fitted = Detector.fit(
        images, bad={"speck": defect, "fine": good_files[0]}, audit=False, **QUICK
    )
    assert missed.passed
    assert fitted.threshold == pytest.approx(0.95 * missed.score)
    assert fitted.predict(defect).reason == "defect"
    assert [lesson.picture.name for lesson in fitted.model.lessons] == ["speck"]
    assert "The defect fine scores as good parts do" in fitted.model.good_set.notes[0]

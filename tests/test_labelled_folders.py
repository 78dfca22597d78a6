"""Data sets as people arrange them: which images are good, which defective, and whose mask."""

import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import save, weave

from superad import DatasetError, Detector, SettingsError
from superad.evaluation.datasets import read_categories, read_samples
from superad.imaging.finding import find_images
from superad.imaging.labels.names import FolderNames, meaning_of
from superad.imaging.labels.selection import select_defects, select_good

PHOTO = weave(0, 40, 50)
TRUTH = cv2.circle(np.zeros((40, 50), np.uint8), (20, 20), 7, 255, -1)


def lay_out(root, photos, masks=""):
    for names, picture in ((photos, PHOTO), (masks, TRUTH)):
        for name in names.split():
            save(root / name, picture)
    return root


def names(root, paths):
    return [Path(path).relative_to(root).as_posix() for path in paths]


@pytest.mark.parametrize(
    ("role", "folders"),
    [
        ("good", "good OK 0_normal normal_dir Good-2 i.O. GoodImages defect_free okparts 良品"),
        (
            "defective",
            "bad NG 1_abnormal n.i.O. not_ok NotGood badparts Defects2 anomalous_dir scratched",
        ),
        ("labels", "masks GT ground_truth GroundTruth mask_dir Annotations labels bad_masks"),
        ("unclear", "positive negative unsorted maybe_ok good_but_scratched io_pin ok_ng"),
        (None, "line1 2024-05-01 images thread_top"),
    ],
)
def test_the_usual_names_are_known_in_any_case_and_with_numbers(role, folders):
    assert {name: meaning_of(name).role for name in folders.split()} == dict.fromkeys(
        folders.split(), role
    )


LAYOUTS = {
    "plain": ("good", "bad", "masks/{}.png"),
    "numbered": ("test/0_normal", "test/1_abnormal", "ground_truth/1_abnormal/{}.png"),
    "nested": ("test/normal/images", "test/anomalous/images", "test/anomalous/masks/{}.png"),
    "beside": ("good", "bad", "bad/{}_mask.png"),
    "same name": ("OK", "NG", "NG/{}.png"),
    "dirs": ("normal_dir", "abnormal_dir", "mask_dir/{}.png"),
    "mvtec": ("test/good", "test/thread_top", "ground_truth/thread_top/{}_mask.png"),
    "loco": ("test/good", "test/logical_anomalies", "ground_truth/logical_anomalies/{}/000.png"),
    "ad 2": ("test_public/good", "test_public/bad", "test_public/ground_truth/bad/{}_mask.png"),
    "gt": ("good", "bad", "gt/{}_gt.png"),
    "dash": ("good", "bad", "bad/{}-mask.png"),
    "wrapped": ("anomaly_data/good", "anomaly_data/bad", "anomaly_data/masks/{}.png"),
    "kind's masks": ("test/good", "test/hole", "test/hole_mask/{}.png"),
    "torn label": ("test/good", "test/label_torn", "ground_truth/label_torn/{}.png"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_fit_teach_and_evaluate_read_a_layout_alike(tmp_path, layout):
    good, bad, mask = LAYOUTS[layout]
    for stem in ("1", "10"):
        lay_out(tmp_path, f"{good}/{stem}.jpg {bad}/{stem}.jpg", mask.format(stem))
    lay_out(tmp_path, f"{bad}/.ipynb_checkpoints/1-checkpoint.jpg")
    goods = [f"{good}/1.jpg", f"{good}/10.jpg"]
    defects = {f"{bad}/{stem}.jpg": [mask.format(stem)] for stem in ("1", "10")}

    def described(samples):
        return {
            names(tmp_path, [s.image])[0]: names(tmp_path, s.masks) for s in samples if s.defect
        }

    samples = read_samples(tmp_path)
    assert names(tmp_path, [each.image for each in samples if not each.defect]) == goods
    assert names(tmp_path, select_good(tmp_path)) == goods
    assert described(samples) == defects
    for given in (tmp_path, tmp_path / bad, [tmp_path / name for name in defects]):
        assert described(select_defects(given).samples.values()) == defects


def test_masks_are_found_from_inside_the_folder_of_defects(tmp_path, monkeypatch):
    lay_out(tmp_path, "test/good/1.png test/hole/1.png", "ground_truth/hole/1_mask.png")
    assert read_samples(tmp_path / "test")[1].is_outlined
    for inside, given in (("test/hole", "."), ("test/hole", "1.png"), (".", "test/hole")):
        monkeypatch.chdir(tmp_path / inside)
        (sample,) = select_defects(given).samples.values()
        assert np.array_equal(sample.truth_by_kind(TRUTH.shape)["hole"], TRUTH > 0)


def test_the_masks_of_a_neighbouring_data_set_are_not_used(tmp_path):
    lay_out(tmp_path, "cable/good/1.png cable/bad/1.png", "masks/1.png")
    for given in ("cable", "cable/bad"):
        assert [each.masks for each in select_defects(tmp_path / given).samples.values()] == [()]


def test_defects_outside_the_splits_are_tested_each_with_its_own_mask(tmp_path):
    photos = "normal/1.png normal_test/1.png defective/1.png bent/1.png"
    lay_out(tmp_path, photos, "masks/defective/1.png masks/bent/1.png")
    good, *defects = read_samples(tmp_path)
    assert good.image.parent.name == "normal_test"
    assert [each.masks[0].parent.name for each in defects] == ["bent", "defective"]


def test_subfolders_of_the_defects_are_their_kinds(tmp_path):
    lay_out(tmp_path, "bad/1.png bad/hole/1.png bad/glue/day2/1.png")
    for samples in (read_samples(tmp_path), select_defects(tmp_path / "bad").samples.values()):
        assert [each.kinds for each in samples] == [("bad",), ("glue",), ("hole",)]


@pytest.mark.parametrize(
    ("photos", "taken"),
    [
        ("train/good/1.png test/good/1.png test/hole/1.png", 1),
        ("train/good/1.png val/good/1.png test/good/1.png", 2),
        ("train/ok/1.png val/ok/1.png val/ng/1.png", 1),
        ("train/1.png test/1.png", 1),
        ("1.png test/1.png", 1),
        ("good/1.png hole/1.png", 1),
        ("monday/1.png tuesday/1.png tuesday/1_label.png", 3),
    ],
)
def test_fit_takes_only_the_good_training_images(tmp_path, photos, taken):
    chosen = select_good(lay_out(tmp_path, photos))
    assert names(tmp_path, chosen) == photos.split()[:taken]
    assert sum(int(line.split(": ")[1].split()[0]) for line in chosen.lines) == len(photos.split())


@pytest.mark.parametrize(
    ("photos", "masks", "named"),
    [
        ("1.png bad/1.png", "", "bad"),
        ("clean/1.png scratched/1.png", "", "scratched"),
        ("positive/1.png negative/1.png", "", "negative"),
        ("0/1.png 1/1.png", "", "1 holds good parts, defects"),
        ("images/1.png images/2.png", "masks/1.png", "1.png has a defect marked"),
        ("images/1.png", "masks/7.png", "7.png fits no image"),
        ("a/train/good/1.png b/train/good/1.png", "", "several data sets"),
    ],
)
def test_fit_refuses_by_name_where_it_would_have_to_guess(tmp_path, photos, masks, named):
    with pytest.raises(DatasetError, match=named):
        Detector.fit(lay_out(tmp_path, photos, masks))


def test_a_pattern_that_names_the_defects_too_is_refused(tmp_path):
    lay_out(tmp_path, "good/1.png bad/1.png test/good/1.png test/hole/1.png")
    for pattern, named in (("[gb]*", "bad"), ("[gb]*/*.png", "bad"), ("test/*", "hole")):
        with pytest.raises(DatasetError, match=f"{named} was given with the good images"):
            select_good(sorted(tmp_path.glob(pattern)))


def test_a_lesson_may_take_an_image_from_the_folder_it_was_wrongly_sorted_into(tmp_path):
    lay_out(tmp_path, "passed/1.png rejected/1.png")
    assert names(tmp_path, select_defects(tmp_path / "passed/1.png")) == ["passed/1.png"]
    assert names(tmp_path, select_good(tmp_path / "rejected")) == ["rejected/1.png"]


def test_flags_say_which_folder_is_which(tmp_path):
    lay_out(tmp_path, "positive/1.png negative/1.png old/1.png", "drawn/1.png")
    with pytest.raises(DatasetError, match=r"negative holds.*--good-folder"):
        read_samples(tmp_path)
    folders = FolderNames(
        good_folder="Negative", bad_folder="positive/", mask_folder="drawn", skip_folder="old"
    )
    found = [(s.image.parent.name, s.defect, len(s.masks)) for s in read_samples(tmp_path, folders)]
    assert found == [("negative", None, 0), ("positive", "positive", 1)]
    with pytest.raises(SettingsError, match="two roles"):
        FolderNames(good_folder="a", bad_folder="A")


@pytest.mark.parametrize(
    ("photos", "masks", "message"),
    [
        ("good/1.png bad/1.png other/1.png", "", "other holds"),
        ("good/1.png hole/1.png", "drawn/1.png", "drawn holds"),
        ("good/1.png hole/1.png glue/1.png", "masks/1.png", "could belong to"),
        ("good/1.png bad/2.png", "masks/1.png masks/2.png", "among the good images"),
        ("good/1.png bad/2.png", "masks/7.png", "No label fits an image"),
        ("train/good/1.png", "", "no labelled test images"),
    ],
)
def test_evaluate_refuses_by_name_where_it_would_have_to_guess(tmp_path, photos, masks, message):
    with pytest.raises(DatasetError, match=message):
        read_samples(lay_out(tmp_path, photos, masks))


def test_in_one_unsorted_folder_the_masks_tell_which_parts_are_good(tmp_path):
    lay_out(tmp_path, "a.png b.png", "a_GT.png")
    save(tmp_path / "b_GT.png", TRUTH * 0)
    assert [(s.image.name, bool(s.defect)) for s in read_samples(tmp_path)] == [
        ("b.png", False),
        ("a.png", True),
    ]
    assert names(tmp_path, select_good(tmp_path)) == ["b.png"]
    assert names(tmp_path, select_defects(tmp_path)) == ["a.png"]


def test_a_cameras_notes_beside_the_images_are_no_labels(tmp_path):
    lay_out(tmp_path, "1.png")
    (tmp_path / "1.txt").write_bytes("21.5 °C\n2024-05-01 12:00:03".encode("cp1252"))
    (tmp_path / "1.json").write_bytes(b'{"exposure": 12}')
    (tmp_path / "1.xml").write_bytes(b"<camera/>")
    assert select_good(tmp_path).notes == ["3 file(s) skipped: not images."]


def test_an_unreadable_subfolder_is_named_and_skipped(tmp_path, monkeypatch):
    lay_out(tmp_path, "a/1.png lost+found/1.png z/1.png")
    locked, iterdir = tmp_path / "lost+found", Path.iterdir
    locked.chmod(0)
    if os.access(locked, os.R_OK):  # Permissions do not bind an administrator.

        def denying(folder):
            if folder == locked:
                raise PermissionError(13, "Permission denied")
            return iterdir(folder)

        monkeypatch.setattr(Path, "iterdir", denying)
    try:
        chosen = select_good(tmp_path)
        with pytest.raises(DatasetError, match="cannot be read"):
            find_images([locked])
    finally:
        locked.chmod(0o700)
    assert names(tmp_path, chosen) == ["a/1.png", "z/1.png"]
    assert chosen.notes == [
        f"The folder {locked} cannot be read: Permission denied. It was skipped."
    ]


def test_a_benchmark_keeps_its_splits_apart(tmp_path):
    lay_out(tmp_path / "can", "Train/OK/1.png validation/good/1.png test_private/1.png")
    lay_out(tmp_path / "can", "test_public/good/1.png test_public/bad/1.png")
    (can,) = read_categories(tmp_path)
    assert names(tmp_path / "can", can.train + can.validation) == [
        "Train/OK/1.png",
        "validation/good/1.png",
    ]
    assert [each.defect for each in can.samples] == [None, "bad"]
    assert len(can.lines) == 4


def test_fit_on_a_data_sets_root_learns_no_defect_and_prints_each_folder(tmp_path, cli, parts):
    data = tmp_path / "data"
    shutil.copytree(parts / "test/good", data / "A")
    shutil.copytree(parts / "test/rust", data / "bad")
    shutil.copytree(parts / "ground_truth/rust", data / "ground_truth")
    model, flag = tmp_path / "m.superad", ("--good-folder", "A")
    refused = cli("fit", data, "-o", model)
    assert (refused.code, str(data / "bad") in refused.err) == (2, True)
    done = cli("fit", data, "-o", model, "--short-side", 112, "--bad", data / "bad", *flag)
    for line in ("A: 5 good", "bad: 1 left out", "bad: 1 defective", "ground_truth: 1 mask"):
        assert line in done.out
    assert Detector.load(model).model.good_set.count == 5
    done = cli("evaluate", model, data, "-o", tmp_path / "report", *flag)
    assert "ground_truth: 1 mask" in done.out
    metrics = json.loads((tmp_path / "report/metrics.json").read_bytes())
    assert (len(metrics["seen_at_fit"]), len(metrics["taught"])) == (5, 1)
    assert (done.code, "No image was left to test" in done.out) == (1, True)

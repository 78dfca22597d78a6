"""The paper's benchmark on a generated miniature with the real layout."""

import io
import json
import shutil
import tarfile

import numpy as np
import pytest
from support import marked, save, weave

from superad import Detector
from superad.evaluation.benchmarks.mvtec_ad2 import category_settings, run_mvtec_ad2
from superad.evaluation.benchmarks.runner import PRIVATE_STEP
from superad.evaluation.benchmarks.submission import FILES_PER_SPLIT, check_submission
from superad.imaging.drawing import encode_map, encode_png
from superad.settings import Runtime, Settings

SIZES = {
    "can": (2232, 1024),
    "fruit_jelly": (2100, 1520),
    "sheet_metal": (4224, 1056),
    "vial": (1400, 1900),
}
GREY = ("sheet_metal", "vial", "wallplugs")
COUNTS = dict.fromkeys(FILES_PER_SPLIT, 2)
QUICK = ["--backbone", "small", "--short-side", 42]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("mvtec_ad_2")
    for name in FILES_PER_SPLIT:
        width, height = (side // 24 for side in SIZES.get(name, (2448, 2048)))
        files = [f"train/good/00{n}_regular" for n in range(2)] + ["validation/good/000_regular"]
        files += [
            f"test_public/{k}/000_{light}"
            for k in ("good", "bad")
            for light in ("regular", "shift_1")
        ]
        files += [f"test_private/00{n}_regular" for n in range(2)]
        files += [f"test_private_mixed/00{n}_mixed" for n in range(2)]
        for seed, file in enumerate(files):
            image = weave(seed, height, width)
            if "/bad/" in file or "private/001" in file:
                image = marked(image, 30, 20, 12, (250, 250, 250))
            if "/bad/" in file:
                truth = marked(np.zeros((height, width), np.uint8), 30, 20, 12, 255)
                save(root / name / f"{file.replace('/bad', '/ground_truth/bad')}_mask.png", truth)
            save(root / name / f"{file}.png", image[..., 0] if name in GREY else image)
    return root


@pytest.fixture(scope="module")
def members(root, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    run_mvtec_ad2(root, out, ["can"], Settings(short_side=42), Runtime())
    with tarfile.open(out / "submission.tar.gz") as archive:
        return {each.name: archive.extractfile(each).read() for each in archive}


@pytest.mark.parametrize("recipe", ["paper", "default"])
def test_the_miniature_runs_end_to_end_and_its_archive_passes(tmp_path, cli, root, recipe):
    done = cli("mvtec-ad2", root, "-o", tmp_path, "--recipe", recipe, *QUICK)
    data = json.loads((tmp_path / "results.json").read_bytes())
    assert done.code == 0
    assert check_submission(tmp_path / "submission.tar.gz", COUNTS) == []
    assert "The server will not accept" in done.out  # The real splits are larger.
    assert "can needs 321 images" in done.out
    assert data["submission"]["thresholds_used_labels"] == (recipe == "paper")
    assert data["mean"]["best_f1"] > 0.4
    assert set(data["categories"]["rice"]["by_lighting"]) == {"regular", "shift_1"}
    assert (tmp_path / "walnuts/report.html").is_file()
    model = Detector.load(tmp_path / "vial/model.superad").model
    assert bool(model.settings.foreground) == bool(model.settings.rotate) == (recipe == "paper")
    assert model.good_set.count == (2 if recipe == "paper" else 3)


def test_flags_override_the_papers_table():
    assert category_settings("sheet_metal", Settings(recipe="paper")).short_side == 448
    given = Settings(recipe="paper", short_side=100, rotate=False)
    assert category_settings("sheet_metal", given) == given
    assert category_settings("fabric", Settings()) == Settings()


MAP = "submission/anomaly_images/can/test_private/000_regular.tiff"
MASK = "submission/anomaly_images_thresholded/can/test_private/000_regular.png"
BREAKAGES = {
    "are missing": {MAP: None},
    "does not belong": {"submission/notes.txt": b"x"},
    "must be float16": {MAP: encode_map(np.zeros((4, 4), np.float32))},
    "must have 2 dimensions": {MASK: encode_png(np.zeros((4, 4, 3), np.uint8))},
    "only 0 and 255": {MASK: encode_png(np.ones((4, 4), np.uint8))},
    "cannot be decoded": {MASK: b"x"},
}


def checked(folder, members):
    with tarfile.open(folder / "submission.tar.gz", "w:gz") as archive:
        for name, content in members.items():
            if content:
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return check_submission(folder / "submission.tar.gz", {"can": 2})


@pytest.mark.parametrize("fault", BREAKAGES)
def test_a_broken_archive_fails_the_check(tmp_path, members, fault):
    (problem,) = checked(tmp_path, members | BREAKAGES[fault])
    assert fault in problem


def test_an_archive_needs_all_of_the_masks_or_none(tmp_path, members):
    maps = {name: content for name, content in members.items() if name.endswith(".tiff")}
    assert checked(tmp_path, maps) == []
    assert "3 files are missing" in checked(tmp_path, maps | {MASK: members[MASK]})[0]
    assert "1 files are missing" in checked(tmp_path, maps | {MAP: None})[0]


def test_a_wrong_layout_is_named_before_any_work(tmp_path, cli, root):
    broken = shutil.copytree(root, tmp_path / "root")
    shutil.rmtree(broken / "walnuts/test_public/ground_truth")
    done = cli("mvtec-ad2", broken, "-o", tmp_path / "out", *QUICK)
    assert (done.code, "walnuts is not laid out" in done.err) == (2, True)
    assert not (tmp_path / "out").exists()


def test_an_interrupted_run_goes_on_without_fitting_or_measuring_again(tmp_path, root, monkeypatch):
    def interrupt(step, done, total):
        if step.endswith(PRIVATE_STEP) and done == total:
            raise KeyboardInterrupt

    arguments = (root, tmp_path, ["can"], Settings(short_side=42), Runtime())
    with pytest.raises(KeyboardInterrupt):
        run_mvtec_ad2(*arguments, progress=interrupt)
    monkeypatch.delattr(Detector, "fit")
    monkeypatch.delattr(Detector, "measure")
    run_mvtec_ad2(*arguments)
    assert check_submission(tmp_path / "submission.tar.gz", {"can": 2}) == []

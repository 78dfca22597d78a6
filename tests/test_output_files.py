"""No command loses a lesson, or a file that is not its to replace."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import results, save

from superad.cli import run
from superad.model.file import read_model


def test_two_lessons_at_once_are_both_kept(tmp_path, kit):
    model = str(shutil.copy(kit.model, tmp_path))
    images = [str(save(tmp_path / f"{name}.png", kit.good())) for name in "ab"]
    with ThreadPoolExecutor(2) as pool:
        codes = pool.map(run, [["teach", model, "--good", each, "-o", model] for each in images])
    assert list(codes) == [0, 0]
    lessons = read_model(tmp_path / kit.model.name).lessons
    assert sorted(each.picture.name for each in lessons) == images
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    "call",
    [
        "teach {model} --good {photo} -o {photo}",
        "teach {model} --good {photo} -o {weights}",
        "fit {photo} -o {photo}",
        "fit {photo} -o {new} --audit-page {photo}",
        "fit {photo} -o {new} --audit-page {new}",
        "info {model} --audit-page {model}",
        "export {model} -o {model}",
        "export {model} -o {photo}",
    ],
)
def test_a_file_of_another_kind_is_never_replaced(tmp_path, cli, kit, call):
    shutil.copy(kit.model, model := tmp_path / "m")
    save_file({"w": np.zeros(3)}, weights := tmp_path / "w", {"format": "pt"})
    files = {"model": model, "weights": weights, "photo": save(tmp_path / "p.jpg", kit.good())}
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = cli(*(word.format(new=tmp_path / "new", **files) for word in call.split()))
    assert (done.code, "another name" in done.err) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("kept", [0, 500])
def test_an_empty_file_or_a_broken_model_can_be_replaced(tmp_path, cli, kit, kept):
    (target := tmp_path / "m").write_bytes(kit.model.read_bytes()[:kept])
    photo = save(tmp_path / "p.png", kit.good())
    assert cli("teach", kit.model, "--good", photo, "-o", target).code == 0
    assert len(read_model(target).lessons) == 1


def pictures_of(folder):
    """The pictures that lie in a result folder, and those that its results name."""
    there = {
        f"{p.parent.name}/{p.name}" for p in folder.glob("*/*") if p.suffix in (".png", ".jpg")
    }
    return there, {line[kind] for line in results(folder) for kind in ("mask", "overlay")}


def test_a_used_folder_holds_only_this_run_and_loses_no_result(tmp_path, cli, kit):
    first, second, both = (save(tmp_path / f"{n}.png", kit.bad()) for n in ("1", "2", "both"))
    out, earlier = tmp_path / "out", tmp_path / "out/earlier-results/001"
    cli("predict", kit.model, first, both, "-o", out)
    old = results(out)
    assert f"moved to {earlier}" in cli("predict", kit.model, second, both, "-o", out).out
    assert [line["image"] for line in results(out)] == [str(second), str(both)]
    assert results(earlier) == old[:1]
    assert str(first) in (earlier / "results.csv").read_text("utf-8")
    for folder in (out, earlier):
        there, named = pictures_of(folder)
        assert there == named
    assert "moved" not in cli("predict", kit.model, second, both, "-o", out).out


@pytest.mark.parametrize("missing", ["images", "model"])
def test_a_run_that_cannot_start_leaves_no_old_pass(tmp_path, cli, kit, missing):
    out, earlier = tmp_path / "out", tmp_path / "out/earlier-results/001"
    given = {"model": kit.model, "images": save(tmp_path / "a.png", kit.good())}
    cli("predict", *given.values(), "-o", out)
    done = cli("predict", *(given | {missing: tmp_path / "none"}).values(), "-o", out)
    assert (done.code, str(earlier) in done.err) == (2, True)
    assert not [*out.glob("results.*"), *out.glob("masks/*.png")]
    assert "1 file(s) kept" in cli("predict", *given.values(), "-o", earlier).out


def test_somebody_elses_table_is_not_replaced(tmp_path, cli, kit):
    (tmp_path / "results.csv").write_bytes(b"mine")
    assert cli("predict", kit.model, save(tmp_path / "a.png", kit.good()), "-o", tmp_path).code == 2
    assert (tmp_path / "results.csv").read_bytes() == b"mine"

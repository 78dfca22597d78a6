"""superad predict: finding files, its outputs, and going on after a fault."""

import csv
import os
import shutil
import signal
import subprocess

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from support import SUPERAD, python, results, save, wait_for

from superad import Detector


def table(folder):
    with (folder / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_outputs_keep_their_contract(tmp_path, cli, model_file, detector, good, rusty):
    files = [save(tmp_path / "in/good.png", good), save(tmp_path / "in/rusty.png", rusty)]
    out = tmp_path / "out"
    done = cli("predict", model_file, tmp_path / "in", "-o", out, "--save-maps", "--explain")
    assert done.code == 0
    assert [row["verdict"] for row in table(out)] == ["pass", "fail"]
    for path, line in zip(files, results(out), strict=True):
        expected = detector.predict(path)
        assert (line["image"], line["score"], line["error"]) == (str(path), expected.score, None)
        assert np.array_equal(np.asarray(Image.open(out / line["mask"])), expected.mask * 255)
        stored = tifffile.imread(out / line["map"])
        assert stored.dtype == np.float32
        assert np.array_equal(stored, expected.anomaly_map)
        assert Image.open(out / line["overlay"]).size == (224, 224)
    assert {"box", "area", "score"} <= set(line["regions"][0])
    assert (out / line["why"]).is_file()


def test_the_table_can_be_written_for_a_german_spreadsheet(tmp_path, cli, model_file, rusty):
    path = save(tmp_path / "in/a;b.png", rusty)
    cli("predict", model_file, path, "-o", tmp_path / "out", "--decimal-comma")
    with (tmp_path / "out/results.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file, delimiter=";")
    assert row["image"] == str(path)
    assert row["score"] == str(results(tmp_path / "out")[0]["score"]).replace(".", ",")


def test_a_lack_of_memory_is_a_sentence(tmp_path, cli, model_file, parts, monkeypatch):
    def exhaust(*arguments, **options):
        cv2.resize(np.zeros((2, 2, 4)), (2**28, 2**28))

    monkeypatch.setattr(Detector, "predict", exhaust)
    done = cli("predict", model_file, parts / "test/rust", "-o", tmp_path)
    assert (done.code, results(tmp_path)[0]["verdict"]) == (1, "error")
    assert "ran out of memory on" in done.err
    done = cli("evaluate", model_file, parts, "-o", tmp_path)
    assert (done.code, "ran out of memory" in done.err) == (2, True)


def test_odd_names_are_found_and_clutter_is_counted(tmp_path, cli, model_file, good):
    root = tmp_path / ".config"
    names = ["1.JPG", "Prüfung/良品 [1].png", "a,b.png", "a/1.png", "b/1.png", "a/1.jpg"]
    for name in names:
        save(root / name, good)
    (root / "linked").symlink_to(save(tmp_path / "elsewhere/x.png", good).parent)
    (root / "a/loop").symlink_to(root)
    for name in ("Thumbs.db", "._x.png", ".DS_Store", "notes.txt"):
        (root / name).write_bytes(b"x")
    done = cli("predict", model_file, root, "-o", tmp_path / "out")
    lines = results(tmp_path / "out")
    assert done.code == 0
    assert {line["image"] for line in lines} == {str(root / n) for n in [*names, "linked/x.png"]}
    assert len({line["mask"] for line in lines}) == len({line["overlay"] for line in lines}) == 7
    assert "4 file(s) skipped" in done.out
    # The same pixels, wherever they come in the batch.
    assert len({line["score"] for line in lines if line["image"].endswith("png")}) == 1


def test_a_broken_file_is_an_error_and_the_others_go_on(
    tmp_path, cli, model_file, good, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "=1+1.png", good)
    (tmp_path / "[red]<b>\x1b[2J.png").write_bytes(b"text")
    done = cli("predict", model_file, "=1+1.png", "[red]<b>\x1b[2J.png", "absent.png", "-o", "out")
    assert done.code == 1
    assert [line["verdict"] for line in results(tmp_path / "out")] == ["pass", "error", "error"]
    assert table(tmp_path / "out")[0]["image"] == "'=1+1.png"
    assert r"[red]<b>\x1b[2J.png is not a PNG" in done.err


def test_outputs_inside_the_input_are_not_inspected(tmp_path, cli, model_file, rusty):
    save(tmp_path / "a.png", rusty)
    for output in ("out", "out", ".", "."):
        assert cli("predict", model_file, tmp_path, "-o", tmp_path / output).code == 0
        assert len(results(tmp_path / output)) == 1


def test_no_result_is_kept_from_an_older_file_model_or_threshold(
    tmp_path, cli, model_file, paper, good, rusty
):
    def run(model, *options):
        done = cli("predict", model, tmp_path / "a.bmp", "-o", tmp_path / "out", *options)
        (line,) = results(tmp_path / "out")
        return line["verdict"], "kept from an earlier run" in done.out

    save(tmp_path / "a.bmp", good)
    paper.save(tmp_path / "paper.superad")
    assert [run(model_file), run(model_file)] == [("pass", False), ("pass", True)]
    save(tmp_path / "a.bmp", rusty)
    assert run(model_file) == ("fail", False)
    assert run(model_file, "--threshold", 1e6) == ("pass", False)
    assert run(tmp_path / "paper.superad", "--threshold", 1e6) == ("pass", False)


@pytest.mark.skipif(os.name != "posix", reason="It sends POSIX signals.")
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_stopped_batch_goes_on_and_loses_nothing(tmp_path, cli, model_file, parts, stop):
    images, out = shutil.copytree(parts / "train/good", tmp_path / "in"), tmp_path / "out"
    command = ["predict", model_file, images, "-o", out]
    process = subprocess.Popen(
        [*SUPERAD, *command],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(lambda: (out / "results.jsonl").exists() and len(results(out)) >= 3)
    process.send_signal(getattr(signal, stop))
    assert b"Traceback" not in process.communicate()[1]
    assert 3 <= len(results(out)) < 20
    done = cli(*command)
    assert "kept from an earlier run" in done.out
    assert [line["image"] for line in results(out)] == sorted(map(str, images.iterdir()))


def test_a_wrong_call_exits_with_2_and_a_sentence(tmp_path, cli, model_file, parts):
    calls = {
        "There is no model file": ["predict", tmp_path / "none", parts, "-o", tmp_path],
        "No images were found": ["predict", model_file, tmp_path / "none", "-o", tmp_path],
        "finite number": ["predict", model_file, parts, "-o", tmp_path, "--threshold", "nan"],
        "--false-reject-rate": ["fit", parts, "-o", tmp_path / "m", "--false-reject-rate", 5],
        "is a folder": ["fit", parts, "-o", tmp_path],
        "--colour": ["fit", parts, "-o", tmp_path / "m", "--colour"],
        "no labelled test images": ["evaluate", model_file, tmp_path, "-o", tmp_path / "r"],
    }
    for cause, call in calls.items():
        done = cli(*call)
        assert (done.code, cause in done.err) == (2, True), done.err


def test_info_describes_the_model_and_times_its_stages(cli, model_file, good_files):
    done = cli("info", model_file, "--time", good_files[0], "--repeats", 2)
    assert "20 good images" in done.out
    assert all(stage in done.out for stage in ("Decode", "Encode", "Search", "99th percentile"))


def test_help_loads_no_heavy_library():
    code = "import sys; from superad.cli import run; run(['--help']); print(list(sys.modules))"
    loaded = python(code).stdout
    assert "mvtec-ad2" in loaded
    assert not any(f"'{name}'" in loaded for name in ("numpy", "cv2", "openvino"))


@pytest.mark.parametrize(
    ("extra", "module", "call"),
    [
        ("serve", "fastapi", "serve {model}"),
        ("export", "onnxruntime", "export {model} -o x.onnx"),
        ("ray", "ray", "predict {model} {parts} -o out --ray local"),
        ("torch", "torch", "predict {model} {parts} -o out --device cuda"),
    ],
)
def test_a_missing_extra_gives_its_install_command(
    tmp_path, model_file, parts, extra, module, call
):
    code = f"import sys; sys.modules[{module!r}] = None; from superad.cli import main; main()"
    arguments = [word.format(model=model_file, parts=parts) for word in call.split()]
    done = python(code, *arguments, cwd=tmp_path)
    assert (done.returncode, f'pip install ".[{extra}]"' in done.stderr) == (2, True)

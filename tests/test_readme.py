"""The README's examples run as they stand."""

import re
import runpy
import shutil
from functools import partial
from pathlib import Path

from support import marked, results, save

from superad import Detector
from superad.demo import dataset as demo

README = (Path(__file__).parents[1] / "README.md").read_text("utf-8")


def example(language):
    return re.search(f"```{language}\n(.*?)```", README, re.DOTALL)[1]


def test_the_demo_and_the_examples_run(tmp_path, cli, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    smaller = partial(demo.write_demo_data, fitted=8, good=2, per_defect=1, size=112)
    monkeypatch.setattr(demo, "write_demo_data", smaller)
    done = cli("demo")
    assert (done.code, "synthetic" in done.out) == (0, True)
    assert "synthetic" in Path("superad-demo/report/report.html").read_text("utf-8")

    parts = Path("superad-demo/parts")
    for source, target in (
        ("train/good", "good"),
        ("test/good", "labelled/good"),
        ("test/rust", "labelled/bad"),
    ):
        shutil.copytree(parts / source, target)
    read = Detector.load("superad-demo/part.superad").read
    save(Path("new/0.png"), read(parts / "test/rust/000.png"))
    save(Path("false-alarm.png"), marked(read(parts / "test/good/000.png"), 56, 22, 4))
    for line in example("sh").splitlines():
        assert cli(*line.split()[1:]).code == 0, line
    assert results(Path("out"))[0]["verdict"] == "fail"
    assert Path("part.onnx").is_file()

    Path("example.py").write_text(example("python"), "utf-8")
    runpy.run_path("example.py")
    assert capsys.readouterr().out.startswith("fail")


def test_the_demo_overwrites_nothing_of_the_users(tmp_path, cli):
    (tmp_path / "part.superad").write_bytes(b"mine")
    assert cli("demo", tmp_path).code == 2
    assert (tmp_path / "part.superad").read_bytes() == b"mine"

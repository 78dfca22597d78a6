"""No command loses a lesson, or a file that is not its to replace."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import save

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

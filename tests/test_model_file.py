"""A model file comes back whole, or says what is wrong with it."""

import errno
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from support import weave

from superad import Detector, EngineError, ModelFileError, OutputError
from superad.model import container
from superad.model.file import read_model


@pytest.fixture(scope="module")
def small_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "small.superad"
    options = {"recipe": "paper", "backbone": "small", "short_side": 28}
    Detector.fit([weave(seed, 28, 28) for seed in range(3)], **options).save(path)
    return path


def test_a_loaded_model_gives_the_very_same_answer(tmp_path, detector, paper, rusty):
    for fitted in (detector, paper):
        fitted.save(tmp_path / "Prüfung 良品.superad")
        loaded = Detector.load(tmp_path / "Prüfung 良品.superad")
        assert loaded.model.id == fitted.model.id
        assert loaded.predict(rusty).to_dict() == fitted.predict(rusty).to_dict()
        assert np.array_equal(loaded.predict(rusty).anomaly_map, fitted.predict(rusty).anomaly_map)


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7), st.booleans())
def test_a_flipped_bit_is_always_noticed(small_file, place, bit, in_header):
    content = bytearray(small_file.read_bytes())
    length = 8 + int.from_bytes(content[:8], "little") if in_header else len(content)
    content[int(place * length)] ^= 1 << bit
    damaged = small_file.with_name("flipped.superad")
    damaged.write_bytes(content)
    with pytest.raises(ModelFileError):
        read_model(damaged)


@given(st.floats(0.01, 1, exclude_max=True))
def test_a_file_that_is_cut_off_says_so(small_file, share):
    content, cut = small_file.read_bytes(), small_file.with_name("cut.superad")
    cut.write_bytes(content[: min(int(share * len(content)), len(content) - 1)])
    with pytest.raises(ModelFileError, match="is cut off"):
        read_model(cut)


def test_a_newer_format_says_so(tmp_path, paper, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        paper.save(tmp_path / "new.superad")
    with pytest.raises(ModelFileError, match="newer format"):
        Detector.load(tmp_path / "new.superad")


def test_other_files_are_no_models_and_are_never_executed(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    (tmp_path / "pickle").write_bytes(pickle.dumps(Trap()))
    save_file({"weight": np.zeros(3)}, tmp_path / "tensors")
    for name in ("pickle", "tensors"):
        with pytest.raises(ModelFileError, match="not a superad model"):
            Detector.load(tmp_path / name)
    assert not (tmp_path / "executed").exists()


def test_other_weights_than_those_fitted_with_are_refused(
    tmp_path, detector, model_file, monkeypatch
):
    folder = tmp_path / "dinov2-small"
    folder.mkdir()
    for name in ("config.json", "model.safetensors"):
        (folder / name).write_bytes((detector.engine.backbone.folder / name).read_bytes())
    with (folder / "model.safetensors").open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(bytes(4))
    monkeypatch.setenv("SUPERAD_WEIGHTS", str(tmp_path))
    with pytest.raises(EngineError, match="not the weights"):
        Detector.load(model_file)


def test_a_full_disk_leaves_the_earlier_model_whole(tmp_path, detector, paper, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    paper.save(tmp_path / "m.superad")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OutputError, match="No space left"):
        detector.save(tmp_path / "m.superad")
    assert read_model(tmp_path / "m.superad").id == paper.model.id
    assert [path.name for path in tmp_path.iterdir()] == ["m.superad"]


def test_being_killed_while_saving_leaves_the_earlier_model_whole(tmp_path, paper, model_file):
    paper.save(tmp_path / "m.superad")
    code = """
import os, pathlib, sys
from superad.model.file import read_model, write_model
os.fsync = lambda _: os._exit(9)
write_model(pathlib.Path(sys.argv[2]), read_model(pathlib.Path(sys.argv[1])))
"""
    assert subprocess.call([sys.executable, "-c", code, model_file, tmp_path / "m.superad"]) == 9
    assert read_model(tmp_path / "m.superad").id == paper.model.id


def rewritten(path, change):
    """A file with a right checksum, but other content than fit wrote."""
    _, description, tensors = container.read_container(path)
    change(description["model"], tensors)
    container.write_container(changed := path.with_name("changed.superad"), description, tensors)
    return changed


def changed_limits(change):
    def apply(model, tensors):
        name = model["frames"]["low"]["tensor"]
        tensors[name] = change(tensors[name])

    return apply


WRONG = {
    "threshold": lambda model, _: model.update(threshold="high"),
    "top_patches": lambda model, _: model["recipe"]["terms"][0].update(top_patches=0),
    "os.system": lambda model, _: model["terms"][0].update(term="os.system"),
    "surprise": lambda model, _: model["bank"].update(surprise=1),
    "source": lambda model, _: model.update(sources=[]),
    "missing": lambda _, tensors: tensors.clear(),
    "float32": changed_limits(lambda low: low.astype(np.int64)),
    "finite": changed_limits(lambda low: low * np.nan),
    "statistics": changed_limits(lambda low: low[:2]),
}


@pytest.mark.parametrize("named", WRONG)
def test_content_that_fit_would_not_write_is_refused_by_name(small_file, named):
    with pytest.raises(ModelFileError, match=named):
        read_model(rewritten(small_file, WRONG[named]))


def test_the_id_is_the_files_own_until_the_model_changes(tmp_path, paper):
    Detector.from_model(paper.model.known_as("made elsewhere")).save(tmp_path / "m.superad", True)
    loaded = Detector.load(tmp_path / "m.superad")
    assert loaded.model.id == "made elsewhere"
    assert loaded.with_threshold(0.5).model.id not in ("made elsewhere", paper.model.id)

"""What users stored with a released superad opens whole, with the same scores and verdicts."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
from serving import station

from superad import Detector
from superad.engines.interface import ENGINE_MARGIN, disagreement
from superad.model import presets
from superad.model.file import read_model

RELEASED = Path(__file__).parent / "data/released"
FORMAT_2 = RELEASED / "format-2"
EXPECTED = json.loads((FORMAT_2 / "expected.json").read_bytes())
MODELS = ["tiled", "arranged", "paper", "cloth"]
# The stored scores are float32's. That arithmetic must give them again, and any other nearly.
MARGINS = {"float32": 1e-3, "auto": ENGINE_MARGIN}


def assert_answers(detector, name):
    margin = MARGINS[detector.runtime.precision]
    for image, expected in EXPECTED[name]["answers"].items():
        found = detector.predict(FORMAT_2 / name / f"{image}.png")
        assert (found.verdict, found.reason) == (expected["verdict"], expected["reason"]), image
        assert disagreement(found.score, expected["score"], found.threshold) < margin, image


@pytest.mark.parametrize("precision", MARGINS)
@pytest.mark.parametrize("name", MODELS)
def test_a_model_of_format_2_gives_its_scores_and_keeps_its_lessons(name, precision):
    detector = Detector.load(FORMAT_2 / f"{name}.superad", precision=precision)
    model, expected = detector.model, EXPECTED[name]
    assert (model.id, model.threshold) == (expected["id"], expected["threshold"])
    lessons = [
        [each.picture.name, each.label, each.who, each.why, each.time] for each in model.lessons
    ]
    assert lessons == expected["lessons"]
    assert_answers(detector, name)
    assert all(check.ok for check in detector.self_check())


@pytest.mark.parametrize("name", MODELS)
def test_saving_it_in_the_present_format_changes_neither_its_id_nor_its_scores(tmp_path, name):
    Detector.load(FORMAT_2 / f"{name}.superad").save(tmp_path / "m.superad")
    detector = Detector.load(tmp_path / "m.superad", precision="float32")
    assert detector.model.id == EXPECTED[name]["id"]
    assert_answers(detector, name)


def test_an_old_model_can_still_be_taught():
    detector, image = (
        Detector.load(FORMAT_2 / "arranged.superad"),
        FORMAT_2 / "arranged/missing.png",
    )
    taught = detector.teach(good=image)
    assert taught.predict(image).passed
    assert len(taught.model.lessons) == len(detector.model.lessons) + 1
    assert taught.model.id != detector.model.id


def scrambled(value):
    """With every number and switch changed."""
    if isinstance(value, msgspec.Struct):
        return type(value)(*map(scrambled, msgspec.structs.astuple(value)))
    if isinstance(value, tuple):
        return tuple(map(scrambled, value))
    changes = {bool: lambda: not value, int: lambda: value + 2, float: lambda: 0.7 * value + 0.01}
    return changes.get(type(value), lambda: value)()


def test_no_number_of_a_preset_reaches_a_saved_model(tmp_path, monkeypatch, model_file, rusty):
    before = Detector.load(model_file).predict(rusty).to_dict()
    for name, recipe in presets.PRESETS.items():
        assert scrambled(recipe) != recipe
        monkeypatch.setitem(presets.PRESETS, name, scrambled(recipe))
        monkeypatch.setattr(presets, name.upper(), scrambled(recipe))
    assert Detector.load(model_file).predict(rusty).to_dict() == before
    for name in MODELS:
        assert_answers(Detector.load(FORMAT_2 / f"{name}.superad", precision="float32"), name)


def test_a_model_of_format_1_opens_whole_and_gives_its_scores():
    detector = Detector.load(RELEASED / "format-1.superad", precision="float32")
    checks = detector.self_check()
    assert [check.ok for check in checks] == [True] * 5
    assert checks[-1].score == pytest.approx(detector.model.lessons[-1].score, rel=0.02)
    assert [lesson.picture.name for lesson in detector.model.lessons] == ["stamp", "stain"]
    assert detector.model.id == "72584011ac02f39a"  # What a station of 0.1.0 knows it by.


def test_a_station_of_schema_1_knows_its_model_and_keeps_its_history(tmp_path):
    data, expected = shutil.copytree(FORMAT_2 / "station", tmp_path / "data"), EXPECTED["station"]

    def answer(name):
        return client.inspect((FORMAT_2 / f"cloth/{name}.png").read_bytes()).json()

    def assert_kept(now, then):
        assert [{key: a[key] for key in b} for a, b in zip(now, then, strict=True)] == then

    with station(data, FORMAT_2 / "cloth.superad") as client:
        assert_kept(client.get("/api/versions").json(), expected["versions"])
        assert_kept(client.listed(), expected["inspections"])
        assert client.get(expected["inspections"][0]["overlay"]).is_success
        for name, (verdict, score) in expected["answers"].items():
            found = answer(name)
            assert found["verdict"] == verdict
            assert disagreement(found["score"], score, found["threshold"]) < ENGINE_MARGIN
        (tmp_path / "m.superad").write_bytes(client.get("/api/versions/current/file").content)
        assert [e.label for e in read_model(tmp_path / "m.superad").lessons] == ["defect", "good"]
        for _ in ("the threshold", "the good lesson"):
            assert client.post("/api/undo").is_success
        assert answer("stamp")["verdict"] == "fail"

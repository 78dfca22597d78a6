"""What users stored with a released superad opens whole, with the same scores and verdicts."""

import json
import shutil
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import pytest
from msgspec.structs import replace
from serving import station
from support import unquantised

from superad import Detector
from superad.engines.interface import ENGINE_MARGIN, LOCATED_MARGIN, disagreement
from superad.export.exporting import start_session
from superad.model import presets
from superad.model.file import read_model

RELEASED = Path(__file__).parent / "data/released"
EXPECTED = {
    version: json.loads((RELEASED / f"format-{version}/expected.json").read_bytes())
    for version in (2, 3)
}
# The stored scores are float32's. That arithmetic must give them again, and any other nearly.
MARGINS = {"float32": 1e-3, "auto": ENGINE_MARGIN}
# A mask's outline runs through a smooth map, so its area moves more than a score does.
AREA_MARGINS = {1e-3: 0.02, ENGINE_MARGIN: 0.25, LOCATED_MARGIN: 0.4}


class Stored(NamedTuple):
    """A model file that a release wrote, with some images and what that release said of them."""

    version: int
    name: str

    def __str__(self):
        return f"format-{self.version}/{self.name}"

    @property
    def file(self):
        return RELEASED / f"{self}.superad"

    @property
    def expected(self):
        return EXPECTED[self.version][self.name]

    def image(self, name):
        return RELEASED / f"{self}/{name}.png"


FORMAT_2 = [Stored(2, name) for name in ("tiled", "arranged", "paper", "cloth")]
FORMAT_3 = [Stored(3, name) for name in ("located", "tiled", "audited", "grouped", "cloth")]
LOCATED = Stored(3, "located")
AUDITED = Stored(3, "audited")


@cache
def opened(stored, precision="float32"):
    return Detector.load(stored.file, precision=precision)


def margin_of(detector):
    """Processors round 8-bit layers differently at any precision, and then locate differently."""
    return LOCATED_MARGIN if detector.model.quantisation else MARGINS[detector.runtime.precision]


def assert_answers(detector, stored, key="answers"):
    margin = margin_of(detector)
    for image, expected in stored.expected[key].items():
        found = detector.predict(stored.image(image))
        assert (found.verdict, found.reason) == (expected["verdict"], expected["reason"]), image
        assert disagreement(found.score, expected["score"], found.threshold) < margin, image
        if stored.version < 3:  # Nothing more was recorded.
            continue
        assert found.mask.sum() == pytest.approx(expected["area"], rel=AREA_MARGINS[margin]), image
        if expected["reason"] == "defect" and margin == MARGINS["float32"]:
            assert list(found.kinds) == expected["kinds"], image
            assert found.regions[0].zone == expected["zone"], image


def lessons_of(model):
    return [[x.picture.name, x.label, x.who, x.why, x.time] for x in model.lessons]


def audit_of(model):
    good = model.good_set
    return {
        "twins": [list(names) for names in good.twins],
        "suspects": [each.name for each in good.suspects if each.left_out],
        "variants": [each.name for each in good.suspects if "differs all over" in each.reason],
        "shared_marks": [
            [each.name, *each.reason.split("which are ")[1].split(", ")]
            for each in good.suspects
            if "which are " in each.reason
        ],
        "groups": list(model.groups.examples) if model.groups else [],
    }


def assert_knowledge(model, stored):
    """All that can be checked without an image."""
    expected = stored.expected
    assert (model.id, model.threshold) == (expected["id"], expected["threshold"])
    assert lessons_of(model) == expected["lessons"]
    if stored.version >= 3:
        assert audit_of(model) == expected["audit"]
        for rate, threshold in expected["thresholds_by_rate"]:
            assert model.calibrated_threshold(rate) == pytest.approx(threshold, rel=1e-5), rate


@pytest.mark.parametrize("precision", MARGINS)
@pytest.mark.parametrize("stored", FORMAT_2 + FORMAT_3, ids=str)
def test_an_old_model_gives_its_scores_and_keeps_what_it_knew(stored, precision):
    detector = opened(stored, precision)
    assert_knowledge(detector.model, stored)
    assert_answers(detector, stored)
    assert all(check.ok for check in detector.self_check())


def test_without_its_8_bit_layers_an_old_located_model_gives_its_scores_exactly():
    assert_answers(unquantised(opened(LOCATED), precision="float32"), LOCATED, "unquantised")


@pytest.mark.parametrize("stored", FORMAT_2 + FORMAT_3, ids=str)
def test_saving_it_in_the_present_format_changes_neither_its_id_nor_its_scores(tmp_path, stored):
    opened(stored).save(tmp_path / "m.superad")
    detector = Detector.load(tmp_path / "m.superad", precision="float32")
    assert_knowledge(detector.model, stored)
    assert_answers(detector, stored)


@pytest.mark.parametrize(
    ("stored", "good", "bad"),
    [
        (Stored(2, "arranged"), "missing", "swapped"),
        (LOCATED, "green", "crack"),
        (Stored(3, "tiled"), "edge", "seam"),
        (AUDITED, "missing", "swapped"),
        (Stored(3, "grouped"), "stained-panel", "stained-marble"),
        (Stored(3, "cloth"), "stamp", "hole"),
    ],
    ids=str,
)
def test_an_old_model_can_still_be_taught(tmp_path, stored, good, bad):
    detector = opened(stored)
    taught = detector.teach(good={good: stored.image(good)})
    taught = taught.teach(bad={"new": stored.image(bad)}, kind="blot")
    assert not detector.predict(stored.image(good)).passed
    assert taught.predict(stored.image(good)).passed
    assert taught.predict(stored.image(bad)).reason == "defect"
    taught.save(tmp_path / "m.superad")
    saved = read_model(tmp_path / "m.superad")
    assert lessons_of(saved)[:-2] == stored.expected["lessons"]
    assert [lesson.kinds for lesson in saved.lessons[-2:]] == [(), ("blot",)]
    assert saved.id != detector.model.id


@pytest.mark.parametrize(
    ("stored", "good", "bad"),
    [
        (LOCATED, "good", "crack"),
        (Stored(3, "tiled"), "good", "seam"),
        (AUDITED, "good", "swapped"),
        (Stored(3, "grouped"), "panel", "stained-panel"),
        (Stored(3, "cloth"), "good", "hole"),
    ],
    ids=str,
)
def test_an_old_model_can_be_given_new_zones(stored, good, bad):
    detector = opened(stored)
    height, width, _ = detector.read(stored.image(good)).shape
    zone = {"label": "all", "shape_type": "rectangle", "points": [[0, 0], [width, height]]}
    zoned = detector.with_zones({"shapes": [zone]}, stored.image(good))
    found = zoned.predict(stored.image(bad))
    assert (list(found.zones), found.regions[0].zone) == (["all"], "all")
    assert zoned.predict(stored.image(good)).passed
    assert zoned.threshold == detector.threshold


@pytest.mark.parametrize("stored", [LOCATED, Stored(3, "tiled"), Stored(2, "arranged")], ids=str)
def test_an_old_models_edits_can_be_removed_and_carried_to_a_new_fit(stored):
    old = opened(stored)
    model, count = old.model, len(old.model.lessons)
    bare = old.without_lessons(range(1, count + 1))
    assert (bare.model.lessons, bare.model.known_defects) == ((), None)
    assert len(bare.model.sources) == model.fitted_sources
    # A stand-in for a new fit on the same images.
    base = Detector(replace(bare.model, zones=None, is_typed=False), old.engine, old.runtime)
    carried = base.with_edits_of(model)
    assert sorted(lessons_of(carried.model)) == sorted(stored.expected["lessons"])
    assert all(check.ok for check in carried.self_check())
    assert carried.model.is_typed == model.is_typed
    found = old.predict(stored.image("good"))
    for then, now in zip(old.zone_outlines(found), carried.zone_outlines(found), strict=True):
        assert (then[0], then[1]) == (now[0], pytest.approx(now[1], abs=1))


def test_an_old_model_can_be_exported(tmp_path, cli):
    assert cli("export", AUDITED.file, "-o", tmp_path / "m.onnx").code == 0
    session = start_session((tmp_path / "m.onnx").read_bytes())
    detector = opened(AUDITED)
    for image, expected in AUDITED.expected["answers"].items():
        pixels = detector.read(AUDITED.image(image))
        score, fail = session.run(["score", "fail"], {"image": pixels})
        assert fail == (expected["verdict"] == "fail"), image
        if expected["reason"] in (None, "defect"):  # A faulty frame fails whatever its score.
            assert disagreement(score, expected["score"], detector.threshold) < ENGINE_MARGIN


def test_info_still_names_what_the_audit_of_an_old_model_found(cli):
    audit = AUDITED.expected["audit"]
    done = cli("info", AUDITED.file)
    names = [*audit["suspects"], *audit["variants"], *audit["shared_marks"][0]]
    assert (done.code, [name for name in names if name not in done.out]) == (0, [])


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
    for stored in FORMAT_2 + FORMAT_3:
        assert_answers(Detector.load(stored.file, precision="float32"), stored)


def test_a_model_of_format_1_opens_whole_and_gives_its_scores():
    detector = Detector.load(RELEASED / "format-1.superad", precision="float32")
    checks = detector.self_check()
    assert [check.ok for check in checks] == [True] * 5
    assert checks[-1].score == pytest.approx(detector.model.lessons[-1].score, rel=0.02)
    assert [lesson.picture.name for lesson in detector.model.lessons] == ["stamp", "stain"]
    assert detector.model.id == "72584011ac02f39a"  # What a station of 0.1.0 knows it by.


def assert_kept(now, then):
    """An answer may have gained fields since, at any depth."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_kept(now[key], value)
    elif isinstance(then, list):
        for new, old in zip(now, then, strict=True):
            assert_kept(new, old)
    else:
        assert now == then


@pytest.mark.parametrize("version", [2, 3], ids=["schema-1", "schema-2"])
def test_an_old_station_knows_its_model_and_keeps_its_history_and_draft(tmp_path, version):
    cloth = Stored(version, "cloth")
    expected = EXPECTED[version]["station"]
    data = shutil.copytree(cloth.file.with_name("station"), tmp_path / "data")

    def answer(name, **fields):
        return client.inspect(cloth.image(name).read_bytes(), **fields).json()

    with station(data, cloth.file) as client:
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
        if draft := expected.get("draft"):
            assert_kept(client.get("/api/drafts/1").json(), draft)
            live = client.post("/api/drafts/1/live", json={}).json()
            assert live["threshold"] == draft["fit"]["threshold"]
            verdicts = [answer(x, product=draft["product"])["verdict"] for x in ("good", "hole")]
            assert verdicts == ["pass", "fail"]

"""Changes to a station: who may make them, which are refused, and the log of them all."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest import mock

import pytest
from msgspec.structs import replace
from serving import held, quick_station
from support import marked, with_settings

from superad import Detector
from superad.station import logbook

OPERATOR, ENGINEER = "the-operators-token", "the-engineers-token"


@pytest.fixture
def client(kit, tmp_path):
    with quick_station(kit, tmp_path, kit.model, kit.other) as started:
        yield started


def test_an_absurd_threshold_needs_confirming_and_then_fails_the_self_check(client, kit):
    assert client.post("/api/self-check").json()["ok"]
    slip = {"value": 100 * kit.detector.threshold}
    refused = client.post("/api/threshold", json=slip)
    assert (refused.status_code, refused.json()["can_confirm"]) == (409, True)
    assert client.inspect(kit.bad()).json()["verdict"] == "fail"
    assert client.post("/api/threshold", json=slip | {"confirm": True}).is_success
    checked = client.post("/api/self-check").json()
    assert not checked["ok"]
    assert {each["label"] for each in checked["checks"] if not each["ok"]} == {"defect"}


def test_an_edit_lands_only_on_the_model_and_the_version_that_it_names(client, kit):
    seen, value = client.get("/api/models").json()[0], 0.9 * kit.detector.threshold
    edit = {"model": seen["name"], "version": seen["version"]}
    client.post("/api/models/active", json={"name": "other"})
    assert client.post("/api/threshold", json=edit | {"value": value}).is_success
    assert client.post("/api/threshold", json=edit | {"value": value / 1.1}).status_code == 409
    assert client.post("/api/undo", json=edit).status_code == 409
    thresholds = [each["threshold"] for each in client.get("/api/models").json()]
    assert thresholds == [value, kit.detector.threshold]


def test_every_change_and_refusal_is_in_a_log_that_cannot_be_altered(client, kit, tmp_path):
    fine = client.inspect(kit.good()).json()["id"]
    assert client.post(f"/api/inspections/{fine}/feedback", json={"label": "defect"}).is_error
    client.post("/api/threshold", json={"value": 0.9 * kit.detector.threshold, "who": "shift B"})
    client.post("/api/undo", json={"why": "too strict"})
    client.post("/api/models/active", json={"name": "other"})
    log = client.log()[3:]
    assert [each["action"] for each in log] == ["refusal", "threshold", "undo", "changeover"]
    assert (log[1]["who"], log[2]["why"]) == ("shift B", "too strict")
    assert log[1]["text"] in log[2]["text"]
    with closing(sqlite3.connect(tmp_path / "station.sqlite")) as db:
        for attempt in ("DELETE FROM log", "UPDATE log SET who = NULL"):
            with pytest.raises(sqlite3.IntegrityError, match="only added to"):
                db.execute(attempt)


def test_a_changeover_does_not_wait_for_a_lesson(client, kit):
    address = f"/api/inspections/{client.inspect(kit.bad()).json()['id']}/feedback"
    with ThreadPoolExecutor() as pool:
        with held(Detector, "teach") as teaching:
            lesson = pool.submit(client.post, address, json={"label": "defect"})
            assert teaching.wait(20)
            assert client.post("/api/models/active", json={"name": "other"}).is_success
            assert not lesson.done()
        assert lesson.result().json()["model"] == "flange"
    assert client.inspect(kit.good()).json()["model"] == "other"


def test_the_last_changeover_holds_although_the_clock_was_set_back(kit, tmp_path):
    with quick_station(kit, tmp_path, kit.model, kit.other) as client:
        client.post("/api/models/active", json={"name": "flange"})
        with mock.patch.object(
            logbook, "timestamp", return_value="2001-01-01T00:00:00.000000+00:00"
        ):
            client.post("/api/models/active", json={"name": "other"})
    with quick_station(kit, tmp_path, kit.model, kit.other) as client:
        assert client.get("/api/line").json()["product"] == "other"


@pytest.mark.parametrize("operator", [OPERATOR, ""], ids=["two tokens", "the engineer's alone"])
def test_only_the_engineer_changes_anything(kit, tmp_path, operator):
    tokens = {"SUPERAD_ENGINEER_TOKEN": ENGINEER} | (
        {"SUPERAD_TOKEN": operator} if operator else {}
    )
    with quick_station(kit, tmp_path, kit.model, kit.other, **tokens) as client:
        client.post("/api/session", json={"token": operator})
        edits = {
            f"inspections/{client.inspect(kit.bad()).json()['id']}/feedback": {"label": "defect"},
            "threshold": {"value": 0.9 * kit.detector.threshold},
            "undo": {},
            "models/active": {"name": "other"},
        }
        before = client.get("/api/models").json()
        for path, body in edits.items():
            assert client.post(f"/api/{path}", json=body).status_code == 403
        assert client.get("/api/models").json() == before
        for path, body in edits.items():
            headers = {"Authorization": f"Bearer {ENGINEER}"}
            assert client.post(f"/api/{path}", json=body, headers=headers).is_success
        assert [each["role"] for each in client.log()[-8:]] == ["operator"] * 4 + ["engineer"] * 4
        assert client.post("/api/session", json={"token": ENGINEER}).json()["can_edit"]
        assert client.get("/api/session").json()["role"] == "engineer"
        client.delete("/api/session")
        assert client.post("/api/undo").status_code == (401 if operator else 403)


def test_a_swapped_file_gets_the_edits_and_what_cannot_apply_is_named_until_cleared(kit, tmp_path):
    def warnings():
        return " ".join(client.get("/health").json()["warnings"])

    zone = {"label": "rim", "shape_type": "circle", "points": [(80, 80), (95, 80)]}
    kit.detector.with_zones({"shapes": [zone]}, kit.parts[0]).save(model := tmp_path / "a.superad")
    stamp = marked(kit.good(), 80, 80, 12, (30, 30, 200))
    with quick_station(kit, tmp_path / "data", model) as client:
        for image, label in ((kit.bad(), "defect"), (stamp, "good")):
            number = client.inspect(image).json()["id"]
            client.post(f"/api/inspections/{number}/feedback", json={"label": label})
        client.post("/api/threshold", json={"value": (typed := 0.9 * kit.detector.threshold)})
    untyped = replace(kit.detector.model.before_edit(0), mask_gain=1.1)
    with_settings(Detector(untyped, kit.detector.engine, kit.detector.runtime), min_area=1e6).save(
        model
    )
    for _ in ("the start", "a restart"):
        with quick_station(kit, tmp_path / "data", model) as client:
            found = client.inspect(stamp).json()
            assert (list(found["zones"]), found["threshold"]) == (["rim"], pytest.approx(typed))
            assert "(inspection 1) is left out" in warnings()
    with quick_station(kit, tmp_path / "data", model) as client:
        assert client.post("/api/left-out/clear", json={}).is_success
        assert (warnings(), client.get("/api/models").json()[0]["lessons"]) == ("", 1)


def test_the_previews_give_real_verdicts_and_say_what_a_change_contradicts(kit, tmp_path):
    with_settings(kit.detector, min_area=2500).save(model := tmp_path / "a.superad")
    images = [marked(kit.good(), 40, 36, radius) for radius in (5, 9, 30)]
    with quick_station(kit, tmp_path / "data", model) as client:
        parts = [client.inspect(each).json() for each in images]
        value = 0.9 * kit.detector.threshold
        real = sum(not each for each in Detector.load(model).predict(images, value))
        preview = client.get("/api/threshold/preview", params={"value": value}).json()
        assert preview["rejected"] == real < sum(each["score"] > value for each in parts)
        client.post("/api/inspections/3/review", json={"decision": "defect"})
        lesson = client.post("/api/inspections/3/feedback/preview", json={"label": "good"}).json()
        assert "confirmed as a defect" in lesson["doubts"][0]
        done = client.post("/api/inspections/3/feedback", json={"label": "good"})
        assert done.is_success, done.text
        preview = client.get("/api/threshold/preview", params={"value": value / 10}).json()
        assert preview["taught_good_rejected"] == ["part.png (inspection 3)"]
        assert (parts[2]["verdict"], preview["parts"], preview["rejected_now"]) == ("fail", 3, 0)

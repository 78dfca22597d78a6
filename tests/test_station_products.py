"""Products that the station keeps: import, rename, retire, refit, and their versions' files."""

import errno
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from equipment import camera_folder
from msgspec.structs import replace
from serving import quick_station
from support import marked, wait_for

from superad.imaging.drawing import encode_png
from superad.model.file import read_model
from superad.station.drafts import building
from superad.station.model_files import ModelFiles

ENGINEER = "the-engineers-token"


def import_model(client, model, name, **fields):
    content = model if isinstance(model, bytes) else model.read_bytes()
    files = {"file": ("mine.superad", content)}
    return client.post("/api/products/import", files=files, data={"name": name, **fields})


def change(client, product, **changes):
    return client.post("/api/products/change", json={"product": product, **changes})


def add_images(client, images, use="good"):
    for image in images:
        files = {"image": ("part.png", encode_png(image))}
        assert client.post("/api/drafts/1/images", files=files, data={"use": use}).is_success


def run(client, job):
    assert client.post(f"/api/drafts/1/{job}").status_code == 202
    return wait_for(lambda: (draft := client.get("/api/drafts/1").json())["job"] is None and draft)


@pytest.fixture
def fitted_at_once(kit, monkeypatch):
    """The page's test has a real fit. Here its result is the kit's model."""
    monkeypatch.setattr(building, "fit_apart", lambda _, __, output, run: kit.detector.save(output))


def test_a_station_without_a_product_passes_nothing_and_keeps_waiting_files(kit, tmp_path):
    folder = camera_folder(tmp_path / "camera", kit.bad())
    with quick_station(kit, tmp_path / "data", "--watch", folder) as client:
        assert "No product is live" in client.problem()
        for answer in (client.inspect(kit.good()), client.post("/api/trigger")):
            assert (answer.status_code, answer.json()["verdict"]) == (503, "error")
        assert "superad_healthy 0" in client.get("/metrics").text
        assert import_model(client, b"a text", "cap").json()["error"].startswith("mine.superad is")
        assert import_model(client, kit.model, "cap").is_success
        assert import_model(client, kit.model, "cap").status_code == 409
        client.post("/api/models/active", json={"name": "cap"})
        assert wait_for(lambda: client.history("product", "verdict")) == [("cap", "fail")]


def test_a_renamed_or_retired_product_keeps_its_history_across_restarts(kit, tmp_path):
    with quick_station(kit, tmp_path, kit.other) as client:
        import_model(client, kit.model, "cap 1/2")
        client.post("/api/models/active", json={"name": "cap 1/2"})
        client.inspect(kit.good())
        assert client.get("/api/status").json()["showing"] == "verdict"
        assert change(client, "other", name="mine").status_code == 409
        assert change(client, "cap 1/2", job=1).status_code == 409
        assert change(client, "cap 1/2", name="lid", job=7).is_success
        assert import_model(client, kit.model, "cap 1/2").status_code == 409
    with quick_station(kit, tmp_path, kit.other) as client:
        assert client.get("/api/status").json()["showing"] == "waiting"  # An outage ends a pass.
        assert client.get("/api/line").json()["job"] == 7
        client.inspect(kit.good())
        assert [each["product"] for each in client.listed(product="lid")] == ["lid", "cap 1/2"]
        change(client, "lid", retired=True)
    with quick_station(kit, tmp_path, kit.other) as client:
        assert client.inspect(kit.good()).status_code == 503  # No other product took its place.
        assert client.get(client.listed()[0]["overlay"]).is_success
        change(client, "lid", retired=False)
        assert client.inspect(kit.bad(), product="lid").json()["verdict"] == "fail"


def test_a_product_whose_camera_is_gone_is_a_fault_until_it_is_given_another(kit, tmp_path):
    old, new = (camera_folder(tmp_path / name, kit.bad()) for name in ("old", "new"))
    with quick_station(kit, tmp_path / "data", "--camera", old) as client:
        import_model(client, kit.model, "cap", camera=str(old))
        client.post("/api/models/active", json={"name": "cap"})
    flags = ("--camera", new, "--modbus", "127.0.0.1:0")
    with quick_station(kit, tmp_path / "data", *flags) as client:
        assert "no camera" in client.problem()
        assert client.post("/api/trigger").is_error
        change(client, "cap", cameras={"main": str(new)})
        assert client.get("/health").json() == {"ok": True, "problem": None, "warnings": []}
        client.post("/api/drafts", json={"product": "cap"})
        client.post("/api/drafts/1/camera/preview")  # A look must not use the recording up.
        assert client.trigger()["verdict"] == "fail"
        assert client.post("/api/drafts/1/camera/preview").json()["is_new"] is False


def test_a_draft_outlives_a_restart_and_a_full_disk(kit, tmp_path, fitted_at_once):
    with quick_station(kit, tmp_path) as client:
        client.post("/api/drafts", json={"product": "cap"})
        add_images(client, kit.parts[:4])
        assert "at least 5" in client.post("/api/drafts/1/fit").json()["error"]
        writer = client.started.station.history.database._writer
        writer.execute("PRAGMA max_page_count = 1")
        refused = client.post("/api/drafts/1/images", files={"image": encode_png(kit.parts[4])})
        assert (refused.status_code, "disk is full" in refused.text) == (503, True)
        writer.execute("PRAGMA max_page_count = 1000000")
        add_images(client, kit.parts[4:6])
        full = OSError(errno.ENOSPC, "No space left on device")
        with mock.patch.object(Path, "write_bytes", side_effect=full):
            assert "No space left" in run(client, "fit")["problem"]
        before = run(client, "fit")
    with quick_station(kit, tmp_path) as client:
        assert client.get("/api/drafts/1").json() == before
        add_images(client, kit.parts[6:7])
        assert client.post("/api/drafts/1/live", json={}).status_code == 409
        assert run(client, "fit")["is_fitted"]
        assert client.post("/api/drafts/1/live", json={}).is_success
        assert client.delete("/api/drafts/1").is_success
        assert not [*(tmp_path / "drafts").iterdir()]
        assert client.inspect(kit.bad()).json()["verdict"] == "fail"


def test_a_refit_shows_which_verdicts_would_change_and_can_be_undone(kit, tmp_path, fitted_at_once):
    with quick_station(kit, tmp_path, kit.model) as client:
        good, bad = (client.inspect(each).json() for each in (kit.good(), kit.bad()))
        client.post("/api/drafts", json={"product": "flange"})
        add_images(client, kit.parts[1:5])
        client.post(f"/api/inspections/{bad['id']}/review", json={"decision": "defect"})
        copies = [
            client.post("/api/drafts/1/images/copy", json={"inspection": each["id"]})
            for each in (good, bad)
        ]
        assert [each.status_code for each in copies] == [200, 409]
        run(client, "fit")
        run(client, "check")
        assert client.get("/api/drafts/1/trial").json()["changed"] == []
        looser = client.get("/api/drafts/1/trial", params={"threshold": 1.1 * bad["score"]}).json()
        assert [(c["inspection"], c["after"]["verdict"]) for c in looser["changed"]] == [
            (2, "pass")
        ]
        client.patch("/api/drafts/1", json={"threshold": (value := 0.9 * kit.detector.threshold)})
        assert client.post("/api/drafts/1/live", json={}).json()["threshold"] == value
        assert client.get("/api/drafts/1").json()["is_live"]
        assert client.post("/api/undo").json()["threshold"] == kit.detector.threshold
        assert not client.get("/api/drafts/1").json()["is_live"]


def test_a_refit_keeps_the_zones_and_the_lessons_of_the_live_model(kit, tmp_path, fitted_at_once):
    zone = {"label": "rim", "shape_type": "circle", "points": [(40, 36), (60, 36)]}
    kit.detector.with_zones({"shapes": [zone]}, kit.parts[0]).save(model := tmp_path / "a.superad")
    with quick_station(kit, tmp_path / "data", model) as client:
        client.inspect(kit.bad())
        client.post("/api/inspections/1/feedback", json={"label": "defect", "kind": "blot"})
        client.post("/api/drafts", json={"product": "a"})
        add_images(client, kit.parts[:5])
        with mock.patch("superad.detector.doubts_about", return_value=("A doubt.",)):
            assert "A doubt." in run(client, "fit")["fit"]["warnings"]
        assert client.post("/api/drafts/1/live", json={}).json()["id"] == 3
        region = client.inspect(kit.bad()).json()["regions"][0]
        assert (region["zone"], region["kind"]) == ("rim", "blot")


def test_a_refitted_file_gets_the_stations_lessons_and_can_be_taught_again(kit, tmp_path):
    def teach(number, **lesson):
        return client.post(f"/api/inspections/{number}/feedback", json=lesson)

    stamp = marked(kit.good(), 80, 80, 12, (30, 30, 200))
    square = [(22, 18), (58, 18), (58, 54), (22, 54)]
    kit.detector.save(model := tmp_path / "a.superad")
    with quick_station(kit, tmp_path / "data", model) as client:
        assert [client.inspect(x).json()["verdict"] for x in (kit.bad(), stamp)] == ["fail"] * 2
        assert teach(1, label="defect", kind="blot", outline=[square]).is_success
        assert [teach(2, label="good").status_code for _ in range(2)] == [200, 409]
    kit.detector.with_threshold(0.99 * kit.detector.threshold).save(model)
    doubting = mock.patch("superad.detector.doubts_about", return_value=("A doubt.",))
    with doubting, quick_station(kit, tmp_path / "data", model) as client:
        assert "A doubt." in client.started.station.store.notes
        assert client.inspect(stamp).json()["verdict"] == "pass"
        assert client.inspect(kit.bad()).json()["kinds"] == ["blot"]
        model.write_bytes(client.get("/api/versions/current/file").content)
        assert read_model(model).lessons[0].mask().sum() == 37 * 37
        assert teach(2, label="good").is_success
        client.post("/api/undo")
        assert client.get("/api/inspections/2").json()["feedback"] == "good"


def test_an_operator_changes_no_draft_or_product(kit, tmp_path):
    with quick_station(kit, tmp_path, kit.model, SUPERAD_ENGINEER_TOKEN=ENGINEER) as client:
        engineer = {"Authorization": f"Bearer {ENGINEER}"}
        assert client.post("/api/drafts", json={"product": "cap"}, headers=engineer).is_success
        edits = [
            (method, path.replace("{draft}", "1").replace("{image}", "1"))
            for path, methods in client.get("/openapi.json").json()["paths"].items()
            for method in methods
            if path.startswith("/api/drafts") and method != "get"
        ]
        answers = [client.request(method, path, json={}) for method, path in edits]
        answers += [import_model(client, b"x", "cap"), change(client, "flange", retired=True)]
        answers += [client.post("/api/shifts", json={"starts": ["07:00"]})]
        answers += [client.post("/api/inspections/1/feedback/preview", json={"label": "good"})]
        assert len(edits) > 10
        assert {each.status_code for each in answers} == {403}


def test_a_lesson_takes_the_room_of_what_it_adds_and_gives_the_same_model(kit, tmp_path):
    files, detector = ModelFiles(tmp_path / "models"), kit.detector
    first = file = files.write(detector.model)
    for place in (30, 80):
        detector = detector.teach(good=marked(kit.good(), place, place, 14))
        file = files.write(detector.model, file)
    assert len(detector.model.bank) > len(kit.detector.model.bank)
    detector.save(whole := tmp_path / "whole.superad")
    sizes = {path.name: path.stat().st_size for path in (tmp_path / "models").iterdir()}
    assert sum(sizes.values()) - sizes[first] < 1.2 * (whole.stat().st_size - sizes[first]) + 20_000
    joined = files.read(file)
    assert joined.id == replace(joined).id == read_model(whole).id  # A copy hashes its content.
    assert np.array_equal(joined.bank.vectors, detector.model.bank.vectors)

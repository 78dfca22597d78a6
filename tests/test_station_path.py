"""The one path from a source to a record: order, faults, and uploads that must not pass."""

import dataclasses
import mimetypes
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from serving import held, quick_station
from support import wait_for

from superad import Detector, Prediction
from superad.imaging.drawing import encode_png
from superad.station import guard
from superad.station.database import Database
from superad.station.history import History


@pytest.fixture
def client(kit, tmp_path):
    with quick_station(kit, tmp_path, kit.model, kit.other) as started:
        yield started


def test_every_field_of_an_upload_counts_or_the_request_is_refused(client, kit):
    bad, good = (("image", encode_png(each)) for each in (kit.bad(), kit.good()))
    refused = [
        client.post("/api/inspections", files=[bad, good]),
        client.post("/api/inspections", files=[("image2", bad[1]), good]),
        client.post("/api/inspections", files=[good], params={"model": "other"}),
        client.inspect(kit.good(), model=["other", "flange"]),
        client.inspect(kit.good(), model="unknown"),
        client.inspect(kit.good(), view="unknown"),
    ]
    assert {(each.status_code, each.json()["verdict"]) for each in refused} == {(422, "error")}
    assert 'refused_uploads_total{status="422"} 6' in client.get("/metrics").text
    assert client.inspect(kit.bad(), model="other").is_success
    assert client.history("model", "product", "verdict") == [("other", "other", "fail")]


def test_a_frame_that_comes_again_under_a_new_part_id_is_no_pass(kit, tmp_path):
    frozen = kit.good()
    with quick_station(kit, tmp_path, kit.model) as client:
        for part_id in ("A", "A", "B", "B"):
            client.inspect(frozen, part_id=part_id)
    with quick_station(kit, tmp_path, kit.model) as client:
        client.inspect(frozen, part_id="C")
        client.inspect(kit.good(), part_id="D")
        passed, repeated = ("pass", None), ("error", "repeated")
        assert client.history("verdict", "cause") == [passed] * 2 + [repeated] * 3 + [passed]


def test_a_part_keeps_its_place_and_its_model_while_it_waits(client, kit):
    with ThreadPoolExecutor() as pool, held(Detector, "predict") as waiting:
        pool.submit(client.inspect, kit.bad(), part_id="slow")
        assert waiting.wait(20)
        assert client.post("/api/models/active", json={"name": "other"}).is_success
        pool.submit(client.inspect, b"", part_id="quick")
        wait_for(lambda: "superad_waiting_parts 2" in client.get("/metrics").text)
        assert not client.listed()
    assert client.history("part_id", "model") == [("slow", "flange"), ("quick", "other")]


def test_a_failing_engine_and_a_run_of_errors_show_in_health_and_metrics(client, kit):
    at_first = client.get("/metrics").text
    assert 'superad_inspections_total{model="other",verdict="error"} 0' in at_first
    assert 'superad_errors_total{cause="engine"} 0' in at_first
    with mock.patch.object(Detector, "predict", side_effect=RuntimeError("device lost")):
        client.inspect(kit.good())
    assert client.history("verdict", "cause") == [("error", "engine")]
    assert "device lost" in client.problem()
    assert 'superad_errors_total{cause="engine"} 1' in client.get("/metrics").text
    client.inspect(kit.good())
    assert not client.problem()
    assert "superad_predict_seconds_count 2" in client.get("/metrics").text
    for _ in range(5):
        client.inspect(b"no image")
    assert "last 5 parts" in client.problem()
    assert "superad_healthy 0" in client.get("/metrics").text


def test_stalled_uploads_keep_no_part_out_and_time_out(client, kit, monkeypatch):
    monkeypatch.setattr(guard, "STALL_SECONDS", 0.7)
    links = [socket.create_connection(("127.0.0.1", client.base_url.port), 20) for _ in range(20)]
    for link in links:
        link.sendall(
            b"POST /api/inspections HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n"
            b"Content-Type: multipart/form-data; boundary=b\r\n\r\n--b\r\n"
        )
    assert client.inspect(kit.good()).json()["verdict"] == "pass"
    for link in links:
        with link:
            assert link.recv(12) == b"HTTP/1.1 408"
    assert 'refused_uploads_total{status="408"} 20' in client.get("/metrics").text


def test_a_query_under_way_holds_up_no_verdict(client, kit):
    database = client.started.station.history.database
    inside, release = threading.Event(), threading.Event()
    reader = database._connect()
    reader.create_function("stall", 0, lambda: inside.set() or release.wait(60))
    database._idle_readers.append(reader)
    with ThreadPoolExecutor() as pool:
        query = pool.submit(database.rows, "SELECT stall() FROM versions")
        assert inside.wait(20)
        assert client.inspect(kit.good()).json()["verdict"] == "pass"
        assert not query.done()
        release.set()


def test_a_history_that_cannot_be_written_gives_no_pass_and_is_a_fault(client, kit, tmp_path):
    client.started.station.history.database._writer.execute("PRAGMA busy_timeout = 10")
    other = sqlite3.connect(tmp_path / "station.sqlite")
    other.execute("BEGIN IMMEDIATE")
    answer = client.inspect(kit.good())
    assert (answer.status_code, answer.json()["verdict"]) == (503, "error")
    assert "locked" in client.problem()
    other.close()
    assert client.inspect(kit.good()).json()["verdict"] == "pass"
    assert not client.problem()


def test_a_pass_that_the_disk_makes_late_is_an_error_for_good(kit, tmp_path):
    with quick_station(kit, tmp_path, kit.model, "--deadline-ms", 500) as client:
        with held(History, "add"):
            answer = client.inspect(kit.good())
        assert (answer.status_code, answer.json()["verdict"]) == (503, "error")
        assert wait_for(lambda: client.history("verdict", "cause")) == [("error", "deadline")]


def test_a_kill_before_a_late_pass_is_overruled_leaves_no_pass(kit, tmp_path, cli):
    with quick_station(kit, tmp_path / "data", kit.model, "--deadline-ms", 700) as client:
        assert client.inspect(kit.good()).json()["verdict"] == "pass"
        assert cli("backup", tmp_path / "data", "-o", tmp_path / "in time").code == 0
        with held(History, "overrule") as overruling:
            with held(History, "add"):
                assert client.inspect(kit.good()).status_code == 503
            assert overruling.wait(20)
            # This copy is what a kill at this moment would leave.
            assert cli("backup", tmp_path / "data", "-o", tmp_path / "killed").code == 0
    for name, late in (("in time", []), ("killed", [("error", "interrupted")])):
        with quick_station(kit, tmp_path / name, kit.model) as client:
            assert client.history("verdict", "cause") == [("pass", None), *late]


def test_fields_and_reasons_of_a_later_release_break_no_record(client, kit):
    def to_dict(self, real=Prediction.to_dict):
        plain = real(self) | {"reason": "new", "pose": {"x": 1, "y": 2, "degrees": 3}, "more": 4}
        return plain | {
            "regions": [
                dataclasses.asdict(self.regions[0]) | {"kind": "rust", "zone": "rim", "more": 5}
            ]
        }

    with mock.patch.object(Prediction, "to_dict", to_dict):
        client.inspect(kit.bad())
    (part,) = client.listed()
    assert (part["reason"], part["pose"]["degrees"], part["more"]) == ("new", 3, 4)
    assert [part["regions"][0][key] for key in ("kind", "zone", "more")] == ["rust", "rim", 5]


def test_scripts_are_scripts_whatever_the_system_calls_them(kit, tmp_path):
    mimetypes.add_type("text/plain", ".js")
    with quick_station(kit, tmp_path, kit.model) as client:
        assert client.get("/static/main.js").headers["content-type"].startswith("text/javascript")


def test_the_page_works_behind_a_proxy_that_replaces_the_host(kit, tmp_path):
    token = "a-long-enough-token"
    with quick_station(kit, tmp_path, kit.model, "--token", token) as client:
        for site, status in (("same-origin", 200), ("same-site", 403), ("cross-site", 403)):
            headers = {"Origin": "https://station.example", "Sec-Fetch-Site": site}
            answer = client.post("/api/session", json={"token": token}, headers=headers)
            assert answer.status_code == status


def test_a_verdict_is_synced_as_sqlite_says(tmp_path):
    database = Database(tmp_path / "station.sqlite")
    with database.transaction() as db:
        modes = [
            db.execute(f"PRAGMA {each}").fetchone()[0] for each in ("synchronous", "fullfsync")
        ]
    database.close()
    assert modes == [2, 1]

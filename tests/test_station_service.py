"""A station as a service: its stop, its data folder, its backup and its unit."""

import os
import shutil
import signal
import socket
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest
from equipment import camera_folder, missing, program
from serving import quick_station, station
from support import wait_for

from superad import ModelFileError, OutputError
from superad.station import history

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(sys.platform != "linux", reason="It speaks to systemd.")
def test_sigterm_leaves_one_whole_file_and_no_litter(kit, tmp_path, monkeypatch):
    data, temporary, model = tmp_path / "data", tmp_path / "tmp", tmp_path / "whole.superad"
    kit.detector.save(model, embed_weights=True)
    for litter in (temporary, data / "models", data / ".superad-temporary/superad-weights"):
        litter.mkdir(parents=True)
    (data / "models/.0123456789ab.part").touch()
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        systemd.settimeout(20)
        with station(data, model, TMPDIR=temporary, NOTIFY_SOCKET="notify") as client:
            client.inspect(kit.bad())
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            client.process.send_signal(signal.SIGTERM)
            assert client.process.wait(60) == 0
    assert {each.name for each in data.iterdir()} - {".lock"} == {"station.sqlite", "models"}
    assert [each.suffix for each in (data / "models").iterdir()] == [".superad"]
    assert not [*temporary.iterdir()]
    with closing(sqlite3.connect(data / "station.sqlite")) as db:
        assert db.execute("SELECT verdict FROM inspections").fetchall() == [("fail",)]
        assert db.execute("SELECT action FROM log").fetchall()[-1] == ("stop",)


def test_a_damaged_data_folder_is_refused_with_the_way_out(kit, tmp_path):
    def start(model=kit.model):
        with quick_station(kit, tmp_path / "data", model) as client:
            return len(client.listed())

    with quick_station(kit, tmp_path / "data", kit.model) as client:
        number = client.inspect(kit.bad()).json()["id"]
        client.post(f"/api/inspections/{number}/feedback", json={"label": "defect"})
    shutil.rmtree(tmp_path / "data/models")
    with pytest.raises(ModelFileError, match=r"from a backup.*under another name"):
        start()
    assert start(kit.other) == 1
    (tmp_path / "data/station.sqlite").write_bytes(b"")
    with pytest.raises(OutputError, match=r"missing or empty.*another --data"):
        start()


def test_a_data_folder_on_a_network_share_is_refused(kit, tmp_path, cli, monkeypatch):
    share = SimpleNamespace(mountpoint=str(tmp_path.resolve()), fstype="cifs", opts="rw")
    mounts = [*psutil.disk_partitions(True), share]
    monkeypatch.setattr(psutil, "disk_partitions", lambda _: mounts)
    done = cli("serve", kit.model, "--data", tmp_path / "data", "--port", 0)
    assert (done.code, "network share" in done.err) == (2, True)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems sync in other ways.")
def test_the_folder_is_synced_once_a_model_has_its_name(kit, tmp_path):
    synced = []

    def fsync(descriptor, real=os.fsync):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            synced.extend(os.listdir(descriptor))
        real(descriptor)

    with mock.patch("os.fsync", fsync), quick_station(kit, tmp_path, kit.model):
        assert any(name.endswith(".superad") for name in synced)


def test_a_backup_of_a_running_station_is_a_station(kit, tmp_path, cli):
    with quick_station(kit, tmp_path / "data", kit.model) as client:
        part = client.inspect(kit.bad()).json()
        client.post(f"/api/inspections/{part['id']}/feedback", json={"label": "defect"})
        assert cli("backup", tmp_path / "data", "-o", tmp_path / "copy").code == 0
        asked = ("/api/inspections", "/api/versions", part["original"])
        expected = [client.get(each).content for each in asked]
    assert cli("backup", tmp_path / "data", "-o", tmp_path / "copy").code == 2
    assert cli("backup", tmp_path / "nothing", "-o", tmp_path / "new").code == 2
    shutil.rmtree(tmp_path / "data")
    with quick_station(kit, tmp_path / "copy", kit.model) as client:
        assert [client.get(each).content for each in asked] == expected
        assert client.post("/api/undo").is_success


def test_old_parts_are_forgotten_but_not_their_lessons_or_the_log(kit, tmp_path):
    with quick_station(kit, tmp_path, kit.model) as client:
        with mock.patch.object(
            history, "timestamp", return_value="2001-01-01T00:00:00.000000+00:00"
        ):
            old, taught = (client.inspect(kit.bad()).json() for _ in range(2))
        client.post(f"/api/inspections/{taught['id']}/feedback", json={"label": "defect"})
        new, log = client.inspect(kit.good()).json(), client.log()
    with quick_station(kit, tmp_path, kit.model, "--keep-days", 30) as client:
        wait_for(lambda: client.history("id") == [(taught["id"],), (new["id"],)], 20)
        assert [client.get(each["mask"]).status_code for each in (old, taught)] == [404, 200]
        assert client.log()[: len(log)] == log


def test_the_unit_passes_systemds_own_check(tmp_path):
    unit = (ROOT / "examples/superad.service").read_text("utf-8")
    # The check wants the program to exist.
    (tmp_path / "superad.service").write_text(
        unit.replace("/opt/superad/bin/superad", sys.executable), "utf-8"
    )
    command = [program("systemd-analyze"), "verify", tmp_path / "superad.service"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert (done.returncode, "superad.service" in done.stderr) == (0, False), done.stderr


def test_sqlite_3_34_takes_every_statement(kit, tmp_path, monkeypatch):
    old = os.environ.get("OLD_SQLITE") or missing("SQLite 3.34, and name its program in OLD_SQLITE")
    assert subprocess.check_output([old, "--version"]).startswith(b"3.34")
    statements = []

    def connect(*arguments, real=sqlite3.connect, **options):
        (connection := real(*arguments, **options)).set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect)
    camera = camera_folder(tmp_path / "camera", kit.bad())
    flags = ("--camera", camera, "--watch", camera, "--keep-days", 1)
    with quick_station(kit, tmp_path / "data", kit.model, *flags) as client:
        client.trigger()
        wait_for(lambda: len([each for each in client.listed(review=True) if each["mask"]]) == 2)
        assert client.post("/api/inspections/1/feedback", json={"label": "defect"}).is_success
        assert client.post("/api/undo").is_success
        assert client.post("/api/inspections/dismiss", json={"up_to": 1}).is_success
        sums = (
            "yield?since=2001-01-01T00:00Z&until=2001-01-01T01:00Z",
            "defects?search=1",
            "status",
        )
        assert all(client.get(f"/api/{each}").is_success for each in sums)
        assert client.log()
    script = ";\n".join([*statements, "SELECT 'parts', count(*) FROM inspections;"]).encode()
    done = subprocess.run([old, "-bail"], input=script, capture_output=True)
    assert (done.stderr, done.stdout.splitlines()[-1]) == (b"", b"parts|2")

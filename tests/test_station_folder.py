"""The watched folder: every frame gets a record, in order, from the model of its time."""

import os
import sys
import time
from unittest import mock

import pytest
from serving import held, quick_station
from support import save, wait_for

from superad import Detector
from superad.imaging.drawing import encode_png
from superad.station.watching import listing, notices, watcher


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "camera").mkdir()
    return tmp_path / "camera"


@pytest.fixture(params=["local disk", "network share"])
def client(request, kit, tmp_path, folder, monkeypatch):
    monkeypatch.setattr(watcher, "SETTLE_SECONDS", 0.4)
    monkeypatch.setattr(watcher, "GIVE_UP_SECONDS_IN_A_QUEUE", 0.6)
    if request.param == "network share":  # It sends no notices.
        monkeypatch.setattr(notices.Notices, "listen", lambda self: None)
    with quick_station(kit, tmp_path / "data", kit.model, kit.other, "--watch", folder) as started:
        yield started


def records(client, count, *fields):
    wait_for(lambda: len(client.listed()) >= count, 30)
    return client.history(*fields)


def test_each_frame_that_overwrites_one_file_gets_a_record(client, kit, folder):
    with held(Detector, "predict"):  # However slow the inspection is.
        for image in (kit.bad(), kit.bad(), kit.bad(), kit.good()):
            (folder / "latest.png").write_bytes(encode_png(image))
            time.sleep(0.4)
    assert records(client, 4, "verdict") == [("fail",)] * 3 + [("pass",)]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux reports each write.")
@pytest.mark.parametrize("client", ["local disk"], indirect=True)
def test_a_frame_that_was_overwritten_unread_is_an_error(client, kit, folder):
    frames = [encode_png(each) for each in (kit.bad(), kit.bad(), kit.good())]
    with held(watcher.Watcher, "_look") as blind:
        assert blind.wait(20)
        for frame in frames:
            (folder / "latest.png").write_bytes(frame)
            time.sleep(0.05)
    assert records(client, 3, "verdict", "cause") == [("error", "missed")] * 2 + [("pass", None)]


def test_a_broken_file_keeps_its_place_and_waiting_files_keep_their_model(client, kit, folder):
    (folder / "z.png").write_bytes(encode_png(kit.good())[:900])
    time.sleep(0.02)
    save(folder / "new folder/y.png", kit.bad())
    client.post("/api/models/active", json={"name": "other"})
    save(folder / "x.png", kit.good())
    assert records(client, 3, "image", "verdict", "model") == [
        ("z.png", "error", "flange"),
        ("new folder/y.png", "fail", "flange"),
        ("x.png", "pass", "other"),
    ]


def test_a_file_that_is_moved_is_not_inspected_again_but_a_copy_is(kit, tmp_path, folder):
    arguments = (kit, tmp_path / "data", kit.model, "--watch", folder)
    (folder / "done").mkdir()
    with quick_station(*arguments) as client:
        for name in ("a.png", "b.png"):
            save(folder / "draft.tmp", kit.bad(), format="png").rename(folder / name)
        records(client, 2)
        (folder / "a.png").rename(folder / "done/a.png")
        (folder / "copy.png").write_bytes((folder / "b.png").read_bytes())
        records(client, 3)
    (folder / "b.png").rename(folder / "done/renamed while down.png")
    with quick_station(*arguments) as client:
        save(folder / "last.png", kit.good())
        wait_for(lambda: client.listed(verdict="pass"))
        assert client.history("image") == [("a.png",), ("b.png",), ("copy.png",), ("last.png",)]


def test_a_file_that_is_reserved_first_and_then_filled_is_one_part(client, kit, folder, tmp_path):
    content = save(tmp_path / "whole.bmp", kit.good()).read_bytes()
    with (folder / "part.bmp").open("wb", buffering=0) as file:
        file.truncate(len(content))
        for start in range(0, len(content), 13_000):
            file.write(content[start : start + 13_000])
            time.sleep(0.12)
    assert records(client, 1, "verdict") == [("pass",)]


def test_old_files_add_nothing_to_the_work_of_finding_a_new_one(folder):
    for number in range(5000):
        (folder / f"{number}.png").touch()
    files = listing.Listing(str(folder))
    assert len(files.changes([], False)) == 5000
    time.sleep(0.02)
    (folder / "new.png").touch()
    with mock.patch("os.stat", wraps=os.stat) as stat:
        assert [*files.changes([], False)] == [str(folder / "new.png")]
    assert stat.call_count < 500
    (folder / "17.png").write_bytes(b"again")
    assert [path for _ in range(45) for path in files.changes([], False)] == [
        str(folder / "17.png")
    ]

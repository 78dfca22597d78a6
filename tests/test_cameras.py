"""Cameras give a frame from after the trigger, or an error and a fault."""

import io
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import cv2
import numpy as np
import pytest
from equipment import IpCamera, camera_folder
from PIL import Image
from serving import quick_station
from support import wait_for

from superad.line.cameras import camera, stream


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(camera, "RETRY_SECONDS", 0.1)


def test_a_folder_gives_its_frames_in_order_of_name_and_none_twice(kit, tmp_path):
    folder = camera_folder(tmp_path / "camera", kit.good(), kit.bad())
    (folder / "10.png").write_bytes((folder / "1.png").read_bytes()[:900])
    with quick_station(kit, tmp_path / "data", kit.model, "--camera", folder) as client:
        client.trigger()
        folder.rename(tmp_path / "away")
        wait_for(lambda: "is gone" in client.problem(), 20)
        client.trigger()
        (tmp_path / "away").rename(folder)
        wait_for(lambda: not client.problem(), 20)
        for _ in range(3):
            client.trigger()
        assert client.history("image", "verdict", "cause") == [
            ("1.png", "pass", None),
            ("", "error", "camera"),
            ("2.png", "fail", None),
            ("10.png", "error", "unreadable"),
            ("", "error", "camera"),
        ]
        assert "no further image" in client.problem()


def test_a_video_gives_its_next_frame_as_rgb_even_after_a_restart(kit, tmp_path):
    frames, path = (kit.bad(), kit.good()), tmp_path / "parts.avi"
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 10, (112, 112))
    for frame in frames:
        video.write(frame[..., ::-1])
    video.release()
    with quick_station(kit, tmp_path / "data", kit.model, "--camera", path) as client:
        assert client.trigger()["verdict"] == "fail"
    with quick_station(kit, tmp_path / "data", kit.model, "--camera", path) as client:
        assert [client.trigger()["verdict"] for _ in range(2)] == ["pass", "error"]
        stored = client.get(wait_for(lambda: client.listed()[-1]["original"], 20)).content
    assert np.array_equal(Image.open(io.BytesIO(stored)), frames[0])


@pytest.mark.skipif(sys.platform == "win32", reason="It stops the server with a signal.")
def test_an_rtsp_camera_never_passes_the_part_before_and_comes_back(kit, tmp_path, capfd, caplog):
    source = IpCamera(tmp_path, kit.good)
    with quick_station(kit, tmp_path / "data", kit.model, "--camera", source.url) as client:
        assert (client.trigger()["cause"], "cannot be opened" in client.problem()) == (
            "camera",
            True,
        )
        with source.running() as server, ThreadPoolExecutor() as pool:
            wait_for(lambda: not client.problem(), 40)
            client.post("/api/drafts", json={"product": "flange"})
            with mock.patch("superad.station.triggers.IDLE_SECONDS", 0):
                assert client.post("/api/drafts/1/camera/preview").json()["is_new"]
            assert client.trigger()["verdict"] == "pass"
            # While the line runs, a set-up asks for no frame of its own.
            assert not client.post("/api/drafts/1/camera/preview").json()["is_new"]
            # The network holds up frames of the good part, and delivers them after the trigger.
            server.send_signal(signal.SIGSTOP)
            time.sleep(0.3)
            source.scene = kit.bad
            answer = pool.submit(client.trigger)
            time.sleep(0.8)
            server.send_signal(signal.SIGCONT)
            assert answer.result()["verdict"] == "fail"
        wait_for(client.problem, 20)
        assert client.trigger()["verdict"] == "error"
        pages = (
            "/health",
            "/metrics",
            "/api/line",
            "/api/log",
            "/api/products",
            "/api/inspections",
        )
        shown = [client.get(each).text for each in pages]
    stored = (tmp_path / "data/station.sqlite").read_bytes().decode("latin-1")
    assert source.PASSWORD not in "".join([*shown, stored, *capfd.readouterr(), caplog.text])


class Webcam:
    """OpenCV's capture as a USB driver makes it: frames without stamps, some of them buffered."""

    def __init__(self, scene):
        self.scene, self.buffered, self.size = scene, [scene(), scene()], {}

    def grab(self):
        time.sleep(0.02)
        self.frame, *self.buffered = *self.buffered, self.scene()
        return True

    def retrieve(self):
        return True, self.frame[..., ::-1].copy()

    def get(self, name):
        return self.size.get(name, 0)

    def set(self, name, value):
        self.size[name] = value

    isOpened = release = lambda self: True


def test_a_usb_camera_is_drained_of_the_part_before(kit, tmp_path, monkeypatch):
    webcam = Webcam(kit.good)
    monkeypatch.setattr(stream, "open_capture", lambda number, *_: {3: webcam}[number])
    with quick_station(kit, tmp_path, kit.model, "--camera", 3) as client:
        assert client.trigger()["verdict"] == "pass"
        webcam.scene = kit.bad
        assert client.trigger()["verdict"] == "fail"


def test_a_stream_whose_clock_runs_slow_is_not_taken_for_a_backlog():
    clock = stream.FrameClock()
    lags = [now - clock.due(0.9999 * now, now) for now in np.arange(0, 3600, 0.5)]
    assert max(lags) < 0.001
    assert clock.due(0.9999 * 3600, 3602) == pytest.approx(3600, abs=0.01)

"""GenICam cameras, on the virtual one in the genicam package. No other producer is loaded.

The virtual camera has no trigger, and neither Bayer nor 12 bits. `Triggered` adds those to it.
"""

import queue
import time
from pathlib import Path
from types import SimpleNamespace

import genicam
import numpy as np
import pytest
from equipment import Plc
from harvesters.util.pfnc import Dictionary
from serving import quick_station
from support import wait_for

from superad import Detector
from superad.line.cameras import camera, gentl, stream
from superad.line.cameras.pixels import frame_of
from superad.line.frames import CameraError

VIRTUAL = {"GENICAM_GENTL64_PATH": str(Path(genicam.__file__).parent)}


@pytest.fixture(autouse=True)
def _only_the_virtual_camera(monkeypatch):
    monkeypatch.setenv(*next(iter(VIRTUAL.items())))
    monkeypatch.setattr(camera, "RETRY_SECONDS", 0.1)
    assert [each.name for each in gentl.producers()] == ["viky.cti"]


def line(kit, folder, *cameras, head=""):
    text = "".join(
        f'[[cameras]]\nname = "{number}"\nsource = "genicam:{number}"\n{settings}\n'
        for number, settings in enumerate(cameras)
    )
    text += '[[products]]\nname = "ball"\njob = 1\n' + "".join(
        f"[[products.views]]\nname = '{number}'\ncamera = '{number}'\nmodel = '{kit.model}'\n"
        for number in range(len(cameras))
    )
    (folder / "line.toml").write_text(f"{head}\n{text}", "utf-8")
    return quick_station(kit, folder / "data", "--line", folder / "line.toml", **VIRTUAL)


def test_the_cameras_are_listed_when_asked(cli, monkeypatch):
    monkeypatch.setattr(stream, "USB_NUMBERS", ())
    assert "--camera genicam:2" in cli("cameras").out
    monkeypatch.setenv("GENICAM_GENTL64_PATH", "")
    assert "Install the camera vendor's" in cli("cameras").out


def test_one_camera_reconnects_while_the_other_goes_on(kit, tmp_path, monkeypatch):
    frames, acquirers = [], []

    def predict(self, frame, real=Detector.predict):
        frames.append(frame)
        return real(self, kit.good())

    def connect(serial, real=gentl.connect):
        acquirers.append((serial, acquirer := real(serial)))
        return acquirer

    monkeypatch.setattr(Detector, "predict", predict)
    monkeypatch.setattr(gentl, "connect", connect)
    with line(kit, tmp_path, "", 'features = { PixelFormat = "Mono8" }') as client:
        assert client.trigger()["verdict"] == "pass"
        assert {each.shape for each in frames} == {(400, 400, 3), (400, 400, 1)}
        lost = dict(acquirers)["1"]
        lost.try_fetch = lambda timeout: 1 / 0
        assert [each["cause"] for each in client.trigger()["views"]] == [None, "camera"]
        wait_for(lambda: not client.problem(), 20)
        assert client.trigger()["verdict"] == "pass"
    assert sorted(serial for serial, _ in acquirers) == ["0", "1", "1"]


def test_a_setting_that_the_camera_lacks_is_named(kit, tmp_path):
    wrong = ('trigger = "Line0"', 'features = { PixelFormat = "Mono12" }', "", "")
    with line(kit, tmp_path, *wrong) as client:
        for words in ("no feature TriggerSource", "It offers RGBa8, Mono8", "These were: 0, 1, 2"):
            assert words in client.problem()


class Triggered:
    """An acquirer that exposes `scene` at each trigger, as 12-bit RGB."""

    def __init__(self, real, scene):
        self.scene, self.frames, self.count, self.destroy = scene, queue.Queue(), 0, real.destroy
        nodes = {name: SimpleNamespace(value=None) for name in ("TriggerMode", "TriggerSource")}
        nodes["TriggerSoftware"] = SimpleNamespace(execute=self.expose)
        for name in ("PixelFormat", "AcquisitionMode", "Width"):
            nodes[name] = getattr(real.remote_device.node_map, name)
        self.remote_device = SimpleNamespace(node_map=SimpleNamespace(**nodes))

    def start(self):
        assert self.remote_device.node_map.TriggerMode.value == "On"

    def expose(self, scene=None):
        if (pixels := (scene or self.scene)()) is None:
            return
        self.count += 1
        image = SimpleNamespace(data_format="RGB12", height=112, width=112)
        image.data = np.round(np.ravel(pixels) * (4095 / 255)).astype(np.uint16)
        module, payload = SimpleNamespace(frame_id=self.count), SimpleNamespace(components=[image])
        buffer = SimpleNamespace(module=module, payload=payload, queue=lambda: image.data.fill(0))
        self.frames.put(buffer if len(pixels) else None)  # harvesters drops an incomplete frame.

    def try_fetch(self, timeout):
        try:
            return self.frames.get(timeout=timeout + 0.001)
        except queue.Empty:
            return None


@pytest.fixture
def devices(kit, monkeypatch):
    connected = {}

    def connect(serial, real=gentl.connect):
        gentl._in_use.discard(acquirer := real(serial))
        gentl._in_use.add(device := Triggered(acquirer, kit.bad))
        connected[serial] = device
        return device

    monkeypatch.setattr(gentl, "connect", connect)
    return connected


def test_a_software_trigger_takes_no_frame_from_before_it(kit, tmp_path, devices):
    with line(kit, tmp_path, "", head="deadline_ms = 700") as client:
        device = devices["0"]
        assert device.remote_device.node_map.TriggerSource.value == "Software"
        device.expose(kit.good)
        assert client.trigger()["verdict"] == "fail"
        device.scene = tuple
        assert (client.trigger()["cause"], "incomplete" in client.problem()) == ("camera", True)
        device.scene = kit.good
        assert (client.trigger()["verdict"], client.problem()) == ("pass", "")
        device.scene = lambda: None
        assert client.trigger()["cause"] == "camera"
        wait_for(lambda: devices["0"] is not device, 20)
        assert "in time" in client.problem()


def test_frames_of_the_cameras_own_line_are_never_mixed_between_parts(kit, tmp_path, devices):
    def pulse(*scenes):
        count = len(client.listed())
        for device, scene in zip((devices["0"], devices["1"]), scenes, strict=True):
            device.expose(scene or (lambda: None))
        wait_for(lambda: len(client.listed()) > count, 20)

    settings = 'trigger = "Line1"'
    with line(kit, tmp_path, settings, settings, head='modbus.listen = "127.0.0.1:0"') as client:
        plc = Plc(client)
        pulse(kit.good, kit.good)
        assert {"valid", "pass"} <= plc.bits()
        pulse(None, kit.good)  # One camera misses its pulse.
        pulse(kit.bad, kit.good)
        devices["0"].count += 1  # A frame is lost on its way.
        pulse(kit.good, kit.good)
        plc.write(0, 5)
        time.sleep(0.3)  # A part that the PLC has announced may take its time.
        pulse(kit.good, kit.good)
        assert plc.result(5) == (1, 0)
        verdicts = [("camera", each) for each in ("pass", "error", "fail", "error")]
        assert client.history("source", "verdict") == [*verdicts, ("plc", "pass")]


@pytest.mark.parametrize("mosaic", ["RG", "GR", "GB", "BG"])
def test_bayer_and_packed_formats_give_the_true_colours(mosaic):
    colour = {"R": 4000, "G": 2001, "B": 302}
    cell = [
        colour[each] for each in {"RG": "RGGB", "GR": "GRBG", "GB": "GBRG", "BG": "BGGR"}[mosaic]
    ]
    first, second = np.tile(np.reshape(cell, (2, 2)), (4, 4)).reshape(-1, 2).T
    packed = np.stack([first & 255, first >> 8 | (second & 15) << 4, second >> 4], 1).astype(
        np.uint8
    )
    name = f"Bayer{mosaic}12p"
    frame = frame_of("camera", name, Dictionary.get_proxy(name).expand(packed.ravel()), 8, 8)
    assert (frame.bits, frame.read()[4, 4].tolist()) == (12, [4000, 2001, 302])


def test_padded_rows_are_cut_and_unknown_formats_are_refused():
    rows = np.arange(12, dtype=np.uint8)
    assert frame_of("camera", "Mono8", rows, 3, 3).read()[:, 0, 0].tolist() == [0, 4, 8]
    with pytest.raises(CameraError, match="YUV422_8 is not read"):
        frame_of("camera", "YUV422_8", rows, 3, 2)

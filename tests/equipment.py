"""Other people's programs as a station's peers, all on loopback: a PLC, a broker, an IP camera."""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from support import save, wait_for


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    return path or missing(name)


def missing(what):
    """.ci/run installs everything, so there a skipped test is a failed one."""
    (pytest.fail if os.environ.get("SUPERAD_CI") else pytest.skip)(f"Install {what}.")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def camera_folder(folder, *images):
    """Adds frames after those that are there."""
    folder.mkdir(exist_ok=True)
    for image in images:
        save(folder / f"{len([*folder.iterdir()]) + 1}.png", image)
    return folder


@contextmanager
def listening(command, port, **options):
    def answers():
        assert process.poll() is None, f"{command[0]} has ended."
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **quiet, **options) as process:
        try:
            wait_for(answers, 20)
            yield process
        finally:
            process.terminate()


class Plc:
    """mbpoll, which shares no code with the station. Register numbers are those of the manual."""

    COIL, DISCRETE, INPUT, HOLDING = "0", "1", "3", "4"

    def __init__(self, client):
        self._port = client.get("/api/line").json()["plc"]["address"].split(":")[1]

    def ask(self, table, address, *options, values=()):
        command = [program("mbpoll"), "-1", "-0", "-p", self._port, "-t", table, "-r", str(address)]
        command += [*options, "127.0.0.1", *map(str, values)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=20)

    def write(self, address, *values, table=HOLDING):
        done = self.ask(table, address, values=values)
        assert done.returncode == 0, done.stderr

    def read(self, address=0, count=32, table=INPUT):
        done = self.ask(table, address, "-c", str(count))
        assert done.returncode == 0, done.stderr
        return [int(each) for each in re.findall(r"^\[\d+\]:\s+(\d+)", done.stdout, re.MULTILINE)]

    def bits(self):
        names = [
            "online",
            "ready",
            "busy",
            "fault",
            "overrun",
            "valid",
            "pass",
            "fail",
            "error",
            "seen",
        ]
        status = self.read(0, 1)[0]
        return {name for place, name in enumerate(names) if status >> place & 1}

    def result(self, number):
        """The verdict and the reason, once they are those of this trigger."""
        inputs = wait_for(lambda: (now := self.read())[1] == number and now, 20)
        return inputs[2], inputs[5]

    def inspect(self, number):
        self.write(0, number)
        return self.result(number)


class Broker:
    """mosquitto. It keeps its subscribers' messages over a restart."""

    def __init__(self, folder, *settings):
        self.port, self._file = free_port(), folder / "mosquitto.conf"
        self._command = [program("mosquitto"), "-c", self._file]
        lines = [f"listener {self.port} 127.0.0.1", *(settings or ["allow_anonymous true"])]
        # Started by root, it would become a user who cannot read the test's folder.
        lines += ["user root", "persistence true", f"persistence_location {folder}/"]
        self._file.write_text("\n".join(lines), "utf-8")

    def running(self):
        return listening(self._command, self.port)

    @contextmanager
    def subscriber(self, name="reader", prepare=lambda client: None):
        """Yields the messages by topic. It also gets those that came while it was away."""
        from paho.mqtt.client import CallbackAPIVersion, Client

        messages, subscribed = {"results": [], "status": []}, threading.Event()
        client = Client(CallbackAPIVersion.VERSION2, name, clean_session=False)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _, __, message: messages[message.topic.split("/")[-1]].append(
            json.loads(message.payload) | {"topic": message.topic, "retained": message.retain}
        )
        prepare(client)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        try:
            assert subscribed.wait(20)
            yield messages
        finally:
            client.disconnect()
            client.loop_stop()


class IpCamera:
    """mediamtx as the RTSP server, fed by ffmpeg with whatever `scene` gives at the moment."""

    FPS, PASSWORD = 10, "s3cret-word"

    def __init__(self, folder, scene):
        self.scene, self._folder, self._port = scene, folder, free_port()
        self._programs = program("mediamtx"), program("ffmpeg")
        self.url = f"rtsp://line:{self.PASSWORD}@127.0.0.1:{self._port}/camera"
        rights = [{"action": "publish"}, {"action": "read"}]
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self._port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [{"user": "line", "pass": self.PASSWORD, "permissions": rights}],
            "paths": {"camera": {}},
        }
        (folder / "mediamtx.yml").write_text(json.dumps(settings), "utf-8")

    @contextmanager
    def running(self):
        """Yields the server's process."""
        mediamtx, ffmpeg = self._programs
        height, width = self.scene().shape[:2]
        feed = f"-loglevel quiet -probesize 32 -f rawvideo -pix_fmt rgb24 -s {width}x{height}"
        feed += f" -r {self.FPS} -i - -c:v libx264 -preset ultrafast -tune zerolatency -crf 4 -g 2"
        feed += f" -pix_fmt yuv444p -f rtsp -rtsp_transport tcp {self.url}"
        with (
            listening([mediamtx, "mediamtx.yml"], self._port, cwd=self._folder) as server,
            subprocess.Popen([ffmpeg, *feed.split()], stdin=subprocess.PIPE, bufsize=0) as encoder,
        ):
            thread = threading.Thread(target=self._film, args=(encoder,))
            thread.start()
            try:
                yield server
            finally:
                encoder.kill()
                thread.join()

    def _film(self, encoder):
        due = time.monotonic()
        with suppress(OSError):
            while encoder.poll() is None:
                encoder.stdin.write(self.scene().tobytes())
                due += 1 / self.FPS
                time.sleep(max(0, due - time.monotonic()))

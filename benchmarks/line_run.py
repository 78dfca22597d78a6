"""A line that goes wrong on purpose, on loopback, and then the time from trigger to verdict.

The run has a changeover, a lesson, a camera that drops out, a restart of the broker and a kill -9.
It ends with an error if a part was lost, doubled or mixed up. It needs mosquitto.

Usage: python benchmarks/line_run.py [TRIGGERS]
"""

import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
from common import seconds
from paho.mqtt.client import CallbackAPIVersion, Client
from stations import Product, station

from superad.demo import line
from superad.line.registers import Input

TRIGGERS = int(sys.argv[1]) if sys.argv[1:] else 2000
LESSON, CHANGEOVER, BROKER_DOWN, BROKER_UP, KILL, DROP_OUT, PLUG_IN = (
    round(share * TRIGGERS) for share in (0.05, 0.1, 0.2, 0.3, 0.25, 0.6, 0.61)
)
TIMED = 200


@contextmanager
def broker(port):
    settings = (
        f"listener {port} 127.0.0.1\nallow_anonymous true\nuser root\nmax_queued_messages 0\n"
    )
    (home / "broker.conf").write_text(f"{settings}persistence true\npersistence_location {home}/\n")
    with subprocess.Popen(
        ["mosquitto", "-c", home / "broker.conf"], stderr=subprocess.DEVNULL
    ) as p:
        try:
            time.sleep(0.5)
            yield
        finally:
            p.terminate()


class Line:
    def __init__(self, stack, port):
        self._url, self._stack = f"mqtt://127.0.0.1:{port}", stack.enter_context(ExitStack())
        self.start()

    def start(self):
        self._stack.close()
        started = station(home / "data", "--line", home / "line.toml", "--mqtt", self._url)
        self.process, self.client = self._stack.enter_context(started)
        address = self.client.get("/api/line").json()["plc"]["address"]
        self.plc = self._stack.enter_context(closing(line.SimulatedPlc(address, 0.002)))

    def present(self, number, job, spoiled_view=None):
        for view, camera in enumerate(line.CAMERAS[: 3 - job]):
            if (folder := home / "cameras" / camera).exists():
                line.show_part(folder, str(number), products[job].frame(view == spoiled_view))

    def inspect(self, number):
        assert self.plc.trigger(number, str(number))
        return self.plc.result(number, 10)[0]

    def teach(self):
        reject = self.client.get("/api/inspections?verdict=fail").json()["items"][-1]
        address = f"/api/inspections/{reject['id']}/feedback"
        return self.client.post(address, json={"label": "defect"}).raise_for_status()

    def records(self):
        page = {"items": [], "next_before": 2**62}
        while page["next_before"]:
            wanted = {"limit": 1000, "before": page["next_before"]}
            yield from (page := self.client.get("/api/inspections", params=wanted).json())["items"]


def run(station, first_broker, port, stack):
    """The PLC's verdict for each trigger, the numbers of spoiled parts, and memory in MB."""
    random, job, told, spoiled, memory = np.random.default_rng(1), 1, {}, set(), {}
    camera, pool = home / "cameras/above", stack.enter_context(ThreadPoolExecutor(1))
    for number in range(1, TRIGGERS + 1):
        if number == LESSON:
            lesson = pool.submit(station.teach)
        if number == CHANGEOVER:
            station.plc.choose(job := 2)
        if number == BROKER_DOWN:
            first_broker.close()
        if number == BROKER_UP:
            stack.enter_context(broker(port))
        if number == DROP_OUT:
            camera.rename(home / "away")
        if number == PLUG_IN:
            assert station.client.get("/health").status_code == 503
            (home / "away").rename(camera)
            station.plc.wait_until_ready(10)
        view = int(random.integers(3 - job)) if random.random() < 0.2 else None
        spoiled |= set() if view is None else {number}
        station.present(number, job, view)
        if number == KILL:
            lesson.result()
            assert station.plc.trigger(number, str(number))
            station.process.kill()
            station.start()
            assert station.plc.read()[Input.JOB] == job
        told[number] = station.inspect(number)
        if number > KILL and number % (TRIGGERS // 8) == 0:
            memory[number] = psutil.Process(station.process.pid).memory_info().rss // 10**6
    return told, spoiled, memory


def check(records, told, spoiled):
    assert sorted(each["trigger"] for each in records) == [*told], "A part is lost or doubled."
    for part in records:
        number = part["trigger"]
        assert part["verdict"] == told[number], f"The PLC was told otherwise about {number}."
        assert {view["image"] for view in part["views"]} <= {f"{number}.png", ""}, number
        assert part["verdict"] in ("error", "fail" if number in spoiled else "pass"), number
    print("Records:", Counter((each["verdict"], each["cause"]) for each in records))


def time_verdicts(station):
    """Against the station's own time for that predict, and against the library's, in turns."""

    def spent_predicting():
        metrics = station.client.get("/metrics").text
        return float(re.search(r"superad_predict_seconds_sum (\S+)", metrics)[1])

    ways = {"Modbus": station.inspect, "HTTP": lambda _: station.client.post("/api/trigger")}
    times, detector = {way: [] for way in ways}, products[2].detector
    for number, way in zip(range(TRIGGERS + 1, TRIGGERS + TIMED + 1), cycle(ways)):
        station.present(number, 2)
        before, served = spent_predicting(), seconds(ways[way], number)
        time.sleep(0.03)  # The station stores its pictures.
        direct = seconds(detector.predict, home / f"cameras/above/{number}.png")
        times[way].append((served, spent_predicting() - before, direct))
    for way, rows in times.items():
        served, own, direct = 1000 * np.array(rows).T
        print(f"Trigger to verdict by {way}: median {np.median(served):.1f} ms")
        for name, base in (("the station's predict", own), ("the library's predict", direct)):
            middle, high = np.quantile(served - base, (0.5, 0.95))
            print(f"  more than {name}: median {middle:.1f} ms, 95% {high:.1f} ms")


with ExitStack() as stack:
    home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    products = {1: Product("steel", home), 2: Product("brass", home)}
    (home / "line.toml").write_text(line.PLAN, "utf-8")
    for name in line.CAMERAS:
        (home / "cameras" / name).mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    first_broker = stack.enter_context(ExitStack())
    first_broker.enter_context(broker(port))
    published, reader = [], Client(CallbackAPIVersion.VERSION2, "reader", clean_session=False)
    reader.on_message = lambda _, __, message: published.append(json.loads(message.payload)["id"])
    reader.reconnect_delay_set(1, 1)
    reader.connect("127.0.0.1", port)
    reader.subscribe("superad/results", qos=1)
    reader.loop_start()
    running = Line(stack, port)
    told, spoiled, memory = run(running, first_broker, port, stack)
    check(records := [*running.records()], told, spoiled)
    print("MB by trigger, after the kill:", memory)
    time_verdicts(running)
    time.sleep(2)
    reader.loop_stop()
    assert [*dict.fromkeys(published)][:TRIGGERS] == sorted(each["id"] for each in records)
    print(f"The broker got every result in order, {len(published) - len(set(published))} twice.")

"""Real stations on free loopback ports: in a child process, or on a thread of this one."""

import os
import re
import subprocess
import threading
from contextlib import contextmanager
from itertools import count
from unittest import mock

import httpx
import numpy as np
from support import SUPERAD, marked

from superad import Detector
from superad.cli import run
from superad.demo.flange import Flange
from superad.imaging.drawing import encode_png
from superad.station import equipment, server

# With these, a station would reach this machine's own service manager, broker or cameras.
_OUTSIDE = ("NOTIFY_SOCKET", "SUPERAD_MQTT", "GENICAM_GENTL64_PATH")
_OUTSIDE += ("SUPERAD_TOKEN", "SUPERAD_ENGINEER_TOKEN")


class Kit:
    """A model of 112-pixel flanges, with a threshold halfway between its good and bad frames."""

    def __init__(self, folder):
        drawn = [Flange(np.random.default_rng(seed), 112).photograph() for seed in range(8)]
        fitted, self._image, self._seeds = Detector.fit(drawn, short_side=112), drawn[0], count()
        self.parts = drawn
        scores = [fitted.predict(image).score for image in (self.good(), self.bad())]
        assert scores[1] > 2 * scores[0]
        self.detector = fitted.with_threshold(sum(scores) / 2)
        self.model, self.other = folder / "flange.superad", folder / "other.superad"
        for path in (self.model, self.other):
            self.detector.save(path)

    def good(self):
        """Like a camera's frames, no two are equal."""
        noise = np.random.default_rng(next(self._seeds)).integers(0, 2, self._image.shape, np.uint8)
        return self._image ^ noise

    def bad(self):
        return marked(self.good(), 40, 36, 16)


class Client(httpx.Client):
    def inspect(self, image, name="part.png", **fields):
        content = image if isinstance(image, bytes) else encode_png(image)
        return self.post("/api/inspections", files={"image": (name, content)}, data=fields)

    def trigger(self, **fields):
        return self.post("/api/trigger", json=fields).json()

    def listed(self, **filters):
        return self.get("/api/inspections", params=filters).json()["items"]

    def history(self, *fields):
        """The oldest part first."""
        return [tuple(part[each] for each in fields) for part in self.listed(limit=1000)][::-1]

    def problem(self):
        answer = self.get("/health")
        assert (answer.status_code == 503) == bool(answer.json()["problem"])
        return answer.json()["problem"] or ""

    def log(self):
        return self.get("/api/log").json()[::-1]


def environment(**changes):
    kept = {name: value for name, value in os.environ.items() if name not in _OUTSIDE}
    return kept | {name: str(value) for name, value in changes.items()}


@contextmanager
def station(data, *arguments, **variables):
    """It ends by being killed, so whatever a later station finds has survived that."""
    command = [*SUPERAD, "serve", *map(str, arguments), "--data", data, "--port", "0"]
    options = {"stdout": subprocess.PIPE, "encoding": "utf-8", "env": environment(**variables)}
    with subprocess.Popen(command, **options) as process:
        try:
            address = next(m[0] for line in process.stdout if (m := re.search(r"http\S+", line)))
            with Client(base_url=address, timeout=120, trust_env=False) as client:
                client.process = process
                yield client
        finally:
            process.kill()


@contextmanager
def quick_station(kit, data, *arguments, **variables):
    """The same flags and the same server, but in this process and on the kit's loaded network."""

    def on_the_kits_engine(model, **_):
        return Detector(model, kit.detector.engine, kit.detector.runtime)

    with (
        mock.patch.dict(os.environ, environment(**variables), clear=True),
        mock.patch.object(Detector, "from_model", on_the_kits_engine),
        mock.patch.object(equipment, "_LAST_READ_SECONDS", 0),
    ):
        with mock.patch.object(server, "run_station") as asked:
            assert run(["serve", *map(str, arguments), "--data", str(data), "--port", "0"]) == 0
        with (
            server.running(*asked.call_args.args[:2]) as started,
            started.serving_in_background(),
            Client(base_url=started.address, timeout=60, trust_env=False, verify=False) as client,
        ):
            client.started = started
            yield client


@contextmanager
def held(owner, method):
    """Calls wait until the block ends. The event that it yields is set once one does."""
    real, entered, released = getattr(owner, method), threading.Event(), threading.Event()

    def waiting(*arguments, **options):
        entered.set()
        released.wait(60)
        return real(*arguments, **options)

    with mock.patch.object(owner, method, waiting):
        try:
            yield entered
        finally:
            released.set()

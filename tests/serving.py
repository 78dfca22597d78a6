"""A real station in a child process, on a free loopback port."""

import re
import subprocess
from contextlib import contextmanager

import httpx
from support import SUPERAD

from superad.imaging.drawing import encode_png


class Client(httpx.Client):
    def inspect(self, image, name="part.png", **fields):
        content = image if isinstance(image, bytes) else encode_png(image)
        return self.post("/api/inspections", files={"image": (name, content)}, data=fields)

    def listed(self, **filters):
        return self.get("/api/inspections", params=filters).json()["items"]


@contextmanager
def station(data, *arguments):
    """It ends by being killed, so whatever a later station finds has survived that."""
    command = [*SUPERAD, "serve", *map(str, arguments), "--data", data, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            address = next(m[0] for line in process.stdout if (m := re.search(r"http\S+", line)))
            with Client(base_url=address, timeout=120, trust_env=False) as client:
                client.pid = process.pid
                yield client
        finally:
            process.kill()

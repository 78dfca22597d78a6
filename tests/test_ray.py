"""predict on a real local Ray instance."""

import ipaddress
import os
import shutil
import subprocess
from contextlib import suppress

import psutil
from support import SUPERAD, results, wait_for

# Loaded into every Python process of the cluster: it refuses, and notes, any way off this machine.
LOOPBACK_ONLY = """
import os, sys
def guard(event, arguments):
    address = {"socket.connect": arguments[1:], "socket.getaddrinfo": [arguments]}.get(event)
    here = ("127.0.0.1", "::1", "localhost", None)
    if address and isinstance(address[0], tuple) and address[0][0] not in here:
        with open(os.environ["ATTEMPTS"], "a") as file:
            print(event, address[0][0], file=file)
        raise OSError("Loopback only.")
sys.addaudithook(lambda event, arguments: event[:7] == "socket." and guard(event, arguments))
"""


def test_ray_gives_the_local_results_even_if_a_worker_is_killed(tmp_path, cli, model_file, parts):
    images, out = shutil.copytree(parts / "test", tmp_path / "in"), tmp_path / "ray"
    shutil.copytree(parts / "train", images / "more")
    (images / "broken.png").write_bytes(b"text")
    (tmp_path / "sitecustomize.py").write_text(LOOPBACK_ONLY, "utf-8")
    search_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": search_path, "ATTEMPTS": str(tmp_path / "attempts")}
    command = [*SUPERAD, "predict", model_file, images, "-o", out, "--ray", "local"]
    with subprocess.Popen(command, env=environment) as driver:
        wait_for(lambda: (out / "results.jsonl").exists() and results(out), 180)
        listening, workers = set(), []
        for child in psutil.Process(driver.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                listening |= {c.laddr.ip for c in child.net_connections() if c.status == "LISTEN"}
                workers += [child] * ("Inspector" in " ".join(child.cmdline()))
        workers[0].kill()
        assert len(results(out)) < 30
        assert driver.wait(240) == 1  # For the broken file.
    assert cli("predict", model_file, images, "-o", tmp_path / "local").code == 1
    assert results(out) == results(tmp_path / "local")
    assert (out / "ranking.html").read_bytes() == (tmp_path / "local/ranking.html").read_bytes()
    for line in results(out):
        for picture in filter(None, (line["mask"], line["overlay"])):
            assert (out / picture).read_bytes() == (tmp_path / "local" / picture).read_bytes()
    assert listening
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)
    assert not (tmp_path / "attempts").exists(), (tmp_path / "attempts").read_text("utf-8")

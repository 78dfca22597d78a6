"""Nothing leaves the machine, and a machine with no network can be served."""

import os
import shutil
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from support import python

# Every attempt is refused before it reaches the system, and noted, even in a forked child.
NO_NETWORK = """
import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        os.write(1, f"NETWORK {event} {arguments}\\n".encode())
        raise OSError("There is no network.")
sys.addaudithook(refuse)
"""
RUN = f"""{NO_NETWORK}
from superad.cli import run
codes = [run(command.split("|")) for command in sys.argv[1:]]
print("telemetry", "openvino_telemetry" in sys.modules, "torch", "torch" in sys.modules)
sys.exit(max(codes))
"""


def environment(**changes):
    """Without anything that would make a library keep quiet of its own accord."""
    quieting = ("CI", "TF_BUILD", "JENKINS_URL", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY")
    quieting += ("ORT_DISABLE_TELEMETRY",)
    kept = {name: value for name, value in os.environ.items() if name not in quieting}
    return kept | {name: str(value) for name, value in changes.items()}


def empty_cache(tmp_path, **changes):
    return environment(HF_HOME=tmp_path / "hf", HF_HUB_CACHE=tmp_path / "hf", **changes)


def test_no_command_opens_a_connection_once_the_weights_are_there(tmp_path, parts, detector):
    model, home = tmp_path / "m.superad", tmp_path / "home"
    home.mkdir()
    done = python(
        RUN,
        f"fit|{parts / 'test/good'}|-o|{model}|--short-side|112",
        f"predict|{model}|{parts / 'test/rust'}|-o|{tmp_path / 'out'}",
        f"evaluate|{model}|{parts}|-o|{tmp_path / 'report'}",
        f"teach|{model}|--good|{parts / 'train/good/000.png'}|-o|{model}",
        f"info|{model}",
        f"export|{model}|-o|{tmp_path / 'm.onnx'}",
        env=environment(HOME=home, HF_HUB_CACHE=detector.engine.backbone.folder.parents[2]),
    )
    assert done.returncode == 0, done.stderr
    assert "NETWORK" not in done.stdout
    assert "telemetry False torch False" in done.stdout
    assert not list(home.iterdir())  # No consent file or client id of any library.


def test_with_no_network_the_error_says_how_to_bring_the_weights(
    tmp_path, model_file, parts, detector
):
    command = f"predict|{model_file}|{parts / 'test/rust'}|-o|{tmp_path / 'out'}"
    impatient = "import time; time.sleep = lambda _: None"  # The hub's client waits between tries.
    failed = python(impatient + RUN, command, env=empty_cache(tmp_path))
    assert "NETWORK" in failed.stdout  # So the guard of these tests does see attempts.
    assert failed.returncode == 2
    assert "FOLDER/dinov2-small/ and set SUPERAD_WEIGHTS=FOLDER" in failed.stderr
    assert "Traceback" not in failed.stderr
    shutil.copytree(detector.engine.backbone.folder, tmp_path / "brought/dinov2-small")
    done = python(RUN, command, env=empty_cache(tmp_path, SUPERAD_WEIGHTS=tmp_path / "brought"))
    assert (done.returncode, "NETWORK" in done.stdout) == (0, False)


def test_a_gated_download_says_to_set_the_token(tmp_path):
    class GatedHub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), GatedHub) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{hub.server_port}"
        failed = python(
            "from superad.engines.backbones import find_backbone; find_backbone('some/gated')",
            env=empty_cache(tmp_path, HF_ENDPOINT=address, NO_PROXY="*", no_proxy="*"),
        )
        hub.shutdown()
    assert "Ask for access at https://huggingface.co/some/gated, and set HF_TOKEN" in failed.stderr


def test_a_model_with_embedded_weights_works_with_an_empty_cache(tmp_path, detector, parts):
    model, taught = tmp_path / "whole.superad", tmp_path / "taught.superad"
    detector.save(model, embed_weights=True)
    done = python(
        RUN,
        f"teach|{model}|--bad|{parts / 'test/rust'}|-o|{taught}",
        f"predict|{taught}|{parts / 'test/rust'}|-o|{tmp_path / 'out'}",
        env=empty_cache(tmp_path),
    )
    assert "0 pass, 1 fail, 0 error" in done.stdout, done.stderr
    assert "NETWORK" not in done.stdout

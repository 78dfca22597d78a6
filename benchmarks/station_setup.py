"""How long a product's set-up takes, through the requests that the page makes, with no option set.

Usage: python benchmarks/station_setup.py CATEGORY

CATEGORY holds train/good, test/good and test/bad. It collects 50 good images, draws one zone, and
checks ten good and ten defective parts. A person's own time is not in the figure.
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil
from stations import station

category, draft = Path(sys.argv[1]), "/api/drafts/1"


def add(folder, count, use):
    for path in sorted((category / folder).iterdir())[:count]:
        files = {"image": (path.name, path.read_bytes())}
        client.post(f"{draft}/images", files=files, data={"use": use}).raise_for_status()


def run(job):
    client.post(f"{draft}/{job}").raise_for_status()
    while (state := client.get(draft).json())["job"]:
        time.sleep(0.4)
    assert not state["problem"], state["problem"]


def draw():
    image = client.get(draft).json()["images"][0]
    corners = client.get(f"{draft}/images/{image['id']}/outlines").json()["part"]
    centre = [
        sum(each) / len(each) for each in zip(*corners or [(0, 0), image["size"]], strict=True)
    ]
    rim = [centre[0] + min(image["size"]) / 8, centre[1]]
    zone = {"name": "middle", "shape": "circle", "points": [centre, rim]}
    client.patch(draft, json={"zones": [zone], "zone_image": image["id"]}).raise_for_status()
    run("fit")


def check():
    add("test/good", 10, "test_good")
    add("test/bad", 10, "test_defect")
    run("check")
    return client.get(f"{draft}/trial").json()


steps = {
    "Collect": lambda: add("train/good", 50, "good"),
    "Fit": lambda: run("fit"),
    "Draw": draw,
    "Check": check,
    "Go live": lambda: client.post(f"{draft}/live", json={}).raise_for_status(),
}
with tempfile.TemporaryDirectory() as data, station(data) as (process, client):
    client.post("/api/drafts", json={"product": category.name}).raise_for_status()
    first, results = time.perf_counter(), {}
    for name, step in steps.items():
        started = time.perf_counter()
        results[name] = step()
        print(f"{name}: {time.perf_counter() - started:.1f} s")
    used = sum(psutil.Process(process.pid).cpu_times()[:4])
    print(f"In all: {time.perf_counter() - first:.0f} s, with {used:.0f} s of processor time")
    for share in ("defects_caught", "good_rejected"):
        print(f"{share}: {results['Check'][share]['count']} of {results['Check'][share]['total']}")

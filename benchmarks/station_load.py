"""The station under load on loopback: 8 clients, 1,000 requests, and a lesson in the middle.

Usage: python benchmarks/station_load.py MODEL IMAGES
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import psutil
from common import seconds

from superad import Detector
from superad.imaging.finding import find_images

CLIENTS, REQUESTS = 8, 1000
model, files = sys.argv[1], find_images([Path(sys.argv[2])]).images
detector, memory = Detector.load(model), []


def post(number):
    path = files[number % len(files)]
    return client.post(
        "/api/inspections", files={"image": path.read_bytes()}, data={"part_id": number}
    )


def request(number):
    answer = post(number)
    if number == REQUESTS // 2:
        rejects = client.get("/api/inspections", params={"verdict": "fail"}).json()["items"]
        client.post(
            f"/api/inspections/{rejects[0]['id']}/feedback", json={"label": "good"}
        ).raise_for_status()
    if number % 100 == 99:
        memory.append(psutil.Process(server.pid).memory_info().rss // 10**6)
    return answer.status_code, answer.json()


with tempfile.TemporaryDirectory() as data:
    command = [sys.executable, "-m", "superad", "serve", model, "--port", "0", "--data", data]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            address = next(m[0] for line in server.stdout if (m := re.search(r"http\S+", line)))
            client = httpx.Client(base_url=address, timeout=300, trust_env=False)
            with ThreadPoolExecutor(CLIENTS) as pool:
                answers = list(pool.map(request, range(REQUESTS)))
            stored = client.get("/api/inspections", params={"limit": 1000}).json()["items"]
            pairs = [
                (seconds(post, n), seconds(detector.predict, files[n % len(files)]))
                for n in range(40)
            ]
        finally:
            server.terminate()
judged = [body for status, body in answers if status == 200]
lost = {body["id"] for body in judged} - {body["id"] for body in stored}
served, direct = np.median(pairs, axis=0)
print("Answers:", Counter((status, body["verdict"]) for status, body in answers))
print("Model versions:", Counter(body["model_version"] for body in judged), "Lost:", len(lost))
print("MB after each 100:", memory)
print(f"One client: {served:.3f} s against {direct:.3f} s, {served / direct - 1:+.1%}")

"""Whether a station slows down with a million parts in its history and 50,000 watched files.

Usage: python benchmarks/station_age.py
"""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
from common import seconds
from stations import Product, station

from superad.imaging.drawing import encode_png
from superad.station.database import Database
from superad.station.history import add_watched
from superad.station.watching.arrivals import key_of
from superad.station.watching.listing import state_of

ROWS, FILES = 1_000_000, 50_000
QUERIES = {
    "All parts": "inspections",
    "Verdict, model and time": "inspections?verdict=fail&model=steel&since=2001-01-01T00:00:00Z",
    "A piece of an id": "inspections?search=54321",
    "A kind and a product": "inspections?kind=rust&product=steel&since=2001-01-01T00:00:00Z",
    "The first day": "inspections?until=2001-01-02T00:00:00Z",
    "The review queue": "inspections?review=true",
    "The yield of every shift": "yield?by=shift&since=2001-01-01T00:00:00Z&until=2001-03-01T00:00Z",
    "Defects by kind and place": "defects",
    "The live screen": "status",
}
# A part every five seconds. One in twenty is a reject, and none of those has been reviewed.
COPIES = """
WITH RECURSIVE n(id) AS (SELECT 1000 UNION ALL SELECT id + 1 FROM n LIMIT ?)
INSERT INTO inspections
SELECT n.id, strftime('%Y-%m-%dT%H:%M:%S.000000+00:00', '2001-01-01', (5 * n.id) || ' seconds'),
    'LINE4-' || n.id, product, source, NULL, iif(n.id % 20, 'pass', 'fail'), n.id % 20 = 0, NULL,
    iif(n.id % 20, '', char(10) || 'rust' || char(10)), models, images
FROM n, (SELECT * FROM inspections LIMIT 1)
"""
THEIR_VIEWS = """
INSERT INTO views SELECT part.id, part.id, name, image, model, model_version, part.verdict, reason,
    cause, score, threshold, brightness, sharpness, details, waiting, NULL, NULL, NULL, NULL
FROM inspections AS part, (SELECT * FROM views LIMIT 1) AS first WHERE part.id >= 1000
"""


def ask(query):
    return seconds(lambda: client.get(f"/api/{query}").raise_for_status())


def upload():
    image = encode_png(product.frame())
    return seconds(client.post, "/api/inspections", files={"image": image})


def watched():
    def count():
        metrics = client.get("/metrics").text.splitlines()
        return next(each for each in metrics if each.startswith("superad_inspection_seconds_count"))

    before, started = count(), time.perf_counter()
    (folder / f"new {time.time_ns()}.png").write_bytes(encode_png(product.frame()))
    while count() == before:
        time.sleep(0.03)
    return time.perf_counter() - started


def show(title, times):
    print(f"{title}: median {1000 * np.median(times):.0f} ms, longest {1000 * max(times):.0f} ms")


def grow_old():
    with closing(Database(home / "data/station.sqlite")) as database, database.transaction() as db:
        db.execute(COPIES, (ROWS,))
        db.execute(THEIR_VIEWS)
        for path in (str(folder / f"{number}.png") for number in range(FILES)):
            Path(path).touch()
            add_watched(db, key_of(path, state_of(os.stat(path))), None)


with tempfile.TemporaryDirectory() as temporary:
    (folder := (home := Path(temporary)) / "camera").mkdir()
    product = Product("steel", home)
    for age in ("New", "Old"):
        if age == "Old":
            grow_old()
        with station(home / "data", product.model, "--watch", folder) as (_, client):
            show(f"{age} station, an upload", [upload() for _ in range(30)])
            show(f"{age} station, a watched file", [watched() for _ in range(10)])
            if age == "Old":
                for title, query in QUERIES.items():
                    show(title, [ask(query) for _ in range(3)])
                times = []
                with ThreadPoolExecutor(1) as pool:
                    while len(times) < 30:
                        searching = pool.submit(ask, QUERIES["A piece of an id"])
                        while not searching.done():
                            times.append(upload())
                show("An upload during a search", times)

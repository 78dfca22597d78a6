"""Write the files in released/format-2, as superad 0.1.0 stores them.

It needs that release's code, so run it from a checkout of commit 8929cd2:

    PYTHONPATH=CHECKOUT/src:CHECKOUT/tests python tests/data/freeze_format_2.py FOLDER

The banks are made tiny to keep the files small. The scores are those of float32 arithmetic.
"""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from serving import station
from superad.fitting import bank_building
from support import marked, save, weave

from superad import Detector

FOLDER, EXACT = Path(sys.argv[1]), {"precision": "float32"}
COLOURS = ((200, 60, 50), (60, 160, 70), (60, 80, 200), (220, 200, 60))
bank_building.BANK_ENTRIES, bank_building.RELIT_ENTRIES = 130, 30


def strip(seed):
    return weave(seed, 42, 1120) // 8 * 8


def tray(seed, order=(0, 1, 2, 3)):
    """Four pieces in a fixture. None leaves a place empty."""
    image = (weave(seed, 126, 126) // 16 + 110).astype(np.uint8)
    for place, piece in enumerate(order):
        if piece is not None:
            x, y = 34 + 58 * (place % 2), 34 + 58 * (place // 2)
            cv2.drawMarker(image, (x, y), COLOURS[piece], piece, 34, 6)
    return image


def freeze(name, detector, images):
    detector.save(path := FOLDER / f"{name}.superad")
    loaded, answers = Detector.load(path, **EXACT), {}
    for label, image in images.items():
        found = loaded.predict(save(FOLDER / name / f"{label}.png", image))
        answers[label] = {"score": found.score, "verdict": found.verdict, "reason": found.reason}
    lessons = [[e.picture.name, e.label, e.who, e.why, e.time] for e in loaded.model.lessons]
    known = {"id": loaded.model.id, "threshold": loaded.threshold, "lessons": lessons}
    return known | {"answers": answers}


tiled = Detector.fit(map(strip, range(7)), short_side=42, roi=np.arange(10)[None] < 9, **EXACT)
assert len(tiled.model.geometry.layout((42, 1120)).starts(1)) == 2
strips = {"good": strip(20), "seam": marked(strip(21), 560, 21), "edge": marked(strip(22), 0, 0)}

arranged = Detector.fit(map(tray, range(10)), short_side=126, **EXACT)
assert arranged.model.scoring.arrangement
arranged = arranged.teach(
    good={"stamp": marked(tray(30), 63, 63, 7, (20, 60, 200))},
    bad={"swapped": tray(31, (1, 0, 2, 3))},
    who="night shift",
    why="Prüfung",
)
trays = {
    "good": tray(20),
    "stamp": marked(tray(30), 63, 63, 7, (20, 60, 200)),
    "swapped": tray(22, (0, 1, 3, 2)),
    "missing": tray(23, (0, None, 2, 3)),
    "empty": tray(24, ()),
    "dark": tray(25) // 4,
    "glaring": cv2.convertScaleAbs(tray(26), alpha=2.2),
    "blurred": cv2.GaussianBlur(tray(27), (0, 0), 4),
}

options = {"recipe": "paper", "backbone": "small", "short_side": 210, "references": 1}
paper = Detector.fit(map(tray, range(4)), **options, **EXACT)
papers = {name: trays[name] for name in ("good", "missing", "dark")}
papers["larger"] = cv2.resize(trays["stamp"], (200, 160))

expected = {
    "tiled": freeze("tiled", tiled, strips),
    "arranged": freeze("arranged", arranged, trays),
    "paper": freeze("paper", paper, papers),
}

bank_building.BANK_ENTRIES, bank_building.RELIT_ENTRIES = 30, 10
cloth = Detector.fit([weave(seed, 56, 56) for seed in range(7)], short_side=56, **EXACT)
parts = {
    "good": weave(20, 56, 56),
    "stamp": marked(weave(21, 56, 56), 28, 28, 6, (20, 60, 200)),
    "hole": cv2.rectangle(weave(22, 56, 56), (4, 30), (40, 50), (0, 0, 0), -1),
}
expected["cloth"] = freeze("cloth", cloth, parts)
with station(FOLDER / "station", FOLDER / "cloth.superad", "--precision", "float32") as client:
    ids = {name: client.inspect(image, part_id=name).json()["id"] for name, image in parts.items()}
    client.inspect(b"no image", "broken.png")
    for name, label in (("hole", "defect"), ("stamp", "good")):
        lesson = {"label": label, "who": "day shift"}
        client.post(f"/api/inspections/{ids[name]}/feedback", json=lesson).raise_for_status()
    for factor in (1.1, 1.2):
        client.post("/api/threshold", json={"value": factor * cloth.threshold}).raise_for_status()
    client.post("/api/undo").raise_for_status()
    answers = {name: client.inspect(image).json() for name, image in parts.items()}
    expected["station"] = {
        "answers": {name: [each["verdict"], each["score"]] for name, each in answers.items()},
        "versions": client.get("/api/versions").json(),
        "inspections": client.listed(),
    }
with closing(sqlite3.connect(FOLDER / "station/station.sqlite")) as database:
    database.execute("VACUUM")  # Closing it folds the write-ahead log into the file.
(FOLDER / "station/.lock").unlink(missing_ok=True)
(FOLDER / "expected.json").write_text(json.dumps(expected, indent=1), "utf-8")

"""Every inspection that the station has answered, and the pictures that it has room for."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from superad.station.database import Database, timestamp
from superad.station.pictures import Pictures
from superad.station.schemas import Filter, Inspection, InspectionPage, Label

# A pass that scores above this share of the threshold is shown for review.
NEAR_MISS = 0.9
# When the budget is spent, ordinary passes go first, but the latest parts stay on the screen.
ORDINARY, TO_REVIEW, TAUGHT = range(3)
LATEST_KEPT = 20

_SELECT = """
SELECT inspections.*, pictures.inspection IS NOT NULL AS pictured,
    length(pictures.why) IS NOT NULL AS explained
FROM inspections LEFT JOIN pictures ON pictures.inspection = inspections.id
"""


@dataclass(frozen=True)
class Entry:
    """An inspection that is about to be recorded."""

    image: str
    part_id: str | None
    watched: str | None
    """The identity of a file from the watched folder."""
    model: str
    model_version: int
    result: dict[str, Any]
    brightness: float | None = None
    sharpness: float | None = None
    pictures: Pictures | None = None


class History:
    def __init__(self, database: Database, budget: int) -> None:
        self._database, self._budget = database, budget
        self._stored: int = database.rows("SELECT total(bytes) FROM pictures")[0][0]

    def add(self, entry: Entry) -> Inspection:
        """It is on the disk when this returns."""
        details = dict(entry.result)
        row = {key: details.pop(key) for key in ("verdict", "reason", "score", "threshold")}
        review = row["verdict"] != "error" and (
            row["verdict"] == "fail" or row["score"] > NEAR_MISS * row["threshold"]
        )
        row |= {k: v for k, v in vars(entry).items() if k not in ("result", "pictures")}
        row |= {"time": timestamp(), "details": json.dumps(details), "review": review}
        with self._database.transaction() as db:
            names, marks = ", ".join(row), ", ".join(f":{name}" for name in row)
            number = db.execute(
                f"INSERT INTO inspections ({names}) VALUES ({marks})", row
            ).lastrowid
            assert number is not None
            if entry.pictures:
                self._keep(db, number, entry.pictures, TO_REVIEW if review else ORDINARY)
        return self._inspections("WHERE id = ?", number)[0]

    def get(self, number: int) -> Inspection | None:
        return next(iter(self._inspections("WHERE id = ?", number)), None)

    def page(self, wanted: Filter, limit: int) -> InspectionPage:
        where, values = _conditions(wanted.model_copy(update={"before": None}))
        total = self._database.rows(f"SELECT count(*) FROM inspections {where}", *values)[0][0]
        items = self._newest(wanted, limit + 1)
        last = items[limit - 1].id if len(items) > limit else None
        return InspectionPage(items=items[:limit], total=total, next_before=last)

    def every(self, wanted: Filter) -> Iterator[Inspection]:
        while items := self._newest(wanted, 1000):
            yield from items
            wanted = wanted.model_copy(update={"before": items[-1].id})

    def recent(self, model: str, count: int) -> list[sqlite3.Row]:
        """The latest parts that were judged, the oldest first."""
        query = "SELECT * FROM inspections WHERE model = ? AND verdict != 'error' ORDER BY id DESC"
        return self._database.rows(f"{query} LIMIT ?", model, count)[::-1]

    def pictures(self, number: int) -> Pictures | None:
        query = "SELECT original, heat, mask, why FROM pictures WHERE inspection = ?"
        return next((Pictures(*row) for row in self._database.rows(query, number)), None)

    def has_watched(self, key: str) -> bool:
        return bool(self._database.rows("SELECT 1 FROM inspections WHERE watched = ?", key))

    def _newest(self, wanted: Filter, limit: int) -> list[Inspection]:
        where, values = _conditions(wanted)
        return self._inspections(f"{where} ORDER BY id DESC LIMIT ?", *values, limit)

    def _inspections(self, clause: str, *values: object) -> list[Inspection]:
        return [_inspection(row) for row in self._database.rows(f"{_SELECT} {clause}", *values)]

    def _keep(self, db: sqlite3.Connection, number: int, pictures: Pictures, worth: int) -> None:
        size = sum(len(each or b"") for each in pictures)
        db.execute(
            "INSERT INTO pictures (inspection, bytes, worth, original, heat, mask, why) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            (number, size, worth, *pictures),
        )
        stored = self._stored + size
        query = "SELECT inspection, bytes FROM pictures WHERE worth < ? AND inspection <= ?"
        for newest in (number - LATEST_KEPT, number):
            while stored > self._budget and (
                row := db.execute(
                    f"{query} ORDER BY worth, inspection", (TAUGHT, newest)
                ).fetchone()
            ):
                db.execute("DELETE FROM pictures WHERE inspection = ?", (row["inspection"],))
                stored -= row["bytes"]
        self._stored = stored


def set_feedback(db: sqlite3.Connection, number: int, label: Label | None) -> None:
    """Within the transaction that changes the model."""
    db.execute("UPDATE inspections SET feedback = ? WHERE id = ?", (label, number))
    db.execute("UPDATE pictures SET worth = ? WHERE inspection = ?", (TAUGHT, number))


def _conditions(wanted: Filter) -> tuple[str, list[object]]:
    tests = {
        "verdict = ?": wanted.verdict,
        "part_id = ?": wanted.part_id,
        "model = ?": wanted.model,
        "time >= ?": wanted.since and timestamp(wanted.since),
        "time < ?": wanted.until and timestamp(wanted.until),
        "id < ?": wanted.before,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    clauses = [*given, *["review AND feedback IS NULL"] * wanted.review]
    return f"WHERE {' AND '.join(clauses) or 'true'}", list(given.values())


def _inspection(row: sqlite3.Row) -> Inspection:
    shown = {"mask": row["pictured"], "overlay": row["pictured"], "why": row["explained"]}
    links = {
        kind: f"/api/inspections/{row['id']}/{kind}" if has else None for kind, has in shown.items()
    }
    return Inspection.model_validate(dict(row) | json.loads(row["details"]) | links)

"""Every inspection that the station has answered: one record for each part, with its views."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from itertools import groupby
from urllib.parse import urlencode

import msgspec

from superad.station.database import Database, insert, set_note, timestamp
from superad.station.entries import Entry, deciding
from superad.station.logbook import storable
from superad.station.picture_store import PictureStore
from superad.station.reviewing import needs_review, summarise
from superad.station.schemas import Filter, Inspection, InspectionPage, ViewResult
from superad.station.searching import conditions, in_order_of_id, names_in

_WITH_VIEWS = """
SELECT part.id, part.time, part.part_id, part.product, part.source, part.trigger,
    part.waiting, part.decision AS part_decision, part.kinds, views.decision, kind, outline,
    views.name AS view, image, model, model_version, views.verdict, reason, cause, score,
    threshold, details, feedback, pictures.view IS NOT NULL AS pictured,
    length(pictures.why) IS NOT NULL AS explained
FROM (SELECT * FROM inspections {}) AS part
CROSS JOIN views ON views.inspection = part.id
LEFT JOIN pictures ON pictures.view = views.id
ORDER BY part.id, views.id
"""


class History:
    def __init__(self, database: Database, picture_bytes: int) -> None:
        self.database = database
        self.pictures = PictureStore(database, picture_bytes)
        self.latest: int = database.rows("SELECT coalesce(max(id), 0) FROM inspections")[0][0]
        """The newest record that is final. Readers see no later one, which may yet be overruled."""
        self._overruled: dict[int, Entry] = {}
        """Verdicts that could not be written. The next record takes them along."""

    def add(
        self, entry: Entry, notes: Mapping[str, object], unless_confirmed: Entry | None = None
    ) -> Inspection:
        """The record and the notes are on the disk when this returns.

        If the station dies before `confirm`, `recover` puts `unless_confirmed` in its place.
        """
        row = {key: getattr(entry, key) for key in ("part_id", "product", "source", "trigger")}
        if entry.trigger:
            notes = {**notes, "last trigger": entry.trigger}
        with self._correcting() as db:
            number = insert(db, "inspections", row | {"time": timestamp(), "verdict": "error"})
            _write_views(db, number, entry)
            if entry.watched:
                add_watched(db, *entry.watched)
            doubt = unless_confirmed and (number, asdict(unless_confirmed))
            for name, value in {**notes, "unfinished": None, "unconfirmed": doubt}.items():
                set_note(db, name, value)
        return self._inspections("WHERE id = ?", number)[0]

    def confirm(self, still_holds: Callable[[], bool]) -> None:
        """`still_holds` is asked after any wait for the database, and no sync follows it."""
        with self.database.transaction(durable=False) as db:
            if still_holds():
                set_note(db, "unconfirmed", None)

    def overrule(self, number: int, entry: Entry) -> Inspection:
        """Give another verdict to a record that is not final yet."""
        self._overruled[number] = entry
        with self._correcting() as db:
            set_note(db, "unconfirmed", None)
        return self._inspections("WHERE id = ?", number)[0]

    def begin(self, entry: Entry) -> None:
        """Leave the entry that `recover` records if the station dies before the next `add`."""
        with self.database.transaction(durable=False) as db:
            set_note(db, "unfinished", asdict(entry))

    def recover(self) -> Inspection | None:
        if unconfirmed := self.database.note("unconfirmed"):
            self.overrule(*msgspec.convert(unconfirmed, tuple[int, Entry]))
        if not (unfinished := self.database.note("unfinished")):
            return None
        inspection = self.add(msgspec.convert(unfinished, Entry), {})
        self.latest = inspection.id
        return inspection

    def get(self, number: int) -> Inspection | None:
        return next(iter(self._inspections("WHERE id = ? AND id <= ?", number, self.latest)), None)

    def page(self, wanted: Filter, limit: int) -> InspectionPage:
        where, values = conditions(wanted.model_copy(update={"before": None}), self.latest)
        total = self.database.rows(f"SELECT count(*) FROM inspections {where}", *values)[0][0]
        items = self.newest(wanted, limit + 1)
        last = items[limit - 1].id if len(items) > limit else None
        return InspectionPage(items=items[:limit], total=total, next_before=last)

    def waiting(self) -> int:
        """How many parts wait for a review."""
        where, values = conditions(Filter(review=True), self.latest)
        return int(self.database.rows(f"SELECT count(*) FROM inspections {where}", *values)[0][0])

    def every(self, wanted: Filter) -> Iterator[Inspection]:
        # Short pages, because building one holds Python's lock, which the next verdict needs.
        while items := self.newest(wanted, 100):
            yield from items
            wanted = wanted.model_copy(update={"before": items[-1].id})

    def after(self, number: int, limit: int) -> list[Inspection]:
        """The oldest first."""
        clause = "WHERE id > ? AND id <= ? ORDER BY id LIMIT ?"
        return self._inspections(clause, number, self.latest, limit)

    def recent(self, model: str, count: int) -> list[sqlite3.Row]:
        """The latest views that a model has judged, the oldest first."""
        query = "SELECT * FROM views WHERE model = ? AND verdict != 'error'"
        return self.database.rows(f"{query} ORDER BY inspection DESC LIMIT ?", model, count)[::-1]

    def view_id(self, number: int, view: str) -> int:
        query = "SELECT id FROM views WHERE inspection = ? AND name = ?"
        return next((row["id"] for row in self.database.rows(query, number, view)), 0)

    def forget(self, before: datetime, newest: int, limit: int) -> int:
        """Remove up to `limit` old records, and say how many. Taught parts stay."""
        query = """
            SELECT id FROM inspections INDEXED BY by_time WHERE time < ? AND id <= ? AND NOT EXISTS
            (SELECT 1 FROM views WHERE inspection = inspections.id AND feedback IS NOT NULL) LIMIT ?
        """
        numbers = [
            tuple(row) for row in self.database.rows(query, timestamp(before), newest, limit)
        ]
        for (number,) in numbers:
            with self.database.transaction(durable=False) as db:
                self.pictures.remove_all_of(db, number)
                db.execute("DELETE FROM views WHERE inspection = ?", (number,))
                db.execute("DELETE FROM inspections WHERE id = ?", (number,))
        return len(numbers)

    def has_watched(self, file: str | None, content: str | None = None) -> bool:
        query = "SELECT 1 FROM watched WHERE file = ? OR content = ?"
        return bool(self.database.rows(query, file, content))

    @contextmanager
    def _correcting(self) -> Iterator[sqlite3.Connection]:
        with self.database.transaction() as db:
            for number, entry in self._overruled.items():
                db.execute("DELETE FROM views WHERE inspection = ?", (number,))
                _write_views(db, number, entry)
            yield db
        self._overruled.clear()

    def newest(self, wanted: Filter, limit: int) -> list[Inspection]:
        where, values = conditions(wanted, self.latest)
        clause = f"{in_order_of_id(wanted)} {where} ORDER BY id DESC LIMIT ?"
        return self._inspections(clause, *values, limit)[::-1]

    def _inspections(self, clause: str, *values: object) -> list[Inspection]:
        rows = self.database.rows(_WITH_VIEWS.format(clause), *values)
        return [_inspection(list(views)) for _, views in groupby(rows, lambda row: row["id"])]


def add_watched(db: sqlite3.Connection, file: str, content: str | None) -> None:
    db.execute("INSERT OR REPLACE INTO watched VALUES (?, ?)", (file, content))


def _write_views(db: sqlite3.Connection, number: int, entry: Entry) -> None:
    db.execute("UPDATE inspections SET verdict = ? WHERE id = ?", (entry.verdict, number))
    for view in entry.views:
        row, details = dict(vars(view)), dict(view.result)
        del row["result"]
        if details["error"]:
            details["error"] = storable(details["error"])
        row |= {key: details.pop(key) for key in ("verdict", "reason", "score", "threshold")}
        row |= {"inspection": number, "image": storable(view.image), "review": needs_review(view)}
        insert(db, "views", row | {"details": json.dumps(details)})
    summarise(db, number)


def _inspection(rows: list[sqlite3.Row]) -> Inspection:
    views = [_view(row, is_only=len(rows) == 1) for row in rows]
    part = {key: rows[0][key] for key in ("id", "time", "part_id", "product", "source", "trigger")}
    part |= {"waiting": rows[0]["waiting"], "decision": rows[0]["part_decision"]}
    part["kinds"] = names_in(rows[0]["kinds"])
    return Inspection.model_validate(dict(deciding(views)) | part | {"views": views})


def _view(row: sqlite3.Row, is_only: bool) -> ViewResult:
    query = "" if is_only else "?" + urlencode({"view": row["view"]})
    shown = dict.fromkeys(("mask", "overlay", "original"), row["pictured"])
    links = {
        kind: f"/api/inspections/{row['id']}/{kind}{query}" if is_stored else None
        for kind, is_stored in (shown | {"why": row["explained"]}).items()
    }
    columns = {key: value for key, value in dict(row).items() if key in ViewResult.model_fields}
    columns["outline"] = json.loads(row["outline"] or "[]")
    return ViewResult.model_validate(json.loads(row["details"]) | columns | links)

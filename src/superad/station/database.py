"""The station's SQLite file: its tables, and one connection that threads share."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from superad.errors import OutputError

SCHEMA_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE versions (
    id INTEGER PRIMARY KEY AUTOINCREMENT, model TEXT NOT NULL, parent INTEGER, time TEXT NOT NULL,
    change TEXT NOT NULL, who TEXT, why TEXT, threshold REAL NOT NULL, file TEXT NOT NULL,
    inspection INTEGER, label TEXT
);
CREATE TABLE models (
    name TEXT PRIMARY KEY, source TEXT NOT NULL, version INTEGER NOT NULL, chosen TEXT NOT NULL
);
CREATE TABLE inspections (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time TEXT NOT NULL, part_id TEXT, image TEXT NOT NULL,
    model TEXT NOT NULL, model_version INTEGER NOT NULL, verdict TEXT NOT NULL, reason TEXT,
    score REAL, threshold REAL, brightness REAL, sharpness REAL, details TEXT NOT NULL,
    review INTEGER NOT NULL, feedback TEXT, watched TEXT UNIQUE
);
CREATE INDEX by_model ON inspections (model);
CREATE INDEX by_part ON inspections (part_id);
CREATE INDEX to_review ON inspections (model) WHERE review AND feedback IS NULL;
CREATE TABLE pictures (
    inspection INTEGER PRIMARY KEY, bytes INTEGER NOT NULL, worth INTEGER NOT NULL,
    why BLOB, mask BLOB, heat BLOB NOT NULL, original BLOB NOT NULL
);
CREATE INDEX by_worth ON pictures (worth, inspection, bytes);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""


def timestamp(moment: datetime | None = None) -> str:
    """UTC at a fixed width, so that the order of the texts is the order in time."""
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="microseconds")


class Database:
    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.RLock()
        self._connection = sqlite3.connect(path, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        with self.transaction() as db:
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version > SCHEMA_VERSION:
                raise OutputError(f"{path} was written by a newer superad. Upgrade superad.")
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = FULL")  # An answer is on the disk before it is sent.
            if not version:
                db.executescript(_SCHEMA)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._connection:
                yield self._connection
        except sqlite3.DatabaseError as error:
            raise OutputError(f"The station's history {self._path} failed: {error}.") from error

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self.transaction() as db:
            return db.execute(query, values).fetchall()

    def close(self) -> None:
        with self._lock:
            self._connection.close()

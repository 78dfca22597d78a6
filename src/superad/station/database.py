"""The station's SQLite file. One connection writes, and each reader has another of its own.

In write-ahead mode a reader never holds up the writer, so no query can delay a verdict.
"""

import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from superad.errors import OutputError
from superad.station.migrations import SCHEMA_VERSION, STEPS


def timestamp(moment: datetime | None = None) -> str:
    """UTC at a fixed width, so that the order of the texts is the order in time."""
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="microseconds")


class Database:
    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._idle_readers: list[sqlite3.Connection] = []
        with self._explaining():
            self._writer, self._prober = self._connect(), self._connect()
            self._prober.execute("PRAGMA busy_timeout = 0")
            version = self._writer.execute("PRAGMA user_version").fetchone()[0]
            if version > SCHEMA_VERSION:
                raise OutputError(f"{path} was written by a newer superad. Upgrade superad.")
            self._writer.execute("PRAGMA journal_mode = WAL")
            for reached, step in enumerate(STEPS[version:], version + 1):
                with self.transaction() as db:
                    db.executescript(f"BEGIN; {step} PRAGMA user_version = {reached}; COMMIT;")

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[sqlite3.Connection]:
        """A durable one is on the disk at its end. Any other outlives a crash, and a power cut
        once a durable one has followed it.
        """
        with self._explaining(), self._lock, self._writer:
            self._writer.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            yield self._writer

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._explaining():
            try:
                reader = self._idle_readers.pop()
            except IndexError:
                reader = self._connect()
            try:
                return reader.execute(query, values).fetchall()
            finally:
                self._idle_readers.append(reader)

    def is_locked(self) -> bool:
        """Whether another program keeps the station from writing. This never waits."""
        if not self._lock.acquire(blocking=False):
            return False
        try:
            self._prober.executescript("BEGIN IMMEDIATE; ROLLBACK")
        except sqlite3.DatabaseError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        finally:
            self._lock.release()
        return False

    def note(self, name: str) -> Any:
        """What `set_note` left, in this run or an earlier one."""
        found = self.rows("SELECT value FROM notes WHERE name = ?", name)
        return json.loads(found[0][0]) if found else None

    def close(self) -> None:
        """The last connection to close folds the write-ahead log into the file."""
        with self._lock:
            for connection in (*self._idle_readers, self._prober, self._writer):
                connection.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        connection.execute("PRAGMA fullfsync = ON")  # On macOS, fsync stops at the disk's cache.
        return connection

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise OutputError(f"The station's history {self._path} failed: {error}.") from error


def insert(db: sqlite3.Connection, table: str, row: Mapping[str, object]) -> int:
    """The new row's id. The table and the keys come from this program, never from a user."""
    names, marks = ", ".join(row), ", ".join("?" * len(row))
    done = db.execute(f"INSERT INTO {table} ({names}) VALUES ({marks})", tuple(row.values()))
    return done.lastrowid or 0


def set_note(db: sqlite3.Connection, name: str, value: object) -> None:
    db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

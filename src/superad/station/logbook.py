"""One log of every change to the station. The database refuses to alter or remove an entry."""

import sqlite3
from dataclasses import asdict, dataclass

from superad.station.database import Database, insert, timestamp
from superad.station.schemas import Action, LogEntry, Role


@dataclass(frozen=True)
class Author:
    role: Role
    who: str | None = None
    why: str | None = None


STATION = Author("station")


def add_entry(
    db: sqlite3.Connection,
    action: Action,
    text: str,
    author: Author,
    subject: str | None = None,
    version: int | None = None,
) -> None:
    """Within the transaction that makes the change, so that neither exists without the other."""
    what = {"action": action, "subject": subject, "version": version, "text": storable(text)}
    insert(db, "log", {"time": timestamp()} | what | asdict(author))


def storable(text: str) -> str:
    """File names that are not valid UTF-8 reach us as lone surrogates, which SQLite refuses."""
    return text.encode("utf-8", "backslashreplace").decode()


class Logbook:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, action: Action, text: str, author: Author = STATION) -> None:
        with self._database.transaction() as db:
            add_entry(db, action, text, author)

    def entries(self, limit: int, before: int | None = None) -> list[LogEntry]:
        """The newest first."""
        query = "SELECT * FROM log WHERE ?1 IS NULL OR id < ?1 ORDER BY id DESC LIMIT ?2"
        return [LogEntry(**row) for row in self._database.rows(query, before, limit)]

    def latest(self) -> int:
        return int(self._database.rows("SELECT coalesce(max(id), 0) FROM log")[0][0])

    def ended_abruptly(self) -> bool:
        """Whether the last run has a start and no stop."""
        query = "SELECT action FROM log WHERE action IN ('start', 'stop') ORDER BY id DESC LIMIT 1"
        return any(action == "start" for (action,) in self._database.rows(query))

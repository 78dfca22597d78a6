"""The pictures that the station has room for."""

import sqlite3

from superad.station.database import Database, insert
from superad.station.pictures import Pictures

# When the budget is spent, ordinary passes go first, but the latest parts stay on the screen.
ORDINARY, TO_REVIEW, TAUGHT = range(3)
LATEST_KEPT = 20


class PictureStore:
    def __init__(self, database: Database, budget: int) -> None:
        self._database, self._budget = database, budget
        self._stored: float | None = self._count()
        """The bytes in use, or None after a failed write, when they must be counted again."""

    def get(self, view: int) -> Pictures | None:
        query = "SELECT original, heat, mask, why FROM pictures WHERE view = ?"
        return next((Pictures(*row) for row in self._database.rows(query, view)), None)

    def keep(self, view: int, pictures: Pictures, retention: int) -> None:
        size = sum(len(each or b"") for each in pictures)
        query = "SELECT view, bytes FROM pictures WHERE retention < ? AND view <= ?"
        try:
            # If these bytes were not synced now, the next verdict would have to wait for them.
            with self._database.transaction() as db:
                self._stored = (self._count() if self._stored is None else self._stored) + size
                row = {"view": view, "bytes": size, "retention": retention}
                insert(db, "pictures", row | pictures._asdict())
                for newest in (view - LATEST_KEPT, view):
                    while self._stored > self._budget and (
                        least := db.execute(
                            f"{query} ORDER BY retention, view", (TAUGHT, newest)
                        ).fetchone()
                    ):
                        self._remove(db, *least)
        except BaseException:
            self._stored = None
            raise

    def remove_all_of(self, db: sqlite3.Connection, inspection: int) -> None:
        query = "SELECT view, bytes FROM pictures JOIN views ON id = view WHERE inspection = ?"
        for view, size in db.execute(query, (inspection,)).fetchall():
            self._remove(db, view, size)

    def _count(self) -> float:
        return float(self._database.rows("SELECT total(bytes) FROM pictures")[0][0])

    def _remove(self, db: sqlite3.Connection, view: int, size: int) -> None:
        db.execute("DELETE FROM pictures WHERE view = ?", (view,))
        if self._stored is not None:
            self._stored -= size

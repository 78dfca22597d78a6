"""The station's models: which is active, and the versions that each has been through."""

import sqlite3
from dataclasses import asdict, dataclass
from pathlib import Path

from msgspec.structs import replace

from superad.detector import Detector
from superad.errors import LessonError, SettingsError
from superad.model.file import read_model
from superad.model.learned import Model
from superad.settings import Runtime
from superad.station.database import Database, timestamp
from superad.station.history import set_feedback
from superad.station.schemas import Label, ModelState, Signed, Version


@dataclass(frozen=True)
class Served:
    """One version of one model. It never changes, so an inspection under way is not disturbed."""

    name: str
    version: int
    detector: Detector
    file: str


class ModelStore:
    """Any thread may read it. The caller lets one change it at a time."""

    def __init__(
        self, database: Database, folder: Path, paths: list[Path], runtime: Runtime
    ) -> None:
        if len({path.stem for path in paths}) < len(paths):
            raise SettingsError("A model is known by its file's name, and two have the same one.")
        self._database, self._folder, self._runtime = database, folder, runtime
        self.notes: list[str] = []
        self.served = {path.stem: self._start(path) for path in paths}
        chosen = database.rows("SELECT name FROM models WHERE chosen != '' ORDER BY chosen DESC")
        self._active: str = next((n for (n,) in chosen if n in self.served), paths[0].stem)

    @property
    def active(self) -> Served:
        return self.served[self._active]

    def activate(self, name: str) -> None:
        if name not in self.served:
            raise SettingsError(f"There is no model {name!r}. There are: {', '.join(self.served)}.")
        self._database.rows("UPDATE models SET chosen = ? WHERE name = ?", timestamp(), name)
        self._active = name

    def states(self) -> list[ModelState]:
        return [
            ModelState(
                name=name,
                version=each.version,
                threshold=each.detector.threshold or 0,
                active=name == self._active,
            )
            for name, each in self.served.items()
        ]

    def versions(self, name: str) -> list[Version]:
        """The newest first."""
        rows = self._database.rows("SELECT * FROM versions WHERE model = ? ORDER BY id DESC", name)
        current = self.served[name].version if name in self.served else None
        return [Version(**row, current=row["id"] == current) for row in rows]

    def advance(
        self,
        before: Served,
        detector: Detector,
        change: str,
        signed: Signed,
        taught: tuple[int, Label] | None = None,
    ) -> None:
        """Make a detector the model's next version. A new threshold alone needs no new file."""
        file = self._write(detector) if taught else before.file
        with self._database.transaction() as db:
            row = (before.version, change, signed.who, signed.why, detector.threshold, file)
            version = _add_version(db, before.name, *row, *(taught or (None, None)))
            if taught:
                set_feedback(db, *taught)
        self.served[before.name] = Served(before.name, version, detector, file)

    def undo(self) -> None:
        now = self.active
        row = self._version(now.version)
        if row["parent"] is None:
            raise LessonError("This is the model's first version. There is nothing to undo.")
        earlier = self._open(now.name, row["parent"])
        with self._database.transaction() as db:
            db.execute("UPDATE models SET version = ? WHERE name = ?", (earlier.version, now.name))
            if row["inspection"]:
                set_feedback(db, row["inspection"], None)
        self.served[now.name] = earlier

    def _start(self, path: Path) -> Served:
        """Go on from the lessons of earlier runs, unless the file is another model now."""
        name, model = path.stem, read_model(path)
        if model.threshold is None:
            raise SettingsError(f"{path} has no threshold. Fit it on more than one good image.")
        known = self._database.rows("SELECT * FROM models WHERE name = ?", name)
        if known and known[0]["source"] == model.id:
            return self._open(name, known[0]["version"])
        if known:
            self.notes.append(f"{path} has changed. Undo leads back to what was taught before.")
        detector = self._detector(model)
        file, parent = self._write(detector), known[0]["version"] if known else None
        with self._database.transaction() as db:
            db.execute(
                "INSERT INTO models VALUES (?1, ?2, 0, '') ON CONFLICT DO UPDATE SET source = ?2",
                (name, model.id),
            )
            row = (parent, f"Loaded {path.name}", None, None, model.threshold, file, None, None)
            return Served(name, _add_version(db, name, *row), detector, file)

    def _open(self, name: str, version: int) -> Served:
        row = self._version(version)
        model = replace(read_model(self._folder / row["file"]), threshold=row["threshold"])
        return Served(name, version, self._detector(model), row["file"])

    def _detector(self, model: Model) -> Detector:
        return Detector.from_model(model, **asdict(self._runtime))

    def _write(self, detector: Detector) -> str:
        file = f"{detector.model.id}.superad"
        detector.save(self._folder / file)
        return file

    def _version(self, version: int) -> sqlite3.Row:
        return self._database.rows("SELECT * FROM versions WHERE id = ?", version)[0]


def _add_version(db: sqlite3.Connection, name: str, *row: object) -> int:
    version = db.execute(
        "INSERT INTO versions (model, time, parent, change, who, why, threshold, file, inspection, "
        "label) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (name, timestamp(), *row),
    ).lastrowid
    db.execute("UPDATE models SET version = ? WHERE name = ?", (version, name))
    return version or 0

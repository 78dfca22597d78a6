"""The station's models: which product is active, and the versions that each model has had."""

import sqlite3
import threading
from dataclasses import asdict, dataclass
from pathlib import Path

from msgspec.structs import replace

from superad.detector import Detector
from superad.errors import LessonError, ModelFileError, SettingsError
from superad.line.plan import Line, Product
from superad.model.file import read_model
from superad.model.learned import Model
from superad.settings import Runtime
from superad.station.database import Database, insert, timestamp
from superad.station.history import set_feedback
from superad.station.logbook import STATION, Author, add_entry
from superad.station.schemas import Action, Label, ModelState, ProductState, Version, ViewState
from superad.support.atomic import sync_folder


@dataclass(frozen=True)
class Served:
    """One version of one model. It never changes, so an inspection under way is not disturbed."""

    name: str
    version: int
    detector: Detector
    file: str


@dataclass(frozen=True)
class Setup:
    """A product with the model of each view, as they were at one moment."""

    product: Product
    models: dict[str, Served]


class ModelStore:
    """Any thread may read it or change over. The caller lets one change a model at a time."""

    def __init__(self, database: Database, folder: Path, line: Line, runtime: Runtime) -> None:
        self._database, self._folder, self._runtime = database, folder, runtime
        self._changing_over = threading.Lock()
        self.notes: list[str] = []
        self.fitted_thresholds: dict[str, float] = {}
        """Those of the files that the user named."""
        self.products = {product.name: product for product in line.products}
        self.served = {name: self._start(path) for name, path in line.models.items()}
        # The log's order is that of its ids, so it holds even if the clock was set back.
        query = "SELECT subject FROM log WHERE action = 'changeover' ORDER BY id DESC"
        chosen = (self.products[name] for (name,) in database.rows(query) if name in self.products)
        self.active = next(chosen, line.products[0])

    def product(self, name: str) -> Product:
        """By its own name, or by that of a model which no other product has."""
        if name in self.products:
            return self.products[name]
        if len(users := self.products_with(name)) != 1:
            known = ", ".join(self.products)
            raise SettingsError(f"There is no product {name!r}. There are: {known}.")
        return users[0]

    def products_with(self, model: str) -> list[Product]:
        return [p for p in self.products.values() if any(v.model_name == model for v in p.views)]

    def setup(self, product: Product | None = None) -> Setup:
        product = product or self.active
        return Setup(product, {view.name: self.served[view.model_name] for view in product.views})

    def model(self, name: str | None) -> Served:
        """Without a name, the one model of the active product."""
        if name is None:
            name, *others = dict.fromkeys(view.model_name for view in self.active.views)
            if others:
                raise SettingsError(f"Name the model: {', '.join([name, *others])}.")
        if name not in self.served:
            raise SettingsError(f"There is no model {name!r}. There are: {', '.join(self.served)}.")
        return self.served[name]

    def activate(self, product: Product, author: Author) -> None:
        with self._changing_over:
            with self._database.transaction() as db:
                text = f"Changed over from {self.active.name} to {product.name}"
                add_entry(db, "changeover", text, author, product.name)
            self.active = product

    def states(self) -> list[ModelState]:
        active = {view.model_name for view in self.active.views}
        return [
            ModelState(
                name=name,
                version=each.version,
                threshold=each.detector.threshold or 0,
                active=name in active,
            )
            for name, each in self.served.items()
        ]

    def product_states(self) -> list[ProductState]:
        active = self.active
        return [
            ProductState(
                name=name,
                job=product.job,
                active=product is active,
                views=[
                    ViewState(name=each.name, model=each.model_name, camera=each.camera_name)
                    for each in product.views
                ],
            )
            for name, product in self.products.items()
        ]

    def versions(self, name: str) -> list[Version]:
        """The newest first."""
        rows = self._database.rows("SELECT * FROM versions WHERE model = ? ORDER BY id DESC", name)
        current = self.served[name].version if name in self.served else None
        return [Version(**row, current=row["id"] == current) for row in rows]

    def current(self, name: str) -> Version:
        return Version(**self._version(self.served[name].version), current=True)

    def advance(
        self,
        before: Served,
        detector: Detector,
        change: str,
        author: Author,
        taught: tuple[int, Label] | None = None,
    ) -> None:
        """Make a detector the model's next version. A new threshold alone needs no new file."""
        file = self._write(detector) if taught else before.file
        row: dict[str, object] = {"parent": before.version, "threshold": detector.threshold}
        with self._database.transaction() as db:
            if taught:
                set_feedback(db, *taught)
                row["view"], row["label"] = taught
            action: Action = "lesson" if taught else "threshold"
            version = _add_version(db, before.name, action, change, author, row | {"file": file})
        self.served[before.name] = Served(before.name, version, detector, file)

    def undo(self, now: Served, author: Author) -> None:
        row = self._version(now.version)
        if row["parent"] is None:
            raise LessonError("This is the model's first version. There is nothing to undo.")
        earlier = self._open(now.name, row["parent"])
        with self._database.transaction() as db:
            db.execute("UPDATE models SET version = ? WHERE name = ?", (earlier.version, now.name))
            if row["view"]:
                set_feedback(db, row["view"], None)
            text = f"Undid version {now.version}: {row['change']}"
            add_entry(db, "undo", text, author, now.name, earlier.version)
        self.served[now.name] = earlier

    def _start(self, path: Path) -> Served:
        """Go on from the lessons of earlier runs, unless the file is another model now."""
        name, model = path.stem, read_model(path)
        if model.threshold is None:
            raise SettingsError(f"{path} has no threshold. Fit it on more than one good image.")
        self.fitted_thresholds[name] = model.threshold
        known = self._database.rows("SELECT * FROM models WHERE name = ?", name)
        if known and known[0]["source"] == model.id:
            if not (self._folder / _file_of(model)).exists():
                self._write(self._detector(model))
            return self._open(name, known[0]["version"])
        if known:
            self.notes.append(f"{path} has changed. Undo leads back to what was taught before.")
        detector = self._detector(model)
        file, parent = self._write(detector), known[0]["version"] if known else None
        with self._database.transaction() as db:
            db.execute("INSERT OR REPLACE INTO models VALUES (?, ?, 0)", (name, model.id))
            row = {"parent": parent, "threshold": model.threshold, "file": file}
            version = _add_version(db, name, "model", f"Loaded {path.name}", STATION, row)
        return Served(name, version, detector, file)

    def _open(self, name: str, version: int) -> Served:
        row = self._version(version)
        try:
            model = replace(read_model(self._folder / row["file"]), threshold=row["threshold"])
        except ModelFileError as error:
            raise ModelFileError(
                f"Version {version} of {name} cannot be opened. {error} Restore that file from a "
                "backup. To go on without its lessons, serve your model file under another name."
            ) from error
        return Served(name, version, self._detector(model), row["file"])

    def _detector(self, model: Model) -> Detector:
        return Detector.from_model(model, **asdict(self._runtime))

    def _write(self, detector: Detector) -> str:
        """The file is safe from a power cut before any version names it."""
        detector.save(self._folder / (file := _file_of(detector.model)))
        sync_folder(self._folder)
        sync_folder(self._folder.parent)
        return file

    def _version(self, version: int) -> sqlite3.Row:
        return self._database.rows("SELECT * FROM versions WHERE id = ?", version)[0]


def _file_of(model: Model) -> str:
    return f"{model.id}.superad"


def _add_version(
    db: sqlite3.Connection,
    name: str,
    action: Action,
    change: str,
    author: Author,
    row: dict[str, object],
) -> int:
    signed = {"time": timestamp(), "change": change, "who": author.who, "why": author.why}
    version = insert(db, "versions", {"model": name} | signed | row)
    db.execute("UPDATE models SET version = ? WHERE name = ?", (version, name))
    add_entry(db, action, change, author, name, version)
    return version

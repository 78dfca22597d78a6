"""The station's products and models: which is active, and the versions that each model has had."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from msgspec.structs import replace

from superad.detector import Detector
from superad.errors import LessonError, ModelFileError, SettingsError
from superad.line.plan import Line, Product
from superad.model.edits import ThresholdSetting
from superad.model.file import read_model
from superad.model.learned import Model
from superad.reports.summary import carried_lines, describe_edit
from superad.settings import Runtime
from superad.station import catalogue
from superad.station.catalogue import NO_PRODUCT, NOTHING_LIVE
from superad.station.database import Database, insert, timestamp
from superad.station.logbook import STATION, Author, add_entry
from superad.station.model_files import WHOLE, ModelFiles
from superad.station.reviewing import set_feedback
from superad.station.schemas import Action, Feedback, ModelState, Version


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
    """Any thread may read it or change over. The caller lets one make other changes at a time.

    Its dictionaries are replaced and never changed, so that a reader can go through them.
    """

    def __init__(self, database: Database, folder: Path, line: Line, runtime: Runtime) -> None:
        self._database, self._files = database, ModelFiles(folder)
        self._changing_over = threading.Lock()
        self.line, self.runtime = line, runtime
        self.notes: list[str] = []
        self.warnings: dict[str, str] = {}
        """By product or model: what the start could not do as before, until that is changed."""
        self.products = {product.name: product for product in line.products}
        stored = catalogue.stored_products(database, retired=False)
        own = [catalogue.for_this_line(p, line) for p in stored if p.name not in self.products]
        self.served = {name: self._start(path) for name, path in line.models.items()}
        for product, note in own:
            self.warnings |= {product.name: note} if note else {}
            self.products[product.name] = product
            self.served |= self._models_of(product)
        # The log's order is that of its ids, so it holds even if the clock was set back.
        query = "SELECT subject FROM log WHERE action = 'changeover' ORDER BY id DESC"
        names = (catalogue.present_name(database, name) for (name,) in database.rows(query))
        known = {NO_PRODUCT.name: NO_PRODUCT} | self.products
        chosen = (known[name] for name in names if name in known)
        self.active = next(chosen, next(iter(line.products), NO_PRODUCT))

    def product(self, name: str) -> Product:
        """By its own name, or by that of a model which no other product has."""
        if name in self.products:
            return self.products[name]
        if len(users := self.products_with(name)) != 1:
            known = ", ".join(self.products) or "none"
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
            if not (names := [*dict.fromkeys(view.model_name for view in self.active.views)]):
                raise SettingsError(NOTHING_LIVE)
            if len(names) > 1:
                raise SettingsError(f"Name the model: {', '.join(names)}.")
            name = names[0]
        if name not in self.served:
            raise SettingsError(f"There is no model {name!r}. There are: {', '.join(self.served)}.")
        return self.served[name]

    def activate(self, name: str, author: Author) -> None:
        with self._changing_over:
            product, before = self.product(name), self.active.name or "no product"
            with self._database.transaction() as db:
                text = f"Changed over from {before} to {product.name}"
                add_entry(db, "changeover", text, author, product.name)
            self.active = product

    def put_product(
        self,
        before: str,
        product: Product,
        change: str,
        author: Author,
        retired: bool = False,
        new_model: tuple[str, Detector] | None = None,
    ) -> None:
        """Store a product in place of the one named `before`, with the model of a new view."""
        file = self._files.write(new_model[1].model) if new_model else ""
        served = {} if retired else self._models_of(product, new_model and new_model[0])
        with self._changing_over:
            was_active = self.active.name == before
            with self._database.transaction() as db:
                catalogue.store_product(db, before, product, retired)
                text = (
                    f"Added {product.name}, view {product.views[-1].name}" if new_model else change
                )
                add_entry(db, "product", text, author, product.name)
                if retired and was_active:
                    add_entry(db, "changeover", f"Stopped inspecting {before}", author, "")
                if new_model:
                    name, detector = new_model
                    db.execute("INSERT INTO models VALUES (?, '', 0)", (name,))
                    row = {"threshold": detector.threshold, "file": file}
                    version = _add_version(db, name, "model", change, author, row)
                    served[name] = Served(name, version, detector, file)
            self.served = self.served | served
            others = {name: each for name, each in self.products.items() if name != before}
            self.products = others if retired else others | {product.name: product}
            self._settle(before)
            if was_active:
                self.active = NO_PRODUCT if retired else product

    def left_out(self) -> list[str]:
        """A warning for each edit that a model holds, and that has no effect."""
        return [
            f"{name}: {describe_edit(edit)}"
            for name, each in self.served.items()
            for edit in each.detector.model.left_out
        ]

    def states(self) -> list[ModelState]:
        active = {view.model_name for view in self.active.views}
        return [
            ModelState(
                name=name,
                version=each.version,
                threshold=each.detector.threshold or 0,
                lessons=len(each.detector.model.lessons),
                left_out=[*map(describe_edit, each.detector.model.left_out)],
                active=name in active,
            )
            for name, each in self.served.items()
        ]

    def versions(self, name: str) -> list[Version]:
        """The newest first."""
        rows = self._database.rows("SELECT * FROM versions WHERE model = ? ORDER BY id DESC", name)
        kept = [row["id"] for row in self._lineage(name)]
        return [
            Version(**row, current=[row["id"]] == kept[:1], undone=row["id"] not in kept)
            for row in rows
        ]

    def current(self, name: str) -> Version:
        return Version(**self._version(self.served[name].version), current=True, undone=False)

    def since_the_fit(self, name: str) -> list[sqlite3.Row]:
        """The current version, and those that led to it from the latest fitted one."""
        lineage = self._lineage(name)
        fitted = next(place for place, row in enumerate(lineage) if row["action"] == "model")
        return lineage[: fitted + 1]

    def edit(
        self, now: Served, detector: Detector, action: Action, change: str, author: Author
    ) -> None:
        file = self._files.write(detector.model, now.file)
        with self._advancing(now, detector, file, action, change, author):
            pass

    def refit(self, now: Served, detector: Detector, change: str, author: Author) -> None:
        file = self._files.write(detector.model)
        with self._advancing(now, detector, file, "model", change, author):
            pass

    def add_lesson(
        self,
        now: Served,
        detector: Detector,
        change: str,
        author: Author,
        view: int,
        feedback: Feedback,
    ) -> None:
        file = self._files.write(detector.model, now.file)
        taught = {"view": view, "label": feedback.label}
        with self._advancing(now, detector, file, "lesson", change, author, **taught) as db:
            set_feedback(db, view, feedback)

    def undo(self, now: Served, author: Author) -> None:
        row, *earlier_rows = self._lineage(now.name)
        if not earlier_rows:
            raise LessonError("This is the model's first version. There is nothing to undo.")
        earlier = self._open(now.name, row["parent"])
        with self._database.transaction() as db:
            db.execute("UPDATE models SET version = ? WHERE name = ?", (earlier.version, now.name))
            if row["view"]:
                taught = (
                    Feedback(label=r["label"]) for r in earlier_rows if r["view"] == row["view"]
                )
                set_feedback(db, row["view"], next(taught, None))
            text = f"Undid version {now.version}: {row['change']}"
            add_entry(db, "undo", text, author, now.name, earlier.version)
        self.served = self.served | {now.name: earlier}
        self._settle(now.name)

    def detector(self, model: Model) -> Detector:
        return Detector.from_model(model, **asdict(self.runtime))

    def has_had_model(self, name: str) -> bool:
        return bool(self._database.rows("SELECT 1 FROM models WHERE name = ?", name))

    @contextmanager
    def _advancing(
        self,
        now: Served,
        detector: Detector,
        file: str,
        action: Action,
        change: str,
        author: Author,
        **more: object,
    ) -> Iterator[sqlite3.Connection]:
        """Make a detector the model's next version, in one transaction with the block."""
        row = {"parent": now.version, "threshold": detector.threshold, "file": file} | more
        with self._database.transaction() as db:
            version = _add_version(db, now.name, action, change, author, row)
            yield db
        self.served = self.served | {now.name: Served(now.name, version, detector, file)}
        self._settle(now.name)

    def _settle(self, subject: str) -> None:
        self.warnings = {name: text for name, text in self.warnings.items() if name != subject}

    def _start(self, path: Path) -> Served:
        """Go on from the lessons of earlier runs, also if the file is another model now."""
        name, model = path.stem, read_model(path)
        if model.threshold is None:
            raise SettingsError(f"{path} has no threshold. Fit it on more than one good image.")
        known = self._database.rows("SELECT * FROM models WHERE name = ?", name)
        parent = known[0]["version"] if known else None
        if parent and known[0]["source"] == model.id:
            if self._database.rows("SELECT 1 FROM versions WHERE file = ?", model.id + WHOLE):
                self._files.write(model)  # If the station's copy was lost, this brings it back.
            return self._open(name, parent)
        detector, change = self.detector(model), f"Loaded {path.name}"
        if parent:
            detector, carried = self._with_edits_of(name, parent, detector)
            if count := len(detector.model.lessons):
                change += f", with {count} lesson(s)"
            self.notes.append(f"{path} has changed. {change}. Undo leads back to the model before.")
            self.notes += carried
        file = self._files.write(detector.model)
        with self._database.transaction() as db:
            db.execute("INSERT OR REPLACE INTO models VALUES (?, ?, 0)", (name, model.id))
            row = {"parent": parent, "threshold": detector.threshold, "file": file}
            version = _add_version(db, name, "model", change, STATION, row)
        return Served(name, version, detector, file)

    def _with_edits_of(self, name: str, version: int, new: Detector) -> tuple[Detector, list[str]]:
        """Also the thresholds' old and new values, the doubts, and what was left out."""
        try:
            earlier = self._read(self._version(version))
        except ModelFileError as error:
            self.warnings |= {name: f"{name} lacks earlier lessons. {error}"}
            return new, []
        detector = new.with_edits_of(earlier)
        left_out = map(describe_edit, detector.model.left_out)
        return detector, [*carried_lines(detector.model, earlier), *detector.doubts, *left_out]

    def _models_of(self, product: Product, but: str | None = None) -> dict[str, Served]:
        """Those that are not being served yet."""
        names = {view.model_name for view in product.views} - self.served.keys() - {but}
        return {
            str(name): self._open(str(name), self._lineage(str(name))[0]["id"]) for name in names
        }

    def _open(self, name: str, version: int) -> Served:
        row = self._version(version)
        try:
            model = self._read(row)
        except ModelFileError as error:
            raise ModelFileError(
                f"Version {version} of {name} cannot be opened. {error} Restore that file from a "
                "backup. To go on without its lessons, serve your model file under another name."
            ) from error
        return Served(name, version, self.detector(model), row["file"])

    def _read(self, version: sqlite3.Row) -> Model:
        """Releases up to 0.2.0 kept a typed threshold in the row alone, and it moved every zone."""
        model, value = self._files.read(version["file"]), version["threshold"]
        if value == model.threshold:
            return model
        if zones := model.zones:
            named = (replace(x, threshold=x.threshold and value / x.gain) for x in zones.named)
            zones = replace(zones, named=tuple(named))
        edits = (*model.edits, ThresholdSetting(value, time=version["time"]))
        return replace(model, threshold=value, is_typed=True, zones=zones, edits=edits)

    def _lineage(self, name: str) -> list[sqlite3.Row]:
        """The model's current version, its parent, and so on."""
        query = """
            WITH RECURSIVE line(id) AS (
                SELECT version FROM models WHERE name = ?
                UNION ALL SELECT parent FROM versions JOIN line USING (id)
            ) SELECT * FROM versions WHERE id IN line ORDER BY id DESC
        """
        return self._database.rows(query, name)

    def _version(self, version: int) -> sqlite3.Row:
        return self._database.rows("SELECT * FROM versions WHERE id = ?", version)[0]


def _add_version(
    db: sqlite3.Connection,
    name: str,
    action: Action,
    change: str,
    author: Author,
    row: Mapping[str, object],
) -> int:
    signed = {"time": timestamp(), "change": change, "who": author.who, "why": author.why}
    version = insert(db, "versions", {"model": name, "action": action, **signed, **row})
    db.execute("UPDATE models SET version = ? WHERE name = ?", (version, name))
    add_entry(db, action, change, author, name, version)
    return version

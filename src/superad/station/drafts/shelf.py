"""Where drafts are kept. Each change is on the disk at once, so no reload or restart loses it."""

import hashlib
import sqlite3
import threading
from pathlib import Path

from superad.errors import LessonError, SuperADError
from superad.station.database import Database, insert
from superad.station.drafts.looks import hints_for
from superad.station.drafts.schemas import FITTED_USES, Image, Look, Record, Use
from superad.station.logbook import storable
from superad.station.schemas import ProductState

MOST_IMAGES = 2000


class Missing(SuperADError):
    """There is no such draft or image."""


class Shelf:
    """Images and all else are in the station's database. Fitted models are files in `folder`."""

    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self.folder, self._lock = database, folder, threading.RLock()

    def all(self) -> list[Record]:
        return [self._record(row) for row in self._database.rows("SELECT * FROM drafts")]

    def get(self, draft: int) -> Record:
        if not (rows := self._database.rows("SELECT * FROM drafts WHERE id = ?", draft)):
            raise Missing(f"There is no draft {draft}. It may have been discarded.")
        return self._record(rows[0])

    def add(self, record: Record) -> int:
        """The id of the draft of that view, which is this record unless it had one."""
        with self._lock:
            for each in self.all():
                if (each.product, each.view) == (record.product, record.view):
                    return each.id
            with self._database.transaction() as db:
                return insert(db, "drafts", {"state": record.model_dump_json()})

    def update(self, draft: int, **changes: object) -> Record:
        with self._lock:
            record = self.get(draft).model_copy(update=changes)
            with self._database.transaction() as db:
                query = "UPDATE drafts SET state = ? WHERE id = ?"
                db.execute(query, (record.model_dump_json(), draft))
            return record

    def follow(self, before: str, product: ProductState) -> None:
        """Keep the drafts of a product with it when its name or its cameras change."""
        cameras = {view.name: view.camera for view in product.views}
        for each in self.all():
            if each.product == before:
                self.update(
                    each.id, product=product.name, camera=cameras.get(each.view, each.camera)
                )

    def remove(self, draft: int) -> None:
        with self._lock:
            self.update(draft, zones=[])
            for image in self.images(draft):
                self.drop(draft, image.id)
            with self._database.transaction() as db:
                db.execute("DELETE FROM drafts WHERE id = ?", (draft,))
            self.tidy(draft)

    def tidy(self, draft: int) -> None:
        """Remove the model files that the draft no longer names. No job of it may be writing."""
        kept = {f.file for each in self.all() for f in (each.base, each.fit) if f}
        for path in self.folder.glob(f"{draft}-*"):
            if path.name not in kept:
                path.unlink(missing_ok=True)

    def images(self, draft: int) -> list[Image]:
        query = "SELECT id, name, use, look FROM draft_images WHERE draft = ? ORDER BY id"
        rows = self._database.rows(query, draft)
        looks = [Look.model_validate_json(row["look"]) for row in rows]
        good = [look for row, look in zip(rows, looks, strict=True) if row["use"] in FITTED_USES]
        return [
            Image(id=row["id"], name=row["name"], use=row["use"], hints=hints, **dict(look))
            for row, look, hints in zip(rows, looks, hints_for(looks, good), strict=True)
        ]

    def add_image(
        self, draft: int, name: str, content: bytes, use: Use, look: Look, thumbnail: bytes
    ) -> int:
        digest, name = hashlib.sha256(content).hexdigest(), storable(name)
        with self._lock:
            query = "SELECT name, digest FROM draft_images WHERE draft = ?"
            known = dict(map(tuple, self._database.rows(query, self.get(draft).id)))
            if twin := next((other for other in known if known[other] == digest), None):
                raise LessonError(f"{name} is already there{f', as {twin}' * (twin != name)}.")
            if len(known) >= MOST_IMAGES:
                raise LessonError(f"A draft holds at most {MOST_IMAGES} images.")
            names = (name if n == 1 else f"{name} ({n})" for n in range(1, MOST_IMAGES + 2))
            row = {"draft": draft, "name": next(each for each in names if each not in known)}
            row |= {"use": use, "digest": digest, "look": look.model_dump_json()}
            with self._database.transaction() as db:
                image = insert(db, "draft_images", row | {"thumbnail": thumbnail})
                insert(db, "draft_files", {"image": image, "content": content})
            return image

    def content(self, draft: int, image: int) -> bytes:
        return self._column(draft, image, "content")

    def thumbnail(self, draft: int, image: int) -> bytes:
        return self._column(draft, image, "thumbnail")

    def set_use(self, draft: int, image: int, use: Use) -> None:
        if use in FITTED_USES:
            self.thumbnail(draft, image)
        else:
            self._require_spare(draft, image)
        with self._database.transaction() as db:
            db.execute("UPDATE draft_images SET use = ? WHERE id = ?", (use, image))

    def drop(self, draft: int, image: int) -> None:
        self._require_spare(draft, image)
        with self._database.transaction() as db:
            db.execute("DELETE FROM draft_images WHERE id = ?", (image,))
            db.execute("DELETE FROM draft_files WHERE image = ?", (image,))

    def _require_spare(self, draft: int, image: int) -> None:
        self.thumbnail(draft, image)
        if (record := self.get(draft)).zones and record.zone_image == image:
            raise LessonError("The zones are drawn on this image. Draw them on another one first.")

    def _column(self, draft: int, image: int, column: str) -> bytes:
        query = f"SELECT {column} FROM draft_images JOIN draft_files ON image = id"
        if not (rows := self._database.rows(f"{query} WHERE draft = ? AND id = ?", draft, image)):
            raise Missing(f"Draft {draft} has no image {image}. It may have been dropped.")
        return bytes(rows[0][0])

    def _record(self, row: sqlite3.Row) -> Record:
        """A backup has no fitted files of drafts, so a restored one is fitted again."""
        record = Record.model_validate_json(row["state"])
        fits = {"base": record.base, "fit": record.fit}
        lost = [name for name, fit in fits.items() if fit and not (self.folder / fit.file).exists()]
        return record.model_copy(update={"id": row["id"]} | dict.fromkeys(lost))

"""The products that were set up on the page. Those of the line's plan are not stored."""

import sqlite3
from pathlib import PurePath

import msgspec
from msgspec.structs import replace

from superad.errors import SettingsError
from superad.line.plan import Line, Product, View
from superad.station.database import Database

NO_PRODUCT = Product(name="", job=0, views=[])
"""What is active at a station that inspects nothing."""
NOTHING_LIVE = "No product is live, so no part is inspected. Set one up, or change over to one."


def view_of_model(name: str, model: str, camera: str | None) -> View:
    """A view knows its model by a file's name, though this model has no file of that name."""
    return View(name=name, model=f"{model}.superad", camera=camera)


def model_name_for(product: str, view: str | None) -> str:
    return "-".join(PurePath(f"{product} {view or ''}".strip().replace(":", "-")).parts).strip("-/")


def stored_products(database: Database, retired: bool) -> list[Product]:
    rows = database.rows("SELECT plan FROM products WHERE retired = ? ORDER BY rowid", retired)
    return [msgspec.json.decode(plan, type=Product) for (plan,) in rows]


def store_product(db: sqlite3.Connection, before: str, product: Product, retired: bool) -> None:
    """The history keeps the name that a part was inspected under, so former names are kept too."""
    row = (product.name, msgspec.json.encode(product).decode(), retired)
    query = "UPDATE products SET name = ?, plan = ?, retired = ? WHERE name = ?"
    if not db.execute(query, (*row, before)).rowcount:
        db.execute("INSERT INTO products VALUES (?, ?, ?)", row)
    if before != product.name:
        db.execute("UPDATE former_names SET present = ? WHERE present = ?", (product.name, before))
        db.execute("INSERT OR REPLACE INTO former_names VALUES (?, ?)", (before, product.name))


def present_name(database: Database, name: str) -> str:
    found = database.rows("SELECT present FROM former_names WHERE former = ?", name)
    return found[0][0] if found else name


def for_this_line(product: Product, line: Line) -> tuple[Product, str | None]:
    """A stored product as this run can serve it, and a note if that is without its cameras."""
    for other in line.products:
        if line.modbus and other.job == product.job:
            raise SettingsError(
                f"{other.name} has job {other.job}, and so has {product.name}, which was set up on "
                "the page. Give one of them another job, in the plan or on the page."
            )
    if shared := {view.model_name for view in product.views} & line.models.keys():
        raise SettingsError(
            f"{line.models[shared.pop()]} has the name of the model of {product.name}, which was "
            "set up on the page. Rename the file."
        )
    cameras = {camera.name for camera in line.cameras}
    if not (lost := {view.camera_name for view in product.views} - cameras - {None}):
        return product, None
    note = f"{product.name} was set up with the camera {lost.pop()}, which this line lacks."
    views = [replace(view, camera=None) for view in product.views]
    return replace(product, views=views), f"{note} Choose another under Products."

"""List, change and import products."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Form, Request, UploadFile

from superad.errors import LessonError, ModelFileError, OutputError
from superad.line.plan import ONLY_VIEW
from superad.model.file import read_model
from superad.model.learned import Model
from superad.station import schemas
from superad.station.drafts.workshop import Workshop
from superad.station.routes.common import Editor
from superad.station.station import Station


def routes(station: Station, workshop: Workshop, editor: Editor) -> APIRouter:
    router, products = APIRouter(prefix="/products", tags=["products"]), workshop.products

    @router.get("")
    def list_products(retired: bool = False) -> list[schemas.ProductState]:
        return products.states(retired)

    @router.post("/change")
    def change_product(request: Request, wanted: schemas.ProductChange) -> schemas.ProductState:
        """Rename it, give it another job or camera, retire it, or bring it back."""
        changed = products.change(wanted, editor(request, wanted))
        workshop.shelf.follow(wanted.product, changed)
        return changed

    @router.post("/import")
    def import_product(
        request: Request,
        file: UploadFile,
        name: Annotated[schemas.Name, Form()],
        view: Annotated[schemas.Name, Form()] = ONLY_VIEW,
        camera: Annotated[str | None, Form()] = None,
        who: Annotated[str | None, Form(max_length=200)] = None,
        why: Annotated[str | None, Form(max_length=1000)] = None,
    ) -> schemas.ProductState:
        """Make a model file a new product, or a new view of one. The active product stays."""
        author, source = editor(request, schemas.Signed(who=who, why=why)), file.filename or "It"
        with station.edit(f"The import of {name}", author):
            if products.model_of(name, view):
                raise LessonError(f"A product is called {name}. Choose another name.")
            detector = station.store.detector(_model_in(file, source))
            return products.add_view(name, view, camera, detector, f"Imported {source}", author)

    return router


def _model_in(upload: UploadFile, name: str) -> Model:
    try:
        with tempfile.TemporaryDirectory() as folder:
            with (path := Path(folder, "upload")).open("wb") as copy:
                shutil.copyfileobj(upload.file, copy)
            return read_model(path)
    except OSError as error:
        raise OutputError(f"{name} could not be stored: {error.strerror}.") from error
    except ModelFileError as error:
        raise ModelFileError(str(error).replace(str(path), name)) from error

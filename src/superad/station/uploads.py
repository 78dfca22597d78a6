"""Uploaded images as a source of parts."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future

from superad.errors import OutputError, SettingsError
from superad.line.frames import Frame
from superad.line.plan import Product
from superad.station.catalogue import NOTHING_LIVE
from superad.station.parts import NotInspected, Part, at_hand
from superad.station.pipeline import Pipeline
from superad.station.store import ModelStore


class Uploads:
    """Only the web server's event loop submits, so the count of waiting parts needs no lock."""

    def __init__(self, store: ModelStore, pipeline: Pipeline, queue: int) -> None:
        self._store, self._pipeline, self._queue = store, pipeline, queue
        self._waiting: set[Part] = set()

    def submit(
        self,
        images: Sequence[Frame],
        views: Sequence[str],
        part_id: str | None,
        product_name: str | None,
        model: str | None,
    ) -> Part:
        """One part, with an image for each of the views named. Any other view is an error."""
        product = self._product(product_name, model)
        if not product.views:
            raise OutputError(NOTHING_LIVE)
        given = dict(zip(_views_meant(product, views, model, len(images)), images, strict=True))
        self._waiting = {part for part in self._waiting if not part.finished.done()}
        if len(self._waiting) >= self._queue:
            raise OutputError("The queue is full. The part was not inspected.")
        setup = self._store.setup(product)
        part = Part(setup, "upload", self._pipeline.deadline_seconds, part_id)
        self._waiting.add(part)
        self._pipeline.submit(part, _frames_for(product, given))
        return part

    def _product(self, name: str | None, model: str | None) -> Product:
        if name is not None:
            return self._store.product(name)
        if model is None:
            return self._store.active
        users, active = self._store.products_with(self._store.model(model).name), self._store.active
        return active if active in users else self._store.product(model)


def _frames_for(product: Product, given: Mapping[str, Frame]) -> dict[str, Future[Frame]]:
    def absent(view: str) -> NotInspected:
        return NotInspected("no_view", f"No image came for the view {view!r}.")

    return {view.name: at_hand(given.get(view.name) or absent(view.name)) for view in product.views}


def _views_meant(
    product: Product, named: Sequence[str], model: str | None, images: int
) -> Sequence[str]:
    known = [view.name for view in product.views if model in (None, view.model_name)]
    listed = f"{product.name} has the views: {', '.join(view.name for view in product.views)}."
    if not known:
        raise SettingsError(f"No view of {product.name} has the model {model!r}.")
    if unknown := [name for name in named if name not in known]:
        with_model = f" with the model {model!r}" if model else ""
        raise SettingsError(f"There is no view {unknown[0]!r}{with_model}. {listed}")
    meant = named or (known if len(known) == 1 else [])
    if not len(meant) == len(set(meant)) == images:
        raise SettingsError(
            "A request is one part. Send each image with a view of its own, or each part in a "
            f"request of its own. {listed}"
        )
    return meant

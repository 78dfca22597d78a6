"""Add, rename and retire the products that the station itself keeps."""

from collections.abc import Mapping
from itertools import count

from msgspec.structs import replace

from superad.detector import Detector
from superad.errors import LessonError, SettingsError
from superad.line.plan import ONLY_VIEW, Product, View
from superad.station import catalogue
from superad.station.logbook import Author
from superad.station.schemas import ProductChange, ProductState, ViewState
from superad.station.station import Station


class Products:
    def __init__(self, station: Station) -> None:
        self._station, self._store = station, station.store
        self._database = station.history.database

    def states(self, retired: bool) -> list[ProductState]:
        products = self._retired() if retired else self._store.products
        return [self._state(each) for each in sorted(products.values(), key=lambda p: p.job)]

    def model_of(self, product: str, view: str) -> str | None:
        known = self._store.products.get(product)
        return next((v.model_name for v in (known.views if known else []) if v.name == view), None)

    def with_view(self, name: str, view: str, camera: str | None) -> Product:
        """The product as it would be with this new view, or the reason why it cannot have it."""
        if known := self._store.products.get(name):
            self._require_own(name)
        else:
            self._require_free(name)
        jobs = {each.job for each in (self._store.products | self._retired()).values()}
        job = known.job if known else next(each for each in count(1) if each not in jobs)
        stem = catalogue.model_name_for(name, None if view == ONLY_VIEW else view) or "model"
        names = (stem if number == 1 else f"{stem} {number}" for number in count(1))
        model = next(each for each in names if not self._store.has_had_model(each))
        views = [*(known.views if known else []), catalogue.view_of_model(view, model, camera)]
        return self._checked(name, job, views)

    def add_view(
        self, name: str, view: str, camera: str | None, detector: Detector, why: str, author: Author
    ) -> ProductState:
        """Within an edit of the station. A product that does not exist yet is made."""
        if detector.threshold is None:
            raise SettingsError("The model has no threshold. Fit it on more than one good image.")
        product = self.with_view(name, view, camera)
        model = (product.views[-1].model_name, detector)
        self._store.put_product(name, product, why, author, new_model=model)
        self._station.monitor.add_product(name)
        return self._state(product)

    def change(self, wanted: ProductChange, author: Author) -> ProductState:
        with self._station.edit(f"A change to {wanted.product}", author):
            was_retired = wanted.product in (retired := self._retired())
            self._require_own(wanted.product)
            before = retired.get(wanted.product) or self._store.product(wanted.product)
            name, job = wanted.name or before.name, wanted.job or before.job
            if name != before.name:
                self._require_free(name, before.name)
            is_retired = was_retired if wanted.retired is None else wanted.retired
            product = replace(before, name=name, job=job)
            if not is_retired:
                product = self._checked(name, job, _with_cameras(before, wanted.cameras))
                others = (p for p in self._store.products.values() if p.name != before.name)
                if other := next((each for each in others if each.job == job), None):
                    raise LessonError(f"{other.name} has job {job}. Choose another number.")
            changes = {
                f"renamed to {name}": name != before.name,
                f"given job {job}": job != before.job,
                "given other cameras": product.views != before.views,
                "retired" if is_retired else "brought back": is_retired != was_retired,
            }
            if done := [text for text, is_so in changes.items() if is_so]:
                text = f"{before.name} was {' and '.join(done)}"
                self._store.put_product(before.name, product, text, author, is_retired)
                self._station.monitor.add_product(name)
            return self._state(product)

    def _checked(self, name: str, job: int, views: list[View]) -> Product:
        line = self._store.line
        cameras = [each.name for each in line.cameras]
        for view in views:
            if view.camera is None and line.modbus:
                raise SettingsError("The PLC triggers cameras, so each view needs one.")
            if view.camera not in (None, *cameras):
                known = ", ".join(cameras) or "none"
                raise SettingsError(f"There is no camera {view.camera!r}. There are: {known}.")
        try:
            return Product(name=name, job=job, views=views)
        except ValueError as error:
            raise SettingsError(f"{error}.") from error

    def _require_own(self, name: str) -> None:
        if self._is_planned(name):
            raise LessonError(
                f"{name} belongs to the plan that the station was started with, so its name, job "
                "and views can be changed only there."
            )

    def _require_free(self, name: str, taker: str | None = None) -> None:
        if name in self._store.products or name in self._retired():
            state = "" if name in self._store.products else " retired"
            raise LessonError(f"A{state} product is called {name}. Choose another name.")
        if (present := catalogue.present_name(self._database, name)) not in (name, taker):
            raise LessonError(f"The history knows {present} as {name}. Choose another name.")

    def _is_planned(self, name: str) -> bool:
        return any(each.name == name for each in self._store.line.products)

    def _retired(self) -> dict[str, Product]:
        stored = catalogue.stored_products(self._database, retired=True)
        return {each.name: each for each in stored if not self._is_planned(each.name)}

    def _state(self, product: Product) -> ProductState:
        return ProductState(
            name=product.name,
            job=product.job,
            active=product.name == self._store.active.name,
            planned=self._is_planned(product.name),
            views=[
                ViewState(name=each.name, model=each.model_name, camera=each.camera_name)
                for each in product.views
            ],
        )


def _with_cameras(product: Product, cameras: Mapping[str, str | None]) -> list[View]:
    if unknown := cameras.keys() - {view.name for view in product.views}:
        raise SettingsError(f"{product.name} has no view {unknown.pop()!r}.")
    return [replace(view, camera=cameras.get(view.name, view.camera)) for view in product.views]

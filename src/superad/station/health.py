"""What is wrong with the station at the moment, and the counters that Prometheus reads."""

import logging
from collections.abc import Callable, Iterable
from typing import TypeAlias, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from superad.prediction import Verdict
from superad.station.lapses import Lapse
from superad.station.schemas import Cause, Health

# One unreadable file is that part's problem. This many errors in a row are the station's.
ERRORS_IN_A_ROW = 5
Probe: TypeAlias = Callable[[], Iterable[str]]
_log = logging.getLogger(__name__)


class Monitor:
    def __init__(self, products: Iterable[str]) -> None:
        self.fault_probes: list[Probe] = []
        self.warning_probes: list[Probe] = []
        self._faults: dict[str, str] = {}
        self._warnings: dict[str, str] = {}
        self._errors_in_a_row = 0
        self.lapse = Lapse()
        self.registry = CollectorRegistry()
        self._inspections = self._counter("inspections", "Parts", "model", "verdict")
        self._errors = self._counter("errors", "Parts that were not inspected", "cause")
        self.refused_uploads = self._counter("refused_uploads", "By HTTP status", "status")
        self.lost_pictures = self._counter("lost_pictures", "Not stored, for lack of time or room")
        self.seconds = Histogram(
            "superad_inspection_seconds", "From arrival to verdict", registry=self.registry
        )
        self.predict_seconds = Histogram(
            "superad_predict_seconds", "Decoding and judging one view", registry=self.registry
        )
        # Prometheus sees no increase in a counter that first appears with the value 1.
        for product in products:
            self.add_product(product)
        for cause in get_args(Cause):
            self._errors.labels(cause)
        for status in (408, 413, 422, 503):
            self.refused_uploads.labels(status)
        self.gauge("healthy", "0 while /health answers 503", lambda: not self.faults())

    def add_product(self, name: str) -> None:
        for verdict in get_args(Verdict):
            self._inspections.labels(name, verdict)

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(f"superad_{name}", meaning, registry=self.registry).set_function(read)

    def report(self, subject: str, fault: str | None) -> None:
        """Say what is wrong with something, or with None that it works again."""
        _update(self._faults, subject, fault)
        if fault:
            self.lapse.note_fault()

    def warn(self, subject: str, warning: str | None) -> None:
        """The same for what needs attention, but holds up no verdict."""
        _update(self._warnings, subject, warning)

    def count(self, product: str, verdict: Verdict, cause: Cause | None, error: str | None) -> None:
        self._inspections.labels(product, verdict).inc()
        if cause:
            self._errors.labels(cause).inc()
        self._errors_in_a_row = self._errors_in_a_row + 1 if verdict == "error" else 0
        run = f"The last {self._errors_in_a_row} parts were not inspected. {error}"
        self.report("errors", run if self._errors_in_a_row >= ERRORS_IN_A_ROW else None)

    def faults(self) -> list[str]:
        return [*self._faults.values(), *(each for probe in self.fault_probes for each in probe())]

    def health(self) -> Health:
        problem = " ".join(self.faults()) or None
        warnings = [*self._warnings.values()]
        warnings += [each for probe in self.warning_probes for each in probe()]
        return Health(ok=not problem, problem=problem, warnings=warnings)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"superad_{name}", meaning, labels, registry=self.registry)


def _update(problems: dict[str, str], subject: str, problem: str | None) -> None:
    if problem is None:
        problems.pop(subject, None)
        return
    # The text may quote a file's name, with control codes or bytes that are no UTF-8.
    problem = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in problem)
    if subject not in problems:
        _log.warning(problem)
    problems[subject] = problem

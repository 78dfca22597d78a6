"""Send results and the station's status to an MQTT broker.

The history is the queue: a note in it says how far the broker has got. So no verdict waits for the
broker, and what it has missed outlives a restart.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from superad.line.addresses import without_secrets
from superad.line.mqtt import OFFLINE, Connection, tls_context
from superad.line.plan import MqttPlan
from superad.station.database import set_note
from superad.station.schemas import BrokerState
from superad.station.station import Station
from superad.support.threads import in_background

RETRY_SECONDS = 1.0
_BATCH, _NOTE = 10, "published"


class Publisher:
    def __init__(self, station: Station, plan: MqttPlan) -> None:
        self._station, self._history = station, station.history
        self._plan, self._tls = plan, tls_context(plan)
        self.news = threading.Event()
        """Set it when there is a new result."""
        self._problem: str | None = "It is not connected yet."
        noted = self._history.database.note(_NOTE)
        self.published: int = self._history.latest if noted is None else noted
        """The id of the last record that the broker has."""
        self._note(self.published)
        station.monitor.gauge("unpublished", "Results that wait for MQTT", lambda: self._waiting)

    @contextmanager
    def running(self) -> Iterator[None]:
        with in_background("mqtt", self._run):
            yield

    def state(self) -> BrokerState:
        address = without_secrets(self._plan.url)
        return BrokerState(address=address, problem=self._problem, waiting=self._waiting)

    @property
    def _waiting(self) -> int:
        return max(0, self._history.latest - self.published)

    def _run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with closing(Connection(self._plan, self._tls)) as connection:
                    connection.open()
                    self._publish(connection, stop)
            except Exception as error:  # The network, the broker and the history can all fail.
                self._report(f"{str(error).rstrip('.')}.")
            stop.wait(RETRY_SECONDS)

    def _publish(self, connection: Connection, stop: threading.Event) -> None:
        told = None
        while not stop.is_set() or self._history.after(self.published, 1):
            self.news.clear()
            if (status := self._status()) != told:
                connection.send_status(told := status)
            if results := self._history.after(self.published, _BATCH):
                connection.send_results([each.model_dump_json() for each in results])
                self._note(results[-1].id)
            self._report(None)
            if not results:
                self.news.wait(0.2)
                connection.keep_alive()
        connection.send_status(OFFLINE)

    def _status(self) -> str:
        health, product = self._station.monitor.health(), self._station.store.active
        state = {"ok": health.ok, "problem": health.problem}
        return json.dumps({"online": True, **state, "product": product.name, "job": product.job})

    def _note(self, published: int) -> None:
        self.published = published
        with self._history.database.transaction(durable=False) as db:
            set_note(db, _NOTE, published)

    def _report(self, problem: str | None) -> None:
        self._problem = problem
        warning = f"Results wait for the broker {without_secrets(self._plan.url)}: {problem}"
        self._station.monitor.warn("mqtt", problem and warning)

"""One connection to an MQTT broker. After any failure the caller makes a new one."""

import json
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTv5, error_string
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from superad.errors import SettingsError
from superad.line.plan import MqttPlan

OFFLINE = json.dumps({"online": False, "ok": False})
# The broker publishes the last will after one and a half times this long without a word.
_KEEPALIVE_SECONDS = 5
_ANSWER_SECONDS = 10


def tls_context(plan: MqttPlan) -> ssl.SSLContext | None:
    """It checks the broker's certificate and its name."""
    if not plan.url.startswith("mqtts"):
        return None
    try:
        return ssl.create_default_context(cafile=plan.ca_file)
    except OSError as error:
        raise SettingsError(f"The CA file {plan.ca_file} cannot be used: {error}.") from error


class Connection:
    """Its methods raise OSError when the broker is lost or refuses."""

    def __init__(self, plan: MqttPlan, tls: ssl.SSLContext | None) -> None:
        self._topic, self._url, self._is_secure = plan.topic, urlsplit(plan.url), bool(tls)
        self._answers: dict[int | None, ReasonCode] = {}
        """By message id. That to the request to connect has none."""
        self._client = client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        client.on_connect = lambda _, __, ___, code, ____: self._answers.update({None: code})
        client.on_publish = lambda _, __, number, code, ___: self._answers.update({number: code})
        client.will_set(f"{self._topic}/status", OFFLINE, qos=1, retain=True)
        if self._url.username:
            password = self._url.password and unquote(self._url.password)
            client.username_pw_set(unquote(self._url.username), password)
        if tls:
            client.tls_set_context(tls)

    def open(self) -> None:
        port = self._url.port or (8883 if self._is_secure else 1883)
        self._client.connect(self._url.hostname or "", port, _KEEPALIVE_SECONDS)
        self._await([None])

    def send_results(self, results: Sequence[str]) -> None:
        """Returns once the broker has them all."""
        self._await([self._client.publish(f"{self._topic}/results", r, 1).mid for r in results])

    def send_status(self, status: str) -> None:
        self._await([self._client.publish(f"{self._topic}/status", status, 1, retain=True).mid])

    def keep_alive(self, seconds: float = 0) -> None:
        if failure := self._client.loop(seconds):
            refusals = [code for code in self._answers.values() if code.is_failure]
            raise ConnectionError(str(refusals[0]) if refusals else error_string(failure))

    def close(self) -> None:
        """Without a goodbye, so that the broker publishes the last will."""
        link: Any = self._client.socket()
        with suppress(OSError):
            if link:
                link.close()

    def _await(self, messages: Sequence[int | None]) -> None:
        give_up = time.monotonic() + _ANSWER_SECONDS
        while not all(each in self._answers for each in messages):
            if time.monotonic() > give_up:
                raise TimeoutError("It does not answer")
            self.keep_alive(0.1)
        if refusals := [code for each in messages if (code := self._answers.pop(each)).is_failure]:
            raise ConnectionRefusedError(str(refusals[0]))

"""Results and status on a real mosquitto."""

import socket
import subprocess

import pytest
from equipment import Broker, program
from serving import quick_station
from support import wait_for

from superad.line.mqtt import Connection
from superad.station import publishing


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(publishing, "RETRY_SECONDS", 0.1)


def link(client):
    return client.get("/api/line").json()["mqtt"]


def test_a_broker_that_was_down_gets_every_result_later_in_order(kit, tmp_path):
    broker = Broker(tmp_path)
    arguments = (kit, tmp_path / "data", kit.model, "--mqtt", f"mqtt://127.0.0.1:{broker.port}/a/b")
    with quick_station(*arguments) as client:
        with broker.running(), broker.subscriber() as early:
            first = client.inspect(kit.bad(), part_id="0").json()
            wait_for(lambda: early["results"] and not link(client)["waiting"], 20)
        assert client.inspect(kit.good(), part_id="1").json()["verdict"] == "pass"
        for number in range(2, 14):
            client.inspect(b"" if number % 4 else kit.good(), part_id=number)
        assert (client.problem(), link(client)["waiting"]) == ("", 13)
        wait_for(lambda: client.get("/health").json()["warnings"], 20)
    with broker.running(), quick_station(*arguments), broker.subscriber() as late:
        wait_for(lambda: late["results"] and late["results"][-1]["part_id"] == "13", 20)
    (result,) = early["results"]
    assert (result["topic"], result["regions"]) == ("a/b/results", first["regions"])
    assert [*dict.fromkeys(int(each["id"]) for each in [result, *late["results"]])] == [
        *range(1, 15)
    ]


def test_the_status_is_retained_and_a_lost_station_leaves_its_last_will(kit, tmp_path, monkeypatch):
    broker, connections = Broker(tmp_path), []
    monkeypatch.setattr(
        publishing,
        "Connection",
        lambda *given: connections.append(Connection(*given)) or connections[-1],
    )
    url = f"mqtt://127.0.0.1:{broker.port}"
    with broker.running():
        with quick_station(kit, tmp_path / "data", kit.model, "--mqtt", url) as client:
            wait_for(lambda: not link(client)["problem"], 20)
            with broker.subscriber() as messages:
                (status,) = wait_for(lambda: messages["status"], 20)
                assert (status["topic"], status["product"]) == ("superad/status", "flange")
                assert status["retained"] is status["ok"] is True
                connections[-1]._client.socket().shutdown(socket.SHUT_RDWR)
                wait_for(lambda: len(messages["status"]) == 3, 20)
                assert [each["online"] for each in messages["status"]] == [True, False, True]
        with broker.subscriber("later") as messages:
            assert wait_for(lambda: messages["status"], 20)[0]["online"] is False


def test_tls_and_passwords_are_checked_and_the_password_stays_secret(kit, tmp_path, caplog):
    certificate, key, passwords = (tmp_path / name for name in ("ca.pem", "key.pem", "passwords"))
    signing = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=broker"
    signing += " -addext subjectAltName=IP:127.0.0.1"
    for command in (
        [program("openssl"), *signing.split(), "-keyout", key, "-out", certificate],
        [program("mosquitto_passwd"), "-c", "-b", passwords, "line", "s3cret/word"],
    ):
        subprocess.run(command, check=True, capture_output=True)
    broker = Broker(
        tmp_path, f"certfile {certificate}", f"keyfile {key}", f"password_file {passwords}"
    )
    trust = ("--mqtt-ca-file", certificate)
    with broker.running():
        for password, flags, problem in (
            ("s3cret%2Fword", (), "certificate verify failed"),
            ("s3cret", trust, "Not authorized"),
            ("s3cret%2Fword", trust, None),
        ):
            url = f"mqtts://line:{password}@127.0.0.1:{broker.port}"
            with quick_station(
                kit, tmp_path / "data", kit.model, *flags, SUPERAD_MQTT=url
            ) as client:
                client.inspect(kit.bad())
                if problem:
                    wait_for(lambda expected=problem: expected in link(client)["problem"], 20)
                else:
                    wait_for(lambda: link(client)["waiting"] == 0, 20)
                shown = [client.get(each).text for each in ("/health", "/api/line", "/api/log")]
                assert "s3cret" not in "".join([*shown, caplog.text])

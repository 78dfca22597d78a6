"""Searching the history, deciding about parts, and summing them up."""

from unittest import mock

import pytest
from serving import quick_station

from superad.station import history
from superad.station.places import place_on_part


@pytest.fixture
def client(kit, tmp_path):
    with quick_station(kit, tmp_path, kit.model) as started:
        yield started


def test_decisions_feed_the_queue_the_search_and_the_sums_but_no_model(client, kit):
    def decide(number, decision, **more):
        return client.post(f"/api/inspections/{number}/review", json={"decision": decision, **more})

    def found(**filters):
        return [each["id"] for each in client.listed(**filters)]

    for name, image in {"a_1": kit.bad(), "ab1": kit.bad(), "c": kit.good(), "d": b""}.items():
        client.inspect(image, f"{name}.png")
    assert (found(review=True), found(search="A_1"), found(search="#3")) == ([4, 2, 1], [1], [3])
    decide(2, "good")
    decide(3, "defect", kind="crack", outline=[[(0, 0), (56, 0), (56, 28), (0, 28)]])
    assert (found(review=True), found(verdict="pass", decision="defect")) == ([4, 1], [3])
    defects = client.get("/api/defects").json()
    assert defects["kinds"] == {"crack": 1, "unnamed": 1}
    assert {each["inspection"] for each in defects["places"]} == {1, 3}
    assert client.get("/api/kinds").json() == ["crack"]
    assert client.post("/api/inspections/dismiss", json={"up_to": 3}).json() == 1
    decide(2, None)
    assert found(review=True) == [4, 2]
    assert [each["action"] for each in client.log()[-4:]] == ["review"] * 4
    assert len(client.get("/api/versions").json()) == 1


def test_a_place_on_the_part_is_the_same_however_the_part_lies():
    upright, turned = (
        [(10, 0), (30, 0), (30, 80), (10, 80)],
        [(90, 10), (90, 30), (10, 30), (10, 10)],
    )
    assert place_on_part((15, 20), upright, (100, 100)) == (0.25, 0.25)
    assert place_on_part((70, 15), turned, (100, 100)) == (0.25, 0.25)
    assert place_on_part((50, 25), None, (200, 100)) == (0.25, 0.25)


def test_hours_and_shifts_are_local_even_when_the_clocks_go_back(client):
    for time in ("2026-10-25T00:30", "2026-10-25T01:30", "2026-10-25T04:59", "2026-10-25T05:00"):
        with mock.patch.object(history, "timestamp", return_value=f"{time}:00.000000+00:00"):
            client.inspect(b"")

    def periods(by, zone="Europe/Berlin", until="2026-10-25T06:00Z"):
        wanted = {"by": by, "time_zone": zone, "since": "2026-10-25T00:10Z", "until": until}
        answer = client.get("/api/yield", params=wanted)
        if answer.is_error:
            return answer.status_code
        return [(each["start"][11:], each["errors"]) for each in answer.json() if each["parts"]]

    assert periods("hour")[:2] == [("02:00:00+02:00", 1), ("02:00:00+01:00", 1)]
    assert periods("shift") == [("22:00:00+02:00", 3), ("06:00:00+01:00", 1)]
    client.post("/api/shifts", json={"starts": ["05:30", "17:30"]})
    assert periods("shift") == [("17:30:00+02:00", 2), ("05:30:00+01:00", 2)]
    assert [periods("day", "Nowhere/Else"), periods("day", "Europe")] == [422, 422]
    assert periods("hour", until="2030-01-01T00:00Z") == 422

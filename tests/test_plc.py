"""The station as a PLC sees it, with mbpoll as the PLC."""

import os
import signal
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import get_args

import pytest
from equipment import Plc, camera_folder
from serving import held, quick_station, station
from support import wait_for

from superad import Detector
from superad.line import registers
from superad.prediction import Reason
from superad.station import pipeline
from superad.station.history import History
from superad.station.picture_store import PictureStore

PASS, DEFECT = (1, 0), (2, 1)
NO_FRAME, LATE, OVERRUN, WRONG_JOB, REPEATED, INTERRUPTED = (
    (3, 100 + n) for n in (1, 2, 3, 4, 5, 9)
)


@pytest.fixture
def line(kit, tmp_path):
    def start(*images, flags=(), run=lambda *given: quick_station(kit, *given)):
        camera = ("--camera", camera_folder(tmp_path / "camera", *images))
        models = (kit.model, kit.other)
        return run(tmp_path / "data", *models, *camera, "--modbus", "127.0.0.1:0", *flags)

    return start


def test_a_new_number_starts_one_inspection_and_its_result_fills_the_registers(line, kit):
    with line(kit.good(), kit.bad(), frozen := kit.good(), frozen) as client:
        plc = Plc(client)
        assert (plc.bits(), plc.read(1, 2)) == ({"online", "ready"}, [0, 0])
        with held(PictureStore, "keep"):  # The verdict is on the disk, and pictures follow.
            assert plc.inspect(7) == PASS
            assert client.history("trigger", "source", "mask") == [(7, "plc", None)]
        for same_or_zero in (7, 0):
            plc.write(0, same_or_zero)
        plc.write(16, *struct.unpack(">3H", b"A-104 "))
        assert plc.inspect(65535) == DEFECT
        inputs, part = plc.read(), client.listed()[0]
        assert inputs[6:14] == [
            round(1000 * part["score"] / part["threshold"]),
            2,
            1,
            1,
            0,
            0,
            0,
            2,
        ]
        assert struct.unpack(">f", struct.pack(">2H", *inputs[14:16]))[0] == pytest.approx(
            part["score"]
        )
        assert (part["part_id"], struct.pack(">3H", *inputs[16:19])) == ("A-104", b"A-104\0")
        assert plc.read(101, 2, Plc.HOLDING) == inputs[1:3]
        assert [plc.inspect(number) for number in (1, 2, 3)] == [PASS, REPEATED, NO_FRAME]
        assert "fault" in plc.bits()
        assert "Illegal data address" in plc.ask(Plc.HOLDING, 101, values=[1]).stderr
        wait_for(lambda: client.listed()[-1]["mask"])


def test_an_earlier_pass_is_never_shown_for_a_later_part(line, kit):
    with line(kit.good(), kit.bad(), kit.good(), kit.good()) as client:
        plc = Plc(client)
        assert plc.inspect(1) == PASS
        with held(Detector, "predict"):
            plc.write(0, 0)
            plc.write(0, 1)
            assert (plc.bits(), plc.read(1, 2)) == ({"online", "busy"}, [0, 0])
        assert plc.result(1) == DEFECT
        assert client.trigger()["verdict"] == "pass"  # That part is not the PLC's.
        assert plc.result(1) == DEFECT


def test_the_trigger_result_valid_and_acknowledge_bits(line, kit):
    with line(kit.good(), kit.bad()) as client:
        plc = Plc(client)
        for _ in range(2):  # Only the rising edge triggers.
            plc.write(0, 1, table=Plc.COIL)
        wait_for(lambda: plc.bits() == {"online", "ready", "seen", "valid", "pass"}, 20)
        assert plc.read(5, 4, Plc.DISCRETE) == [1, 1, 0, 0]
        plc.write(0, 0, 1, table=Plc.COIL)
        assert plc.bits() == {"online", "ready"}
        plc.write(2, 1)
        wait_for(lambda: {"valid", "fail"} <= plc.bits(), 20)
        assert client.history("verdict") == [("pass",), ("fail",)]


def test_a_trigger_that_comes_too_soon_is_a_counted_error_and_shifts_no_frame(line, kit):
    with line(kit.good(), kit.good(), kit.bad()) as client:
        plc = Plc(client)
        with held(Detector, "predict"):
            plc.write(0, 1)
            plc.write(0, 2)
            assert plc.bits() == {"online", "busy", "overrun"}
        seen = []
        wait_for(lambda: seen.append(plc.read(0, 3)) or seen[-1][1] == 2, 20)
        (status, *_), *_ = (each for each in seen if each[1:] == [1, 1])
        assert not status & registers.Status.RESULT_VALID  # That pass is not the latest part's.
        assert (plc.result(2), plc.inspect(3)) == (OVERRUN, DEFECT)
        assert plc.read(7, 5) == [3, 1, 1, 1, 1]
        assert client.history("trigger", "cause") == [(1, None), (2, "overrun"), (3, None)]


@pytest.mark.parametrize("stuck", [(Detector, "predict"), (History, "add")], ids=["engine", "disk"])
def test_a_hang_gives_an_error_in_time_and_stops_the_heartbeat(line, kit, monkeypatch, stuck):
    def beats():
        before = plc.read(3, 1)
        time.sleep(0.1)
        return plc.read(3, 1) != before

    monkeypatch.setattr(pipeline, "HANG_SECONDS", 0.1)
    with line(kit.good(), flags=("--deadline-ms", 400)) as client:
        plc = Plc(client)
        assert beats()
        with held(*stuck):
            assert plc.inspect(1) == LATE
            wait_for(lambda: "hung" in client.problem(), 20)
            assert not beats()
            assert plc.bits() == {"online", "fault", "valid", "error"}
        wait_for(lambda: beats() and client.listed(), 20)
        assert (plc.result(1), client.history("cause")) == (LATE, [("deadline",)])


def test_the_job_register_changes_over_and_another_job_is_never_inspected(line, kit):
    with line(*(kit.good() for _ in range(4))) as client:
        plc = Plc(client)
        plc.write(0, 1, 2)
        assert (plc.result(1), plc.read(4, 1)) == (PASS, [2])
        assert (client.log()[-1]["action"], client.log()[-1]["role"]) == ("changeover", "plc")
        client.post("/api/models/active", json={"name": "flange"})
        assert plc.inspect(2) == WRONG_JOB
        plc.write(1, 9)
        assert (plc.inspect(3), "job 9" in client.problem()) == (WRONG_JOB, True)
        plc.write(1, 1)
        assert (plc.inspect(4), client.problem()) == (PASS, "")
        assert client.history("model")[::3] == [("other",), ("flange",)]


@pytest.mark.skipif(sys.platform == "win32", reason="It needs a named pipe and SIGKILL.")
def test_a_kill_leaves_the_accepted_trigger_an_error_that_is_not_inspected_again(
    line, kit, tmp_path
):
    camera = camera_folder(tmp_path / "camera", kit.good())
    os.mkfifo(camera / "2.png")  # This frame does not come before the kill.
    with line(run=lambda data, model, _, *flags: station(data, model, *flags)) as client:
        plc = Plc(client)
        assert plc.inspect(40) == PASS
        plc.write(0, 41)
        client.process.send_signal(signal.SIGKILL)
    (camera / "2.png").unlink()
    with line(kit.good(), kit.bad()) as client:
        plc = Plc(client)
        assert (plc.inspect(41), plc.inspect(42)) == (INTERRUPTED, DEFECT)
        assert client.history("trigger", "image") == [(40, "1.png"), (41, ""), (42, "3.png")]
        assert "did not stop cleanly" in client.get("/health").json()["warnings"][0]


def test_a_stop_finishes_the_accepted_part_and_refuses_the_next(line, kit):
    with ExitStack() as running, ThreadPoolExecutor() as pool:
        plc = Plc(running.enter_context(line(kit.bad())))
        with held(Detector, "predict"):
            plc.write(0, 1)
            stopped = pool.submit(running.close)
            wait_for(lambda: "online" not in plc.bits(), 20)
            assert "busy" in plc.ask(Plc.HOLDING, 0, values=[2]).stderr
        stopped.result()
    with line() as client:
        assert client.history("trigger", "verdict") == [(1, "fail")]


def test_only_loopback_or_the_listed_addresses_are_served(line, kit, cli, tmp_path):
    camera = camera_folder(tmp_path / "camera")
    for allowed in ((), ("--modbus-allow", "0.0.0.0/0")):
        flags = ("--camera", camera, "--data", tmp_path, "--modbus", "0.0.0.0:0", *allowed)
        done = cli("serve", tmp_path / "never opened.superad", *flags)
        assert (done.code, "allow" in done.err) == (2, True)
    for allowed, triggers in (("127.0.0.2", 0), ("127.0.0.0/30", 1)):
        with line(kit.good(), flags=("--modbus-allow", allowed)) as client:
            assert (Plc(client).ask(Plc.HOLDING, 0, values=[1]).returncode == 0) == triggers
            assert client.started.equipment.triggers.counts["triggers"] == triggers


def test_every_reason_has_a_number_and_an_unknown_one_is_still_a_fail():
    reasons = {*get_args(Reason), "channels", "cut_off"}
    codes = {registers.reason_code("fail", each, None) for each in reasons}
    assert len(codes - {0, 99}) == len(reasons)
    assert registers.reason_code("fail", "foreign_object", None) == 7
    assert registers.reason_code("fail", "of a later release", None) == 99

"""The station over HTTP, with the real server and model."""

import csv
import io
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from serving import quick_station, station
from support import marked, save, wait_for

from superad import Detector
from superad.imaging.drawing import encode_png
from superad.station.drift import drift_of

TOKEN = "a-long-enough-token"


@pytest.fixture(scope="module")
def client(tmp_path_factory, model_file):
    with station(
        tmp_path_factory.mktemp("station"), model_file, "--max-upload-mb", 1, "--queue", 3
    ) as c:
        yield c


def test_an_inspection_is_the_librarys_answer_and_can_be_read_again(client, detector, rusty):
    answer, expected = client.inspect(rusty, part_id="A-1").json(), detector.predict(rusty)
    assert (answer["verdict"], answer["score"], answer["part_id"]) == (
        "fail",
        expected.score,
        "A-1",
    )
    assert set(expected.to_dict()) < set(answer)
    assert client.get(f"/api/inspections/{answer['id']}").json() == answer
    mask, overlay, why = (
        Image.open(io.BytesIO(client.get(answer[k]).content)) for k in ("mask", "overlay", "why")
    )
    assert np.array_equal(np.asarray(mask) > 0, expected.mask)
    assert overlay.size == (224, 224)
    assert why.width > why.height
    assert 'superad_inspections_total{model="flange",verdict="fail"}' in client.get("/metrics").text
    assert "/api/inspections" in client.get("/openapi.json").json()["paths"]
    assert client.get("/health").json()["ok"]


def test_bad_input_is_never_a_pass(client, good):
    answers = {
        200: client.inspect(encode_png(good)[:900]),
        413: client.inspect(bytes(1_100_000)),
        422: client.post("/api/inspections", data={"part_id": "x"}),
        404: client.get("/api/inspections/999999"),
    }
    for status, answer in answers.items():
        assert (answer.status_code, answer.json()["verdict"]) == (status, "error")
    head = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    kind = {"Content-Type": "multipart/form-data; boundary=b"}
    unsized = client.post("/api/inspections", content=iter([head, bytes(1_100_000)]), headers=kind)
    assert unsized.status_code == 413


def test_the_list_is_paged_and_filtered_and_names_stay_text(client):
    part = "=1+1'; DROP TABLE inspections;--"
    ids = [client.inspect(b"x", "@<b>.png", part_id=part).json()["id"] for _ in range(3)]
    first = client.get("/api/inspections", params={"part_id": part, "limit": 2}).json()
    rest = client.listed(part_id=part, before=first["next_before"])
    assert [each["id"] for each in first["items"] + rest] == ids[::-1]
    assert not client.listed(part_id=part, verdict="pass")
    text = client.get("/api/inspections.csv", params={"part_id": part}).content.decode("utf-8-sig")
    rows = [(row["part_id"], row["image"]) for row in csv.DictReader(io.StringIO(text))]
    assert rows == [(f"'{part}", "'@<b>.png")] * 3


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Host": "other.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_other_websites_can_neither_read_nor_post(client, headers):
    assert client.get("/api/inspections", headers=headers).status_code == 403
    assert client.post("/api/undo", headers=headers).status_code == 403


def test_a_full_queue_answers_503_and_no_answer_is_lost(client, good):
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda _: client.inspect(good, part_id="burst"), range(12)))
    assert {each.status_code for each in answers} == {200, 503}
    assert len(client.listed(part_id="burst")) == sum(each.status_code == 200 for each in answers)


def test_another_host_needs_a_token(tmp_path, cli, kit):
    done = cli("serve", kit.model, "--host", "0.0.0.0", "--data", tmp_path)
    assert (done.code, "token" in done.err) == (2, True)
    with quick_station(kit, tmp_path, kit.model, "--token", TOKEN) as client:
        assert client.get("/api/models").status_code == 401
        assert client.get("/api/models", headers={"Authorization": f"Bearer {TOKEN}"}).is_success
        assert client.post("/api/session", json={"token": "wrong"}).status_code == 401
        client.post("/api/session", json={"token": TOKEN})
        assert client.get("/api/models").is_success


def test_lessons_versions_and_changeover_survive_a_kill(tmp_path, model_file, good, rusty):
    stamp, other = marked(good, 112, 45), shutil.copy(model_file, tmp_path / "other.superad")
    arguments = (tmp_path / "data", model_file, other, "--disk-budget-mb", 0.5)

    def feedback(part, label):
        return client.post(f"/api/inspections/{part['id']}/feedback", json={"label": label})

    with station(*arguments) as client:
        alarm, defect, again = (client.inspect(image).json() for image in (stamp, rusty, rusty))
        assert feedback(defect, "defect").is_success
        refused = feedback(again, "good")
        assert (refused.status_code, f"inspection {defect['id']}" in refused.text) == (409, True)
        version = feedback(alarm, "good").json()["id"]
        assert client.post("/api/threshold", json={"value": 1e3}).status_code == 409
        assert client.get("/api/threshold/preview?value=1000").json()["known_defects_passed"]
        later = [client.inspect(stamp).json() for _ in range(4)]
        assert (later[0]["verdict"], later[0]["model_version"]) == ("pass", version)
        (tmp_path / "taught.superad").write_bytes(client.get("/api/versions/current/file").content)
        client.post("/api/models/active", json={"name": "other"})
    assert Detector.load(tmp_path / "taught.superad").predict(stamp).passed
    with station(*arguments) as client:
        assert len(client.listed()) == 7
        assert client.get(later[0]["overlay"]).status_code == 404  # Over the budget.
        assert client.get(alarm["overlay"]).is_success  # Older, but taught.
        assert client.inspect(stamp).json()["verdict"] == "fail"
        client.post("/api/models/active", json={"name": "flange"})
        assert client.inspect(stamp).json()["verdict"] == "pass"
        checked = client.post("/api/self-check").json()
        assert checked["ok"]
        assert {check["label"] for check in checked["checks"]} == {"good", "defect"}
        client.post("/api/undo")
        assert client.inspect(stamp).json()["verdict"] == "fail"


def test_each_watched_file_is_inspected_once_and_only_when_whole(tmp_path, kit):
    good = kit.good()
    folder, content = save(tmp_path / "camera/before.png", good).parent, encode_png(kit.bad())
    arguments = (tmp_path / "data", kit.model, "--watch", folder)
    with station(*arguments) as client:
        wait_for(client.listed)
        (folder / "slow.png").write_bytes(content[:5000])
        time.sleep(2.5)  # The camera stalls for longer than a file needs to settle.
        (folder / "slow.png").write_bytes(content)
        wait_for(lambda: len(client.listed()) == 2)
    save(folder / "while down.png", good)
    with quick_station(kit, *arguments) as client:
        wait_for(lambda: len(client.listed()) >= 3)
        seen = [(each["image"], each["verdict"]) for each in client.listed()]
        assert seen == [("while down.png", "pass"), ("slow.png", "fail"), ("before.png", "pass")]
        shutil.rmtree(folder)
        wait_for(lambda: client.get("/health").status_code == 503)


def test_drift_is_told_from_a_run_of_defects(detector, parts):
    def drift(pattern, change=lambda image: image):
        found = [detector.predict(change(detector.read(path))) for path in parts.glob(pattern)]
        state = drift_of(detector.model, [vars(each) for each in found * 3])
        return state.drifting, state.defect_run

    assert drift("test/good/*") == (False, False)
    assert drift("test/good/*", lambda image: (image * 0.7).astype(np.uint8)) == (True, False)
    assert drift("test/[!g]*/*") == (False, True)

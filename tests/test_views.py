"""Several views of a part, and the file that describes a line."""

import re
from pathlib import Path

import pytest
from equipment import camera_folder
from serving import quick_station
from support import wait_for

from superad.imaging.drawing import encode_png
from superad.line.plan import read_line

PLAN = """\
deadline_ms = 20000

[[cameras]]
name = "above"
source = "top"

[[products]]
name = "pump"
job = 7
views = [
    { name = "top", camera = "above", model = 'FIRST' },
    { name = "side", camera = "side", model = 'SECOND' },
]
"""


@pytest.fixture
def plan(kit, tmp_path):
    for camera in ("top", "side"):
        camera_folder(tmp_path / camera)
    text = PLAN.replace("FIRST", str(kit.model)).replace("SECOND", str(kit.other))
    (tmp_path / "line.toml").write_text(text, "utf-8-sig", newline="\r\n")  # As Notepad saves it.
    return tmp_path / "line.toml"


def test_a_part_passes_only_if_every_view_came_and_passed(kit, tmp_path, plan):
    camera_folder(tmp_path / "top", kit.good(), kit.good(), kit.bad(), kit.good())
    camera_folder(tmp_path / "side", kit.good(), kit.bad(), kit.good())
    with quick_station(kit, tmp_path / "data", "--line", plan) as client:
        parts = [client.trigger(part_id=name) for name in "ABCD"]
        assert [(p["verdict"], *(view["verdict"] for view in p["views"])) for p in parts] == [
            ("pass", "pass", "pass"),
            ("fail", "pass", "fail"),
            ("fail", "fail", "pass"),
            ("error", "pass", "error"),
        ]
        assert (parts[1]["product"], parts[1]["view"], parts[1]["model"]) == (
            "pump",
            "side",
            "other",
        )
        address = f"/api/inspections/{parts[1]['id']}"
        wait_for(lambda: client.get(address).json()["original"], 20)
        for view in client.get(address).json()["views"]:
            frame = tmp_path / view["view"] / "2.png"
            assert client.get(view["original"]).content == frame.read_bytes()
        assert (
            client.post(f"{address}/feedback", json={"label": "defect"}).json()["model"] == "other"
        )
        assert client.post("/api/undo").status_code == 422  # Which of the two models?

        def upload(**views):
            files = [("image", encode_png(image)) for image in views.values()]
            answer = client.post("/api/inspections", files=files, data={"view": [*views]}).json()
            return answer["verdict"], answer["view"]

        assert upload(side=kit.good(), top=kit.good())[0] == "pass"
        assert upload(side=kit.bad(), top=kit.good()) == ("fail", "side")
        assert upload(top=kit.good()) == ("error", "side")
        assert client.inspect(kit.good()).status_code == 422


@pytest.mark.parametrize(
    ("right", "wrong", "named"),
    [
        ("deadline_ms", "dedline_ms", "dedline_ms"),
        ("job = 7", "job = 0", "products[0].job"),
        ("job = 7", "job 7", "line 9"),
        ('name = "side"', 'name = "top"', "Two views have the name 'top'"),
        ('camera = "above"', 'camera = "abuve"', "'abuve' is none of the line's cameras"),
        ('camera = "side"', 'camera = "top"', "Two views have the camera"),
        ('camera = "side", ', "", "Give each view a camera"),
        ('source = "top"', 'source = "http://me:s3cret@127.0.0.1/x"', "no USB number"),
        ('source = "top"', 'source = "top"\ntrigger = "Line0"', "need genicam:"),
        ("\n[[cameras]]", '\nmqtt.url = "mqtt://me:s3cret/@127.0.0.1"\n[[cameras]]', "%XX"),
        ("flange.superad", "absent.superad", "absent.superad"),
    ],
)
def test_a_mistake_in_the_plan_is_named_at_the_start(cli, tmp_path, plan, right, wrong, named):
    plan.write_text(plan.read_text("utf-8").replace(right, wrong), "utf-8")
    done = cli("serve", "--line", plan, "--data", tmp_path / "data", "--port", 0)
    assert (done.code, named in done.err, "s3cret" in done.err) == (2, True, False), done.err


def test_the_manuals_plan_is_valid_and_is_logged_without_its_password(tmp_path):
    manual = (Path(__file__).parents[1] / "docs/line.md").read_text("utf-8")
    (tmp_path / "line.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.S)[1], "utf-8")
    line = read_line(tmp_path / "line.toml", {"deadline_ms": 300})
    assert ([each.kind for each in line.cameras], line.deadline_ms) == (["genicam", "usb"], 300)
    assert "broker.example" in line.describe()
    assert "PASSWORD" not in line.describe()

"""superad demo --line, with smaller parts."""

import os
import re
from unittest import mock

from serving import environment

from superad.cli import demo
from superad.demo import line


def test_the_simulated_plc_rejects_a_defect_and_a_lost_camera_and_changes_over(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(demo, "_SECONDS_BETWEEN_PARTS", 0)
    monkeypatch.setattr(line, "SIZE", 112)
    monkeypatch.setattr(line, "GOOD_IMAGES", 8)
    with mock.patch.dict(os.environ, environment(), clear=True):
        done = cli("demo", tmp_path, "--line", "--parts", 8, "--port", 0)
    parts = re.findall(r"job (\d), \w+, (.+): (\w+).* (accepts|rejects) it", done.out)
    assert (done.code, "synthetic" in done.out, len(parts)) == (0, True, 8)
    assert ("1", "rust", "fail", "rejects") in parts
    assert ("1", "a camera unplugged", "error", "rejects") in parts
    assert ("1", "good", "pass", "accepts") in parts
    assert parts[-1][0] == "2"
    assert parts[-1][2] != "error"

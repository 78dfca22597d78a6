"""The page of a batch's highest-scoring parts."""

import base64
import html
import io
import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from browsing import chromium
from equipment import missing
from PIL import Image
from support import results, save, weave, with_settings

from superad import Detector
from superad.batch import ranking
from superad.batch.job import Job
from superad.model.file import read_model
from superad.reports.shell import quote_for_powershell


class Page:
    def __init__(self, folder):
        self.source = (folder / "ranking.html").read_text("utf-8")
        self.text = " ".join(html.unescape(re.sub("<[^>]*>", "", self.source)).split())
        self.names = self._all("<bdi>(.*?)</bdi>")
        self.commands = self._all("<code>(.*?)</code>")
        self.pictures = [
            np.asarray(Image.open(io.BytesIO(base64.b64decode(each))))
            for each in self._all('src="data:image/jpeg;base64,(.*?)"')
        ]
        self.parts_before_threshold = self.source.split('id="threshold"')[0].count("<figure")

    def _all(self, pattern):
        return [html.unescape(each) for each in re.findall(pattern, self.source)]


@pytest.fixture
def predict(tmp_path, cli, kit, monkeypatch):
    """Inspect in/ into out/, on the network that is already loaded."""

    def on_the_kits_engine(model, **_):
        return Detector(model, kit.detector.engine, kit.detector.runtime)

    def run(*options):
        return cli("predict", "my model.superad", "in", "-o", "out", *options)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Detector, "from_model", staticmethod(on_the_kits_engine))
    shutil.copy(kit.model, "my model.superad")
    return run


def fill(folder, kit, good, bad):
    for number in range(good):
        save(folder / f"good-{number}.png", kit.good())
    for number in range(bad):
        save(folder / f"reject-{number}.png", kit.bad())


def test_the_twenty_highest_are_shown_in_order_and_the_rest_are_counted(tmp_path, predict, kit):
    fill(tmp_path / "in", kit, good=21, bad=2)
    (tmp_path / "in/broken.png").write_bytes(b"text")
    assert os.path.join("out", "ranking.html") in predict().out
    page = Page(tmp_path / "out")
    scored = [line for line in results(tmp_path / "out") if line["score"]]
    scored.sort(key=lambda line: -line["score"])
    assert page.names == [line["image"] for line in scored[:20]]
    assert page.parts_before_threshold == 2
    assert "24 part(s): 21 passed, 2 failed, and 1 got no verdict" in page.text
    assert "0 part(s) that failed, and 1 that could not be inspected" in page.text
    assert f"FAIL: a defect. Score {scored[0]['score']:.4g}" in page.text
    assert len(page.pictures) == len(page.commands) == 40
    original = kit.detector.read(scored[0]["image"]).astype(int)
    plain, heated = (np.abs(picture - original).mean() for picture in page.pictures[:2])
    assert plain < 4 < heated


@pytest.mark.parametrize(
    ("threshold", "before", "sentences"),
    [
        (1e6, 0, ["The threshold is 1e+06. No part scores above it"]),
        (1e-6, 2, ["3 more part(s) score above it", "Not on this page: 3 part(s) that failed"]),
    ],
)
def test_a_given_threshold_may_fall_at_either_end(
    tmp_path, predict, kit, monkeypatch, threshold, before, sentences
):
    monkeypatch.setattr(ranking, "PARTS_SHOWN", 2)
    fill(tmp_path / "in", kit, good=4, bad=1)
    predict("--threshold", threshold)
    page = Page(tmp_path / "out")
    assert page.parts_before_threshold == before
    assert [each for each in sentences if each not in page.text] == []


def test_a_ring_shows_where_a_part_that_passed_scored_highest(tmp_path, predict, kit):
    fill(tmp_path / "in", kit, good=0, bad=1)
    predict("--threshold", 1e6)
    (line,) = results(tmp_path / "out")
    assert line["peak"] == list(kit.detector.predict(line["image"]).regions[0].peak)
    plain, heated = Page(tmp_path / "out").pictures
    y, x = np.nonzero(np.abs(heated.astype(int) - plain).max(axis=2) > 60)
    assert [(x.min() + x.max()) / 2, (y.min() + y.max()) / 2] == pytest.approx(line["peak"], abs=2)


def test_verdicts_that_do_not_follow_the_score_are_explained(tmp_path, predict, kit):
    with_settings(kit.detector, min_area=1e6).save("my model.superad")
    fill(tmp_path / "in", kit, good=0, bad=1)
    save(tmp_path / "in/dark.png", kit.good() // 8)
    predict()
    page = Page(tmp_path / "out")
    assert "FAIL: a wrong exposure" in page.text
    assert page.text.count("Its marks are smaller than the smallest area") == 1
    assert ["reject-0.png" in each for each in page.commands] == [True, True]


def test_a_stopped_run_has_no_page_and_going_on_ranks_all_parts(
    tmp_path, predict, kit, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    fill(tmp_path / "in", kit, good=2, bad=0)
    predict()
    fill(tmp_path / "in", kit, good=0, bad=1)
    with monkeypatch.context() as patch:
        patch.setattr(Job, "inspect", interrupt)
        assert predict().code == 130
    assert not (tmp_path / "out/ranking.html").exists()
    assert "2 file(s) kept" in predict().out
    resumed = Page(tmp_path / "out")
    shutil.rmtree(tmp_path / "out")
    predict()
    assert resumed.source == Page(tmp_path / "out").source
    assert len(resumed.names) == 3


def test_a_run_that_cannot_start_leaves_no_page(tmp_path, predict, kit):
    fill(tmp_path / "in", kit, good=1, bad=0)
    predict()
    os.remove("my model.superad")
    assert predict().code == 2
    assert not list(tmp_path.glob("out/**/*.html"))


def test_somebody_elses_page_is_not_replaced(tmp_path, predict, kit):
    fill(tmp_path / "in", kit, good=1, bad=0)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/ranking.html").write_bytes(b"mine")
    assert predict().code == 2
    assert (tmp_path / "out/ranking.html").read_bytes() == b"mine"


def test_a_batch_of_unreadable_files_has_a_page_that_says_so(tmp_path, predict):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/broken.png").write_bytes(b"text")
    assert predict().code == 1
    assert "1 that could not be inspected" in Page(tmp_path / "out").text


@pytest.mark.parametrize("change", ["replace", "remove"])
def test_a_file_that_changed_meanwhile_is_neither_shown_nor_taught(
    tmp_path, predict, kit, monkeypatch, change
):
    inspect = Job.inspect

    def inspect_and_change(job, detector, path):
        record = inspect(job, detector, path)
        path.unlink()
        if change == "replace":
            save(path, kit.good())
        return record

    monkeypatch.setattr(Job, "inspect", inspect_and_change)
    fill(tmp_path / "in", kit, good=0, bad=1)
    assert predict().code == 0
    page = Page(tmp_path / "out")
    assert (len(page.pictures), page.commands) == (1, [])
    assert "has changed since it was inspected" in page.text


def test_a_model_of_one_12_bit_image_ranks_parts_and_shows_them_as_it_reads_them(tmp_path, predict):
    first, second = (weave(seed, 56, 56)[..., 0].astype(np.uint16) * 16 for seed in range(2))
    Detector.fit(first, short_side=56).save("my model.superad")
    save(tmp_path / "in/a.png", second)
    predict()
    page = Page(tmp_path / "out")
    assert "The model has no threshold" in page.text
    assert ("Not on this page" in page.text, page.commands) == (False, [])
    assert np.abs(page.pictures[0][..., 0] - second / 16).mean() < 4


@pytest.mark.skipif(os.name != "posix", reason="It splits commands as a POSIX shell does.")
@pytest.mark.parametrize("folder", ["it's monday", "good", "bad"])
def test_the_commands_teach_the_model_whatever_the_folder_is_called(
    tmp_path, predict, cli, kit, monkeypatch, folder
):
    fill(tmp_path / "in" / folder, kit, good=1, bad=1)
    predict()
    _, first_is_bad, second_is_good, _ = Page(tmp_path / "out").commands
    monkeypatch.chdir(tmp_path / "out")
    for command in (first_is_bad, second_is_good):
        done = cli(*shlex.split(command)[1:])
        assert done.code == 0, done.err
    lessons = read_model(tmp_path / "my model.superad").lessons
    taught = [(os.path.basename(x.picture.name), x.label, x.kinds) for x in lessons]
    assert taught == [("reject-0.png", "defect", ("defect",)), ("good-0.png", "good", ())]


@pytest.mark.skipif(os.name != "posix", reason="Windows allows few of these names.")
def test_odd_names_stay_text_in_a_browser_and_one_word_in_a_shell(tmp_path, predict, kit):
    bash = shutil.which("bash") or missing("bash")
    names = ["<img src=x>&amp;{{ 1 }}", "-o  '$(echo a)' \"`echo b`\" !*\\", "Prüfung 良品"]
    names += ["two\r\nlines 'a'", "turned\u202egnp", os.fsdecode(b"latin \xfc")]
    files = [save(tmp_path / f"in/{name}.png", kit.good()) for name in names]
    assert predict().code == 0
    with chromium() as browser:
        page = browser.new_page()
        page.goto((tmp_path / "out/ranking.html").as_uri())
        assert page.locator("img").count() == 2 * len(names)
        assert page.locator("script, [href], [src]:not([src^='data:'])").count() == 0
        shown = page.locator("bdi").all_text_contents()
        commands = page.locator("code").all_inner_texts()
    assert {f"in/{names[0]}.png", r"in/turned\u202egnp.png"} < set(shown)
    script = "\n".join(['superad() { printf "%s\\0" "$4"; }', *commands])
    words = subprocess.run([bash, "-c", script], capture_output=True, check=True).stdout
    assert sorted(words.split(b"\0")[:-1]) == sorted(2 * [bytes(file) for file in files])


def test_powershell_gets_each_word_as_it_stands():
    assert quote_for_powershell("--good") == "--good"
    assert quote_for_powershell("C:\\it's $a \u2019.png") == "'C:\\it''s $a \u2019\u2019.png'"

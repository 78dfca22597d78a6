"""Many images, truth values, notebooks and pickles."""

import base64
import io
import itertools
import json
import pickle
import re
import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from support import save

from superad import DatasetError, Detector, ImageError, LessonError, SettingsError
from superad.imaging.drawing import encode_png
from superad.imaging.sources import split_sources, stream_sources


def test_only_a_pass_is_true(kit):
    predict = kit.detector.predict
    assert predict(kit.good())
    assert not predict(kit.bad())
    assert predict([kit.good(), kit.good()])
    assert not predict([kit.good(), kit.bad()])
    assert not predict([kit.good(), b"no image"])


def test_predict_takes_folders_lists_dicts_and_stacks(tmp_path, kit):
    predict, good, bad = kit.detector.predict, kit.good(), kit.bad()
    files = [save(tmp_path / "in/2.png", good), save(tmp_path / "in/10.png", bad)]
    for images, names in (
        (tmp_path / "in", [str(each) for each in files]),
        ([good, files[1]], ["image 0", str(files[1])]),
        ({"left": good, "right": files[1]}, ["left", "right"]),
        (np.stack([good, bad]), ["image 0", "image 1"]),
    ):
        found = predict(images)
        assert [each.name for each in found] == names
        assert [each.verdict for each in found] == ["pass", "fail"]
    assert found[1].to_dict() == predict(bad).to_dict()
    (tmp_path / "empty").mkdir()
    for nothing in ([], tmp_path / "empty"):
        with pytest.raises(DatasetError, match="No images"):
            predict(nothing)


def test_an_unreadable_image_is_an_error_and_the_stream_goes_on(tmp_path, kit):
    lost, good = kit.detector.predict_many([tmp_path / "lost.png", kit.good()])
    assert (lost.verdict, good.verdict) == ("error", "pass")
    assert lost.score > kit.detector.threshold
    assert "lost.png" in json.loads(json.dumps(lost.to_dict(), allow_nan=False))["error"]
    with pytest.raises(ImageError, match=r"lost\.png"):
        lost.overlay()


def test_an_endless_camera_that_fills_one_array_is_streamed(kit):
    frames, buffer, taken = (kit.bad(), kit.good(), kit.good()), kit.good(), []

    def camera():
        for frame in itertools.cycle(frames):
            buffer[:] = frame
            taken.append(frame)
            yield buffer

    found = list(itertools.islice(kit.detector.predict_many(camera()), 4))
    assert [each.verdict for each in found] == ["fail", "pass", "pass", "fail"]
    assert all(np.array_equal(each.image, frame) for each, frame in zip(found, taken, strict=False))
    assert len(taken) <= 4 + kit.detector.concurrency


@pytest.mark.parametrize("kind", ["Pillow", "bytearray"])
def test_a_source_may_fill_any_kind_of_image_again(kit, kind):
    frames, shown, content = [kit.bad(), kit.good()] * 3, Image.fromarray(kit.good()), bytearray()

    def camera():
        for frame in frames:
            shown.paste(Image.fromarray(frame))
            content[:] = encode_png(frame)
            yield shown if kind == "Pillow" else content

    device = type("Device", (), {"__iter__": lambda _: camera()})()
    for named in ([*stream_sources(camera(), 10**6)], split_sources(device)[1]):
        assert np.array_equal([kit.detector.read(each.source) for each in named], frames)
    assert [each.verdict for each in kit.detector.predict_many(camera())] == ["fail", "pass"] * 3


def test_a_pillow_image_that_is_cut_off_is_an_error_and_the_stream_goes_on(kit):
    cut = Image.open(io.BytesIO(encode_png(kit.good())[:2000]))
    assert [x.verdict for x in kit.detector.predict_many([cut, kit.good()])] == ["error", "pass"]


def test_a_notebook_shows_the_verdict_and_the_heat_map(kit):
    found = kit.detector.predict({"<i>part": kit.bad(), "lost": b"", "fine": kit.good()})
    page = found._repr_html_()
    assert all(text in page for text in ("1 of 3 passed", "FAIL", "&lt;i&gt;part", "ERROR"))
    (content,) = re.findall(r'base64,(.*?)"', page)
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(content))), int)
    assert np.abs(shown - found[0].overlay()).mean() < 6


def test_a_pickled_detector_keeps_its_id_and_its_answers(kit):
    detector = Detector.from_model(kit.detector.model.known_as("stored"), max_megapixels=3)
    copy, image = pickle.loads(pickle.dumps(detector)), kit.bad()
    assert (copy.model.id, copy.runtime) == ("stored", detector.runtime)
    assert pickle.loads(pickle.dumps(copy.predict(image))).score == detector.predict(image).score


def test_teach_takes_the_folder_names_that_fit_takes(tmp_path, kit):
    save(tmp_path / "a/1.png", kit.good())
    save(tmp_path / "b/2.png", kit.good())
    (lesson,) = kit.detector.teach(good=tmp_path, skip_folder="b").model.lessons
    assert lesson.picture.name.endswith("1.png")
    with pytest.raises(SettingsError, match="skip_folders"):
        kit.detector.teach(good=tmp_path, skip_folders="b")


def test_a_threshold_keeps_its_margin_below_a_known_defect(kit):
    taught = kit.detector.teach(bad={"dot": kit.bad()})
    (lesson,) = taught.model.lessons
    assert 0.7 * 0.999 < lesson.bound / lesson.score <= 0.95
    assert taught.with_threshold(lesson.bound).threshold > taught.threshold
    for value in (0.9999 * lesson.score, 1.001 * lesson.bound):
        with pytest.raises(LessonError, match="known defect dot"):
            taught.with_threshold(value)


def test_the_manuals_examples_run_and_its_camera_loop_judges_a_video(
    tmp_path, kit, monkeypatch, capsys
):
    manual = (Path(__file__).parents[1] / "docs/python.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    kit.detector.save("part.superad")
    for name in ("new/0.png", "labelled/bad/0.png"):
        save(Path(name), kit.bad())
    video = cv2.VideoWriter("parts.avi", cv2.VideoWriter.fourcc(*"FFV1"), 5, (112, 112))
    for frame in (kit.good(), kit.bad(), kit.good()):
        video.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    video.release()
    Path("all.py").write_text("".join(re.findall("```python\n(.*?)```", manual, re.S)), "utf-8")
    runpy.run_path("all.py")
    one, many, *loop, measured = capsys.readouterr().out.splitlines()
    assert (one.split()[:2], many.split()[1]) == (["Reject:", "defect"], "fail")
    assert loop == ["accept", "reject: defect", "accept"]
    assert measured.startswith("1.0 None")

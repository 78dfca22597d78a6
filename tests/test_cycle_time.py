"""`--cycle-time`, on a clock that runs a millisecond for each token that the network is given."""

import pytest
from msgspec.structs import replace
from support import change_preset, marked, save, weave

from superad import Detector, SettingsError
from superad.engines.openvino_engine import OpenVinoEngine
from superad.learning import pacing
from superad.model.presets import PRESETS

GOOD = [weave(seed, 210, 210) for seed in range(3)]


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The usual scale is made 12x12 patches, and the images' own pixels give 15x15."""
    state, encode = {"now": 0.0, "pace": 1e-3}, OpenVinoEngine.encode

    def counted(engine, tiles, kept, groups=None):
        state["now"] += state["pace"] * len(kept)
        return encode(engine, tiles, kept, groups)

    monkeypatch.setattr(OpenVinoEngine, "encode", counted)
    monkeypatch.setattr(pacing, "perf_counter", lambda: state["now"])
    monkeypatch.setattr(pacing, "FEWEST_PATCHES", 60)
    monkeypatch.setattr(pacing, "RUNS", 1)
    change_preset(monkeypatch, "scale", patches=144, fewest_patches=144, fewest_across=1)
    change_preset(monkeypatch, "play", images=0)
    monkeypatch.setitem(PRESETS, "default", replace(PRESETS["default"], quantising=None))
    return state


def patches(detector):
    return detector.model.geometry.layout((210, 210)).grid[0] ** 2


@pytest.mark.parametrize(("milliseconds", "expected"), [(120, 100), (170, 144), (9000, 196)])
def test_the_finest_scale_that_leaves_room_is_chosen(milliseconds, expected):
    fitted = Detector.fit(GOOD, cycle_time=milliseconds, locate="off")
    assert patches(fitted) == expected
    assert fitted.model.pace.milliseconds == pytest.approx(expected)
    assert fitted.model.pace.is_finest == (milliseconds == 9000)
    assert fitted.predict(marked(weave(9, 210, 210), 100, 100)).mask[100, 100]


def test_a_full_model_that_is_slower_than_its_trial_is_fitted_again(monkeypatch, clock):
    fit_model = pacing.fit_model

    def slower(*arguments, **options):
        clock["pace"] = 1.3e-3 if "zoom" in options else 1e-3
        return fit_model(*arguments, **options)

    monkeypatch.setattr(pacing, "fit_model", slower)
    assert patches(Detector.fit(GOOD, cycle_time=170, locate="off")) == 100


def test_the_command_says_what_it_chose_or_that_nothing_fits(tmp_path, cli):
    files = [save(tmp_path / f"good/{n}.png", image) for n, image in enumerate(GOOD)]
    fit = ("fit", *files, "-o", tmp_path / "m.superad", "--locate", "off", "--cycle-time")
    refused = cli(*fit, 20)
    assert refused.code == 2
    assert "The coarsest needs 74 ms" in " ".join(refused.err.split())
    assert not (tmp_path / "m.superad").exists()
    assert cli(*fit, 74).code == 0
    assert "took 64 of the 74 ms" in cli("info", tmp_path / "m.superad").out


@pytest.mark.parametrize(
    "other", [{"short_side": 224}, {"smallest_defect": 5}, {"recipe": "paper"}]
)
def test_a_setting_that_fixes_the_scale_is_refused_with_it(other):
    with pytest.raises(SettingsError, match="--cycle-time"):
        Detector.fit(GOOD, cycle_time=100, **other)

"""One set of drawn parts, and two models on the real small DINOv2, shared by all tests."""

import numpy as np
import pytest
from hypothesis import settings
from support import Cli, lever

from superad import Detector
from superad.demo.dataset import write_demo_data

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "flange"
    write_demo_data(folder, fitted=20, good=5, per_defect=1, size=224, loose=False)
    return folder


@pytest.fixture(scope="session")
def good_files(parts):
    return sorted((parts / "train/good").iterdir())


@pytest.fixture(scope="session")
def detector(parts):
    return Detector.fit(parts / "train", short_side=252)


@pytest.fixture(scope="session")
def paper(good_files):
    return Detector.fit(
        good_files[:8], recipe="paper", backbone="small", short_side=168, references=4
    )


@pytest.fixture(scope="session")
def located():
    """For levers that lie anywhere near the middle, at any angle."""
    poses = np.random.default_rng(0).uniform((92, 92, -180), (132, 132, 180), (16, 3))
    return Detector.fit([lever(seed, *pose) for seed, pose in enumerate(poses)], short_side=224)


@pytest.fixture(scope="session")
def model_file(detector, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "flange.superad"
    detector.save(path)
    return path


@pytest.fixture(scope="session")
def _good(detector, parts):
    """A good part that the model has not seen."""
    return min(map(detector.predict, (parts / "test/good").iterdir()), key=lambda p: p.score).image


@pytest.fixture
def good(_good):
    return _good.copy()


@pytest.fixture
def rusty(detector, parts):
    return detector.read(parts / "test/rust/000.png")


@pytest.fixture(scope="session")
def kit(tmp_path_factory):
    """A tiny model and its parts, for the many stations that the tests start."""
    from serving import Kit

    return Kit(tmp_path_factory.mktemp("kit"))


@pytest.fixture
def cli(capsys):
    return Cli(capsys)

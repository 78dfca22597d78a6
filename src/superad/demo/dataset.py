"""A category of drawn flanges, as files."""

from pathlib import Path

import numpy as np

from superad.demo.defects import DEFECTS
from superad.demo.flange import SIZE, Flange
from superad.imaging.drawing import encode_mask, encode_png
from superad.support.atomic import write_file
from superad.support.progress import Progress, track


def write_demo_data(
    folder: Path,
    fitted: int = 50,
    good: int = 8,
    per_defect: int = 3,
    size: int = SIZE,
    progress: Progress | None = None,
    loose: bool = True,
) -> None:
    """Write a category in the MVTec AD layout. The same call writes the same pictures."""
    plan = [("train", "good", index) for index in range(fitted)]
    plan += [("test", "good", index) for index in range(good)]
    plan += [("test", kind, index) for kind in DEFECTS for index in range(per_defect)]
    for split, kind, index in track(plan, "Drawing synthetic parts", progress):
        flange = Flange(np.random.default_rng([*f"{split}/{kind}".encode(), index]), size, loose)
        if kind != "good":
            truth = DEFECTS[kind](flange)
            write_file(folder / "ground_truth" / kind / f"{index:03}_mask.png", encode_mask(truth))
        write_file(folder / split / kind / f"{index:03}.png", encode_png(flange.photograph()))

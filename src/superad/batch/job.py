"""What happens to one file of a batch, whichever machine does it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from superad.detector import Detector
from superad.errors import ImageError
from superad.imaging.decoding import out_of_memory
from superad.imaging.drawing import encode_jpeg, encode_map, encode_mask
from superad.prediction import SCORE_REASONS, error_dict
from superad.reports.folders import picture_stem
from superad.support.arrays import Floats
from superad.support.atomic import write_file
from superad.support.memory import is_out_of_memory

Record: TypeAlias = dict[str, Any]
"""One line of results.jsonl, without its `image`."""

PICTURE_FOLDERS = {"mask": "masks", "overlay": "overlays", "map": "maps", "why": "why"}


@dataclass(frozen=True)
class Job:
    output: Path
    threshold: float | None = None
    save_maps: bool = False
    explain: bool = False
    decimal_comma: bool = False

    @property
    def pictures(self) -> list[str]:
        return ["mask", "overlay", *["map"] * self.save_maps, *["why"] * self.explain]

    def inspect(self, detector: Detector, path: Path) -> Record:
        """Inspect one file and write its pictures. Doing it twice gives the same files."""
        try:
            return self._inspect(detector, path)
        except Exception as error:
            if not (isinstance(error, ImageError) or is_out_of_memory(error)):
                raise
            cause = error if isinstance(error, ImageError) else out_of_memory(str(path))
            return error_dict(str(cause)) | dict.fromkeys(["peak", *self.pictures])

    def _inspect(self, detector: Detector, path: Path) -> Record:
        names: Record = dict.fromkeys(self.pictures)
        prediction = detector.predict(path, threshold=self.threshold)

        def keep(kind: str, suffix: str, content: bytes) -> None:
            names[kind] = f"{PICTURE_FOLDERS[kind]}/{picture_stem(path)}{suffix}"
            write_file(self.output / names[kind], content)

        if prediction.verdict != "error":  # An empty mask would say that the part is good.
            keep("mask", ".png", encode_mask(prediction.mask))
        keep("overlay", ".jpg", encode_jpeg(prediction.overlay()))
        if self.save_maps:
            keep("map", ".tiff", encode_map(prediction.anomaly_map))
        if self.explain and prediction.reason in SCORE_REASONS:
            keep("why", ".jpg", encode_jpeg(detector.explain(prediction)))
        return prediction.to_dict() | {"peak": _peak(prediction.anomaly_map)} | names


def _peak(anomaly_map: Floats) -> list[int] | None:
    """The x and y of the map's highest value. None if the map is blank."""
    y, x = np.unravel_index(anomaly_map.argmax(), anomaly_map.shape)
    return [int(x), int(y)] if anomaly_map[y, x] > 0 else None

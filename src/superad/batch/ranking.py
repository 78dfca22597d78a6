"""Choose a batch's highest-scoring parts, and gather their pictures for its page.

This happens once the results are complete, so it is the same after a resumed run and on a cluster.
"""

import heapq
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from superad.batch.job import Record
from superad.batch.results import ResultFolder
from superad.batch.tables import PAGE
from superad.errors import ImageError
from superad.imaging.decoding import decode
from superad.imaging.depth import Depth, to_rgb
from superad.imaging.drawing import encode_jpeg, shrink, with_outline
from superad.imaging.window import Window
from superad.reports.ranking import RankedPart, render_ranking
from superad.support.arrays import Pixels
from superad.support.atomic import write_file
from superad.support.memory import is_out_of_memory

PARTS_SHOWN = 20
PICTURE_SIDE = 640
RING_COLOUR = (0, 220, 255)


@dataclass(frozen=True)
class RankingPage:
    model_file: Path
    levels: Depth | Window | None
    """How the model turns an image's values into 8 bits."""
    max_pixels: int

    def write(self, folder: ResultFolder, verdicts: Counter[str]) -> None:
        scored = (record for record in folder.records() if record["score"] is not None)
        highest = heapq.nlargest(PARTS_SHOWN, scored, key=lambda record: record["score"])
        parts = [self._part(folder, record) for record in highest]
        above = sum(map(_is_above_threshold, folder.records()))
        write_file(folder.path / PAGE, render_ranking(parts, verdicts, above, self.model_file))

    def _part(self, folder: ResultFolder, record: Record) -> RankedPart:
        image = Path(record["image"])
        plain = self._read(image, self.levels)
        if folder.has_changed(image):  # A camera may have used the name for another part.
            plain = None
        heated = self._read(folder.path / record["overlay"], None)
        # A part that passed has no outline, and its heat is faint. Older results have no peak.
        peak = None if record["regions"] else record.get("peak")
        if peak and plain is not None and heated is not None:
            heated = _with_ring(heated, peak[0] / plain.shape[1], peak[1] / plain.shape[0])
        return RankedPart(record, _thumbnail(plain), _thumbnail(heated))

    def _read(self, file: Path, levels: Depth | Window | None) -> Pixels | None:
        """None if the file cannot be read, which must not cost the rest of the page."""
        try:
            return to_rgb(decode(file, self.max_pixels), levels)
        except Exception as error:
            if isinstance(error, ImageError) or is_out_of_memory(error):
                return None
            raise


def _is_above_threshold(record: Record) -> bool:
    return record["threshold"] is not None and record["score"] > record["threshold"]


def _with_ring(picture: Pixels, x: float, y: float) -> Pixels:
    """`x` and `y` are shares of the picture's width and height."""
    picture = shrink(picture, PICTURE_SIDE)
    height, width, _ = picture.shape
    disc = np.zeros((height, width), np.uint8)
    cv2.circle(disc, (round(x * width), round(y * height)), max(height, width) // 20, (1,), -1)
    return with_outline(picture, disc > 0, RING_COLOUR)


def _thumbnail(picture: Pixels | None) -> bytes | None:
    return None if picture is None else encode_jpeg(shrink(picture, PICTURE_SIDE))

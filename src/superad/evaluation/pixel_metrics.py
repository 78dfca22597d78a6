"""Pixel-level figures, pooled over any number of images in a fixed amount of memory."""

from dataclasses import dataclass

import cv2
import numpy as np

from superad.support.arrays import Doubles, Floats, Mask

FPR_LIMIT = 0.05
# A value's bin is the upper bits of its float32 form. Bins are then 0.05% wide at any scale.
_DROPPED_BITS = 12
_BINS = 1 << (31 - _DROPPED_BITS)


@dataclass(frozen=True)
class PixelCurves:
    """One point per threshold, from marking nothing to marking everything."""

    thresholds: Floats
    false_positive_rate: Doubles
    true_positive_rate: Doubles
    region_overlap: Doubles
    f1: Doubles


class PixelCounts:
    """Histograms of map values under good pixels, defect pixels and defect regions."""

    def __init__(self) -> None:
        self._good, self._defect, self._overlap = (np.zeros(_BINS) for _ in range(3))
        self._regions = self._marked = self._marked_defect = 0

    def add(self, anomaly_map: Floats, mask: Mask, truth: Mask) -> None:
        """Pool one image: its map, the mask that was output, and the true mask."""
        values = np.where(anomaly_map > 0, anomaly_map, 0).astype(np.float32)
        bins = values.view(np.int32) >> _DROPPED_BITS
        self._good += np.bincount(bins[~truth], minlength=_BINS)
        self._marked += int(mask.sum())
        if truth.any():
            count, labels = cv2.connectedComponents(truth.astype(np.uint8), connectivity=8)
            regions = labels[truth].astype(np.int64)
            self._defect += np.bincount(bins[truth], minlength=_BINS)
            self._overlap += np.bincount(bins[truth], 1 / np.bincount(regions)[regions], _BINS)
            self._regions += count - 1
            self._marked_defect += int(mask[truth].sum())

    def curves(self) -> PixelCurves | None:
        """None until both good and defect pixels have been seen."""
        if not (self._regions and self._good.any()):
            return None
        used = np.flatnonzero(self._good + self._defect)[::-1]
        good, defect, overlap = (
            np.append(0, counts[used].cumsum())
            for counts in (self._good, self._defect, self._overlap)
        )
        lower_edges = (used << _DROPPED_BITS).astype(np.int32).view(np.float32)
        return PixelCurves(
            thresholds=np.append(np.float32("inf"), lower_edges),
            false_positive_rate=good / good[-1],
            true_positive_rate=defect / defect[-1],
            region_overlap=overlap / self._regions,
            f1=2 * defect / (defect + good + defect[-1]),
        )

    def figures(self) -> dict[str, float | None]:
        """Each between 0 and 1, or None where there is nothing to measure it on."""
        curves = self.curves()
        if curves is None:
            names = ("seg_f1", "best_f1", "best_f1_threshold", "au_pro_005", "pixel_auroc_005")
            return dict.fromkeys(names)
        best = int(curves.f1.argmax())
        roc = _mean_up_to_limit(curves.false_positive_rate, curves.true_positive_rate)
        chance = FPR_LIMIT / 2
        return {
            "seg_f1": 2 * self._marked_defect / float(self._marked + self._defect.sum()),
            "best_f1": float(curves.f1[best]),
            "best_f1_threshold": float(curves.thresholds[best]),
            "au_pro_005": _mean_up_to_limit(curves.false_positive_rate, curves.region_overlap),
            # McClish's standardisation, as in scikit-learn and the paper: chance is 0.5.
            "pixel_auroc_005": 0.5 * (1 + (roc - chance) / (1 - chance)),
        }


def _mean_up_to_limit(x: Doubles, y: Doubles) -> float:
    stop = int(np.searchsorted(x, FPR_LIMIT, side="right"))
    edge = np.interp(FPR_LIMIT, x[stop - 1 : stop + 1], y[stop - 1 : stop + 1])
    area = np.trapezoid(np.append(y[:stop], edge), np.append(x[:stop], FPR_LIMIT))
    return float(area) / FPR_LIMIT

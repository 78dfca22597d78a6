"""How many good parts a model will reject, with all that is in force."""

import math

import numpy as np

from superad.inspection.measure import framing_of
from superad.method.scoring import zone_scores
from superad.method.thresholds import promised_rate
from superad.model.learned import Model
from superad.support.arrays import Floats

# A new good part scores like one of the fit's, give or take about this share. So an image just
# under the threshold counts as part of a reject.
_SPREAD = 0.05


def held_out_scores(model: Model) -> Floats:
    """(images, zones and the rest): the scores of the good images whose maps the model keeps,
    before the zones' gains."""
    known, rows = model.known_defects, []
    for image, kept in zip(model.good_set.mapped, model.good_set.maps, strict=True):
        framing = framing_of(model, kept.shape, kept.placement)
        maps = kept.term_maps.astype(np.float32)
        if known:
            maps = np.pad(maps, ((0, 1), (0, 0)))
        if known and image < len(known.held_out):
            edge = known.recipe.edge_weights(framing)
            highest = np.argsort(-maps[0] * edge)[: len(known.held_out[image])]
            maps[-1, highest] = known.held_out[image] / edge[highest]
        members = model.zones.members(framing) if model.zones else [framing.inspected]
        rows.append(zone_scores(model.terms, maps, framing, members))
    return np.array(rows, np.float32)


class Promise:
    """It leaves the least areas aside, which can only let more parts pass."""

    def __init__(self, model: Model) -> None:
        self._model = model
        is_edited = model.good_set.maps and (model.zones or model.known_defects)
        self._by_zone = held_out_scores(model) if is_edited else None

    def scores(self, threshold: float) -> Floats:
        """The fit's good images' scores under this threshold, each scored without itself."""
        if self._by_zone is None:
            return self._model.good_set.scores
        zones = self._model.zones
        gains = np.array(zones.at(threshold).gains if zones else 1, np.float32)
        return np.asarray((self._by_zone * gains).max(axis=1))

    def rejects(self, threshold: float) -> float:
        """The share of good parts that this threshold rejects."""
        return min(1.0, self._unedited(threshold) + self.added(threshold))

    def added(self, threshold: float) -> float:
        """The part of that share which comes from zones and taught defects."""
        if self._by_zone is None:
            return 0.0
        good = self._model.good_set
        plain = _share_above(good.fitted_scores[good.mapped], threshold)
        return max(0.0, _share_above(self.scores(threshold), threshold) - plain)

    def is_calibrated(self, threshold: float) -> bool:
        return math.isclose(threshold, self._model.calibrated_threshold(), rel_tol=1e-4)

    def _unedited(self, threshold: float) -> float:
        """The audit's suspects count as rejected, in case they are good."""
        good = self._model.good_set
        kept, above = len(good.scores), int((good.scores > threshold).sum())
        share = (above + 1) / (kept + 1)  # A new image is as likely to take any rank among them.
        if self.is_calibrated(threshold):
            share = promised_rate(kept, self._model.settings.false_reject_rate)
            # The threshold does not follow a long tail, so clearly more images may lie above it.
            if above / (kept + 1) > share + math.sqrt(share * (1 - share) / kept):
                share = above / (kept + 1)
        among = good.distinct if good.suspects else kept
        return 1 - (1 - share) * (kept + 1) / (among + 1)


def _share_above(scores: Floats, threshold: float) -> float:
    return float(np.mean(1 + np.tanh(np.log(scores / threshold + 1e-9) / (2 * _SPREAD))) / 2)

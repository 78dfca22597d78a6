"""The term of PatchCore and the paper: how far each patch is from its nearest good patch."""

from typing import Literal

from superad.method import ops
from superad.method.terms.interface import Evidence, GoodFeatures, Term, TermRecipe
from superad.support.arrays import Tensor


class BankDistanceRecipe(TermRecipe, frozen=True, tag="bank"):
    layer_mean: Literal["arithmetic", "geometric"]
    """The geometric mean lets every layer count alike, whatever the size of its distances."""

    def fit(self, good: GoodFeatures) -> "BankDistance":
        return BankDistance(self, 1.0)

    def over_layers(self, distances: Tensor) -> Tensor:
        xp = ops.namespace(distances)
        if self.layer_mean == "arithmetic":
            return xp.mean(distances, axis=0)
        return xp.exp(xp.mean(xp.log(distances + 1e-6), axis=0))


class BankDistance(Term, frozen=True, tag="bank"):
    recipe: BankDistanceRecipe

    @property
    def purpose(self) -> str:
        return "patches unlike any good patch"

    def anomaly_map(self, evidence: Evidence) -> Tensor:
        if evidence.without_lookalikes is None:
            return evidence.distance
        return self.recipe.over_layers(evidence.without_lookalikes)

"""The term of PatchCore and the paper: how far each patch is from its nearest good patch."""

from typing import ClassVar

from superad.method import ops
from superad.method.terms.interface import Evidence, GoodFeatures, Term, TermRecipe
from superad.support.arrays import Tensor


class BankDistanceRecipe(TermRecipe, frozen=True, tag="bank"):
    def fit(self, good: GoodFeatures) -> "BankDistance":
        return BankDistance(self, 1.0)


class BankDistance(Term, frozen=True, tag="bank"):
    purpose: ClassVar[str] = "patches unlike any good patch"

    recipe: BankDistanceRecipe

    def anomaly_map(self, evidence: Evidence) -> Tensor:
        return ops.namespace(evidence.distances).mean(evidence.distances, axis=0)

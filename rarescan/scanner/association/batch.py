"""What a test is given and what it returns. Work that tests or traits share is done once."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from scipy.special import betaln

from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.association.genotypes import AnalysedGenotypes
from rarescan.scanner.association.null_model import NullModel
from rarescan.scanner.sets import VariantSets

Value = TypeVar("Value")

DEFAULT_BETA = (1.0, 25.0)


@dataclass(frozen=True)
class AssociationOptions:
    seed: int = 0
    permutations: int | None = None  # None stops early on clearly null sets
    vt_upwards_only: bool = False
    small_counts: bool = True  # False gives binary traits the textbook normal approximation


@dataclass(frozen=True)
class Outcome:
    """One test's result per set. NaN marks a set that could not be tested."""

    log_p: Floats
    details: dict[str, Floats]


class _Sharing:
    @cached_property
    def _done(self) -> dict[Any, Any]:
        return {}

    def shared(self, work: Callable[[Self], Value]) -> Value:
        """`work(self)`, computed on first use."""
        if work not in self._done:
            self._done[work] = work(self)
        return self._done[work]


@dataclass(frozen=True)
class SetBatch(_Sharing):
    """Sets as all the traits with the same people and covariates see them."""

    genotypes: AnalysedGenotypes
    maf: Floats  # per variant, in the cohort
    sets: VariantSets  # with annotation weights, each set's largest being 1
    keys: Indexes  # per set, for its random stream
    beta: tuple[float, float] = DEFAULT_BETA
    stand_ins: int = 0  # people after the cohort's, from `given_calls`

    @classmethod
    def of(
        cls,
        genotypes: AnalysedGenotypes,
        maf: Floats,
        sets: VariantSets,
        keys: Indexes,
        beta: tuple[float, float] = DEFAULT_BETA,
    ) -> "SetBatch":
        """Tests rely on every member having a carrier and a positive weight: drop the others."""
        used = (genotypes.mac[sets.members] > 0) & (sets.weights > 0)
        return cls(genotypes, maf, sets.where(used).normalised(), keys, beta)

    @property
    def cohort(self) -> slice:
        """The real people, in arrays by person."""
        return slice(len(self.genotypes.projection.variances) - self.stand_ins)

    def take(self, sets: Indexes) -> "SetBatch":
        return replace(self, sets=self.sets.take(sets), keys=self.keys[sets])

    def beta_density(self, maf: Floats) -> Floats:
        a, b = self.beta
        log_density = (a - 1) * np.log(maf) + (b - 1) * np.log1p(-maf) - betaln(a, b)
        return np.exp(log_density)

    @cached_property
    def weighted(self) -> VariantSets:
        """The sets with their annotation weights times the Beta density of the MAF."""
        density = self.beta_density(self.maf)
        return self.sets._replace(weights=self.sets.weights * density[self.sets.members])


@dataclass(frozen=True)
class TraitBatch(_Sharing):
    """A batch of sets with one trait."""

    batch: SetBatch
    model: NullModel
    scores: Floats  # per variant
    options: AssociationOptions = field(default_factory=AssociationOptions)
    spreads: Floats | None = None  # per variant, by which `given_calls` divided its score

    @property
    def small_counts(self) -> bool:
        """Whether tails must allow for small counts of cases."""
        return self.model.risks is not None and self.options.small_counts

    @property
    def risks(self) -> Floats:
        """A binary trait's fitted probabilities; empty for a quantitative trait."""
        return np.empty(0) if self.model.risks is None else self.model.risks

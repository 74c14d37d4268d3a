"""The burden test: the score of each person's weighted count of minor alleles.

A single variant, a VT threshold and a term of ACAT-V are all burdens too.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from rarescan.scanner.array_types import Floats
from rarescan.scanner.association.batch import Outcome, SetBatch, TraitBatch
from rarescan.scanner.association.binary.burden import correct_log_tails, firth_estimates
from rarescan.scanner.association.genotypes import (
    NO_VARIANCE,
    AnalysedGenotypes,
    gather,
    no_rows,
    weighted_sums,
)
from rarescan.scanner.jit import kernel
from rarescan.scanner.sets import VariantSets


@dataclass(frozen=True)
class Burdens:
    sets: VariantSets
    variances: Floats  # of the scores; NaN where the covariates leave no variation

    @classmethod
    def of(cls, genotypes: AnalysedGenotypes, sets: VariantSets) -> "Burdens":
        sets = sets.normalised()
        return cls(sets, _variances(genotypes, sets))

    def log_p(self, trait: TraitBatch) -> Floats:
        """Two-sided."""
        scores = weighted_sums(self.sets, trait.scores)
        log_p = np.log(2) + log_ndtr(-np.abs(scores) / np.sqrt(self.variances))
        if trait.small_counts:
            correct_log_tails(trait, self.sets, scores, self.variances, log_p, upwards_only=False)
        return log_p


def burden(trait: TraitBatch) -> Outcome:
    """The effect is per copy of the set's most heavily weighted minor allele."""
    burdens = trait.batch.shared(set_burdens)
    scores, variances = weighted_sums(burdens.sets, trait.scores), burdens.variances
    details = {"statistic": scores / np.sqrt(variances)}
    if trait.model.risks is None:
        unit = trait.model.unit * _spreads(trait, burdens.sets)
        details["effect"], details["se"] = unit * scores / variances, unit / np.sqrt(variances)
    else:
        details["effect"], details["se"] = firth_estimates(trait, burdens.sets, scores, variances)
        details["odds_ratio"] = np.exp(np.minimum(details["effect"], 700))
    return Outcome(trait.shared(burden_log_p), details)


def _spreads(trait: TraitBatch, sets: VariantSets) -> Floats | float:
    """The mean of each set's `spreads`, by its members' shares of the burden's variance."""
    if trait.spreads is None:
        return 1.0
    squared, mac = sets._replace(weights=sets.weights**2), trait.batch.genotypes.mac
    with np.errstate(invalid="ignore"):
        return weighted_sums(squared, mac * trait.spreads) / weighted_sums(squared, mac)


def burden_log_p(trait: TraitBatch) -> Floats:
    return trait.batch.shared(set_burdens).log_p(trait)


def set_burdens(batch: SetBatch) -> Burdens:
    return Burdens.of(batch.genotypes, batch.weighted)


@kernel
def _variances(genotypes: AnalysedGenotypes, sets: VariantSets) -> Floats:
    variances, row_of = np.full(len(sets.starts) - 1, np.nan), no_rows(genotypes)
    for i in range(len(variances)):
        column = gather(genotypes, sets, sets.starts[i : i + 2], row_of)
        unadjusted = explained = 0.0
        for row in range(len(column.people)):
            unadjusted += (
                genotypes.projection.variances[column.people[row]] * column.values[row] ** 2
            )
        for loading in column.loadings[:, 0]:
            explained += loading**2
        if unadjusted - explained > NO_VARIANCE * unadjusted:
            variances[i] = unadjusted - explained
    return variances

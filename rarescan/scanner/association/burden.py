"""The burden test: the score of each person's weighted count of minor alleles.

A single variant, a VT threshold and a term of ACAT-V are all burdens too.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from rarescan.scanner.array_types import Floats
from rarescan.scanner.association import Outcome
from rarescan.scanner.models.null_model import NullModel
from rarescan.scanner.scores.set_scores import SetCovariance, SetScores
from rarescan.scanner.sets import VariantSets


@dataclass(frozen=True)
class Burdens:
    """Weighted sums of variants, with what all traits share of their null distribution."""

    sets: VariantSets  # each with a largest weight of 1
    variances: Floats  # NaN where the covariates leave no variation

    @classmethod
    def of(cls, covariance: SetCovariance, sets: VariantSets) -> "Burdens":
        sets = sets.normalised()
        return cls(sets, covariance.burden_variances(sets))

    def log_p(self, scores: SetScores, model: NullModel) -> Floats:
        """The two-sided tail of each sum."""
        sums = scores.burdens(self.sets)
        log_p = np.log(2) + log_ndtr(-np.abs(sums) / np.sqrt(self.variances))
        if not model.has_normal_tails(scores.options):
            model.correct_burden_tails(
                scores, self.sets, sums, self.variances, log_p, upwards_only=False
            )
        return log_p


def burden(scores: SetScores, model: NullModel) -> Outcome:
    """z = w'U / sqrt(w'Vw). The effect is per copy of the most heavily weighted minor allele."""
    burdens = scores.covariance.shared(set_burdens)
    sums, variances = scores.burdens(burdens.sets), burdens.variances
    details = model.effects(scores, burdens.sets, sums, variances)
    details["statistic"] = sums / np.sqrt(variances)
    return Outcome(scores.shared(burden_log_p, model), details)


def single(scores: SetScores, model: NullModel) -> Outcome:
    """For sets of one variant."""
    return Outcome(*model.single_variant_test(*burden(scores, model)))


def burden_log_p(scores: SetScores, model: NullModel) -> Floats:
    return scores.covariance.shared(set_burdens).log_p(scores, model)


def set_burdens(covariance: SetCovariance) -> Burdens:
    return Burdens.of(covariance, covariance.weighted)

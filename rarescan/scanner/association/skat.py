"""SKAT (Wu et al. 2011): Q = sum of (w U)^2 over a set's variants, for weights w and scores U."""

import numpy as np

from rarescan.scanner.array_types import Floats
from rarescan.scanner.association import Outcome
from rarescan.scanner.jit import kernel
from rarescan.scanner.models.null_model import NullModel
from rarescan.scanner.numerics.quadratic_form import log_tail
from rarescan.scanner.scores.genotypes import weighted_sums
from rarescan.scanner.scores.set_scores import SetCovariance, SetScores
from rarescan.scanner.scores.spectra import Spectra, form_of
from rarescan.scanner.sets import VariantSets


def skat(scores: SetScores, model: NullModel) -> Outcome:
    statistic = skat_statistic(scores)
    log_p = normal_log_tails(scores.covariance.spectra, statistic)
    if not model.has_normal_tails(scores.options):
        log_p = model.skat_tails(scores, statistic, log_p)
    return Outcome(log_p, {"statistic": statistic})


def skat_statistic(scores: SetScores) -> Floats:
    return weighted_sums(scores.covariance.shared(_squared_weights), scores.values**2)


def _squared_weights(covariance: SetCovariance) -> VariantSets:
    return covariance.weighted._replace(weights=covariance.weighted.weights**2)


@kernel
def normal_log_tails(spectra: Spectra, statistics: Floats) -> Floats:
    log_p = np.full(len(statistics), np.nan)
    for i in range(len(statistics)):
        if spectra.testable[i]:
            log_p[i] = log_tail(form_of(spectra, i), statistics[i])
    return log_p

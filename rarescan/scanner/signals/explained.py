"""Which signal explains a significant set: the one whose lead lowers its SKAT statistic most."""

import numpy as np

from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.jit import kernel
from rarescan.scanner.scores.genotypes import AnalysedGenotypes, variant_sums
from rarescan.scanner.sets import VariantSets
from rarescan.scanner.signals.candidates import ScoreCovariance, add_shared, by_person

NO_SIGNAL = -1

_SHARE_EXPLAINED = 0.5  # of the statistic's excess over its mean, by all the signals together


def explaining_leads(
    leads: AnalysedGenotypes, genotypes: AnalysedGenotypes, sets: VariantSets, residuals: Floats
) -> Indexes:
    """For each set, a row of `leads` or NO_SIGNAL.

    Given a lead with score L, a variant's score U becomes U - L Cov(U, L) / Var(L).
    """
    slopes = variant_sums(leads, residuals) / ScoreCovariance(leads).variances
    scores = variant_sums(genotypes, residuals)
    return _attribute(genotypes, sets, scores, slopes, leads.loadings, *by_person(leads))


@kernel
def _attribute(
    genotypes: AnalysedGenotypes,
    sets: VariantSets,
    scores: Floats,
    slopes: Floats,
    loadings: Floats,
    starts: Indexes,
    rows: np.ndarray,
    values: np.ndarray,
) -> Indexes:
    explaining = np.full(len(sets.starts) - 1, NO_SIGNAL)
    drops, covariances = np.empty(len(slopes)), np.empty(len(slopes))
    for number in range(len(explaining)):
        drops[:] = statistic = mean = 0.0
        for k in range(sets.starts[number], sets.starts[number + 1]):
            variant, weight = sets.members[k], sets.weights[k] ** 2
            covariances[:] = 0
            add_shared(genotypes, variant, starts, rows, values, covariances)
            for lead in range(len(slopes)):
                for column in range(loadings.shape[1]):
                    covariances[lead] -= (
                        loadings[lead, column] * genotypes.loadings[variant, column]
                    )
                rest = scores[variant] - covariances[lead] * slopes[lead]
                drops[lead] += weight * (scores[variant] ** 2 - rest**2)
            statistic += weight * scores[variant] ** 2
            for entry in range(genotypes.starts[variant], genotypes.starts[variant + 1]):
                variance = genotypes.projection.variances[genotypes.people[entry]]
                mean += weight * variance * genotypes.values[entry] ** 2
        # A set that another test found may have no excess, and then needs a drop of some size.
        if np.maximum(drops, 0).sum() > _SHARE_EXPLAINED * max(statistic - mean, mean / 2):
            explaining[number] = drops.argmax()
    return explaining

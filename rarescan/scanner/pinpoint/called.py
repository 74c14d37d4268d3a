"""A locus' genotypes, and what makes its likelihood conditional on who was called."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rarescan.scanner.array_types import Floats
from rarescan.scanner.association.missing_calls import Baseline, Uncalled
from rarescan.scanner.pinpoint.locus import genotype_matrix
from rarescan.scanner.variants import CarrierLists

_FEWEST_SHARED, _LEAST_SHARE = 2, 0.1  # of a variant's called carriers, to be linked to a site


class CalledGenotypes(NamedTuple):
    genotypes: sparse.csc_array  # included people by variants
    shifts: Floats  # by included person, as in `Baseline.shifts`
    one_sided: NDArray[np.bool_]  # variants called in cases or controls alone, and so emptied


def called_genotypes(carriers: CarrierLists, maf: Floats, baseline: Baseline) -> CalledGenotypes:
    """Each carrier at a selective site is expected to be like the people called there.

    That also bears on their other variants. So the carriers of a variant linked to the site are all
    judged by whether they were called there, which keeps its null mean at zero. Someone whom
    several sites concern takes the most selective one's shift.
    """
    included = baseline.included
    uncalled = Uncalled.of(carriers, included)
    selective = baseline.selective(uncalled)
    one_sided = np.zeros(len(maf), bool)
    if baseline.risks is not None:
        one_sided[selective] = np.isinf(
            baseline.log_odds_shifts(uncalled, np.flatnonzero(selective))
        )
    # A frequency of 0 makes a missing call no copy.
    genotypes = genotype_matrix(carriers, np.where(selective, 0, maf), included)
    genotypes.data[one_sided.repeat(np.diff(genotypes.indptr))] = 0
    genotypes.eliminate_zeros()

    people, carries = np.flatnonzero(included), (genotypes >= 0.5).astype(float)
    shifts, sizes = np.zeros((2, len(people)))
    for site in np.flatnonzero(selective & (np.diff(genotypes.indptr) > 0)).tolist():
        called, own = uncalled.called(site, included), genotypes[:, [site]].toarray().ravel()
        shared = (own >= 0.5) @ carries
        linked = shared >= np.maximum(_FEWEST_SHARED, _LEAST_SHARE * (called[people] @ carries))
        size = np.abs(baseline.shifts(called, np.flatnonzero(called))).mean()
        concerned = ((own > 0) | (carries @ linked > 0)) & (size > sizes)
        sizes[concerned] = size
        for group in called, included & ~called:
            if (rows := concerned & group[people]).any():
                shifts[rows] = baseline.shifts(group, people[rows])
    return CalledGenotypes(genotypes, shifts, one_sided)

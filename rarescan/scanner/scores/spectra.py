"""Each set's score covariance as a tridiagonal quadratic form, shared by tests and traits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.jit import kernel
from rarescan.scanner.numerics.quadratic_form import QuadraticForm
from rarescan.scanner.numerics.tridiagonal import tridiagonalise
from rarescan.scanner.ragged import starts_of
from rarescan.scanner.scores.covariance import covariance, empty_panel
from rarescan.scanner.scores.genotypes import NO_VARIANCE, AnalysedGenotypes
from rarescan.scanner.sets import VariantSets

LARGEST_DENSE_SET = 400
LANCZOS_STEPS = 128
REST_TERMS = 8


class Spectra(NamedTuple):
    """One `QuadraticForm` per set, end to end. `form_of` takes one out."""

    starts: Indexes
    diagonals: Floats
    couplings: Floats
    rest_starts: Indexes
    rest_scales: Floats
    rest_degrees: Floats
    testable: NDArray[np.bool_]  # False where the covariates leave no variation


@kernel
def form_of(spectra: Spectra, i: int | np.integer) -> QuadraticForm:
    main = slice(spectra.starts[i], spectra.starts[i + 1])
    rest = slice(spectra.rest_starts[i], spectra.rest_starts[i + 1])
    return QuadraticForm(
        spectra.diagonals[main],
        spectra.couplings[main],
        spectra.rest_scales[rest],
        spectra.rest_degrees[rest],
    )


def set_spectra(genotypes: AnalysedGenotypes, sets: VariantSets) -> Spectra:
    """Reduce each set's weighted covariance: in full if it is small, else by Lanczos steps."""
    large = sets.sizes > LARGEST_DENSE_SET
    starts, rest_starts = (
        starts_of(np.where(large, LANCZOS_STEPS, sets.sizes)),
        starts_of(large * REST_TERMS),
    )
    main, rest = np.zeros((2, starts[-1])), np.zeros((2, rest_starts[-1]))
    spectra = Spectra(starts, main[0], main[1], rest_starts, rest[0], rest[1], np.zeros_like(large))
    dense = np.flatnonzero(~large & (sets.sizes > 0))
    _reduce_dense(genotypes, sets, dense, empty_panel(genotypes), spectra)
    for i in np.flatnonzero(large):
        from rarescan.scanner.scores.large_sets import lanczos_form  # imports scipy.sparse

        form = lanczos_form(genotypes, sets.take(np.array([i])), LANCZOS_STEPS, REST_TERMS)
        if form is not None:
            main[:, starts[i] : starts[i + 1]] = form.diagonal, form.couplings
            rest[:, rest_starts[i] : rest_starts[i + 1]] = form.rest_scales, form.rest_degrees
            spectra.testable[i] = True
    return spectra


@kernel
def _reduce_dense(
    genotypes: AnalysedGenotypes,
    sets: VariantSets,
    chosen: Indexes,
    panel: Floats,
    spectra: Spectra,
) -> None:
    for i in chosen:
        bounds = np.arange(sets.starts[i], sets.starts[i + 1] + 1)
        dense, unadjusted = covariance(genotypes, sets, bounds, panel)
        form = form_of(spectra, i)
        tridiagonalise(dense, form.diagonal, form.couplings)
        spectra.testable[i] = form.diagonal.sum() > NO_VARIANCE * unadjusted.sum()

"""The covariance of a set's scores under the null model."""

import numpy as np

from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.jit import kernel
from rarescan.scanner.numerics.lanes import DOUBLES, aligned, load, splat, store
from rarescan.scanner.numerics.tridiagonal import padded
from rarescan.scanner.scores.genotypes import (
    NO_VARIANCE,
    AnalysedGenotypes,
    gather,
    no_rows,
    sum_of_rows,
)
from rarescan.scanner.sets import VariantSets


def empty_panel(genotypes: AnalysedGenotypes) -> Floats:
    """Scratch space for `covariance`, made once for many sets: a vector of zeros per person."""
    size = len(genotypes.projection.variances) * DOUBLES
    return aligned(np.zeros(size + DOUBLES), size)


@kernel
def covariance(
    genotypes: AnalysedGenotypes, sets: VariantSets, bounds: Indexes, panel: Floats
) -> tuple[Floats, Floats]:
    """The covariance of some columns' scores, and its diagonal before adjustment.

    As in `gather`, column c is the weighted sum of members `bounds[c]:bounds[c + 1]`.
    Eight columns at a time are spread over `panel`, and the others' entries look their person up
    in it. So the cost does not depend on how many people the columns share, which with missing
    calls or dosages is most of them. The rows of the result are padded.
    """
    starts, people, values, _, variant_loadings, (variances, _) = genotypes
    _, members, weights = sets
    size, stride, width = len(bounds) - 1, padded(len(bounds) - 1), variant_loadings.shape[1]
    buffer = aligned(np.zeros((size + width) * stride + DOUBLES), (size + width) * stride)
    both = buffer.reshape(size + width, stride)
    result, loadings = both[:size], both[size:]
    for low in range(0, size, DOUBLES):
        high = min(low + DOUBLES, size)
        for column in range(low, high):
            for k in range(bounds[column], bounds[column + 1]):
                variant, weight, lane = members[k], weights[k], np.uint32(column - low)
                for covariate in range(width):
                    loadings[covariate, column] += weight * variant_loadings[variant, covariate]
                for entry in range(np.uint64(starts[variant]), np.uint64(starts[variant + 1])):
                    person = np.uint32(people[entry])
                    place = person * np.uint32(DOUBLES) + lane
                    panel[place] += weight * values[entry] * variances[person]
        for column in range(high):
            sums = splat(0.0)
            for k in range(bounds[column], bounds[column + 1]):
                first, stop = starts[members[k]], starts[members[k] + 1]
                sums += sum_of_rows(people, values, first, stop, panel, DOUBLES, 0) * weights[k]
            store(result, column * stride + low, sums)
        for k in range(bounds[low], bounds[high]):
            for entry in range(np.uint64(starts[members[k]]), np.uint64(starts[members[k] + 1])):
                store(panel, people[entry] * DOUBLES, splat(0.0))

    unadjusted = np.empty(size)
    for column in range(size):
        unadjusted[column] = result[column, column]
        for offset in range(column - column % DOUBLES, size, DOUBLES):
            sums = load(result, column * stride + offset)
            for covariate in range(width):
                sums -= load(loadings, covariate * stride + offset) * loadings[covariate, column]
            store(result, column * stride + offset, sums)
        for other in range(column):
            result[column, other] = result[other, column]
    return result, unadjusted


@kernel
def burden_variances(genotypes: AnalysedGenotypes, sets: VariantSets) -> Floats:
    """The variance of each set's weighted sum of scores. NaN if the covariates leave none."""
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


@kernel
def correlate_nested(
    genotypes: AnalysedGenotypes,
    steps: VariantSets,
    starts: Indexes,
    places: Indexes,
    panel: Floats,
    variances: Floats,
    correlations: Floats,
) -> None:
    """Fill in what `SetCovariance.nested_burdens` returns. Matrix i starts at `places[i]`."""
    for i in range(len(places) - 1):
        first, stop = starts[i], starts[i + 1]
        sums, unadjusted = covariance(genotypes, steps, steps.starts[first : stop + 1], panel)
        size, scale = stop - first, 0.0
        for j in range(size):
            for k in range(1, size):
                sums[j, k] += sums[j, k - 1]
            for k in range(size if j else 0):
                sums[j, k] += sums[j - 1, k]
            scale += unadjusted[j]
            if sums[j, j] > NO_VARIANCE * scale:
                variances[first + j] = sums[j, j]
        inverse_sd, place = 1 / np.sqrt(variances[first:stop]), places[i]
        for j in range(size):
            for k in range(size):
                if not np.isnan(inverse_sd[j] * inverse_sd[k]):
                    correlations[place] = sums[j, k] * inverse_sd[j] * inverse_sd[k]
                    place += 1

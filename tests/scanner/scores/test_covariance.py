import numpy as np
import pytest

from rarescan.scanner.scores.covariance import covariance, empty_panel
from rarescan.scanner.scores.genotypes import gather, no_rows
from tests import reference
from tests.cohorts import rare_genotypes, scores_and_model, variant_sets


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(("missing", "traces"), [(0, 0), (0.05, 0), (0.3, 0.5)])
def test_columns_and_their_covariance_match_the_dense_ones(missing, traces, binary):
    rng = np.random.default_rng(0)
    genotypes = rare_genotypes(rng, 700, 60, missing=missing)
    genotypes += (rng.random(genotypes.shape) < traces) * rng.integers(1, 9, genotypes.shape) / 256
    covariates, weights = rng.normal(size=(700, 9)), rng.uniform(0.1, 1, 60)
    y = covariates[:, 0] + rng.normal(size=700)
    y = (y > 1).astype(float) if binary else y
    y[(rng.random(700) < 0.2) & ~(genotypes >= 1).any(axis=1)] = np.nan
    analysed, kept = (
        scores_and_model(genotypes, y, covariates)[0].covariance.genotypes,
        ~np.isnan(y),
    )
    members = rng.permutation(60)
    sets, weighted = variant_sets([members], weights), reference.imputed(genotypes[kept]) * weights
    panel, row_of = empty_panel(analysed), no_rows(analysed)  # each use must leave them clean
    for size in 1, 7, 8, 9, 17, 60:
        bounds = np.append(0, np.sort(rng.choice(60, size, replace=False) + 1))
        columns = np.add.reduceat(weighted[:, members[: bounds[-1]]], bounds[:-1], axis=1)
        found, unadjusted = covariance(analysed, sets, bounds, panel)
        expected = reference.scores(columns, y[kept], covariates[kept])[1]
        np.testing.assert_allclose(found[:, :size], expected, atol=1e-8)
        assert not found[:, size:].any()
        np.testing.assert_allclose(unadjusted, analysed.projection.variances[kept] @ columns**2)

        matrix, dense = gather(analysed, sets, bounds, row_of), np.zeros((700, size))
        owners = np.repeat(np.arange(size), np.diff(matrix.starts))
        dense[matrix.people[matrix.rows], owners] = matrix.values
        np.testing.assert_allclose(dense[kept], columns)

"""The mixed model against dense linear algebra."""

from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.special import expit, logit

from rarescan.options.scan import AssociationOptions
from rarescan.scanner.association.catalogue import run_tests
from rarescan.scanner.kinship import families as module
from rarescan.scanner.kinship.families import Correlation, Families
from rarescan.scanner.kinship.relatedness import Relatedness
from rarescan.scanner.models.catalogue import MODELS
from rarescan.scanner.models.design import Design
from rarescan.scanner.models.variance_components import VarianceComponents, estimate_components
from rarescan.scanner.scores.covariance import covariance, empty_panel
from rarescan.scanner.scores.set_scores import SetCovariance
from tests import reference
from tests.cohorts import carrier_lists, rare_genotypes, variant_sets


def pedigree(rng, people, founders):
    """Twice the kinship, when each later person has two random earlier ones as parents."""
    matrix = np.eye(people)
    for child in range(founders, people):
        parents = rng.choice(child, 2, replace=False)
        matrix[child, :child] = matrix[:child, child] = matrix[parents, :child].mean(axis=0)
        matrix[child, child] = 1 + matrix[parents[0], parents[1]] / 2
    return matrix


def cohort(rng, n_families=60, alone=100):
    sizes = rng.integers(3, 12, n_families)
    blocks = [pedigree(rng, size, max(2, size // 3)) for size in sizes] + [np.eye(alone)]
    matrix = sparse.block_diag(blocks).toarray()
    order = rng.permutation(len(matrix))
    matrix = matrix[order][:, order]
    return matrix / matrix.diagonal().mean()


def families_of(matrix):
    return Families.of(Relatedness(sparse.csr_array(matrix)), np.arange(len(matrix)))


def heritable(rng, matrix, h):
    return np.linalg.cholesky(h * matrix + (1 - h) * np.eye(len(matrix))) @ rng.normal(
        size=len(matrix)
    )


def fitted(kind, y, covariates, families, components=None):
    """The model, and the estimate that it was fitted with unless `components` are given."""
    design = Design.of(covariates, list("abcdef")[: covariates.shape[1]]).subset(~np.isnan(y))
    estimate = estimate_components(MODELS[kind].fit("y", y, design), design, families)
    design = (components or estimate.rounded).applied_to(design, families)
    return MODELS[kind].fit("y", y, design), estimate


def scores_of(model, genotypes, sets=None):
    carriers, maf = carrier_lists(genotypes), np.nanmean(genotypes, axis=0) / 2
    sets = variant_sets([np.arange(genotypes.shape[1])] if sets is None else sets)
    shared = SetCovariance.of(model.analyse(carriers), carriers, maf, sets, np.arange(sets.n_sets))
    return model.score([shared], AssociationOptions())[0]


def covariance_of(scores):
    genotypes, sets = scores.covariance.genotypes, scores.covariance.sets
    size = len(sets.members)
    return covariance(genotypes, sets, np.arange(size + 1), empty_panel(genotypes))[0][:, :size]


def dense_projection(matrix, h, x):
    inverse = np.linalg.inv(h * matrix + (1 - h) * np.eye(len(matrix)))
    return inverse, inverse - inverse @ x @ np.linalg.solve(x.T @ inverse @ x, x.T @ inverse)


def dense_reml(matrix, y, x):
    def deviance(h):
        inverse, projection = dense_projection(matrix, h, x)
        logs = np.linalg.slogdet(x.T @ inverse @ x)[1] - np.linalg.slogdet(inverse)[1]
        return logs + (len(y) - x.shape[1]) * np.log(y @ projection @ y)

    return optimize.minimize_scalar(deviance, bounds=(0, 0.99), options={"xatol": 1e-7}).x


@pytest.mark.parametrize("seed", range(2))
def test_heritability_scores_and_covariance_match_dense_matrices(seed):
    rng = np.random.default_rng(seed)
    matrix = cohort(rng)
    covariates = rng.normal(size=(len(matrix), 3))
    genotypes = rare_genotypes(rng, len(matrix), 30, missing=0.01)
    y = heritable(rng, matrix, 0.5) + covariates[:, 0]
    y[(rng.random(len(y)) < 0.15) & ~(genotypes > 0).any(axis=1)] = np.nan
    model, estimate = fitted("quantitative", y, covariates, families_of(matrix))

    kept = ~np.isnan(y)
    matrix, y, x = matrix[kept][:, kept], y[kept], reference.with_intercept(covariates[kept])
    assert estimate.heritability == pytest.approx(dense_reml(matrix, y, x), abs=1e-4)
    assert estimate.rounded.heritability == pytest.approx(estimate.heritability, abs=0.02)
    projection = dense_projection(matrix, estimate.rounded.heritability, x)[1]
    sd, g = np.sqrt(y @ projection @ y / (len(y) - 4)), reference.imputed(genotypes[kept])
    scores = scores_of(model, genotypes)
    np.testing.assert_allclose(scores.values, g.T @ projection @ y / sd, atol=1e-7)
    np.testing.assert_allclose(covariance_of(scores), g.T @ projection @ g, atol=1e-7)
    np.testing.assert_allclose(scores.covariance.mac, np.nansum(genotypes[kept], axis=0))
    assert model.unit == pytest.approx(sd)


def test_a_binary_trait_is_a_logistic_regression_on_what_earlier_relatives_predict():
    rng = np.random.default_rng(2)
    matrix = cohort(rng)
    covariates, genotypes = rng.normal(size=(len(matrix), 2)), rare_genotypes(rng, len(matrix), 20)
    y = 1.0 * (heritable(rng, matrix, 0.7) + 0.3 * covariates[:, 0] > 0.6)
    families = families_of(matrix)
    model, estimate = fitted("binary", y, covariates, families)

    x = reference.with_intercept(covariates)
    risks = expit(x @ reference.logistic_fit(y, x)[0])
    sd = np.sqrt(risks * (1 - risks))
    assert estimate.heritability == pytest.approx(dense_reml(matrix, (y - risks) / sd, x), abs=1e-4)
    h, order = estimate.rounded.heritability, families.people
    lower, step = (
        np.linalg.cholesky((h * matrix + (1 - h) * np.eye(len(y)))[order][:, order]),
        np.eye(len(y)),
    )
    step[np.ix_(order, order)] = np.linalg.inv(lower / lower.diagonal())
    given = y - sd * (step @ ((y - risks) / sd))
    offset = logit(given.clip(0.1 * risks, 1 - 0.1 * (1 - risks)))
    slopes = optimize.root(lambda b: x.T @ (y - expit(offset + x @ b)), np.zeros(3), tol=1e-12).x
    given, g = expit(offset + x @ slopes), step @ genotypes
    w = (given * (1 - given))[:, None]
    expected = g.T @ (w * g) - g.T @ (w * x) @ np.linalg.solve(x.T @ (w * x), x.T @ (w * g))
    scores = scores_of(model, genotypes)
    np.testing.assert_allclose(scores.values, g.T @ (y - given), atol=1e-6)
    np.testing.assert_allclose(covariance_of(scores), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["quantitative", "binary"])
def test_variants_private_to_alike_families_keep_their_error_rate(kind):
    """Each set has one variant that four of six siblings carry, and some singletons."""
    rng, n_families = np.random.default_rng(3), 300
    matrix = np.kron(np.eye(n_families), (np.ones((6, 6)) + np.eye(6)) / 2)
    private = np.kron(np.eye(n_families), np.array([[1, 0, 1, 1, 0, 1.0]]).T)
    genotypes = np.hstack([private, np.eye(len(matrix))[:, ::2]])
    sets = [np.append(i, n_families + rng.choice(900, 3, replace=False)) for i in range(n_families)]
    families, none = families_of(matrix), np.empty((len(matrix), 0))
    lower, small = np.linalg.cholesky(0.8 * matrix + 0.2 * np.eye(len(matrix))), []
    for _ in range(25):
        y = lower @ rng.normal(size=len(matrix))
        y = 1.0 * (y > 1) if kind == "binary" else y
        models = (
            fitted(kind, y, none, families, each)[0] for each in (None, VarianceComponents(1e-9))
        )
        tests = ["skat", "burden", "vt"]
        small.append(
            [
                run_tests(scores_of(model, genotypes, sets), model, tests)["neg_log10_p"] > 2
                for model in models
            ]
        )
    mixed, independent = np.mean(small, axis=(0, 2)) / 0.01
    assert mixed.max() < 1.3 and independent.max() > 2


def test_a_large_family_is_whitened_nearly_exactly_at_a_bounded_cost(monkeypatch):
    monkeypatch.setattr(module, "LARGEST_DENSE_BLOCK", 0)
    matrix = pedigree(np.random.default_rng(4), 700, 250)
    matrix /= matrix.diagonal().mean()
    families = families_of(matrix)
    whitening = Correlation(families, 0.5, 0).whitening(np.ones(700, bool)).matrix
    assert np.diff(whitening.tocsr().indptr).max() <= module.LARGEST_BLOCK
    left = whitening @ (0.5 * matrix + 0.5 * np.eye(700)) @ whitening.T
    np.testing.assert_allclose(left.diagonal(), 1)
    assert np.sum((left - np.eye(700)) ** 2) < 0.03 * np.sum((0.5 * np.triu(matrix, 1)) ** 2) * 2


def test_an_indefinite_matrix_is_repaired_and_counted():
    star = np.eye(9)  # a parent of eight, whose children's pairs fell below a threshold
    star[0, 1:] = star[1:, 0] = 0.5
    families = families_of(sparse.block_diag([star, np.array([[1, 0.5], [0.5, 1]])]).toarray())
    assert families.n_repaired == 1
    whitening = Correlation(families, 0.99, 0).whitening(np.ones(11, bool)).matrix.toarray()
    correlation = np.linalg.inv(whitening.T @ whitening)
    np.testing.assert_allclose(correlation.diagonal(), 1)
    np.testing.assert_allclose(correlation[[0, 9], [1, 10]], [0.99 / np.sqrt(8), 0.99 / 2])


@pytest.mark.parametrize("noise", [0, 0.5])
def test_duplicates_are_dropped_and_twins_kept_without_moving_the_heritability(noise):
    rng = np.random.default_rng(5)
    matrix = cohort(rng)
    y, again = heritable(rng, matrix, 0.4), np.r_[np.arange(len(matrix)), np.arange(80)]
    alone = fitted("quantitative", y, np.empty((len(y), 0)), families_of(matrix))[1]
    y = y[again] + noise * rng.normal(size=len(again)) * (np.arange(len(again)) >= len(y))
    families = families_of(matrix[again][:, again])
    model, estimate = fitted("quantitative", y, np.empty((len(y), 0)), families)
    assert estimate.heritability == pytest.approx(alone.heritability, abs=0.005)
    assert model.included.sum() == len(y) - (0 if noise else 80)
    if noise:
        assert sum(estimate.rounded[:2]) == pytest.approx(1 - noise**2 / 2, abs=0.05)


def test_unlike_twins_and_twins_who_are_controls_are_not_duplicates():
    rng = np.random.default_rng(6)
    matrix = cohort(rng)
    again = np.r_[np.arange(len(matrix)), np.arange(30)]
    families, none = families_of(matrix[again][:, again]), np.empty((len(again), 0))
    unlike = np.append(heritable(rng, matrix, 0.99), rng.normal(size=30))
    rare = 1.0 * np.isin(np.arange(len(again)), [100, 200, 300, 400])
    for kind, y in ("quantitative", unlike), ("binary", rare):
        model, estimate = fitted(kind, y, none, families)
        assert model.included.all()
        assert kind == "binary" or estimate.rounded.twin_share < -0.3


def test_heritability_and_single_variants_match_gemma():
    saved = np.load(Path(__file__).parent / "data" / "gemma.npz")
    families, at_gemmas = families_of(saved["matrix"]), VarianceComponents(float(saved["h"]))
    model, estimate = fitted("quantitative", saved["y"], saved["covariates"], families, at_gemmas)
    assert estimate.heritability == pytest.approx(saved["h"], abs=1e-4)
    scores = scores_of(model, saved["genotypes"], np.arange(40)[:, None])
    found = {name: x[:, 0] for name, x in run_tests(scores, model, ["single"]).items()}
    np.testing.assert_allclose(found["effect"], saved["beta"], rtol=1e-4)
    np.testing.assert_allclose(found["se"], saved["se"], rtol=1e-4)
    np.testing.assert_allclose(10 ** -found["neg_log10_p"], saved["p_wald"], rtol=1e-3)

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

from rarescan import InputError
from rarescan.scanner.models.responses import BinomialResponse
from rarescan.scanner.pinpoint.hierarchical import fit_hierarchical
from rarescan.scanner.pinpoint.locus import Locus

DATA = Path(__file__).parent / "data"


def dense_reference(data, predictors, binary, tau_scale):
    """Pseudo-likelihood with a people-by-people covariance and Henderson's equations."""
    x, y = data.genotypes, data.values
    second = np.column_stack([np.ones(x.shape[1]), predictors])
    fixed, linear = np.hstack([data.fixed, x @ second]), np.zeros(len(y))
    both, n_fixed = np.hstack([fixed, x]), fixed.shape[1]
    taus = tau_scale * (np.arange(150) + 0.5) / 30
    for _ in range(60):
        mean = expit(linear) if binary else linear
        weights = mean * (1 - mean) if binary else np.ones(len(y))
        root, working = np.sqrt(weights), linear + (y - mean) / weights
        spectrum, axes = np.linalg.eigh((root[:, None] * x) @ (root[:, None] * x).T)
        f, z = axes.T @ (root[:, None] * fixed), axes.T @ (root * working)

        def restricted(tau, spectrum=spectrum, f=f, z=z):
            precision = 1 / (1 + tau**2 * spectrum)
            information = (f.T * precision) @ f
            rest = z - f @ np.linalg.solve(information, f.T @ (precision * z))
            misfit = rest @ (precision * rest)
            fit = misfit if binary else (len(y) - n_fixed) * np.log(misfit)
            return -(fit - np.log(precision).sum() + np.linalg.slogdet(information)[1]) / 2, misfit

        logs = np.array([restricted(tau)[0] for tau in taus]) - (taus / tau_scale) ** 2 / 2
        ratio = np.average(taus**2, weights=np.exp(logs - logs.max()))
        penalty = np.append(np.zeros(n_fixed), np.full(x.shape[1], 1 / ratio))
        inverse = np.linalg.inv((both.T * weights) @ both + np.diag(penalty))
        solution = inverse @ both.T @ (weights * working)
        if np.abs(both @ solution - linear).max() < 1e-7:
            break
        linear = both @ solution
    scale = 1 if binary else restricted(ratio**0.5)[1] / (len(y) - n_fixed)
    pick = np.hstack([np.zeros((len(second), data.fixed.shape[1])), second, np.eye(len(second))])
    return pick @ solution, np.sqrt(scale * np.diag(pick @ inverse @ pick.T)), ratio * scale


@pytest.mark.parametrize(
    ("binary", "covariates", "tau_scale"),
    [(True, 0, 1), (True, 2, 0.5), (False, 0, 1), (False, 2, 2)],
)
def test_matches_a_dense_reference(simulate, binary, covariates, tau_scale):
    rng = np.random.default_rng(1)
    carriers, predictors = [20, 12, 8, 5, 3, 3, 2, 2, *[1] * 11, 0], rng.random((20, 2))
    effects = predictors[:, 0] + rng.normal(0, 0.5, 20)
    data = simulate(2, carriers, effects, people=200, covariates=covariates, binary=binary)
    fit = fit_hierarchical(data.locus, predictors, tau_scale=tau_scale)
    effects, errors, tau_squared = dense_reference(data, predictors, binary, tau_scale)
    np.testing.assert_allclose(fit.effects, effects, atol=2e-3)
    np.testing.assert_allclose(fit.errors, errors, rtol=2e-3)
    assert fit.tau_squared == pytest.approx(tau_squared, rel=4e-3)


def test_a_variant_without_carriers_is_estimated_from_its_predictors(simulate):
    predictors = np.linspace(0, 1, 10)[:, None]
    fit = fit_hierarchical(simulate(3, [15] * 9 + [0], predictors[:, 0]).locus, predictors)
    assert fit.effects[-1] == pytest.approx(fit.coefficients.sum())
    assert fit.errors[-1] ** 2 > fit.tau_squared


def test_agrees_with_lme4_on_well_populated_data():
    table = pd.read_csv(DATA / "lme4.csv")  # the last row is the people who carry nothing
    n = len(table) - 1
    people, cases = table["people"].to_numpy(float), table["cases"].to_numpy(float)
    locus = Locus(
        sparse.eye_array(n + 1, n, format="csc"),
        np.ones((n + 1, 1)),
        BinomialResponse.of(cases, people),
    )
    predictors, theirs = table[["predictor"]].to_numpy(float)[:n], table["tau_squared"][0]
    fit = fit_hierarchical(locus, predictors)
    np.testing.assert_allclose(fit.effects, table["effect"][:n], atol=0.02)
    assert fit.tau_squared == pytest.approx(theirs, rel=0.12)  # theirs is a maximum, ours a mean
    same = fit_hierarchical(locus, predictors, tau_squared=theirs)
    np.testing.assert_allclose(same.effects, table["effect"][:n], atol=0.002)
    assert same.coefficient_errors[1] == pytest.approx(table["slope_se"][0], rel=0.01)


def test_separation_is_named():
    people, cases = np.array([3.0, 2, 4, 4, 500]), np.array([3.0, 2, 1, 2, 150])
    locus = Locus(
        sparse.eye_array(5, 4, format="csc"), np.ones((5, 1)), BinomialResponse.of(cases, people)
    )
    with pytest.raises(InputError, match="separation"):
        fit_hierarchical(locus, np.array([[1.0], [1], [0], [0]]))
    with pytest.raises(InputError, match="too few or too alike"):
        fit_hierarchical(locus, np.ones((4, 1)))

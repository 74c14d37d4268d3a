from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, logsumexp
from scipy.stats import beta, norm

from rarescan.scanner.models.responses import BinomialResponse
from rarescan.scanner.pinpoint import two_group
from rarescan.scanner.pinpoint.chains import Posterior
from rarescan.scanner.pinpoint.locus import Locus
from rarescan.scanner.pinpoint.two_group import effect_prior, fit_two_group
from rarescan.scanner.pinpoint.two_group_sampler import EffectTables, compute_row, set_state


def log_likelihoods(data, linear):
    """Summed over people, who are the last axis."""
    cumulant = np.logaddexp(0, linear) if data.binary else linear**2 / 2
    return linear @ data.values - cumulant.sum(axis=-1)


def exact_probabilities(data, predictor, direction):
    """Sum over every combination of three variants' effects, and integrate all else on grids."""
    effects, families = effect_prior(direction)
    states = np.array(list(product(range(len(effects)), repeat=3)))
    rows, row_of = np.unique(data.genotypes, axis=0, return_inverse=True)
    people, totals = np.bincount(row_of), np.bincount(row_of, data.values)
    offsets, logs = effects[states] @ rows.T, []
    for baseline in np.linspace(-2.2, 1, 49):
        linear = offsets + baseline
        cumulant = np.logaddexp(0, linear) if data.binary else linear**2 / 2
        logs.append(linear @ totals - cumulant @ people)
    logs = logsumexp(logs, axis=0)

    intercepts, slopes = np.meshgrid(np.linspace(-25, 15, 300), np.linspace(-25, 25, 501))
    chances = expit(intercepts[..., None] + slopes[..., None] * predictor)
    weights = beta.pdf(chances.mean(-1), 1, two_group.SHARE_SHAPE)
    weights *= (chances * (1 - chances)).mean(-1)
    weights *= sum(norm.pdf(slopes, scale=spread) for spread in two_group.SLOPE_SPREADS)
    of_pattern = [
        np.sum(weights * np.where(pattern, chances, 1 - chances).prod(-1))
        for pattern in product([0, 1], repeat=3)
    ]
    given_family = np.vstack([np.ones(families.shape[1]), families[1:]])
    of_sizes = np.einsum("af,bf,cf->abc", given_family, given_family, given_family).ravel()
    mass = np.exp(logs - logs.max()) * of_sizes * np.array(of_pattern)[(states > 0) @ [4, 2, 1]]
    return mass @ (states > 0) / mass.sum(), mass @ effects[states] / mass.sum()


@pytest.mark.parametrize(
    ("binary", "direction", "carriers", "effects", "twins"),
    [
        (True, "up", [20, 8, 1], [1, 0, 2], ()),
        (True, "up", [10, 30, 30], [0, 3, 0], [(1, 2)]),
        (False, "both", [6, 3, 2], [-0.8, 1, 0], ()),
    ],
)
def test_matches_exact_integration(simulate, binary, direction, carriers, effects, twins):
    data = simulate(4, carriers, effects, people=150, covariates=0, binary=binary, twins=twins)
    predictor = np.array([0.6, -0.4, -0.2])
    probabilities, means = exact_probabilities(data, predictor, direction)
    design = np.column_stack([np.ones(3), predictor])
    fit = fit_two_group(data.locus, design, direction=direction, iterations=15_000)
    assert fit.posterior.diagnostics.converged
    np.testing.assert_allclose(fit.posterior.probabilities, probabilities, atol=0.03)
    np.testing.assert_allclose(fit.effects, means, atol=0.06)


@pytest.mark.parametrize(("binary", "covariates"), [(True, 0), (True, 1), (False, 1)])
def test_tables_hold_the_exact_likelihood(simulate, binary, covariates):
    data = simulate(7, [40, 250, 3], [0.5, 0.2, 1], covariates=covariates, binary=binary)
    effects = effect_prior("both")[0]
    tables = EffectTables.of(data.locus, effects)
    tables.set_linear(np.full(len(data.locus.people), -0.5))
    gain = set_state(tables, 0, 5, True) + set_state(tables, 1, 2, True)
    current = effects[tables.states]
    before, after = (
        log_likelihoods(data, data.genotypes @ b - 0.5) for b in (0 * current, current)
    )
    assert gain == pytest.approx(after - before)
    for variant in range(3):
        compute_row(tables, variant)
        trials = np.where(np.arange(3) == variant, effects[:, None], current)
        exact = log_likelihoods(data, trials @ data.genotypes.T - 0.5)
        expected = np.maximum(exact - exact.max(), -200)
        np.testing.assert_allclose(np.log(tables.likelihoods[variant]), expected, atol=1e-8)


def test_a_variant_without_carriers_follows_its_predictors_and_has_no_q():
    people = np.array([30.0] * 20 + [2000])
    cases = np.array([24.0] * 6 + [9] * 14 + [600])
    locus = Locus(
        sparse.eye_array(21, 22, format="csc"), np.ones((21, 1)), BinomialResponse.of(cases, people)
    )
    locus = locus.take(np.array([*range(20), 21, 21]))
    predictor = np.array([1] * 6 + [0] * 14 + [1, 0]) - 0.3
    fit = fit_two_group(locus, np.column_stack([np.ones(22), predictor]))
    assert np.array_equal(np.flatnonzero(fit.q < 0.01), np.arange(6))
    assert np.isnan(fit.q[20:]).all()
    assert fit.posterior.probabilities[20] > 0.7 > 0.2 > fit.posterior.probabilities[21]


def test_chains_that_disagree_are_not_converged():
    rng = np.random.default_rng(0)
    traces, halves = rng.normal(size=(4, 1000, 2)), np.ones((4, 2, 2, 5))
    agreed = Posterior.of(halves, traces, 1000).diagnostics
    assert agreed.converged
    assert agreed.effective_draws > 2000
    apart = traces + np.array([0, 0, 0, 1.5])[:, None, None]
    assert not Posterior.of(halves, apart, 1000).diagnostics.converged
    halves[0, :, 1, 3] = 20
    assert not Posterior.of(halves, traces, 1000).diagnostics.converged

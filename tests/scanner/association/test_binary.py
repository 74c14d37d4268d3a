import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from rarescan.scanner.association.skat_o import RHOS
from tests import reference
from tests.cohorts import rare_genotypes, results, scores_and_model

NO_COVARIATES = np.empty((1000, 0))


def with_cases(rng, favoured, odds, n_cases):
    """Exactly `n_cases`, drawn with higher odds among the favoured people."""
    chances = np.where(favoured, odds, 1.0)
    y = np.zeros(len(favoured))
    y[rng.choice(len(y), n_cases, replace=False, p=chances / chances.sum())] = 1
    return y


@pytest.mark.parametrize("seed", range(4))
def test_few_carriers_get_the_exact_tail(seed):
    rng = np.random.default_rng(seed)
    genotypes = np.zeros((1000, 4))
    genotypes[:9] = rare_genotypes(rng, 9, 4, most=6)
    covariates = rng.normal(size=(1000, 2))
    y = (rng.random(1000) < special.expit(covariates[:, 0] - 3 + 3 * genotypes.any(axis=1))) * 1.0
    x, weighted = (
        reference.with_intercept(covariates),
        genotypes * reference.beta_weights(genotypes),
    )
    risks = special.expit(x @ reference.logistic_fit(y, x)[0])
    for test, columns in ("skat", weighted), ("burden", weighted.sum(axis=1, keepdims=True)):
        found = results(test, genotypes, y, covariates)["p"][0]
        assert found == pytest.approx(reference.enumerated_p(columns, y, risks))


@pytest.mark.parametrize(
    ("carriers", "cases", "both"),
    [(20, 10, 3), (20, 10, 6), (100, 24, 12), (300, 100, 70), (600, 30, 28)],
)
def test_saddlepoint_matches_the_hypergeometric_mid_p(carriers, cases, both):
    genotypes, y = (np.arange(1000) < carriers)[:, None] * 1.0, np.zeros(1000)
    y[:both] = y[1000 - (cases - both) :] = 1
    counts = np.arange(cases + 1)
    chances = stats.hypergeom.pmf(counts, 1000, carriers, cases)
    distance = np.abs(counts - carriers * cases / 1000)
    mid_p = chances[distance > distance[both]].sum() + chances[distance == distance[both]].sum() / 2
    assert results("burden", genotypes, y, NO_COVARIATES)["p"][0] == pytest.approx(mid_p, rel=0.15)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(0, 2**31), st.integers(11, 60), st.sampled_from([0.0, 0.1, 0.9, 1.0]))
def test_every_burden_gets_a_p_value_even_at_the_edge_of_the_support(
    seed, carriers, share_of_cases
):
    rng = np.random.default_rng(seed)
    genotypes, covariates = np.zeros((400, 1)), rng.normal(size=(400, 1))
    genotypes[:carriers, 0] = rng.choice([1, 2, 7], carriers, p=[0.8, 0.15, 0.05])
    y = rng.random(400) < special.expit(covariates[:, 0] - 2)
    y[:carriers] = rng.random(carriers) < share_of_cases
    row = results("burden", genotypes, y * 1.0, covariates).iloc[0]
    assert 0 < row["p"] <= 1
    assert row["effect"] * row["statistic"] >= 0


def test_every_carrier_a_case_gives_finite_results():
    genotypes, y = (np.arange(1000) < 15)[:, None] * 1.0, (np.arange(1000) < 100) * 1.0
    exact = np.log10(stats.hypergeom.pmf(15, 1000, 15, 100))
    for test in "burden", "skat", "vt", "skat-o", "acat-o":
        assert results(test, genotypes, y, NO_COVARIATES)["neg_log10_p"][0] == pytest.approx(
            -exact, abs=0.35
        )
    assert 50 < results("burden", genotypes, y, NO_COVARIATES)["odds_ratio"][0] < 1000


@pytest.mark.parametrize("with_covariates", [False, True])
@pytest.mark.parametrize("odds", [0.2, 1, 8])
def test_odds_ratio_matches_a_full_firth_fit(odds, with_covariates):
    rng = np.random.default_rng(1)
    carries, covariates = rng.random(1000) < 0.04, rng.normal(size=(1000, 2 * with_covariates))
    y = (
        rng.random(1000) < special.expit(0.5 * covariates.sum(axis=1) - 2 + np.log(odds) * carries)
    ) * 1.0
    x = np.column_stack([carries, reference.with_intercept(covariates)])
    coefficients, covariance = reference.logistic_fit(y, x, firth=True)
    row, se = (
        results("burden", carries[:, None] * 1.0, y, covariates).iloc[0],
        np.sqrt(covariance[0, 0]),
    )
    # The covariates' effects are not fitted again, which costs a small share of a standard error.
    assert row["effect"] == pytest.approx(
        coefficients[0], abs=0.3 * se if with_covariates else 1e-3
    )
    assert row["se"] == pytest.approx(se, rel=0.05 if with_covariates else 1e-3)
    assert row["odds_ratio"] == pytest.approx(np.exp(row["effect"]))


@pytest.mark.parametrize("n_cases", [20, 100, 500])
def test_skat_matches_permutation_where_the_normal_tail_does_not(n_cases):
    rng = np.random.default_rng(n_cases)
    genotypes = rare_genotypes(rng, 1000, 40, most=20)
    columns = genotypes * reference.beta_weights(genotypes)
    traits = rng.permuted(np.tile(np.arange(1000) < n_cases, (60_000, 1)), axis=1)
    carriers = columns.any(axis=1)
    statistics = np.sum(((traits[:, carriers] - n_cases / 1000) @ columns[carriers]) ** 2, axis=1)
    for rank, tolerance in (120, 0.45), (400, 0.4), (18_000, 0.3):  # 3 errors, ours and theirs
        y = traits[np.argsort(-statistics)[rank]] * 1.0
        found = results("skat", genotypes, y, NO_COVARIATES)["p"][0]
        assert np.log(found / (rank / 60_000)) == pytest.approx(0, abs=tolerance)
        if n_cases == 20 and rank == 120:
            assert (
                results("skat", genotypes, y, NO_COVARIATES, binary_tails="normal")["p"][0]
                < found / 4
            )


@pytest.mark.parametrize("odds", [20, 300])
def test_sampled_skat_matches_enumeration_far_in_the_tail(odds):
    rng = np.random.default_rng(odds)
    genotypes = np.zeros((20_000, 8))
    genotypes[:16] = rare_genotypes(rng, 16, 8, most=12)
    genotypes[:16, 0] += ~genotypes[:16].any(axis=1)
    y = with_cases(rng, genotypes.any(axis=1), odds, 1000)
    columns = genotypes * reference.beta_weights(genotypes)
    exact = reference.enumerated_p(columns, y, np.full(len(y), 0.05))
    assert exact < 1e-4
    found = results("skat", genotypes, y, np.empty((20_000, 0)))["p"][0]
    assert np.log(found / exact) == pytest.approx(0, abs=0.25)


@pytest.mark.parametrize("n_cases", [20, 500])
def test_skat_o_matches_the_smallest_of_permutation_p_values(n_cases):
    rng = np.random.default_rng(n_cases)
    genotypes = rare_genotypes(rng, 1000, 30, most=15)
    columns, carriers = genotypes * reference.beta_weights(genotypes), genotypes.any(axis=1)
    traits = rng.permuted(np.tile(np.arange(1000) < n_cases, (100_000, 1)), axis=1)
    scores = (traits[:, carriers] - n_cases / 1000) @ columns[carriers]
    mixtures = np.outer(1 - RHOS, np.sum(scores**2, axis=1)) + np.outer(
        RHOS, scores.sum(axis=1) ** 2
    )
    ranks = stats.rankdata(-mixtures, "max", axis=1).min(axis=0)
    errors = [
        np.log(
            results("skat-o", genotypes, traits[k] * 1.0, NO_COVARIATES)["p"][0]
            / np.mean(ranks <= ranks[k])
        )
        for k in np.argsort(ranks)[100:400:25]
    ]
    assert abs(np.mean(errors)) < 0.25
    assert np.std(errors) < 0.3


def test_vt_perm_without_covariates_is_prices_permutation_test():
    rng = np.random.default_rng(0)
    genotypes = rare_genotypes(rng, 1000, 12, most=8)
    for odds in 1, 4:
        y = with_cases(rng, genotypes.any(axis=1), odds, 100)
        residuals = y - y.mean()
        _, p = reference.price_p(
            genotypes, residuals, rng.permuted(np.tile(residuals, (20_000, 1)), axis=1)
        )
        found = results("vt-perm", genotypes, y, NO_COVARIATES, permutations=40_000)["p"][0]
        assert abs(found - p) <= 4 * np.sqrt(max(p, 1e-4) * (1 - p) * (1 / 20_000 + 1 / 40_000))


def test_vt_perm_draws_each_carrier_by_their_own_risk():
    """Carriers are mostly in the high-risk group, where plain permutation would be too liberal."""
    rng = np.random.default_rng(0)
    genotypes, group = np.zeros((1000, 10)), (np.arange(1000) < 300) * 1.0
    genotypes[:330] = rare_genotypes(rng, 330, 10, most=6)
    y = (rng.random(1000) < np.where(group, 0.3, 0.01) + 0.2 * genotypes.any(axis=1)) * 1.0
    risks = scores_and_model(genotypes, y, group[:, None])[1].risks
    drawn = (rng.random((200_000, 330)) < risks[:330]) * 1.0
    rest = stats.binom.pmf(y.sum() - drawn.sum(axis=1), 670, risks[-1])  # keeps the number of cases
    drawn = drawn[rng.random(len(drawn)) < rest / rest.max()]
    _, p = reference.price_p(genotypes[:330], (y - risks)[:330], drawn - risks[:330])
    found = results("vt-perm", genotypes, y, group[:, None], permutations=40_000)["p"][0]
    assert np.log(found / p) == pytest.approx(0, abs=0.25)

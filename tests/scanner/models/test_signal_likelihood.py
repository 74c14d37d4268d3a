import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import log_expit

from rarescan.scanner.models.design import Design
from rarescan.scanner.models.gaussian import GaussianModel
from rarescan.scanner.models.likelihood.curves import noise_curve, normal_curve, read_curve
from rarescan.scanner.models.likelihood.effects import add_effect, fit_effects
from rarescan.scanner.models.likelihood.fit import TRAIT_UNITS, ConditionalFit
from rarescan.scanner.models.logistic import LogisticModel
from rarescan.scanner.scores.genotypes import analyse
from rarescan.scanner.signals.candidates import ScoreCovariance
from tests.cohorts import carrier_lists, rare_genotypes

PEOPLE = 800
FIRST_MODEL = np.zeros(40, np.int64)


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(1)
    genotypes, covariates = rare_genotypes(rng, PEOPLE, 40, most=30), rng.normal(size=(PEOPLE, 3))
    genotypes[:, 0] = rng.binomial(2, 0.2 + 0.2 * (covariates[:, 0] > 0))
    genotypes[:25, 1] = 1
    design = Design.of(covariates, "abc", np.ones(PEOPLE, bool))
    return genotypes, design, analyse(carrier_lists(genotypes), design.projection)


def test_normal_noise_gives_least_squares_with_a_signal_in_the_model(cohort):
    genotypes, design, analysed = cohort
    y = genotypes[:, :2] @ [0.4, 2.0] + np.random.default_rng(2).normal(size=PEOPLE)
    levels, signs = design.residualise(y)[None], -np.ones(PEOPLE)
    fit = ConditionalFit.of(design.projection, levels, signs, TRAIT_UNITS, 1, normal_curve())
    add_effect(fit.likelihood, analysed, 1, 1.7, FIRST_MODEL[:1])  # the covariates now lag
    found = fit_effects(fit.likelihood, analysed, 0 * analysed.values, FIRST_MODEL, np.arange(40))

    adjusted = genotypes - design.basis @ (design.basis.T @ genotypes)
    scores, variances = (y - 1.7 * genotypes[:, 1]) @ adjusted, (adjusted**2).sum(axis=0)
    expected = np.column_stack([scores**2 / variances / 2, scores / variances, variances])
    assert found == pytest.approx(expected, abs=1e-6)


def test_a_binary_trait_gives_the_logistic_likelihood_ratio(cohort):
    genotypes, design, _ = cohort
    logits = -1.5 + genotypes[:, :2] @ [0.5, 2.5] + 15 * design.basis[:, 1]
    y = 1.0 * (np.random.default_rng(3).logistic(size=PEOPLE) < logits)
    model = LogisticModel.fit("y", y, design)
    (fit,), analysed = model.signal_fits([model]), model.analyse(carrier_lists(genotypes))
    found = fit_effects(fit.likelihood, analysed, 0 * analysed.values, FIRST_MODEL, np.arange(2))

    def best(x):
        return optimize.minimize(lambda b: -log_expit((2 * y - 1) * (x @ b)).sum(), 0 * x[0])

    null = best(30 * design.basis)
    for column, (gain, effect, _) in enumerate(found):
        full = best(np.column_stack([genotypes[:, column], 30 * design.basis]))
        assert gain == pytest.approx(null.fun - full.fun, rel=0.03)
        assert effect == pytest.approx(full.x[0], rel=0.05)


def test_correlations_match_the_dense_matrix(cohort):
    genotypes, design, analysed = cohort
    dense = np.corrcoef((genotypes - design.basis @ (design.basis.T @ genotypes)).T)
    for row in range(40):
        assert ScoreCovariance(analysed).correlations(row) == pytest.approx(np.abs(dense[row]))


@pytest.mark.parametrize("noise", [stats.norm(), stats.t(4), stats.lognorm(0.6, -1.2)])
def test_the_noise_curve_is_near_the_true_density(noise):
    curve = noise_curve(noise.rvs(20_000, random_state=4), 20_000)
    points = noise.ppf(np.linspace(0.02, 0.995, 30))
    errors = np.array([read_curve(curve, x)[0] for x in points]) - noise.logpdf(points)
    assert np.abs(errors - errors.mean()).max() < 0.25


def test_one_wild_value_is_bounded_evidence():
    residuals = np.append(np.random.default_rng(5).normal(size=2000), 1e6)
    curve = noise_curve(residuals, 2001)
    assert read_curve(curve, 0.0)[0] - read_curve(curve, 1e6)[0] < np.log(2001) + 7


def test_a_trait_with_many_ties_or_an_uneven_spread_is_only_ranked(cohort):
    _, design, _ = cohort
    values = np.random.default_rng(6).normal(size=PEOPLE)

    def measured_residuals(values, design):
        return GaussianModel.fit("y", values, design).measured

    assert measured_residuals(values, design) == pytest.approx(design.residualise(values))
    assert measured_residuals(values.clip(0), design) is None
    assert measured_residuals(values * np.exp(15 * design.basis[:, 1]), design) is None

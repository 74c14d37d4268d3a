import numpy as np
import pytest
from scipy import special, stats

from rarescan import InputError
from rarescan.scanner.models.design import Design
from rarescan.scanner.models.gaussian import GaussianModel
from rarescan.scanner.models.logistic import LogisticModel
from rarescan.scanner.models.transform import inverse_normal
from tests import reference

RNG = np.random.default_rng(0)
AGE, PC = RNG.normal(size=(2, 400))
EVERYONE = np.ones(400, bool)


def design(**covariates):
    return Design.of(np.column_stack(list(covariates.values())), list(covariates), EVERYONE)


def transformed(y, design):
    tie_breaks = np.random.default_rng(0).random(len(y))
    return GaussianModel.fit("y", y, design, tie_breaks=tie_breaks)


def test_redundant_covariates_are_named_and_dropped_at_any_scale():
    found = design(age=1e9 + AGE, tiny=1e-12 * PC, constant=0.1 * EVERYONE, sum=AGE + 3 * PC)
    assert found.names == ("intercept", "age", "tiny")
    assert found.redundant == ("constant", "sum")
    np.testing.assert_allclose(found.basis.T @ found.basis, np.eye(3), atol=1e-12)


def test_too_few_people_are_refused():
    with pytest.raises(InputError, match="only 4 people"):
        Design.of(np.column_stack([AGE, PC]), ["age", "pc"], np.arange(400) < 4)


def test_inverse_normal_gives_ties_one_score_even_after_rounding():
    values = np.array([0.3, 0.1 + 0.2, 5, -1])
    scores = stats.norm.ppf([0.125, 0.375, 0.625, 0.875])
    np.testing.assert_allclose(inverse_normal(values), [0, 0, scores[3], scores[0]], atol=1e-15)


def test_residuals_are_ranked_and_adjusted_again():
    y = AGE + np.random.default_rng(1).standard_t(4, size=400)
    residuals = transformed(y, design(age=AGE)).residuals
    ranks = stats.rankdata(y - np.polyval(np.polyfit(AGE, y, 1), AGE))
    scores = stats.norm.ppf((ranks - 0.5) / 400)
    expected = scores - np.polyval(np.polyfit(AGE, scores, 1), AGE)
    np.testing.assert_allclose(residuals, expected / np.sqrt(expected @ expected / 398))


@pytest.mark.parametrize("covariates", [0, 5])
def test_a_mostly_zero_trait_gets_normal_residuals_that_keep_its_order(covariates):
    rng = np.random.default_rng(0)
    y, x = (rng.random(3000) < 0.05) * rng.lognormal(size=3000), rng.normal(size=(3000, covariates))
    everyone = Design.of(x, list("abcde")[:covariates], np.ones(3000, bool))
    residuals = transformed(y, everyone).residuals
    assert abs(stats.skew(residuals)) < 0.25
    assert stats.kurtosis(residuals) < 0.4
    assert residuals[y > 0.5].mean() > 1.5


def test_covariates_that_multiply_leave_no_skew_and_no_uneven_spread():
    x, noise = np.random.default_rng(0).normal(size=(2, 3000))
    everyone = Design.of(x[:, None], ["x"], np.ones(3000, bool))
    residuals = transformed(np.exp(x + noise), everyone).residuals
    assert abs(stats.skew(residuals)) < 0.15
    assert residuals[x > 1].std() / residuals[x < -1].std() == pytest.approx(1, abs=0.25)
    assert np.corrcoef(residuals, noise)[0, 1] > 0.85


def test_a_trait_that_the_covariates_predict_is_refused():
    with pytest.raises(InputError, match="predict it exactly"):
        transformed(2 * AGE + 1, design(age=AGE))


def test_logistic_fit_matches_the_reference():
    y = (np.random.default_rng(2).random(400) < special.expit(AGE - 2)) * 1.0
    x = reference.with_intercept(np.column_stack([AGE, PC]))
    model = LogisticModel.fit("y", y, design(age=AGE, pc=PC))
    np.testing.assert_allclose(model.risks, special.expit(x @ reference.logistic_fit(y, x)[0]))


def test_a_batch_with_no_cases_is_named_and_drops_out():
    batch = (np.arange(400) < 30) * 1.0
    y = (np.random.default_rng(3).random(400) < 0.3) * (1 - batch)
    both = design(age=AGE, batch=batch, pc=PC)
    model = LogisticModel.fit("y", y, both)
    without = Design.of(np.column_stack([AGE, PC]), ["age", "pc"], batch == 0)
    assert model.describe(y, both)["separating_covariates"] == ["batch"]
    np.testing.assert_allclose(
        model.residuals, LogisticModel.fit("y", y, without).residuals, atol=1e-8
    )


def test_complete_separation_is_refused_by_name():
    with pytest.raises(InputError, match=r"separate its cases from its controls: age$"):
        LogisticModel.fit("y", (AGE > 0.5) * 1.0, design(pc=PC, age=AGE))

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from rarescan.scanner.association import catalogue
from rarescan.scanner.association.acat import cauchy_combination
from rarescan.scanner.association.catalogue import TESTS, AssociationTest, Note
from rarescan.scanner.scores import spectra
from tests import reference
from tests.cohorts import rare_genotypes, results

SET_TESTS = [test for test in TESTS if test != "single"]


def cohort(seed, effect=0.0, people=500, variants=40, missing=0.01, most=15):
    rng = np.random.default_rng(seed)
    genotypes = rare_genotypes(rng, people, variants, missing=missing, most=most)
    covariates = rng.normal(size=(people, 3))
    covariates[:, 0] += np.nansum(genotypes[:, :10], axis=1)  # a confounder
    signal = effect * np.nansum(genotypes[:, ::4], axis=1)
    return genotypes, covariates @ [0.4, 0.2, 0] + signal + rng.normal(size=people), covariates


def within_sampling_error(p, expected, *draws):
    return abs(p - expected) <= 4 * np.sqrt(expected * (1 - expected) * sum(1 / n for n in draws))


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.integers(0, 2**31), st.integers(1, 30), st.sampled_from([0, 0.1]), st.floats(0, 3))
def test_skat_matches_the_dense_reference(seed, variants, missing, effect):
    data = cohort(seed, effect, variants=variants, missing=missing)
    assert results("skat", *data)["neg_log10_p"][0] == pytest.approx(
        reference.skat(*data), abs=1e-4
    )


@pytest.mark.parametrize("copies", [1, 50])
def test_skat_is_right_below_1e_minus_1000(copies):
    rng = np.random.default_rng(0)
    carries = (np.arange(6000) < 40).astype(float)
    data = (
        np.tile(carries[:, None], copies),
        40 * carries + rng.normal(size=6000),
        rng.normal(size=(6000, 2)),
    )
    found = results("skat", *data)["neg_log10_p"][0]
    assert found > 1000
    assert found == pytest.approx(reference.skat(*data), abs=1e-4)


@pytest.mark.parametrize("effect", [0, 0.12, 0.5])
@pytest.mark.parametrize("test", ["skat", "skat-o"])
def test_large_sets_match_the_dense_reduction(monkeypatch, test, effect):
    data = cohort(1, effect, people=1500, variants=900, missing=0.002)
    by_lanczos = results(test, *data)["neg_log10_p"][0]
    monkeypatch.setattr(spectra, "LARGEST_DENSE_SET", 1000)
    assert by_lanczos == pytest.approx(results(test, *data)["neg_log10_p"][0], abs=0.01)


def test_a_large_set_of_low_rank_is_exact():
    genotypes, y, covariates = cohort(2, 0.5, variants=6, missing=0)
    found = results("skat", np.tile(genotypes, 100), y, covariates)["neg_log10_p"][0]
    assert found == pytest.approx(reference.skat(genotypes, y, covariates), abs=1e-4)


def test_burden_effect_is_the_regression_coefficient():
    genotypes, y, covariates = cohort(3, 0.5)
    weights = reference.beta_weights(genotypes)
    column = reference.imputed(genotypes) @ (weights / weights.max())
    row = results("burden", genotypes, y, covariates).iloc[0]
    coefficients = np.linalg.lstsq(
        np.column_stack([column, reference.with_intercept(covariates)]), y
    )[0]
    assert row["effect"] == pytest.approx(coefficients[0])
    assert row["p"] == pytest.approx(reference.burden_p(column, y, covariates))
    assert row["effect"] / row["se"] == pytest.approx(row["statistic"])


@pytest.mark.parametrize("effect", [0, 1, 200])
def test_single_is_the_t_test_of_linear_regression(effect):
    genotypes, y, covariates = cohort(4, effect, people=1200, variants=4)
    found = results("single", genotypes, y, covariates, np.arange(4)[:, None])
    for row, column in zip(found.itertuples(), reference.imputed(genotypes).T, strict=True):
        x = np.column_stack([column, reference.with_intercept(covariates)])
        coefficients, (squares,), *_ = np.linalg.lstsq(x, y)
        degrees = len(y) - x.shape[1]
        se = np.sqrt(squares / degrees * np.linalg.inv(x.T @ x)[0, 0])
        p = mpmath.betainc(
            degrees / 2, 0.5, 0, degrees / (degrees + (coefficients[0] / se) ** 2), True
        )
        assert (row.effect, row.se) == pytest.approx((coefficients[0], se))
        assert row.neg_log10_p == pytest.approx(-float(mpmath.log10(p)))
    assert effect < 200 or found["neg_log10_p"].max() > 400


def test_acat_matches_the_dense_reference():
    genotypes, y, covariates = data = cohort(5, 0.4, most=30)
    g, flat = reference.imputed(genotypes), 1 / reference.beta_weights(genotypes)
    parts = [
        reference.acat_v_p(*data),
        reference.acat_v_p(*data, beta=(1, 1)),
        10 ** -reference.skat(*data),
        10 ** -reference.skat(*data, flat),
        reference.burden_p(g @ (1 / flat), y, covariates),
        reference.burden_p(g.sum(axis=1), y, covariates),
    ]
    assert results("acat-v", *data)["p"][0] == pytest.approx(parts[0])
    assert results("acat-o", *data)["p"][0] == pytest.approx(
        reference.cauchy(parts, None), rel=1e-4
    )


def test_cauchy_combination_keeps_depth_and_survives_ones_and_gaps():
    log_p = np.array([-5000, -1, np.nan, np.log(1e-4), 0, np.nan, -0.001])
    found = cauchy_combination(log_p, np.ones(7), np.array([0, 3, 5, 6, 7, 7]))
    np.testing.assert_allclose(
        found, [-5000 + np.log(2), np.log(2e-4), np.nan, -0.001, np.nan], atol=0.02
    )


@pytest.mark.parametrize("upwards", [False, True])
@pytest.mark.parametrize(("seed", "effect"), [(0, 0), (1, 0), (2, 0.3), (3, -0.3), (4, 0.45)])
def test_vt_matches_simulated_scores(seed, effect, upwards):
    data = cohort(seed, effect)
    statistic, p = reference.vt_by_simulation(*data, np.random.default_rng(0), 200_000, upwards)
    row = results("vt", *data, vt_direction="up" if upwards else "both").iloc[0]
    assert (row["statistic"] if upwards else abs(row["statistic"])) == pytest.approx(statistic)
    assert abs(row["p"] - p) <= 0.08 * p + 4 * np.sqrt(max(p, 1e-5) / 200_000)  # 4 errors of each


def test_vt_lies_between_its_best_threshold_and_bonferroni_at_depth():
    genotypes, *_ = data = cohort(0, 6, missing=0)
    row = results("vt", *data).iloc[0]
    best = 2 * stats.norm.sf(abs(row["statistic"]))
    assert best < row["p"] <= best * len(np.unique(genotypes.sum(axis=0))) < 1e-20


def test_vt_thins_thousands_of_thresholds_and_keeps_the_last():
    genotypes, y, covariates = cohort(0, people=800, variants=1500, missing=0.05)
    y += 0.3 * reference.imputed(genotypes).sum(axis=1)
    maf = reference.maf_of(genotypes)
    assert len(np.unique(maf)) > 300
    assert results("vt", genotypes, y, covariates)["threshold"][0] == maf.max()


@pytest.mark.parametrize("upwards", [False, True])
@pytest.mark.parametrize(("seed", "effect", "missing"), [(0, 0, 0), (1, 0.3, 0), (2, 0.4, 0.03)])
def test_vt_perm_matches_plain_permutation(seed, effect, missing, upwards):
    genotypes, y, covariates = cohort(seed, effect, people=300, missing=missing)
    y, rng = np.exp(y / 2), np.random.default_rng(0)  # skewed, so a normal tail would fail
    weights, x = rng.uniform(0.2, 1, 40), reference.with_intercept(covariates)
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    permuted = rng.permuted(np.tile(residuals, (20_000, 1)), axis=1)
    _, p = reference.price_p(genotypes, residuals, permuted, weights, upwards)
    options = {
        "weights": weights,
        "vt_direction": "up" if upwards else "both",
        "permutations": 30_001,
    }
    row = results("vt-perm", genotypes, y, covariates, **options).iloc[0]
    assert row["permutations"] == 30_001
    assert within_sampling_error(row["p"], max(p, 1e-4), 20_000, 30_000)


def test_vt_perm_stops_early_only_on_clearly_null_sets():
    genotypes, y, covariates = cohort(0, 3, variants=80)
    genotypes[:, 40:] = cohort(1)[0]
    signal, null = results(
        "vt-perm", genotypes, y, covariates, np.arange(80).reshape(2, 40)
    ).itertuples()
    assert (signal.permutations, signal.p) == (10_000, pytest.approx(1 / 10_001))
    assert null.permutations < 5000


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("test", SET_TESTS)
def test_sets_with_nothing_to_test_get_a_note(test, binary):
    genotypes, y, covariates = cohort(0, missing=0, most=40)
    y = (y > 0).astype(float) if binary else y
    common, single = genotypes.sum(axis=0).argmax(), genotypes.sum(axis=0).argmin()
    y[genotypes[:, single] > 0] = np.nan
    covariates = np.column_stack([covariates, genotypes[:, common]])
    found = results(test, genotypes, y, covariates, [[], [single], [common], np.arange(40), []])
    expected = [
        Note.NO_VARIANTS,
        Note.NO_VARIANTS,
        Note.NO_VARIATION,
        Note.TESTED,
        Note.NO_VARIANTS,
    ]
    assert found["note"].tolist() == expected
    assert found["p"].notna().tolist() == [note == Note.TESTED for note in expected]


@pytest.mark.parametrize("test", SET_TESTS)
def test_a_batch_of_only_empty_sets(test):
    assert results(test, *cohort(0), [[], []])["note"].tolist() == [Note.NO_VARIANTS] * 2


def test_a_failing_set_does_not_stop_the_others(monkeypatch):
    data, sets = cohort(0), [np.arange(k, 2 * k + 1) for k in range(7)]
    expected = results("skat", *data, sets)
    skat = TESTS["skat"].run

    def fails_on_four_variants(scores, model):
        if 4 in scores.covariance.sets.sizes:
            raise MemoryError
        return skat(scores, model)

    monkeypatch.setitem(
        catalogue.TESTS, "skat", AssociationTest(fails_on_four_variants, ("statistic",))
    )
    found = results("skat", *data, sets)
    assert found["note"][3] == Note.FAILED
    assert found.drop(index=3).equals(expected.drop(index=3))

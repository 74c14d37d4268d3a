"""Missing calls are never evidence, and do not hide real effects."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rarescan
from tests.cohorts import Study, results

PEOPLE, SITES, CAUSAL, COMMON = 4000, 200, 50, 60
IS_CASE = np.arange(PEOPLE) < 200
SET_TESTS = ["skat", "burden", "skat-o", "vt", "vt-perm", "acat-v", "acat-o"]
NO_COVARIATES = np.empty((PEOPLE, 0))

# Some sites have no carrier among the called, and so a MAF of 0, which a scan would filter out.
pytestmark = pytest.mark.filterwarnings(
    "ignore:(divide by zero|invalid value).*:RuntimeWarning:.*set_scores"
)


def genotypes_of(rng, sites, every, lost=0.9):
    """People by sites. At one site in `every`, most controls have no call."""
    genotypes = rng.binomial(2, 0.005, (PEOPLE, sites)).astype(float)
    genotypes[:, ::every][~IS_CASE[:, None] & (rng.random((PEOPLE, sites // every)) < lost)] = (
        np.nan
    )
    return genotypes


def trait_of(rng, kind):
    return IS_CASE * 1.0 if kind == "binary" else rng.normal(2 * IS_CASE, 1 + 2 * IS_CASE)


@pytest.mark.parametrize("kind", ["binary", "quantitative"])
@pytest.mark.parametrize("test", ["single", *SET_TESTS])
def test_tests_keep_their_level(test, kind):
    rng = np.random.default_rng(0)
    genotypes = genotypes_of(rng, 900, every=1)
    sets = np.arange(900).reshape(-1, 1 if test == "single" else 3)
    p = results(test, genotypes, trait_of(rng, kind), NO_COVARIATES, sets, transform=True)["p"]
    assert 0 < (p < 0.05).sum() <= stats.binom.isf(1e-3, len(sets), 0.05)


@pytest.mark.parametrize("test", ["burden", "skat"])
def test_a_site_is_tested_as_if_the_uncalled_were_not_there(test):
    genotypes = genotypes_of(np.random.default_rng(1), 30, every=1)
    genotypes[:6] = 1
    found = results(test, genotypes, IS_CASE * 1.0, NO_COVARIATES, np.arange(30)[:, None])
    for site, g in enumerate(genotypes.T):
        y = np.where(np.isnan(g), np.nan, IS_CASE)
        if np.sum(g > 0) <= 10:  # where both tails are exact
            alone = results(test, g[:, None], y, NO_COVARIATES)
            assert found["p"][site] == pytest.approx(alone["p"][0], rel=1e-6)
    assert (np.sum(genotypes > 0, axis=0) <= 10).any()


def test_a_quantitative_effect_keeps_its_units():
    rng = np.random.default_rng(2)
    g, y = genotypes_of(rng, 1, every=1, lost=1), trait_of(rng, "quantitative")
    g[:8] = 1
    found = results("single", g, y, NO_COVARIATES)
    fit = stats.linregress(g[IS_CASE, 0], y[IS_CASE])
    assert found["effect"][0] == pytest.approx(fit.slope)
    assert found["se"][0] == pytest.approx(fit.stderr, rel=0.1)


@pytest.mark.parametrize("test", SET_TESTS)
def test_a_site_called_in_cases_alone_adds_nothing(test):
    genotypes = genotypes_of(np.random.default_rng(3), 4, every=4, lost=1)
    genotypes[:3, 0] = 1
    sets = [[0], [0, 1, 2, 3], [1, 2, 3]]
    found = results(test, genotypes, IS_CASE * 1.0, NO_COVARIATES, sets)
    without = results(test, np.nan_to_num(genotypes), IS_CASE * 1.0, NO_COVARIATES, sets)
    assert np.isnan(found["p"][0])
    assert found["p"][2] == pytest.approx(without["p"][2], rel=1e-9)
    assert found["p"][1] == pytest.approx(found["p"][2], rel=0.3)  # draws are keyed by the set


@pytest.mark.parametrize("test", ["burden", "skat", "skat-o", "vt", "vt-perm"])
def test_sites_that_share_carriers_keep_their_level(test):
    rng = np.random.default_rng(4)
    genotypes = rng.binomial(2, 0.008, (PEOPLE, 300)).repeat(3, axis=1).astype(float)
    uncalled = ~IS_CASE[:, None] & (rng.random((PEOPLE, 900)) < np.tile([0, 0.9, 0.8], 300))
    genotypes[uncalled] = np.nan
    p = results(test, genotypes, IS_CASE * 1.0, NO_COVARIATES, np.arange(900).reshape(-1, 3))["p"]
    assert (p < 0.05).sum() <= stats.binom.isf(1e-3, 300, 0.05)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Null traits, and traits on which a rare and a common variant with few calls act."""
    rng, folder = np.random.default_rng(5), tmp_path_factory.mktemp("missing")
    genotypes = genotypes_of(rng, SITES, every=10)
    genotypes[:, 1::10] = np.arange(PEOPLE)[:, None] == 100 * np.arange(20)  # singletons
    called = ~np.isnan(genotypes)
    genotypes[:, CAUSAL] *= 0
    genotypes[rng.choice(np.flatnonzero(called[:, CAUSAL]), 18, replace=False), CAUSAL] = 1
    genotypes[:, COMMON] = np.where(called[:, COMMON], rng.binomial(2, 0.3, PEOPLE), np.nan)
    genotypes[:, CAUSAL + 2] = 0  # a rare signal, which brings the common variant into the search
    genotypes[rng.choice(PEOPLE, 12, replace=False), CAUSAL + 2] = 1
    carries, beside = genotypes[:, CAUSAL] == 1, genotypes[:, CAUSAL + 2]
    table = pd.DataFrame({kind: trait_of(rng, kind) for kind in ("binary", "quantitative")})
    table["IID"] = [f"p{i}" for i in range(PEOPLE)]
    table["binary_hit"] = (IS_CASE | carries) * 1
    table["quantitative_hit"] = table["quantitative"] + 8 * carries
    table["beside_common"] = table["quantitative"] + 10 * beside
    table["common_hit"] = table["beside_common"] + 2 * np.nan_to_num(genotypes[:, COMMON], nan=0.6)
    table["tied"] = rng.poisson(0.2, PEOPLE) * (1 + IS_CASE)
    table["outlier"] = np.append(50, rng.normal(size=PEOPLE - 1))
    positions = np.arange(SITES) + 1
    sites = pd.DataFrame({"chrom": "1", "pos": positions, "id": ".", "ref": "A", "alt": "G"})
    study = Study(genotypes, sites, table)
    study.write_vcf(folder / "reversed.vcf", people=slice(None, None, -1))
    return rarescan.convert(study.write_vcf(folder / "all.vcf"), out=folder / "all.vcz").path, table


def test_only_real_effects_are_signals(inputs, tmp_path):
    traits = "binary,quantitative,binary_hit,quantitative_hit,beside_common,common_hit"
    options = {"traits": traits, "max_maf": 0.03, "report": False}
    rarescan.scan(inputs[0], pheno=inputs[1], out=tmp_path, **options)
    signals = pd.read_csv(tmp_path / "signals.tsv", sep="\t")
    found = set(zip(signals["trait"], signals["pos"] - 1, strict=True))
    assert found == {
        ("binary_hit", CAUSAL),
        ("quantitative_hit", CAUSAL),
        ("beside_common", CAUSAL + 2),
        ("common_hit", CAUSAL + 2),
        ("common_hit", COMMON),
    }
    assert (signals["effect"] > 0).all()
    assert (signals["effect"] < 12).all()


def test_another_capture_kit_gives_no_signal(tmp_path):
    rng, is_case = np.random.default_rng(6), np.arange(20_000) < 1000
    genotypes = (rng.random((20_000, 100)) < np.linspace(0.001, 0.008, 100)).astype(float)
    genotypes[:, ::2][~is_case[:, None] & (rng.random((20_000, 50)) < 0.9)] = np.nan
    table = pd.DataFrame({"IID": [f"p{i}" for i in range(20_000)], "disease": is_case * 1})
    positions = np.arange(100) + 1
    sites = pd.DataFrame({"chrom": "1", "pos": positions, "id": ".", "ref": "A", "alt": "G"})
    vcf = Study(genotypes, sites, table).write_vcf(tmp_path / "cohort.vcf")
    rarescan.scan(vcf, pheno=table, traits="disease", out=tmp_path / "run", report=False)
    assert pd.read_csv(tmp_path / "run/signals.tsv", sep="\t").empty


def pinpointed(inputs, out, **options):
    options = {"max_maf": 0.03, "report": False, "workers": 1} | options
    rarescan.pinpoint(options.pop("genotypes", inputs[0]), pheno=inputs[1], out=out, **options)
    return pd.read_csv(out / "variants.tsv", sep="\t")


@pytest.mark.filterwarnings("ignore:trait")
@pytest.mark.parametrize(
    ("model", "kind"),
    [(model, "binary") for model in ("two-group", "hierarchical", "ibmu")]
    + [(model, "quantitative") for model in ("two-group", "hierarchical")],
)
def test_pinpoint_finds_only_real_effects(inputs, tmp_path, model, kind):
    table = pinpointed(inputs, tmp_path, traits=f"{kind},{kind}_hit", model=model, region="1:1-120")
    null, hit = (table[table["trait"] == name].set_index("pos") for name in (kind, f"{kind}_hit"))
    strength = "pip" if "pip" in table else "z"
    assert hit[strength].idxmax() == CAUSAL + 1
    assert not (null["q"] <= 0.05).any()
    affected = null.index % 10 == 1
    assert null[strength][affected].max() < (0.5 if strength == "pip" else 2)


@pytest.mark.filterwarnings("ignore:trait")
def test_pinpoint_breaks_ties_by_the_seed_and_not_by_the_order_of_samples(inputs, tmp_path):
    options = {"traits": "tied", "model": "hierarchical", "region": "1:1-40"}
    first = pinpointed(inputs, tmp_path / "a", seed=1, **options)["z"]
    other_seed = pinpointed(inputs, tmp_path / "b", seed=2, **options)["z"]
    options["genotypes"] = str(inputs[0]).replace("all.vcz", "reversed.vcf")
    other_order = pinpointed(inputs, tmp_path / "c", seed=1, **options)["z"]
    np.testing.assert_allclose(other_order, first, atol=1e-4)
    assert np.abs(other_seed - first).max() > 0.01


@pytest.mark.filterwarnings("ignore:trait")
def test_a_lone_carriers_value_is_in_no_report(inputs, tmp_path):
    """The first person is an outlier, and alone carries the variant at position 2."""
    options = {"traits": "outlier", "transform": "none", "region": "1:2-9"}
    table = pinpointed(inputs, tmp_path / "pinpoint", report=True, **options)
    assert table["pos"][table["pip"].idxmax()] == 2
    top = json.loads((tmp_path / "pinpoint/run.json").read_text())["traits"]["outlier"]["top"]
    assert sorted(row["pos"] for row in top) == list(range(3, 10))
    rarescan.scan(inputs[0], pheno=inputs[1], out=tmp_path / "scan", tests="single", **options)
    for run in "pinpoint", "scan":
        report = (tmp_path / run / "report.html").read_text()
        assert "1:3 A" in report
        assert "1:2 A" not in report
    with pytest.raises(rarescan.InputError, match="only one person"):
        pinpointed(inputs, tmp_path / "alone", traits="outlier", region="1:2-2")

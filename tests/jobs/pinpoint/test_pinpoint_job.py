import json
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit

import rarescan
from rarescan.cli import main

PEOPLE, HARMFUL, UNCARRIED = 600, [0, 3, 6, 21], 29
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Gene A holds variants 0 to 19, and gene B 20 to 29. Variant 30 is common, 31 is filtered."""
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    copies = np.zeros((32, PEOPLE), int)
    for variant, count in enumerate([22, 9, 1] * 9 + [4, 4, 0, 300, 5]):
        copies[variant, rng.choice(PEOPLE, count, replace=False)] = 1
    calls = np.array(["0/0", "0/1"])[copies]
    calls[1, np.flatnonzero(copies[1] == 0)[:3]] = "./."
    ids = [f"person{number}" for number in range(PEOPLE)]
    lines = [
        "##fileformat=VCFv4.2",
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *ids]),
    ]
    for variant, row in enumerate(calls):
        site = f"1\t{100 * (variant + 1)}\tv{variant}\tA\tG\t.\t{'low' if variant == 31 else '.'}"
        lines.append("\t".join([site, ".", "GT", *row]))
    (folder / "cohort.vcf").write_text("\n".join(lines) + "\n")
    rarescan.convert(folder / "cohort.vcf", out=folder / "cohort.vcz")
    (folder / "genes.bed").write_text("chr1\t0\t2000\tA\nchr1\t2000\t3200\tB\nchr2\t0\t99\tC\n")

    burden, age = copies[HARMFUL].sum(axis=0), rng.normal(50, 10, PEOPLE)
    disease = (rng.random(PEOPLE) < expit(3 * burden + (age - 50) / 20 - 1)).astype(int)
    batch = np.where((disease == 0) & (np.arange(PEOPLE) < 40), "late", "early")
    columns = {"disease": disease, "level": rng.normal(-15 * burden, 10), "age": age}
    columns |= {"batch": batch, "carrier": copies[:29].any(axis=0).astype(int)}
    columns["some_ages"] = np.where(np.arange(PEOPLE) < 7, np.nan, age)
    columns["skewed"] = np.exp(age / 5)
    columns["unlinked"] = np.where(columns["carrier"], np.nan, disease)
    pd.DataFrame({"IID": ids} | columns).to_csv(folder / "pheno.csv", index=False)
    score = np.isin(np.arange(32), [*HARMFUL, 2, 7, UNCARRIED]).astype(int)
    sites = {"chrom": "1", "pos": 100 * np.arange(1, 33), "ref": "A", "alt": "G"}
    notes = {"score": score, "copy": score, "SIFT": 1 - score, "flat": 1}
    gaps = np.where(np.arange(32) == 2, np.nan, 1)  # variant 2 is a singleton
    notes |= {"gappy": gaps * score, "gappy_noise": gaps * rng.random(32), "gappy_flat": gaps}
    notes |= {
        "gene": ["A"] * 20 + ["B"] * 12,
        "consequence": ["missense_variant", "synonymous_variant"] * 16,
    }
    pd.DataFrame(sites | notes).to_csv(folder / "annotations.csv", index=False)
    return folder


@pytest.fixture
def run(inputs, tmp_path):
    def run(**options):
        defaults = {"pheno": inputs / "pheno.csv", "traits": "disease", "max_maf": 0.05}
        defaults |= {"annotations": inputs / "annotations.csv", "prior": "score", "workers": 1}
        defaults |= {"out": tmp_path / "run", "overwrite": True}
        rarescan.pinpoint(inputs / "cohort.vcz", report=False, **defaults | options)
        table = pd.read_csv(tmp_path / "run/variants.tsv", sep="\t")
        return table, json.loads((tmp_path / "run/run.json").read_text())

    return run


@pytest.mark.parametrize("model", ["two-group", "hierarchical", "ibmu"])
def test_each_model_finds_the_harmful_variants(run, inputs, model):
    table, record = run(model=model, covariates="age", genes=inputs / "genes.bed")
    assert list(table.columns[:5]) == ["trait", "chrom", "pos", "ref", "alt"]
    assert set(HARMFUL) <= set(table.index[table["q"] <= 0.05]) <= {*HARMFUL, 2, 7}
    assert table["set"].tolist() == ["A"] * 20 + ["B"] * 10
    assert table["carriers"][:3].tolist() == [22, 9, 1]
    assert table["note"][UNCARRIED] == "no carriers"
    assert np.isnan(table["q"][UNCARRIED])
    assert record["command"] == "pinpoint"
    assert record["variants"] == {"kept": 30, "dropped": {"common": 1, "failed_filter": 1}}
    assert "person1" not in json.dumps(record)
    if model == "hierarchical":
        assert table["relative_risk"][UNCARRIED] > 2
        assert (table["low"] < table["relative_risk"]).all()
    if model == "ibmu":
        assert record["traits"]["disease"]["log10_global_bayes_factor"] > 5


@pytest.mark.parametrize("model", ["two-group", "hierarchical"])
def test_quantitative_effects_are_in_the_traits_units(run, model):
    table, _ = run(model=model, traits="level", transform="none")
    assert (table["q"][HARMFUL] < 0.01).all()
    assert table["effect"][HARMFUL].mean() == pytest.approx(-15, abs=3)


def test_results_do_not_depend_on_workers_or_other_traits(run):
    alone, both = run()[0], run(traits="level,disease", workers=2)[0]
    assert alone["pip"].tolist() == both["pip"][both["trait"] == "disease"].tolist()


def test_ibmu_knows_that_a_low_sift_score_is_the_harmful_one(run):
    upwards, downwards = (run(model="ibmu", prior=name)[0] for name in ("score", "SIFT"))
    pd.testing.assert_frame_equal(*(x.drop(columns="annotations") for x in (upwards, downwards)))


@pytest.mark.parametrize("model", ["two-group", "hierarchical", "ibmu"])
def test_a_locus_of_one_variant(run, model):
    table, _ = run(model=model, region="1:400-400", prior=None, condition="v30")
    assert len(table) == 1
    assert table["q"][0] < 0.05


def test_scores_that_are_missing_together_share_one_flag(run):
    predictors = run(prior="gappy,gappy_noise")[1]["traits"]["disease"]["predictors"]
    assert [each["predictor"] for each in predictors] == ["gappy", "gappy_noise", "gappy"]


def test_an_unscored_singleton_does_not_stop_the_hierarchical_model(run):
    with pytest.warns(UserWarning, match="a missing score counts as the mean"):
        table, _ = run(model="hierarchical", prior="gappy")
    assert (table["q"][HARMFUL] < 0.05).all()


def test_a_variant_that_is_conditioned_on_leaves_the_locus(run):
    table, record = run(condition="v3", iterations=1e5, model="Two-Group")
    assert "v3" not in table["id"].tolist()
    assert record["variants"]["dropped"]["conditioned_on"] == 1


def test_ways_to_choose_the_locus(run, inputs):
    def positions(**options):
        return (run(model="hierarchical", **options)[0]["pos"] // 100 - 1).tolist()

    assert positions(region="chr1:101-900") == list(range(1, 9))
    assert positions(genes=inputs / "genes.bed", locus="b") == list(range(20, 30))
    assert positions(genes=inputs / "genes.bed", region="1:1501-2500") == list(range(15, 25))
    assert positions(locus="A", region="1:1-1000") == list(range(10))
    assert positions(locus="A", masks="missense") == list(range(0, 20, 2))
    (sets := inputs / "sets.txt").write_text("".join(f"S v{n}\n" for n in (0, 1, 4, 7, 9, 29)))
    assert positions(sets=sets) == [0, 1, 4, 7, 9, 29]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "flat,score"}, "predictor flat is constant"),
        ({"prior": "score,copy", "model": "hierarchical"}, "predictor copy adds nothing"),
        ({"prior": "score,copy"}, "predictor copy adds nothing"),
        ({"prior": "gappy,gappy_flat"}, "predictor gappy_flat is constant.*left out"),
        ({"prior": "gappy_flat"}, "only having a value counts"),
        ({"covariates": "some_ages"}, "7 people lack a covariate"),
        ({"traits": "skewed", "transform": "none"}, "one outlier can make a discovery"),
        ({"locus": "A,B", "region": "1:1-2000"}, "B has no variant left"),
        ({"covariates": "batch"}, r"separation: batch.* predicts the status of \d+ people"),
        ({"model": "ibmu", "iterations": 100}, "have not converged"),
        ({"model": "hierarchical", "fdr_method": "locfdr"}, "local_fdr|used bh"),
    ],
)
def test_trouble_is_reported(run, options, message):
    with pytest.warns(UserWarning, match=message):
        run(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": "1:3000-3100"}, "nobody in the cohort carries.*1 without a carrier, 1 common"),
        ({"region": "7"}, "no variant in this locus"),
        ({"traits": "unlinked"}, "nobody who has the trait"),
        ({"traits": "carrier", "model": "hierarchical"}, "separation"),
        ({"traits": "level", "model": "ibmu"}, "case-control"),
        ({"locus": "Z"}, "genes or sets has no 'Z'"),
        ({"prior": "absent"}, "absent"),
        ({"tau_scale": 2}, "applies to --model hierarchical"),
        ({"chains": 1}, "--chains"),
        ({"chains": 2.5}, "whole number"),
        ({"locus": "A", "annotations": None, "prior": None}, "--locus needs"),
        ({"region": "1:400-400", "condition": "v3"}, "1 conditioned on"),
        ({"iterations": 10**9}, "at most 1,000,000 iterations for each variant"),
    ],
)
def test_refusals_leave_nothing_behind(run, tmp_path, options, message):
    with pytest.raises(rarescan.InputError, match=message):
        run(**options)
    assert not (tmp_path / "run").exists()


def test_an_earlier_run_is_kept_unless_it_is_replaced(run, tmp_path):
    first = run(model="hierarchical")[0]
    with pytest.raises(rarescan.InputError, match="differs in: --model"):
        run(overwrite=False)
    with pytest.raises(rarescan.InputError, match="separation"):
        run(model="hierarchical", traits="carrier")
    pd.testing.assert_frame_equal(run(model="hierarchical", overwrite=False)[0], first)


def test_command_line(inputs, tmp_path):
    command = f"pinpoint {inputs}/cohort.vcf --pheno {inputs}/pheno.csv --traits disease"
    command += f" --max-maf 0.05 --overwrite --out {tmp_path}/run"
    for model in "two-group", "hierarchical", "ibmu":
        result = CliRunner().invoke(main, f"{command} --model {model}")
        assert result.exit_code == 0, result.output
        assert f"{model}: " in result.output
        assert not re.search(r"(,\d{3}){4}", result.output)  # a huge Bayes factor in full
    annotations = f"--annotations {inputs}/annotations.csv --prior score"
    result = CliRunner().invoke(main, f"{command} {annotations} --model ibmu --iterations 100")
    assert result.exit_code == 1
    assert "Try --iterations" in result.output
    notes = pd.read_csv(tmp_path / "run/variants.tsv", sep="\t")["note"]
    assert (notes == "chains have not converged").all()

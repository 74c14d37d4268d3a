import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rarescan
from rarescan.cli import main
from rarescan.studies.truth import links as linkage

LABELS = {"H1": None, "H1-Corr0.90": 0.9, "H1-Corr0.75": 0.75, "H1-Corr0.30": 0.3}


@pytest.fixture(scope="module")
def evaluation(scanned, tmp_path_factory):
    out = tmp_path_factory.mktemp("evaluation")
    return rarescan.evaluate(scanned.run, truth=scanned.truth_file, r="0.9,0.75,0.3", out=out)


def dense_truth(cohort, causal, rows, r):
    """By causal variant and row of a results table, from the full correlation matrix."""
    sites = cohort.sites
    index = causal[["chrom", "pos"]].merge(sites.reset_index())["index"].to_numpy()
    chrom, pos = sites["chrom"].to_numpy(), sites["pos"].to_numpy()[:, None]
    members = (pos >= rows["start"].to_numpy()) & (pos <= rows["end"].to_numpy())
    members &= (chrom[:, None] == rows["chrom"].to_numpy()) & sites["rare"].to_numpy()[:, None]
    if r is None:
        return members[index]
    linked = (np.corrcoef(cohort.dense.T)[index] >= r - 1e-9) & (chrom[index, None] == chrom)
    return linked.astype(np.float32) @ members > 0


def read(run, name, **chosen):
    rows = pd.read_csv(run / name, sep="\t", dtype={"stratum": str})
    return pick(rows, **chosen)


def pick(rows, **chosen):
    return rows[np.all([rows[column] == value for column, value in chosen.items()], axis=0)]


@pytest.mark.parametrize("trait", ["T1", "T3"])
def test_labels_equal_those_of_a_dense_correlation_matrix(cohort, scanned, evaluation, trait):
    rows, sizes = read(scanned.run, "sets.tsv", trait=trait, weights="none"), []
    labels = pick(evaluation.labels, trait=trait)
    for label, r in LABELS.items():
        true = dense_truth(cohort, pick(scanned.truth, trait=trait), rows, r).any(axis=0)
        assert labels["set"][labels[label]].tolist() == rows["set"][true].tolist()
        sizes.append(true.sum())
    assert sizes[0] < sizes[1] <= sizes[2] < sizes[3]


@pytest.mark.parametrize("weights", ["none", "polyphen-subset"])
@pytest.mark.parametrize("label", ["H1", "H1-Corr0.75"])
def test_measures_follow_their_definitions(cohort, scanned, evaluation, weights, label):
    family = {"trait": "T2", "weights": weights, "test": "skat"}
    tested, causal = read(scanned.run, "sets.tsv", **family).dropna(subset="p"), scanned.truth
    by_p = pick(evaluation.by_p_value_per_trait, threshold=1e-3, truth=label, **family)
    by_q = pick(evaluation.by_fdr_per_trait, level=0.25, truth=label, **family)
    second = pick(tested, stratum="2")
    for rows, found, ours in [
        (tested, tested["p"] <= 1e-3, pick(by_p, among="all")),
        (second, second["p"] <= 1e-3, pick(by_p, among="stratum 2")),
        (tested, tested["q"] <= 0.25, pick(by_q, among="stratified")),
    ]:
        found = found.to_numpy()
        holds = dense_truth(cohort, pick(causal, trait="T2"), rows, None)
        pairs = dense_truth(cohort, pick(causal, trait="T2"), rows, LABELS[label])
        true, seen = pairs.any(axis=0), pairs[:, found].any(axis=1)
        expected = {
            "discoveries": found.sum(),
            "true_fdr": np.mean(~true[found]),
            "sensitivity": np.mean(found[true]),
            "reached": holds[seen].any(axis=0).sum() / holds.any(axis=0).sum(),
            "variants_found": seen.mean(),
            "false_positive_rate": np.mean(found[~true]),
        }
        assert ours.iloc[0][list(expected)].to_dict() == pytest.approx(expected)


def test_single_variants_and_curves(cohort, scanned, evaluation):
    shares = []
    for trait, causal in scanned.truth.groupby("trait"):
        rows = read(scanned.run, "variants.tsv", trait=trait).eval("start = pos\nend = pos")
        true = dense_truth(cohort, causal, rows, 0.75).any(axis=0)
        shares.append(np.mean(~true[rows["p"] <= rows["p"].nsmallest(100).max()]))
    curve = pick(evaluation.curves, test="single", truth="H1-Corr0.75")
    assert pick(curve, rank=100)["true_fdr"].item() == pytest.approx(np.mean(shares))
    assert curve.iloc[-1][["sensitivity", "false_positive_rate"]].tolist() == [1, 1]


def test_with_no_causal_variant_every_discovery_is_false(scanned, tmp_path):
    (tmp_path / "truth.tsv").write_text("trait\tchrom\tpos\tref\talt\n")
    words = [scanned.run, "--truth", tmp_path / "truth.tsv", "--out", tmp_path / "out"]
    result = CliRunner().invoke(main, ["evaluate", *map(str, words)])
    assert "3 with none listed count as null" in result.output
    rows = pd.read_csv(tmp_path / "out/by_fdr_per_trait.tsv", sep="\t")
    assert (rows["true_fdr"] == (rows["discoveries"] > 0)).all()
    assert (tmp_path / "out/curves.png").read_bytes().startswith(b"\x89PNG")


def test_a_truth_without_traits_and_in_other_spellings(scanned, evaluation, tmp_path):
    typed = pick(scanned.truth, trait="T1").rename(columns={"chrom": "CHR"}).drop(columns="trait")
    typed["CHR"] = typed["CHR"].str.removeprefix("chr")
    found = rarescan.evaluate(scanned.run, truth=typed, r="0.9,0.75,0.3", out=tmp_path)
    expected = pick(evaluation.labels, trait="T1")["set"].tolist()
    assert pick(found.labels, trait="T3")["set"].tolist() == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.assign(pos=rows["pos"] + (rows.index == 2)), "row 3: .* is not in"),
        (lambda rows: rows.assign(trait="height"), "none of its traits"),
        (lambda rows: rows.assign(chrom="7"), "not a chromosome"),
        (lambda rows: rows.drop(columns="alt"), "no column 'alt'"),
    ],
)
def test_a_truth_that_does_not_fit_is_refused(scanned, tmp_path, change, message):
    with pytest.raises(rarescan.InputError, match=message):
        rarescan.evaluate(scanned.run, truth=change(scanned.truth), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_too_many_correlated_pairs_are_refused(scanned, tmp_path, monkeypatch):
    monkeypatch.setattr(linkage, "MOST_LINKS", 1000)
    with pytest.raises(rarescan.InputError, match="Raise r"):
        rarescan.evaluate(scanned.run, truth=scanned.truth, r=[0.01], out=tmp_path)


def test_an_evaluation_never_replaces_the_signals_of_a_run(scanned):
    before = (scanned.run / "signals.tsv").read_bytes()
    with pytest.raises(rarescan.InputError, match="holds a run"):
        rarescan.evaluate(scanned.run, truth=scanned.truth_file, out=scanned.run, overwrite=True)
    assert (scanned.run / "signals.tsv").read_bytes() == before

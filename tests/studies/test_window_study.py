import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rarescan
from rarescan.cli import main
from rarescan.jobs.execution import Executor
from rarescan.studies.designs import windows
from rarescan.studies.figures import window_study


@pytest.fixture
def config(cohort):
    return {
        "design": "windows",
        "genotypes": cohort.store,
        "genes": cohort.genes,
        "annotations": cohort.annotations,
        "replicates": 3,
        "sigmas": [0.5, 1.5],
        "traits": {"causal_genes": 8},
        "scan": {"windows": "10:5", "max_maf": cohort.max_maf, "transform": "none"},
        "evaluate": {"fdr_methods": "bh"},
    }


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(window_study, "draw_figures", lambda *_: None)


def test_a_study_equals_simulate_scan_and_evaluate(config, scanned, tmp_path):
    tables = rarescan.study(config, out=tmp_path / "study", report=False)
    steps = rarescan.evaluate(scanned.run, truth=scanned.truth, out=tmp_path / "steps")
    for name, theirs in [
        ("by_p_value", steps.by_p_value),
        ("by_fdr", steps.by_fdr),
        ("single_variants", steps.by_p_value.query("among == 'all'").drop(columns="among")),
    ]:
        ours = tables[name].query("sigma == 0.5").drop(columns="sigma")
        ours = ours.query("test != 'single' or weights == 'none'")
        theirs = ours.loc[:, :"truth"].merge(theirs, how="left")
        pd.testing.assert_frame_equal(ours.reset_index(drop=True), theirs)

    counts = scanned.truth.groupby("trait").size()
    assert tables["table3"]["variants"][0] == f"{counts.mean():.1f} ({counts.std():.1f})"
    row = steps.by_fdr.query("among == 'stratified' and level == 0.05").iloc[0]
    cell = tables["table5"].query("sigma == 0.5 and strategy == 'N, stratified'")["H1 bh"].item()
    assert cell == f"{row['true_fdr']:.3f} ({row['true_fdr_sd']:.3f})"

    alone = scanned.truth.merge(
        pd.read_csv(scanned.run / "variants.tsv", sep="\t"), on=["trait", "chrom", "pos"]
    )
    power = tables["power"].query("sigma == 0.5 and test == 'single' and by == 'effect'")
    expected = np.mean(alone["p"][alone["effect_x"].between(1.5, 2)] <= 1e-5)
    assert power.query("at_least == 1.5")["power_at_p"].item() == pytest.approx(expected, abs=1e-4)
    figures = sorted(path.stem for path in (tmp_path / "study").glob("*.png"))
    assert figures == ["figure1", "figure2", "figure3", "figure4", "power"]


def as_on_a_cluster(executor, task, items, description):
    task, items = pickle.loads(pickle.dumps((task, items)))
    return pickle.loads(pickle.dumps([task(item) for item in items]))


def test_results_do_not_depend_on_batches_or_workers(config, tmp_path, monkeypatch, no_figures):
    whole = rarescan.study(config, out=tmp_path, workers=1, report=False)
    monkeypatch.setattr(windows, "BATCH_VALUES", 1)
    monkeypatch.setattr(Executor, "map", as_on_a_cluster)
    parts = rarescan.study(config, out=tmp_path, workers=2, overwrite=True, report=False)
    for name in "table3", "by_p_value", "by_fdr", "power", "histograms":
        pd.testing.assert_frame_equal(whole[name], parts[name])


def test_a_null_study_without_genes_or_annotations(cohort, tmp_path):
    (tmp_path / "null.toml").write_text(
        f"design = 'windows'\ngenotypes = '{cohort.vcf}'\nreplicates = 2\nexamples = 1\n"
        "[traits]\ncausal-genes = 0\n[scan]\nmax_maf = 0.05\n"
    )
    words = ["study", str(tmp_path / "null.toml"), "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(main, words)
    assert result.exit_code == 0, result.output
    assert "0.0 (0.0)" in result.output and "N, all" in result.output
    assert all(path.is_file() for path in (tmp_path / "out").iterdir())
    assert "--overwrite" in CliRunner().invoke(main, words).output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"design": "window"}, 'write design = "windows"'),
        ({"replicate": 5}, "unknown key replicate. Did you mean replicates"),
        ({"replicates": "5"}, "replicates must be a whole number"),
        ({"sigmas": [1, -1]}, "sigma must be at least"),
        ({"traits": {"sigma": 2}}, "not both"),
        ({"traits": {"noise": "pink"}}, r"traits\.noise must be"),
        ({"scan": {"transform": "log"}}, "transform must be"),
        ({"scan": 3}, "scan must be a table"),
        ({"evaluate": {"r": [0]}}, "r must be above 0"),
    ],
)
def test_a_bad_config_is_refused_by_its_key(config, tmp_path, change, message):
    with pytest.raises(rarescan.InputError, match=message):
        rarescan.study(config | change, out=tmp_path / "out", report=False)
    assert not (tmp_path / "out").exists()


def test_other_files_are_never_replaced(config, tmp_path):
    (tmp_path / "table3.tsv").write_text("mine")
    with pytest.raises(rarescan.InputError, match="not a study's"):
        rarescan.study(config, out=tmp_path, overwrite=True, report=False)
    assert (tmp_path / "table3.tsv").read_text() == "mine"


def test_causal_variants_are_drawn_by_the_chosen_transcripts(config, cohort, tmp_path, no_figures):
    canonical = pd.read_csv(cohort.annotations, sep="\t").assign(Feature="T1", CANONICAL="YES")
    other = canonical.assign(Feature="T2", CANONICAL="", PolyPhen="probably_damaging")
    pd.concat([canonical, other]).to_csv(tmp_path / "both.tsv", sep="\t", index=False)
    config |= {"replicates": 2, "sigmas": [0.5], "examples": 0}
    chosen = config | {"annotations": tmp_path / "both.tsv", "transcripts": "canonical"}
    ours = rarescan.study(chosen, out=tmp_path / "chosen", report=False)
    expected = rarescan.study(config, out=tmp_path / "alone", report=False)
    for name, table in expected.items():
        pd.testing.assert_frame_equal(ours[name], table)

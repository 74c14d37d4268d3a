import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rarescan
from rarescan.cli import main


def test_the_saved_truth_explains_the_saved_traits(cohort, simulate, tmp_path):
    simulate(tmp_path, replicates=2, sigma=1e-6, common_variants=1, singleton_genes=1)
    traits = pd.read_csv(tmp_path / "phenotypes.tsv", sep="\t", dtype={"IID": str})
    truth = pd.read_csv(tmp_path / "truth.tsv", sep="\t")
    truth = truth.merge(cohort.sites.reset_index(), on=["chrom", "pos"], suffixes=("", "_known"))
    assert traits["IID"].tolist() == cohort.ids
    assert truth["effect_allele"].equals(truth["minor"])
    assert truth["polyphen"].equals(truth["polyphen_known"])
    assert truth["gene"].isna().equals(~truth["rare"])
    for name, rows in truth.groupby("trait"):
        assert (~rows["rare"]).sum() == 1 and (rows["mac"] == 1).any()
        expected = cohort.dense[:, rows["index"]] @ rows["effect"]
        assert np.allclose(traits[name], expected, atol=1e-4)


def test_replicates_do_not_depend_on_their_number_or_on_workers(simulate, tmp_path):
    one, many = simulate(tmp_path / "a", workers=1), simulate(tmp_path / "b", replicates=3)
    assert one.phenotypes["T1"].equals(many.phenotypes["T1"])
    assert not one.phenotypes["T1"].equals(simulate(tmp_path / "c", seed=2).phenotypes["T1"])


def test_a_null_binary_trait_from_a_vcf_needs_no_genes(cohort, tmp_path):
    words = ["--causal-genes", "0", "--case-share", "0.1", "--out", str(tmp_path)]
    result = CliRunner().invoke(main, ["simulate", str(cohort.vcf), *words])
    assert result.exit_code == 0, result.output
    assert pd.read_csv(tmp_path / "phenotypes.tsv", sep="\t")["T1"].sum() == 30
    assert pd.read_csv(tmp_path / "truth.tsv", sep="\t").empty
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genes": None}, "file of genes"),
        ({"causal_genes": 41}, "only 40 genes"),
        ({"max_maf": 0.002}, "none can be causal"),
        ({"people": 10}, "--people"),
        ({"replicates": 0}, "replicates"),
        ({"seed": -1}, "seed"),
    ],
)
def test_refusals_leave_nothing(simulate, tmp_path, options, message):
    with pytest.raises(rarescan.InputError, match=message):
        simulate(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_genes_may_be_a_dataframe(cohort, simulate, tmp_path):
    genes = pd.read_csv(cohort.genes, sep="\t", names=["chrom", "start", "end", "gene"])
    of_frame = simulate(tmp_path / "frame", genes=genes.assign(start=genes["start"] + 1))
    pd.testing.assert_frame_equal(of_frame.truth, simulate(tmp_path / "file").truth)

"""A variant that --exclude or --extract drops is gone, as if it had never been genotyped."""

import numpy as np
import pandas as pd
import pytest

import rarescan
from tests.cohorts import Study, rare_genotypes

RARE, COMMON = "v7", "v20"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Two variants have large effects. `less.vcz` lacks them, and `whole.vcz` does not."""
    folder, rng = tmp_path_factory.mktemp("listed"), np.random.default_rng(0)
    genotypes = rare_genotypes(rng, 500, 30, most=8)
    genotypes[:, 7], genotypes[:, 20] = np.arange(500) < 8, rng.binomial(2, 0.3, 500)
    sites = pd.DataFrame({"chrom": "1", "pos": 100 + np.arange(30)})
    sites = sites.assign(id=[f"v{j}" for j in range(30)], ref="A", alt="G")
    y = 4 * genotypes[:, 7] + genotypes[:, 20] + rng.normal(size=500)
    people = pd.DataFrame({"IID": [f"p{i}" for i in range(500)], "y": y})
    others = ~sites["id"].isin([RARE, COMMON]).to_numpy()
    for name, kept in ("whole", slice(None)), ("less", others):
        vcf = Study(genotypes[:, kept], sites[kept], people).write_vcf(folder / f"{name}.vcf")
        rarescan.convert(vcf, out=folder / f"{name}.vcz")
    (folder / "exclude").write_text(f"{RARE}\n1:120:A:G\n")
    (folder / "extract").write_text("\n".join(sites["id"][others]))
    genes = pd.DataFrame({"gene": ["G"], "chrom": 1, "start": 1, "end": 999})
    return folder, {"pheno": people, "traits": "y", "genes": genes, "report": False}


def same_table(name, first, second):
    pd.testing.assert_frame_equal(*(pd.read_csv(run / name, sep="\t") for run in (first, second)))


@pytest.mark.parametrize("option", ["exclude", "extract"])
def test_in_tests_and_signals_and_then_in_rescore_and_explain(inputs, tmp_path, option):
    folder, options = inputs
    options = options | {"tests": "burden,single", "common": True}
    whole = rarescan.scan(folder / "whole.vcz", out=tmp_path / "whole", **options)
    assert {RARE, COMMON} <= set(rarescan.signals(whole)["id"])

    listed, less, copy = tmp_path / "listed", tmp_path / "less", tmp_path / "list.txt"
    copy.write_text((folder / option).read_text())
    rarescan.scan(folder / "whole.vcz", out=listed, **options, **{option: copy})
    rarescan.scan(folder / "less.vcz", out=less, **options)
    copy.unlink()  # the run remembers the variants, and needs no file
    for run in listed, less:
        rarescan.rescore(run, weights="flat", out=run.with_suffix(".flat"), report=False)
    for name in "sets.tsv", "variants.tsv", "signals.tsv":
        same_table(name, listed, less)
        same_table(name, listed.with_suffix(".flat"), less.with_suffix(".flat"))
    pd.testing.assert_frame_equal(*(rarescan.explain(run, "G").variants for run in (listed, less)))


@pytest.mark.parametrize("option", ["exclude", "extract"])
def test_in_pinpoint(inputs, tmp_path, option):
    folder, options = inputs
    options = options | {"model": "hierarchical", "max_maf": 0.5}
    listed = {option: folder / option}
    rarescan.pinpoint(folder / "whole.vcz", out=tmp_path / "listed", **options, **listed)
    rarescan.pinpoint(folder / "less.vcz", out=tmp_path / "less", **options)
    same_table("variants.tsv", tmp_path / "listed", tmp_path / "less")

import pandas as pd
import pytest

import rarescan
from tests.cohorts import make_study


@pytest.fixture(scope="session")
def study():
    return make_study()


@pytest.fixture(scope="session")
def study_folder(study, tmp_path_factory):
    """The study as cohort.vcf, cohort.vcz and phenotypes.tsv. Tests must not change them."""
    folder = tmp_path_factory.mktemp("study")
    rarescan.convert(study.write_vcf(folder / "cohort.vcf"), out=folder / "cohort.vcz")
    study.phenotypes.to_csv(folder / "phenotypes.tsv", sep="\t", index=False)
    return folder


@pytest.fixture
def scan(study_folder, tmp_path):
    """Scans the study into a new folder, by default, and returns sets.tsv."""

    def run(genotypes=study_folder / "cohort.vcz", out=None, table="sets.tsv", **options):
        out = out or tmp_path / f"run{len(list(tmp_path.glob('run*')))}"
        defaults = {
            "pheno": study_folder / "phenotypes.tsv",
            "traits": "height",
            "covariates": "age,pc",
        }
        rarescan.scan(genotypes, out=out, report=False, **defaults | options)
        return pd.read_csv(out / table, sep="\t", dtype={"chrom": str})

    return run

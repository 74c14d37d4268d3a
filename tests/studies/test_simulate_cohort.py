import gzip

import numpy as np
import pandas as pd
import pytest
from cyvcf2 import VCF

from rarescan.jobs.execution import Executor
from rarescan.options.simulation import CohortDesign
from rarescan.studies.simulate_cohort import write_cohort
from rarescan.studies.simulation import population

DESIGN = CohortDesign(
    people=150, megabases=0.25, chromosomes=2, multiallelic=True, genes_per_megabase=60
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(population, "PIECE_LENGTH", 100_000)
    monkeypatch.setattr(population, "BLOCK_ALLELES", 90_000)
    write_cohort(DESIGN, tmp_path, Executor(workers=2))
    return tmp_path


def test_htslib_reads_back_what_tskit_simulated(folder):
    vcf = VCF(folder / "cohort.vcf.gz")
    assert vcf.samples == DESIGN.sample_ids
    expected = [
        (chrom, piece.start + variant.site.position + 1, variant.alleles, list(variant.genotypes))
        for chrom in "12"
        for piece in population.plan_pieces(DESIGN, chrom)
        for variant in population.mutated_trees(DESIGN, piece).variants()
    ]
    found = [
        (row.CHROM, row.POS, (row.REF, *row.ALT), list(row.genotype.array()[:, :2].ravel()))
        for row in vcf
    ]
    assert len(found) > 1000
    assert found == expected
    assert {path.name for path in folder.iterdir()} == {
        "cohort.vcf.gz",
        "genes.bed",
        "annotations.tsv",
    }


def test_annotations_name_alleles_of_the_vcf_inside_their_genes(folder):
    with gzip.open(folder / "cohort.vcf.gz", "rt") as file:
        names = {name for line in file if line[0] != "#" for name in line.split()[2].split(";")}
    genes = pd.read_table(folder / "genes.bed", names=["chrom", "start", "stop", "gene"])
    rows = pd.read_table(folder / "annotations.tsv").merge(genes, on=["chrom", "gene"], how="left")
    assert len(rows) > 50
    assert {f"{r.chrom}:{r.pos}:{r.ref}:{r.alt}" for r in rows.itertuples()} <= names
    assert np.all((rows.start < rows.pos) & (rows.pos <= rows.stop))
    assert set(rows.consequence[rows.PolyPhen.notna()]) == {"missense_variant"}


def test_files_do_not_depend_on_the_workers(folder, tmp_path_factory):
    again = tmp_path_factory.mktemp("again")
    write_cohort(DESIGN, again, Executor(workers=1))
    for path in folder.iterdir():
        assert path.read_bytes() == (again / path.name).read_bytes()

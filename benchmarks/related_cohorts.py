"""Simulated cohorts with relatives, converted once and kept in a folder, and traits on them."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rarescan
from benchmarks.stores import converted, rare_variants
from rarescan.io.genotypes import Genotypes
from rarescan.scanner.windows import Windows

# Each chromosome is short, but recombines within the pedigree as a whole human one does.
_GENOME = {"chromosomes": 22, "centimorgans": 160}
# A case's options, and the length of a chromosome as a share of the genome's.
CASES: dict[str, tuple[dict[str, Any], float]] = {
    "families": (_GENOME | {"families": 0.75}, 1 / 22),
    "biobank": (_GENOME | {"relatives": 0.3}, 1 / 22),
    "founders": (_GENOME | {"founders": 200}, 1 / 22),
    "duplicates": ({"chromosomes": 22, "duplicates": 0.02}, 1 / 22),
    "ancestries": (
        _GENOME | {"relatives": 0.3, "ancestries": 2, "batches": 4, "missing_rate": 0.002},
        1 / 22,
    ),
    "chromosome": ({"centimorgans": 74, "families": 0.75}, 35 / 22),  # as chromosome 22
    "exome": (_GENOME | {"families": 0.75, "exome": True, "genes_per_megabase": 500}, 1.5 / 22),
}
_OTHERS = {"unrelated": ({"chromosomes": 22, "batches": 2}, 1 / 22)}  # batches give it a pedigree


def related_cohort(case: str, people: int, megabases: float, folder: Path) -> Path:
    """The folder of what `simulate` wrote, and of the store cohort.vcz."""
    options, share = (CASES | _OTHERS)[case]
    home = folder / f"{case}-{people}x{megabases:g}Mb"
    if not (home / "cohort.vcf.gz").exists():
        rarescan.simulate(people=people, megabases=megabases * share, out=home, **options)
    converted(home / "cohort.vcf.gz", home / "cohort.vcz")
    return home


def heritable_traits(home: Path, out: Path, **options: Any) -> tuple[dict[str, Any], pd.DataFrame]:
    """Traits with a heritability of 0.5 and a shared household, null unless `options` say more.

    Returns the keywords that scan them, and their causal variants. REGENIE reads the same file.
    """
    shares = {"heritability": 0.5, "household_share": 0.1}
    if "ANCESTRY" in pd.read_table(home / "pedigree.tsv", nrows=0):
        shares |= {"ancestry_share": 0.05, "batch_share": 0.02}
    keywords = {"causal_genes": 0, "pedigree": home / "pedigree.tsv"} | shares | options
    made = rarescan.simulate(home / "cohort.vcz", out=out, overwrite=True, **keywords)
    table = made.phenotypes.drop(columns="ANCESTRY", errors="ignore").set_index("IID")
    table = pd.get_dummies(table, drop_first=True, dtype=int).reset_index()
    table.insert(0, "FID", table["IID"])
    table.to_csv(pheno := out / "table.tsv", sep="\t", index=False)
    traits, covariates = (list(table.filter(regex=name)) for name in (r"^T\d", "^(PC|BATCH)"))
    return {"pheno": pheno, "traits": traits, "covariates": covariates}, made.truth


def window_ids(store: Path) -> list[np.ndarray]:
    """The variants' IDs in each of a default scan's windows."""
    variants, windows = rare_variants(store), []
    ids = np.array(Genotypes.open([store]).labels(variants.index)["id"])
    for chrom in np.unique(variants.chrom):
        here = variants.chrom == chrom
        bounds, its_ids = Windows.parse("50:25").bounds(variants.position[here]), ids[here]
        windows += [its_ids[first:stop] for first, stop in zip(*bounds, strict=True)]
    return windows

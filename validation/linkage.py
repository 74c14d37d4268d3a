"""Truth labels against a dense correlation matrix, and r against plink2, on a simulated cohort.

python -m validation.linkage COHORT_FOLDER [--store STORE]

The folder is one that `rarescan simulate --people` wrote: one chromosome, no missing calls.
plink2 must be on the PATH. Passes if plink2 and rarescan find the same pairs with r of 0.3 or more,
their r differ by under 1e-5 (plink2 prints six digits), and every label equals the dense one.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import rarescan
from rarescan.jobs.execution import Executor
from rarescan.jobs.finished import FinishedRun
from rarescan.scanner.variants import Variants
from rarescan.studies.truth.links import link_variants

LEAST_R = 0.3
LABELS = {"H1-Corr0.90": 0.9, "H1-Corr0.75": 0.75, "H1-Corr0.30": LEAST_R}


def plink_pairs(
    vcf: Path, causal: pd.Series, rare: pd.Series, twins: pd.MultiIndex, folder: Path
) -> pd.Series:
    """plink2 regresses each causal variant's count on every minor allele's, and t gives r.

    This works in versions that have no --r-unphased. A perfect fit has no t, so `twins`, the pairs
    to which we give r = 1, are correlated from the counts that plink2 exports.
    """

    def plink(*words: object) -> None:
        command = ["plink2", *map(str, words), "--threads", "1", "--memory", "2000"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    (folder / "rare").write_text("\n".join(rare))
    (folder / "wanted").write_text("\n".join({*causal, *twins.get_level_values("b")}))
    plink("--vcf", vcf.absolute(), "--extract", "rare", "--make-pgen", "--out", "rare")
    plink("--pfile", "rare", "--extract", "wanted", "--export", "A", "--out", "wanted")
    counts = pd.read_csv(folder / "wanted.raw", sep="\t", index_col="IID").iloc[:, 5:]
    counts.columns = [name.rpartition("_")[0] for name in counts]
    counts = (counts - 2 * (counts.mean() > 1)).abs() + 0.5  # so as not to look like case codes
    perfect = pd.Series([counts[a].corr(counts[b]) for a, b in twins], twins)
    counts = counts[causal]
    counts.set_axis([f"c{n}" for n in range(len(causal))], axis=1).to_csv(folder / "y", sep="\t")
    regression = "--glm", "allow-no-covars", "cols=tz", "--pfilter", 1e-45
    plink("--pfile", "rare", "--pheno", "y", *regression, "--out", "ld")
    t = pd.concat(
        {
            name: pd.read_csv(folder / f"ld.c{n}.glm.linear", sep="\t", index_col="#ID")["T_STAT"]
            for n, name in enumerate(causal)
        },
        names=["a", "b"],
    )
    r = (np.sign(t) / np.sqrt(1 + (len(counts) - 2) / t**2)).astype(float)
    return r[r >= LEAST_R].combine_first(perfect)


def dense_r(variants: Variants, causal: np.ndarray, people: int) -> np.ndarray:
    def scaled(rows: np.ndarray) -> np.ndarray:
        counts = variants.carriers.take(rows).dense(people)
        return (counts - counts.mean(axis=0)) / counts.std(axis=0)

    chunks = np.array_split(np.arange(len(variants)), len(variants) // 4000 + 1)
    targets = scaled(causal).T / people
    return np.hstack([targets @ scaled(rows) for rows in chunks])


def compare(cohort: Path, store: Path | None, folder: Path) -> bool:
    vcf, run, traits = cohort / "cohort.vcf.gz", folder / "run", folder / "traits"
    if store is None:
        rarescan.convert(vcf, out=(store := folder / "cohort.vcz"))
    files = {"genes": cohort / "genes.bed", "annotations": cohort / "annotations.tsv"}
    truth = rarescan.simulate(store, **files, out=traits).truth
    results = rarescan.scan(
        store, pheno=traits / "phenotypes.tsv", traits="T1", tests="skat", out=run, report=False
    )
    labels = rarescan.evaluate(run, truth=truth, r=LABELS.values(), out=folder / "labels").labels

    opened = FinishedRun.open(run).cohort
    variants = Variants.concatenate([opened.read(b) for b in range(len(opened.genotypes.blocks))])
    causal = np.flatnonzero(np.isin(variants.position, truth["pos"]))
    highest = dense_r(variants, causal, len(opened.samples)).max(axis=0)
    bounds = np.searchsorted(variants.position, [results["start"], results["end"] + 1]).T
    wrong = 0
    flags = {name: highest >= r - 1e-9 for name, r in LABELS.items()}
    for name, flagged in ({"H1": np.isin(variants.position, truth["pos"])} | flags).items():
        dense = set(results["set"].values[[flagged[first:stop].any() for first, stop in bounds]])
        differing = len(dense ^ set(labels["set"][labels[name]]))
        print(f"{name}: {len(dense):,} of {len(bounds):,} windows, {differing} labelled otherwise")
        wrong += differing

    ids = pd.Series(opened.genotypes.labels(variants.index)["id"].to_pylist(), variants.index)
    links = link_variants(opened, variants.take(causal), LEAST_R, Executor(1))
    ours = pd.Series(
        links.r,
        pd.MultiIndex.from_arrays([ids[links.target], ids[links.variant]], names=["a", "b"]),
    )
    twins = ours.index[ours > 1 - 1e-9]
    gaps = (ours - plink_pairs(vcf, ids.iloc[causal], ids, twins, folder)).abs()
    print(
        f"{len(causal)} causal variants against {len(variants):,}: {len(gaps):,} pairs, "
        f"{gaps.isna().sum()} found by only one of us and plink2, r within {gaps.max():.1g}"
    )
    return not wrong and bool((gaps < 1e-5).all())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--store", type=Path, help="The cohort, already converted.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not compare(options.cohort, options.store, Path(folder)))


if __name__ == "__main__":
    main()

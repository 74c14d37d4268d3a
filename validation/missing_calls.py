"""Whether missing calls are ever taken for evidence, in whole scans of null traits.

    python -m validation.missing_calls [--cohorts 10]

A cohort has two batches. At a tenth of its sites, 50% to 100% of one batch has no call. Traits
differ by batch and by nothing else, and are scanned with and without the batch as a covariate.

Passes if, for each kind of trait and each test, at 1e-2 and 1e-3, observed/nominal is at most 1.3
within its 95% interval, both overall and at the affected sites or windows, and if at most 5% of the
traits get a signal. Intervals come from the spread between cohorts.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import rarescan
from rarescan.scanner.association.catalogue import TESTS

PEOPLE, SITES, WINDOW, TRAITS = 3000, 1500, 10, 20  # traits of each type in each cohort
IS_SMALL_BATCH = np.arange(PEOPLE) < PEOPLE // 10
LEVELS = (1e-2, 1e-3)
MOST_RATIO, MOST_WITH_SIGNALS = 1.3, 0.05
# In the small batch and in the large one. Traits take these in turn.
RISKS = [(0.99, 0.001), (0.5, 0.02), (0.02, 0.3), (0.2, 0.1)]
MEANS_AND_SPREADS = [((2, 0), (1, 1)), ((0, 0), (2, 1)), ((0, 0), (1, 2)), ((1, 0), (1.5, 1))]


def draw_genotypes(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Sites by people, with 3 for a missing call, and which sites lack calls."""
    maf = np.exp(rng.uniform(np.log(3e-4), np.log(8e-3), SITES))
    genotypes = rng.binomial(2, maf[:, None], (SITES, PEOPLE))
    for site in np.flatnonzero(rng.random(SITES - 1) < 0.2):  # in LD with the site before
        genotypes[site + 1] = genotypes[site] * (rng.random(PEOPLE) < 0.8)
    affected = rng.permutation(SITES) < SITES // 10
    for site in np.flatnonzero(affected):
        batch = (rng.random() < 0.25) == IS_SMALL_BATCH
        genotypes[site, batch & (rng.random(PEOPLE) < rng.choice([0.5, 0.7, 0.9, 1]))] = 3
    return genotypes, affected


def draw_traits(rng: np.random.Generator) -> pd.DataFrame:
    table = {"IID": [f"p{i}" for i in range(PEOPLE)], "batch": IS_SMALL_BATCH * 1}
    table["age"] = age = rng.normal(size=PEOPLE)
    for n in range(TRAITS):
        risks, means, spreads = (
            np.where(IS_SMALL_BATCH, *pair) for pair in (RISKS[n % 4], *MEANS_AND_SPREADS[n % 4])
        )
        odds = risks / (1 - risks) * np.exp(0.4 * age)
        table[f"binary_{n}"] = (rng.random(PEOPLE) < odds / (1 + odds)) * 1
        table[f"quantitative_{n}"] = 0.4 * age + rng.normal(means, spreads)
    return pd.DataFrame(table)


def write_vcf(path: Path, genotypes: np.ndarray, ids: pd.Series) -> None:
    calls = np.array([b"\t0/0", b"\t0/1", b"\t1/1", b"\t./."])
    header = '##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
    header += "\t".join([*"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT".split(), *ids])  # noqa: SIM905
    rows = (
        b"1\t%d\t.\tA\tG\t.\tPASS\t.\tGT" % (site + 1) + calls[row].tobytes()
        for site, row in enumerate(genotypes)
    )
    path.write_bytes(b"\n".join([header.encode(), *rows, b""]))


def scan_cohort(number: int, folder: Path) -> Iterator[dict]:
    """Rows of counts: the `hits` of a `test` at a `level`, among so many `trials`."""
    rng = np.random.default_rng([2027, number])
    (genotypes, affected), table = draw_genotypes(rng), draw_traits(rng)
    write_vcf(folder / "cohort.vcf", genotypes, table["IID"])
    before = np.append(0, np.cumsum(affected))
    for covariates in "age", "age,batch":
        run = folder / covariates
        options = {"traits": list(table)[3:], "covariates": covariates, "tests": list(TESTS)}
        options |= {"windows": f"{WINDOW}:{WINDOW}", "max_maf": 0.02, "workers": 1}
        rarescan.scan(folder / "cohort.vcf", pheno=table, out=run, report=False, **options)
        sets, variants, signals = (
            pd.read_csv(run / f"{name}.tsv", sep="\t", low_memory=False)
            for name in ("sets", "variants", "signals")
        )
        variants = variants.assign(test="single", start=variants["pos"], end=variants["pos"])
        rows = pd.concat([sets, variants]).dropna(subset="p")
        rows["affected"] = before[rows["end"]] > before[rows["start"] - 1]
        for kind in "quantitative", "binary":
            key = {"cohort": number, "traits": kind, "covariates": covariates}
            found = signals["trait"][signals["trait"].astype(str).str.startswith(kind)].nunique()
            yield key | {"test": "signals", "hits": found, "trials": TRAITS}
            for test, own in rows[rows["trait"].str.startswith(kind)].groupby("test"):
                for among, p in ("all", own["p"]), ("affected", own["p"][own["affected"]]):
                    for level in LEVELS:
                        counts = {"hits": (p <= level).sum(), "trials": len(p)}
                        yield key | {"test": test, "among": among, "level": level} | counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=10)
    cohorts, rows = parser.parse_args().cohorts, []
    for number in range(cohorts):
        with tempfile.TemporaryDirectory() as folder:
            rows += scan_cohort(number, Path(folder))
    counts, case = pd.DataFrame(rows), ["traits", "covariates"]
    signals = counts[counts["test"] == "signals"].groupby(case)[["hits", "trials"]].sum()
    counts["ratio"] = counts["hits"] / counts["trials"] / counts["level"]
    ratios = counts.groupby([*case, "among", "level", "test"])["ratio"].agg(["mean", "sem"])
    too_high = ratios["mean"] - stats.t.ppf(0.975, cohorts - 1) * ratios["sem"] > MOST_RATIO
    print("Observed/nominal", ratios["mean"].unstack().round(2).to_string(), sep="\n")
    print("\nTraits with a signal", signals.to_string(), sep="\n")
    failures = list(ratios.index[too_high])
    failures += list(signals.index[signals["hits"] > MOST_WITH_SIGNALS * signals["trials"]])
    print(*(f"FAILED: {each}" for each in failures), sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()

"""A default scan's CPU time and memory as people and variants grow, as an array job on one core.

python -m benchmarks.scaling FOLDER [--people 5000,50000,500000] [--variants 200000]

Each cohort is scanned with about that many rare variants, and with ten times as many. Stores are
kept in FOLDER. There are 10 covariates, and no variant above a frequency of 2%. Exits with 1 if a
job needs 2 GB, or more than `--dry-run` said.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pandas as pd

import rarescan
from benchmarks.cohorts import COVARIATES, QUANTITATIVE_TRAITS, null_phenotypes
from benchmarks.measure import measure
from benchmarks.tiled import simulate_stretch, tiled_store
from rarescan.io.genotypes import Genotypes
from rarescan.options.simulation import CohortDesign

STRETCH_MEGABASES, MOST_FREQUENT = 0.1, 0.02
COMMAND = [sys.executable, "-m", "rarescan"]


def stores(people: int, variants: int, folder: Path) -> Iterator[Path]:
    design = CohortDesign(people=people, megabases=STRETCH_MEGABASES, seed=4)
    stretch = cache(lambda: simulate_stretch(design, most_frequent=MOST_FREQUENT))
    for times in 1, 10:
        store = folder / f"tiled-{people}x{times * variants}.vcz"
        if not store.exists():
            tiles = times * round(variants / sum(map(len, stretch())))
            tiled_store(design, stretch(), tiles, store)
        yield store


def row(
    store: Path, pheno: Path, traits: list[str], windows: str, scratch: Path
) -> dict[str, float]:
    run, options = scratch / "run", {"pheno": pheno, "traits": traits, "covariates": COVARIATES}
    estimate = rarescan.scan(
        store, out=scratch / "none", windows=windows, dry_run=True, workers=1, **options
    )
    words = ["--pheno", pheno, "--traits", ",".join(traits), "--covariates", ",".join(COVARIATES)]
    words += ["--windows", windows, "--jobs", 1, "--workers", 1, "--out", run, "--overwrite"]

    def steps(*more: str) -> list:
        return [
            measure([*COMMAND, "batch", "plan", store, *words, *more]),
            measure([*COMMAND, "batch", "run", run, "--index", 0]),
        ]

    (_, idle), (plan, job) = steps("--region", "1:1-1000"), steps()
    finish = measure([*COMMAND, "batch", "finish", run, "--workers", 1, "--no-report"])
    record = json.loads((run / "run.json").read_text())
    entries = Genotypes.open([store]).blocks.n_entries.sum()
    return {
        "people": record["samples"]["cohort"],
        "variants": record["variants"]["kept"],
        "carriers": entries,
        "windows": record["sets"]["planned"],
        "traits": len(traits),
        "partitions": estimate.partitions,
        "plan s": plan.cpu_seconds,
        "tasks s": job.cpu_seconds - idle.cpu_seconds,
        "dry run s": estimate.cpu_seconds,
        "finish s": finish.cpu_seconds,
        "worker MB": job.peak_megabytes,
        "dry run MB": estimate.memory / 1e6,
        "finish MB": finish.peak_megabytes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", default="5000,50000,500000")
    parser.add_argument("--variants", type=int, default=200_000)
    args, rows = parser.parse_args(), []
    for people in map(int, args.people.split(",")):
        with tempfile.TemporaryDirectory() as scratch:
            pheno = Path(scratch, "phenotypes.tsv")
            table = null_phenotypes(CohortDesign(people=people))
            table.to_csv(pheno, sep="\t", index=False, float_format="%.4f")
            small, large = stores(people, args.variants, args.folder)
            cases = [(small, 1, "50:25"), (large, 1, "50:25"), (small, 10, "50:25")]
            if not rows:
                cases.append((large, 1, "2:1"))  # many windows, for the cost of finishing
            for store, traits, windows in cases:
                rows.append(row(store, pheno, QUANTITATIVE_TRAITS[:traits], windows, Path(scratch)))
                print(pd.DataFrame(rows[-1:]).round(2).to_string(index=False), flush=True)
    table = pd.DataFrame(rows)
    print("", table.round(2).to_string(index=False), sep="\n")
    sys.exit(bool((table["worker MB"] > table["dry run MB"].clip(upper=2000)).any()))


if __name__ == "__main__":
    main()

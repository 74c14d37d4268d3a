"""The CPU time that signals add to a SKAT scan of one trait, on one core.

python -m benchmarks.signals FOLDER [--people 2432] [--megabases 200] [--seed 1] [--tiles 1]

Simulated cohorts are kept in FOLDER. One trait has 50 causal rare variants, each with a z near 8.
With --tiles, the cohort is repeated that many times along its chromosome.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rarescan
from benchmarks.cohorts import COVARIATES, cohort, null_phenotypes
from benchmarks.stores import rare_variants, store_of
from benchmarks.tiled import simulate_stretch, tiled_store
from rarescan.options.simulation import CohortDesign
from rarescan.scanner.variants import Variants

CAUSAL, Z, FEWEST_COPIES = 50, 8.0, 8


def inputs(folder: Path, tiles: int, **design: Any) -> tuple[Path, pd.DataFrame]:
    if tiles == 1:
        files = cohort(folder=folder, **design)
        return store_of(files), pd.read_csv(files.phenotypes, sep="\t")
    tile = CohortDesign(**design)
    store = folder / f"tiled-{tile.people}x{tile.megabases:g}Mbx{tiles}-seed{tile.seed}.vcz"
    if not store.exists():
        tiled_store(tile, simulate_stretch(tile), tiles, store)
    return store, null_phenotypes(tile)


def with_signals(trait: pd.Series, variants: Variants) -> pd.Series:
    eligible = np.flatnonzero(variants.mac >= FEWEST_COPIES)
    causal = variants.take(np.random.default_rng(0).choice(eligible, CAUSAL, replace=False))
    return trait + causal.carriers.dense(len(trait)) @ (Z / np.sqrt(causal.mac))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int, default=2432)
    parser.add_argument("--megabases", type=float, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tiles", type=int, default=1)
    store, table = inputs(**vars(parser.parse_args()))
    table["many"] = with_signals(table["Q1"], rare_variants(store))
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        options = {"pheno": table, "covariates": COVARIATES, "tests": "skat", "workers": 1}

        def seconds(trait: str, signals: bool) -> float:
            started = time.process_time()
            rarescan.scan(
                store,
                traits=trait,
                signals=signals,
                out=run,
                overwrite=True,
                report=False,
                **options,
            )
            return time.process_time() - started

        print("trait  signals  scan (s)  added (s)  ratio")
        for trait in "many", "Q1":
            times = [[seconds(trait, signals) for signals in (False, True)] for _ in range(7)]
            plain, both = np.median(times, axis=0)
            count = json.loads((run / "run.json").read_text())["traits"][trait]["signals"]["count"]
            print(
                f"{trait:5}  {count:7}  {plain:8.2f}  {both - plain:9.2f}  {both / plain - 1:5.2f}"
            )


if __name__ == "__main__":
    main()

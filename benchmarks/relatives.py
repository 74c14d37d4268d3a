"""What relatives cost a scan, and a scan beside REGENIE's steps 1 and 2.

python -m benchmarks.relatives overhead FOLDER [--people 4000] [--megabases 22]
python -m benchmarks.relatives regenie FOLDER [--people 50000] [--megabases 2.2]

Cohorts are simulated once into FOLDER. Each time is a whole command's CPU time on one thread, from
a store or a pgen file to results, so run this once the kernels are compiled.

`overhead` alternates --kinship auto and none, and takes the median of each. `regenie` uses the
cohort in which 30% have a relative. Both programs run SKAT on the same windows, and rarescan also
finds the relatives and resolves signals. REGENIE's step 2 is timed on evenly spread windows and
scaled to all. Its step 1 is timed on the cohort's common variants, far fewer than a real array's.
Exits with 1 if a target is missed.
"""

import argparse
import math
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.measure import measure
from benchmarks.related_cohorts import heritable_traits, related_cohort, window_ids
from peers.regenie import KEEP_EVERY_VARIANT, array_of, as_pgen, has_regenie, regenie, step_one

MOST_OVERHEAD = {"unrelated": 1.1, "biobank": 2, "families": 3}
LEAST_SPEED_UP = 100
ARRAY_MARKERS = 500_000


def scan_seconds(home: Path, traits: dict[str, Any], scratch: Path, *options: str) -> float:
    command = [sys.executable, "-m", "rarescan", "scan", home / "cohort.vcz", *options]
    command += ["--pheno", traits["pheno"], "--traits", ",".join(traits["traits"])]
    command += ["--covariates", ",".join(traits["covariates"])] * bool(traits["covariates"])
    command += ["--workers", 1, "--no-report", "--out", scratch / "run"]
    seconds = measure(command).cpu_seconds
    shutil.rmtree(scratch / "run")  # or the same command would find its work done
    return seconds


def overhead(chosen: argparse.Namespace, scratch: Path) -> bool:
    print(
        "| cohort | traits | none, s | auto, s | ratio | at most | result |",
        "| --- " * 7 + "|",
        sep="\n",
    )
    passed = True
    for case, most in MOST_OVERHEAD.items():
        home = related_cohort(case, chosen.people or 4000, chosen.megabases or 22, chosen.folder)
        for count in (1, 20):
            traits, _ = heritable_traits(home, scratch / "traits", replicates=count)
            rounds = [
                [scan_seconds(home, traits, scratch, "--kinship", way) for way in ("none", "auto")]
                for _ in range(chosen.rounds)
            ]
            none, auto = map(median, zip(*rounds, strict=True))
            passed &= (met := auto <= most * none)
            cells = f"{case} | {count} | {none:.1f} | {auto:.1f} | {auto / none:.2f} | {most}"
            print(f"| {cells} | {'pass' if met else 'FAIL'} |", flush=True)
    return passed


def against_regenie(chosen: argparse.Namespace, scratch: Path) -> bool:
    if not has_regenie():
        sys.exit("regenie and plink2 must be on the PATH")
    people = chosen.people or 50_000
    home = related_cohort("biobank", people, chosen.megabases or 2.2, chosen.folder)
    traits, _ = heritable_traits(home, scratch / "traits")
    pgen, windows = (
        as_pgen(home / "cohort.vcf.gz", home / "cohort"),
        window_ids(home / "cohort.vcz"),
    )
    model = traits["pheno"], traits["traits"], traits["covariates"], scratch / "regenie"
    array, some = (
        array_of(pgen, ARRAY_MARKERS),
        windows[:: math.ceil(len(windows) / chosen.windows)],
    )
    options = "--apply-rint", "--vc-tests", "skat", *KEEP_EVERY_VARIANT

    before = scan_seconds(home, traits, scratch, "--tests", "skat")
    first, predictions = step_one(array, *model, ["--apply-rint"])
    # Each chromosome's predictions are read once, however many windows it has.
    one_each = {ids[0].split(":")[0]: ids[:2] for ids in some}.values()
    start_up, sampled = (
        regenie(pgen, sets, *model, options, predictions=predictions)[0].cpu_seconds
        for sets in (list(one_each), some)
    )
    second = start_up + (sampled - start_up) * len(windows) / len(some)
    ours = (before + scan_seconds(home, traits, scratch, "--tests", "skat")) / 2

    with array.with_name(f"{array.name}.pvar").open() as lines:
        markers = sum(not line.startswith("#") for line in lines)
    ratio = (first.cpu_seconds + second) / ours
    print("| people | windows | markers | step 1, s | step 2, s | rarescan, s | ratio | result |")
    print("| --- " * 8 + "|")
    print(
        f"| {people:,} | {len(windows):,} | {markers:,} | {first.cpu_seconds:.1f} | {second:.1f} "
        f"| {ours:.1f} | {ratio:.0f} | {'pass' if ratio >= LEAST_SPEED_UP else 'FAIL'} |"
    )
    return ratio >= LEAST_SPEED_UP


def main() -> None:
    parts = {"overhead": overhead, "regenie": against_regenie}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int)
    parser.add_argument("--megabases", type=float, help="of the whole genome")
    parser.add_argument("--rounds", type=int, default=3, help="of each scan, for the overhead")
    parser.add_argument("--windows", type=int, default=200, help="that REGENIE's step 2 tests")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not parts[chosen.part](chosen, Path(scratch)))


if __name__ == "__main__":
    main()

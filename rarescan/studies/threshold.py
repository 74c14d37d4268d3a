"""`rarescan.threshold`: the family-wise significance threshold of the user's own sets."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from rarescan.errors import InputError
from rarescan.io.runs.summaries import write_frames
from rarescan.io.storage.files import Place, locate
from rarescan.io.storage.staging import staged_files
from rarescan.jobs.execution import open_executor
from rarescan.jobs.scan.inputs import (
    definitions_of,
)
from rarescan.jobs.scan.work import Work
from rarescan.options import commands
from rarescan.options.base import takes
from rarescan.options.scan import ScanSettings
from rarescan.options.simulation import TraitDesign
from rarescan.scanner.annotation.signatures import LEFT_OUT
from rarescan.scanner.array_types import Floats
from rarescan.scanner.ragged import batches_of
from rarescan.studies.inputs import opened_cohort
from rarescan.studies.replicates import FittedTraits, LoadedSets, ReplicateScanner
from rarescan.studies.simulation.traits import add_noise
from rarescan.studies.truth import family_wise

TOGETHER = "all together"

_BATCH_VALUES = 2**24  # people times replicates at a time


@dataclass(frozen=True)
class Threshold:
    """Each is also written as NAME.tsv."""

    thresholds: pd.DataFrame  # per test and weighting: for the sets scanned, and for the genome
    smallest_p: pd.DataFrame  # per test, weighting and replicate


@takes(commands.Threshold)
def threshold(
    genotypes: Place | Sequence[Place], *, progress: bool = False, **keywords: Any
) -> Threshold:
    """Scan null traits, and find the p-value that a share `alpha` of them reach anywhere.

    The genome has `genome_sets` sets or, by default, as many per megabase as the part scanned.

    Parameters
    ----------
    genotypes
        Stores, or files to convert.
    progress
        Show progress bars in a terminal.

    Returns
    -------
    The thresholds and each replicate's smallest p-value, which are also written to `out`.

    Examples
    --------
    >>> found = rarescan.threshold("cohort.vcz", region="1", replicates=100, out="threshold")
    >>> found.thresholds["scope"].tolist()
    ['scanned', 'genome']
    """
    options = commands.Threshold.of(keywords)
    settings = options.only(ScanSettings)
    design, alpha = options.only(TraitDesign, causal_genes=0), options.alpha
    replicates, seed = options.replicates, options.seed
    if replicates < (fewest := family_wise.fewest_replicates(alpha)):
        raise InputError(f"--alpha {alpha:g} needs at least {fewest:,} replicates")
    files = [f"{field.name}.tsv" for field in fields(Threshold)]
    with (
        staged_files(locate(options.out), files, overwrite=options.overwrite) as draft,
        open_executor(options, progress=progress) as executor,
        opened_cohort(genotypes, settings, draft, executor) as cohort,
    ):
        work = Work.plan(settings, cohort, definitions_of(settings), executor)
        scale = _genome_over_part(work, options.genome_megabases, options.genome_sets)
        scanner = ReplicateScanner.of(work, executor, share_weightings=False)
        nothing, smallest = np.zeros(len(cohort.samples)), []
        for numbers in batches_of(range(replicates), _BATCH_VALUES // len(nothing)):
            values = [(n, add_noise(design, nothing, seed=seed, replicate=n)) for n in numbers]
            traits = FittedTraits.of(values, settings, binary=options.case_share is not None)
            smallest.append(np.min(scanner.map(_smallest_p, traits), axis=0))
        found = _summarise(work, np.concatenate(smallest), alpha, scale)
        write_frames(draft, vars(found))
    return found


def _genome_over_part(work: Work, megabases: float, sets: int | None) -> float:
    labels = work.sets.labels.to_pandas()[work.sets.sizes > 0]
    if sets is not None:
        if sets < len(labels):
            raise InputError(f"--genome-sets is {sets:,}, but {len(labels):,} sets are here")
        return sets / len(labels)
    chromosomes = labels.groupby("chrom")
    span = (chromosomes["end"].max() - chromosomes["start"].min() + 1).sum()
    return max(1, float(megabases * 1e6 / span))


def _smallest_p(sets: LoadedSets, traits: FittedTraits) -> Floats:
    """By replicate, test and weighting."""
    tests = sets.settings.set_tests
    smallest = np.ones((len(traits.models), len(tests), len(sets.batches)))
    for row, model in zip(smallest, traits.models, strict=True):
        for column, scored in sets.scored(model):
            row[:, column] = [family_wise.smallest_p(scored, test) for test in tests]
    return np.maximum(smallest, np.finfo(float).tiny)


def _summarise(work: Work, smallest: Floats, alpha: float, scale: float) -> Threshold:
    tests, weights = work.settings.set_tests, [w.name for w in work.annotations.weightings]
    families, smallest = list(product(tests, weights)), smallest.reshape(len(smallest), -1)
    tested = (work.signatures.by_weighting != LEFT_OUT) & (work.sets.sizes > 0)[:, None]
    counts = np.tile(tested.sum(axis=0), len(tests))
    if len(families) > 1:
        families.append((TOGETHER, TOGETHER))
        smallest = np.column_stack([smallest, smallest.min(axis=1)])
        counts = np.append(counts, counts.sum())
    rows, minima = [], []
    for (test, weighting), count, values in zip(families, counts, smallest.T, strict=True):
        family = {"test": test, "weights": weighting}
        minima.append(pd.DataFrame(family | {"replicate": 1 + np.arange(len(values)), "p": values}))
        effective = family_wise.effective_tests(
            family_wise.quantile_with_interval(values, alpha), alpha
        )
        for scope, factor in ("scanned", 1), ("genome", scale):
            estimate, low, high = family_wise.threshold_of(effective * factor, alpha)
            number, most, fewest = np.rint(effective * factor)
            rows.append(
                family
                | {"scope": scope, "tests": round(count * factor)}
                | {"threshold": estimate, "low": low, "high": high}
                | {"effective_tests": number, "effective_low": fewest, "effective_high": most}
            )
    return Threshold(pd.DataFrame(rows), pd.concat(minima, ignore_index=True))

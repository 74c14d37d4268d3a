"""`rarescan.explain`: what lies behind one set's p-values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rarescan.errors import InputError
from rarescan.io.runs.results import Results
from rarescan.io.storage.files import Run
from rarescan.io.tables.choices import position_of
from rarescan.jobs.finished import FinishedRun
from rarescan.jobs.partitions import Partition
from rarescan.jobs.score import WeightedSets, score_partition
from rarescan.options import commands
from rarescan.options.base import takes
from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.association.catalogue import NOTE_TEXTS, Note, p_values, run_tests
from rarescan.scanner.models.null_model import NullModel
from rarescan.scanner.ragged import owners_of
from rarescan.scanner.scores.set_scores import SetScores
from rarescan.scanner.sets import VariantSets
from rarescan.scanner.variants import Variants

# Of a larger set, only the few variants with the smallest p-values are left out in turn.
MOST_LEFT_OUT, FEW_LEFT_OUT = 200, 25

_MEMBERS_AT_ONCE = 400_000


@dataclass(frozen=True)
class Explanation:
    set: str
    trait: str
    weights: str
    tests: pd.DataFrame  # the scan's rows, computed again
    best_threshold: float  # the MAF at which VT's statistic is largest
    variants: pd.DataFrame  # `without_TEST` is the set's p-value without that variant


@takes(commands.Explain)
def explain(run: Run, set: str, **keywords: Any) -> Explanation:
    """List a set's variants with their carriers, their own tests and leave-one-out p-values.

    Parameters
    ----------
    run
        A finished scan's folder, or its results.
    set
        The set's name in sets.tsv.

    Returns
    -------
    The set's rows, computed again, and a row for each of its variants.

    Examples
    --------
    >>> found = rarescan.explain("genes", "GENE1_84")
    >>> found.trait, "without_skat" in found.variants
    ('LDL', True)
    """
    options = commands.Explain.of(keywords)
    old = FinishedRun.open(run, options.genotypes)
    if not (tests := old.record.settings.set_tests):
        raise InputError(f"{old.folder.path} tested no sets")
    plan, number = old.plan, _choose(set, old.sets.labels["set"].to_pylist(), "set", old)
    if not old.sets.sizes[number]:
        raise InputError(f"set {set}: {NOTE_TEXTS[Note(old.sets.notes[number])]}")
    weightings = [weighting.name for weighting in plan.annotations.weightings]
    trait, column = _strongest(old, number, options, weightings)
    partition = _partition_of(old, number, column)
    weighted, group = WeightedSets.read(plan, partition), plan.group_of[trait]
    projection = plan.models.projection(group, partition.chrom)
    models = plan.models.read(group, partition.chrom, projection, [trait])
    ((model, by_weighting),) = score_partition(weighted, models, plan.settings)
    scores, sets = by_weighting[column], weighted.sets[column]
    if not len(members := scores.covariance.sets.members):
        raise InputError(f"set {set} has no variant to test for {trait}, as {weightings[column]}")
    table = _describe_variants(old, weighted.variants, scores, model)
    table["weight"] = sets.weights[np.isin(sets.members, members)]
    own = _results(scores, model, VariantSets.of_ranges(members, members + 1), ["single"])
    own = own.drop(columns=["note", "n_variants", "mac"])
    table = pd.concat([table, own.dropna(axis=1, how="all")], axis=1)
    limit = MOST_LEFT_OUT if len(members) <= MOST_LEFT_OUT else FEW_LEFT_OUT
    left_out = np.sort(np.argsort(-own["neg_log10_p"].to_numpy(), kind="stable")[:limit])
    for test, p in zip(tests, _leave_one_out(scores, model, left_out, tests).T, strict=True):
        table[f"without_{test}"] = pd.Series(p, index=left_out)
    rows = _results(scores, model, scores.covariance.sets, tests).dropna(axis=1, how="all")
    rows.insert(0, "test", tests)
    threshold = float(run_tests(scores, model, ["vt"])["threshold"][0, 0])
    return Explanation(set, trait, weightings[column], rows, threshold, table)


def _choose(name: str, names: list[str], kind: str, old: FinishedRun) -> int:
    return position_of(name, names, absent=f"{old.folder.path} has no {kind}")


def _strongest(
    old: FinishedRun, number: int, options: commands.Explain, weightings: list[str]
) -> tuple[str, int]:
    """The trait and the weighting that were asked for, or else those of the smallest p-value."""
    traits = list(old.record.traits)
    results = Results.open(old.folder).all_tables()["neg_log10_p"][:, number, : len(weightings)]
    best = np.nan_to_num(results.to_numpy(), nan=-1).max(axis=2)
    rows, columns = (
        range(len(names)) if asked is None else [_choose(asked, names, kind, old)]
        for kind, asked, names in (
            ("trait", options.trait, traits),
            ("weights", options.weights, weightings),
        )
    )
    row, column = max(((r, c) for r in rows for c in columns), key=lambda at: best[at])
    return traits[row], column


def _partition_of(old: FinishedRun, number: int, weighting: int) -> Partition:
    """A partition that holds one set, wanted under one weighting."""
    chosen, blocks = np.array([number]), old.cohort.genotypes.blocks
    ranges = old.sets.ranges.take(chosen)
    chrom, first = int(blocks.chrom[blocks.holding(ranges.first[0])]), int(ranges.first[0])
    wanted = np.arange(old.sets.signatures.shape[1])[None] == weighting
    return Partition(chrom, first, first + 1, chosen, ranges, old.sets.genes[chosen], wanted)


def _describe_variants(
    old: FinishedRun, variants: Variants, scores: SetScores, model: NullModel
) -> pd.DataFrame:
    members, carriers = scores.covariance.sets.members, variants.carriers
    table = old.cohort.genotypes.labels(variants.index[members]).to_pandas()
    table["effect_allele"] = table["alt"].where(variants.alt_is_minor[members], table["ref"])
    table["maf"], table["mac"] = variants.maf[members], scores.covariance.mac[members]
    carries, groups = carriers.copies >= 0.5, model.groups_among(carriers.samples)
    counted = {"carriers": carries} | {
        f"{name}_carriers": carries & x for name, x in groups.items()
    }
    for name, flags in (counted | {"missing": np.isnan(carriers.copies)}).items():
        owners = owners_of(carriers.starts)[flags & model.included[carriers.samples]]
        table[name] = np.bincount(owners, minlength=len(variants))[members]
    return table


def _results(
    scores: SetScores, model: NullModel, sets: VariantSets, tests: Sequence[str]
) -> pd.DataFrame:
    """Return a row per set and test. All use the random stream of the set being explained."""
    keys = np.repeat(scores.covariance.keys, sets.n_sets)
    covariance = replace(scores.covariance, sets=sets.normalised(), keys=keys)
    results = run_tests(replace(scores, covariance=covariance), model, tests)
    rows = pd.DataFrame({field: values.ravel() for field, values in results.items()})
    rows.insert(0, "p", p_values(rows["neg_log10_p"].to_numpy()))
    return rows.assign(note=rows["note"].map(NOTE_TEXTS), n_variants=rows["n_variants"].astype(int))


def _leave_one_out(
    scores: SetScores, model: NullModel, left_out: Indexes, tests: Sequence[str]
) -> Floats:
    """The set's p-values, by member left out and test."""
    sets, parts = scores.covariance.sets, []
    size = len(sets.members)
    n_parts = min(len(left_out), 1 + size * len(left_out) // _MEMBERS_AT_ONCE)
    for some in np.array_split(left_out, n_parts):
        copies = sets.take(np.zeros(len(some), np.int64))
        without = copies.where((np.arange(size) != some[:, None]).ravel())
        parts.append(_results(scores, model, without, tests)["p"].to_numpy())
    return np.concatenate(parts).reshape(len(left_out), len(tests))

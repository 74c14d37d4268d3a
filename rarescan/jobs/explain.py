"""`rarescan.explain`: what lies behind one set's p-values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rarescan.errors import InputError
from rarescan.io.runs.results import open_results
from rarescan.io.runs.state import read_weightings
from rarescan.io.storage.files import Run
from rarescan.io.tables.choices import position_of
from rarescan.jobs.scan.finished import FinishedRun
from rarescan.jobs.scan.inputs import (
    association_of,
)
from rarescan.options import commands
from rarescan.options.base import takes
from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.association.batch import SetBatch, TraitBatch
from rarescan.scanner.association.catalogue import (
    NOTE_TEXTS,
    Note,
    p_values,
    result_fields,
    run_tests,
)
from rarescan.scanner.association.genotypes import analyse, variant_sums
from rarescan.scanner.association.vt import vt
from rarescan.scanner.ragged import owners_of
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
    """List a set's variants with their carriers, own tests and leave-one-out p-values.

    `trait` and `weights` default to those under which the set has its smallest p-value.
    """
    options = commands.Explain.of(keywords)
    old, trait, weights = FinishedRun.open(run, options.genotypes), options.trait, options.weights
    if not (tests := old.settings.set_tests):
        raise InputError(f"{old.folder.path} tested no sets")
    genes, finder, weightings = read_weightings(old.state)
    number = _choose(set, old.saved.labels["set"].to_pylist(), "set", old)
    if not old.saved.sizes[number]:
        raise InputError(f"set {set}: {NOTE_TEXTS[Note(old.saved.notes[number])]}")
    trait, column = _strongest(old, number, trait, weights, [w.name for w in weightings])

    ranges = old.saved.ranges.take(np.array([number]))
    variants = old.cohort.load(ranges)
    sets = ranges.among(variants.index)
    found = finder.rows(variants, sets.members, genes[number])
    sets = sets._replace(weights=weightings[column].multipliers(found, variants, sets.members))
    blocks = old.cohort.genotypes.blocks
    chrom = blocks.chrom[blocks.holding(ranges.first[:1])[0]]
    analysis = next(each for each in old.models.analyses if trait in each.traits)
    with analysis.open(old.state, chrom) as saved:
        model, analysed = saved.model(trait), analyse(variants.carriers, saved.projection())
    keys = sets.keys(variants.position)
    batch = SetBatch.of(analysed, variants.maf, sets, keys, weightings[column].beta)
    whole = TraitBatch(
        batch, model, variant_sums(analysed, model.residuals), association_of(old.settings)
    )
    members = batch.sets.members
    if not len(members):
        raise InputError(
            f"set {set} has no variant to test for {trait}, as {weightings[column].name}"
        )

    table = _describe_variants(old, variants, whole)
    table["weight"] = sets.weights[np.isin(sets.members, members)]
    alone = VariantSets.of_ranges(members, members + 1)
    own = _results(whole, alone, ["single"]).drop(columns=["note", "n_variants", "mac"])
    table = pd.concat([table, own.dropna(axis=1, how="all")], axis=1)
    limit = MOST_LEFT_OUT if len(members) <= MOST_LEFT_OUT else FEW_LEFT_OUT
    left_out = np.sort(np.argsort(-own["neg_log10_p"].to_numpy(), kind="stable")[:limit])
    for test, p in zip(tests, _leave_one_out(whole, left_out, tests).T, strict=True):
        table[f"without_{test}"] = pd.Series(p, index=left_out)
    rows = _results(whole, batch.sets, tests).dropna(axis=1, how="all")
    rows.insert(0, "test", tests)
    threshold = float(whole.shared(vt).details["threshold"][0])
    return Explanation(set, trait, weightings[column].name, rows, threshold, table)


def _choose(name: str, names: list[str], kind: str, old: FinishedRun) -> int:
    return position_of(name, names, absent=f"{old.folder.path} has no {kind}")


def _strongest(
    old: FinishedRun, number: int, trait: str | None, weights: str | None, weightings: list[str]
) -> tuple[str, int]:
    traits = list(old.record["traits"])
    heights = open_results(old.folder)["neg_log10_p"][:, number, : len(weightings)].to_numpy()
    heights = np.nan_to_num(heights, nan=-1).max(axis=2)
    rows = range(len(traits)) if trait is None else [_choose(trait, traits, "trait", old)]
    columns = (
        range(len(weightings))
        if weights is None
        else [_choose(weights, weightings, "weights", old)]
    )
    row, column = max(((r, c) for r in rows for c in columns), key=lambda at: heights[at])
    return traits[row], column


def _describe_variants(old: FinishedRun, variants: Variants, whole: TraitBatch) -> pd.DataFrame:
    members, carriers = whole.batch.sets.members, variants.carriers
    table = old.cohort.genotypes.labels(variants.index[members]).to_pandas()
    table["effect_allele"] = table["alt"].where(variants.alt_is_minor[members], table["ref"])
    table["maf"], table["mac"] = variants.maf[members], whole.batch.genotypes.mac[members]
    included = whole.batch.genotypes.projection.variances[carriers.samples] > 0
    carries, is_case = carriers.copies >= 0.5, whole.model.residuals[carriers.samples] > 0
    groups = {"carriers": carries}
    if whole.model.risks is not None:
        groups |= {"case_carriers": carries & is_case, "control_carriers": carries & ~is_case}
    for name, flags in (groups | {"missing": np.isnan(carriers.copies)}).items():
        owners = owners_of(carriers.starts)[flags & included]
        table[name] = np.bincount(owners, minlength=len(variants))[members]
    return table


def _results(whole: TraitBatch, sets: VariantSets, tests: Sequence[str]) -> pd.DataFrame:
    """A row per set and test. The sets share the random stream of the one explained."""
    batch = whole.batch
    keys = np.repeat(batch.keys, sets.n_sets)
    batch = replace(batch, sets=sets.normalised(), keys=keys)
    table = run_tests(replace(whole, batch=batch), tests)
    rows = pd.DataFrame(table.reshape(len(table), -1).T, columns=result_fields(tests))
    rows.insert(0, "p", p_values(rows["neg_log10_p"].to_numpy()))
    return rows.assign(note=rows["note"].map(NOTE_TEXTS), n_variants=rows["n_variants"].astype(int))


def _leave_one_out(whole: TraitBatch, left_out: Indexes, tests: Sequence[str]) -> Floats:
    sets, parts = whole.batch.sets, []
    size = len(sets.members)
    for some in np.array_split(
        left_out, min(len(left_out), 1 + size * len(left_out) // _MEMBERS_AT_ONCE)
    ):
        copies = sets.take(np.zeros(len(some), np.int64))
        without = copies.where((np.arange(size) != some[:, None]).ravel())
        parts.append(_results(whole, without, tests)["p"].to_numpy())
    return np.concatenate(parts).reshape(len(left_out), len(tests))

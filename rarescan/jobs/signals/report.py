"""The last step of a scan: every trait's signals, written into the run."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import zarr

from rarescan.io.runs.folder import RunFolder
from rarescan.io.runs.signals import SIGNALS, SIGNIFICANT_SETS, write_signals
from rarescan.jobs.execution import Executor
from rarescan.jobs.scan.saved_plan import SavedPlan
from rarescan.jobs.scan.tasks import CANDIDATES
from rarescan.jobs.scan.work import Work
from rarescan.jobs.signals.explained import Significant, explain_sets
from rarescan.jobs.signals.first_screens import trait_models
from rarescan.jobs.signals.genes import genes_around, genes_of
from rarescan.jobs.signals.resolver import Resolved, Resolver
from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.signals.explained import NO_SIGNAL
from rarescan.scanner.signals.fit import TraitModel
from rarescan.scanner.signals.screening import Catch
from rarescan.scanner.variants import MinorAlleles

TOP_SIGNALS = 20

_PER_SIGNAL = ("signal", "kind", "n_variants", "probability", "q", "effect", "se", "sets")


def report_signals(
    work: Work,
    run: RunFolder,
    plan: SavedPlan,
    names: Sequence[str],
    group: zarr.Group,
    executor: Executor,
) -> dict[str, dict[str, Any]]:
    """Resolve the traits whose results are in `group`. Returns each one's part of run.json."""
    first_catches = partial(_first_catches, plan, names)
    resolver = Resolver(work.search, work.rare_pass, plan, executor, first_catches)
    records: dict[str, dict[str, Any]] = {}
    signal_tables, set_tables = [], []
    for batch in resolver.batches(_trait_models(work, plan, names), level=work.settings.fdr):
        found = [_significant(work, group, len(records) + n, r) for n, r in enumerate(batch)]
        explained = explain_sets(work, [significant for significant, _ in found], executor)
        for (significant, q), explaining in zip(found, explained, strict=True):
            name, resolved = names[len(records)], significant.resolved
            counts = np.bincount(explaining[explaining >= 0], minlength=len(resolved.signals))
            table = _signal_table(work, name, resolved, counts)
            sets = work.sets.labels["set"].take(significant.sets)
            numbers = pa.array(explaining + 1, mask=explaining == NO_SIGNAL)
            signal_tables.append(table)
            set_tables.append(
                pa.table([[name] * len(q), sets, q, numbers], schema=SIGNIFICANT_SETS)
            )
            records[name] = {
                "count": len(resolved.signals),
                "significant_sets": len(q),
                "sets_explained": int(counts.sum()),
                **resolved.record,
                "top": _top(table),
            }
    write_signals(run, group, signal_tables, set_tables, genes_around(work, signal_tables))
    return records


def _trait_models(work: Work, plan: SavedPlan, names: Sequence[str]) -> Iterator[TraitModel]:
    analysis_of = {trait: each for each in plan.tasks.analyses for trait in each.traits}
    for analysis, traits in groupby(names, analysis_of.__getitem__):
        yield from trait_models(plan.state, analysis, work.chromosomes, list(traits))


def _first_catches(plan: SavedPlan, names: Sequence[str], numbers: range) -> list[Catch]:
    keys = [plan.tasks.piece_key(CANDIDATES, names[number]) for number in numbers]
    return Catch.by_trait(plan.gather(lambda piece: [piece.value(key) for key in keys]))


def _significant(
    work: Work, group: zarr.Group, number: int, resolved: Resolved
) -> tuple[Significant, Floats]:
    """The sets with a small q-value under any weighting and test, and their smallest."""
    n_weightings = len(work.annotations.weightings)
    q: Floats = np.ones((0, n_weightings, 1))
    if work.settings.set_tests:
        q = np.nan_to_num(np.asarray(group["q"][number]), nan=np.inf)  # type: ignore[index]
    sets = np.flatnonzero((q <= work.settings.fdr).any(axis=(1, 2)))
    q = q[sets].min(axis=2)
    return Significant(resolved, sets, q[:, :n_weightings].argmin(axis=1)), q.min(axis=1)


def _signal_table(work: Work, trait: str, resolved: Resolved, explained: Indexes) -> pa.Table:
    if not (signals := resolved.signals):
        return SIGNALS.empty_table()
    set_names, sizes = work.sets.labels["set"], [len(signal.members) for signal in signals]
    members = np.concatenate([signal.members for signal in signals])
    labels = work.cohort.genotypes.labels(members["index"])
    per_signal = {
        "trait": [trait] * len(signals),
        "signal": np.arange(len(signals)) + 1,
        "kind": [signal.kind.name.lower() for signal in signals],
        "n_variants": sizes,
        "effect_scale": [resolved.record["effect_scale"]] * len(signals),
        "sets": [",".join(set_names.take(signal.sets).to_pylist()) for signal in signals],
        "sets_explained": explained,
    }
    for name in "q", "probability", "effect", "se", "log10_bf":
        per_signal[name] = [getattr(signal, name) for signal in signals]
    owners = np.repeat(np.arange(len(signals)), sizes)
    columns = {name: pa.array(values).take(owners) for name, values in per_signal.items()}
    columns |= {name: labels[name] for name in labels.column_names} | {
        "pip": np.concatenate([signal.pips for signal in signals]),
        "effect_allele": np.where(members["alt_is_minor"], labels["alt"], labels["ref"]),
        "mac": members["mac"],
        "maf": members["maf"],
        "genes": genes_of(work, members["index"]),
    }
    rows = work.annotations.finder.rows(MinorAlleles(members["index"], members["alt_is_minor"]))
    columns |= dict.fromkeys(["consequence", "annotations"], [""] * len(rows))
    columns |= work.annotations.describe(rows)
    return pa.table({name: columns[name] for name in SIGNALS.names}, schema=SIGNALS)


def _top(table: pa.Table) -> list[dict[str, Any]]:
    """The first signals, each with its first variant and all of its genes."""
    rows: dict[int, list[dict[str, Any]]] = {}
    for row in table.filter(table["signal"].to_numpy() <= TOP_SIGNALS).to_pylist():
        rows.setdefault(row["signal"], []).append(row)
    return [
        {name: each[0][name] for name in (*_PER_SIGNAL, "sets_explained")}
        | {
            "variant": ":".join(str(each[0][name]) for name in ("chrom", "pos", "ref", "alt")),
            "pip": None if np.isnan(each[0]["pip"]) else each[0]["pip"],
            "genes": list(dict.fromkeys(g for row in each for g in row["genes"].split(",") if g)),
        }
        for each in rows.values()
    ]

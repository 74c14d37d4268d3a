"""Gathers the partitions' pieces, one trait at a time, adds q-values and writes the results."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import zarr
from numpy.typing import NDArray
from scipy.special import ndtri

from rarescan.io.runs.folder import RunFolder
from rarescan.io.runs.results import Labelled, ResultLayout, TraitResults, Values, write_results
from rarescan.io.storage.archive import Archive
from rarescan.jobs.scan.planned_sets import PlannedSets
from rarescan.jobs.scan.reuse import Reuse
from rarescan.jobs.scan.saved_plan import SavedPlan
from rarescan.jobs.scan.tasks import OF_SETS, OF_VARIANTS
from rarescan.scanner.annotation.vocabulary import COMBINED
from rarescan.scanner.array_types import Floats
from rarescan.scanner.association.acat import cauchy_combination
from rarescan.scanner.association.catalogue import (
    COMMON_FIELDS,
    NOTE_TEXTS,
    Note,
    p_values,
    result_fields,
)
from rarescan.scanner.fdr import estimate_fdr
from rarescan.scanner.ragged import batches_of

TOP_ROWS = 10

_GATHERED_BYTES = 2**26  # small traits are fetched together, to open each piece less often


@dataclass(frozen=True)
class Reduction:
    run: RunFolder
    plan: SavedPlan
    traits: Sequence[str]
    group: zarr.Group
    fdr_method: str
    fdr_level: float
    threads: int
    # Filled in per trait, for run.json.
    summaries: dict[str, dict[str, list[dict[str, Any]]]] = field(default_factory=dict)

    def write_sets(self, sets: PlannedSets, reuse: Reuse | None) -> None:
        tasks = self.plan.tasks
        fields, tests = result_fields(tasks.tests), tasks.tests
        weightings = [weighting.name for weighting in tasks.annotations.weightings]
        names = tasks.annotations.strata.names if tasks.annotations.strata else ("all",)
        strata = np.full(len(sets.sizes), len(names) - 1, np.int8)
        dimensions = {"weights": weightings + [COMBINED] * (len(weightings) > 1), "test": tests}
        layout = ResultLayout("set", sets.labels, dimensions)
        shape = len(fields), len(strata), len(weightings), len(tests)

        def results() -> Iterator[TraitResults]:
            for traits in self._groups(math.prod(shape)):
                tables = np.full((len(traits), *shape), np.nan)
                tables[:, 1], tables[:, 2:4] = sets.notes[:, None, None], 0
                if reuse is not None:
                    for trait, table in zip(traits, tables, strict=True):
                        reuse.copy_into(table, trait)
                keys = [tasks.piece_key(OF_SETS, trait) for trait in traits]
                for own, codes, wanted, pieces in self.plan.gather(partial(_read_sets, keys)):
                    strata[own], (rows, columns) = codes, np.nonzero(wanted)
                    for table, piece in zip(tables, pieces, strict=False):
                        table[:, own[rows], columns] = piece[:, rows, columns]
                for trait, table in zip(traits, tables, strict=True):
                    if len(weightings) > 1:
                        table = np.concatenate([table, _combine_weightings(table)], axis=2)
                    yield self._finish(trait, layout, fields, table, Labelled(strata, names))

        write_results(self.group, self.run.sets_table, layout, self.traits, results(), self.threads)

    def write_variants(self) -> None:
        tasks, fields = self.plan.tasks, result_fields(["single"])

        def gather(names: Sequence[str], axis: int = 0) -> list[NDArray]:
            parts = self.plan.gather(lambda piece: [piece[name] for name in names])
            return [np.concatenate(each, axis=axis) for each in zip(*parts, strict=True)]

        index, maf, alt_is_minor = gather(["index", "maf", "alt_is_minor"])
        labels = tasks.cohort.genotypes.labels(index)
        minor = pc.if_else(pa.array(alt_is_minor), labels["alt"], labels["ref"])
        rows = labels.select(["chrom", "pos", "ref", "alt", "id"])
        rows = rows.append_column("effect_allele", minor).append_column("maf", [maf])
        layout = ResultLayout("variant", rows, {}, prefix="variant_")

        def results() -> Iterator[TraitResults]:
            for traits in self._groups(len(fields) * len(rows)):
                tables = gather([tasks.piece_key(OF_VARIANTS, trait) for trait in traits], axis=1)
                for trait, table in zip(traits, tables, strict=True):
                    yield self._finish(trait, layout, fields, table[:, :, 0, 0], None)

        path = self.run.variants_table
        write_results(self.group, path, layout, self.traits, results(), self.threads)

    def _groups(self, values_per_trait: int) -> list[Sequence[str]]:
        return batches_of(self.traits, _GATHERED_BYTES // (8 * values_per_trait + 1))

    def _finish(
        self,
        trait: str,
        layout: ResultLayout,
        fields: list[str],
        table: Floats,
        strata: Labelled | None,
    ) -> TraitResults:
        """Add p and q, summarise each family of tests, and put the columns in order."""
        neg_log10_p, notes, n_variants, mac = table[: len(COMMON_FIELDS)]
        p = p_values(neg_log10_p)
        q = np.empty_like(p)
        summary = self.summaries.setdefault(trait, {"families": [], "top": []})
        for family in np.ndindex(p.shape[1:]):
            column = (slice(None), *family)
            names = _names_at(layout, family)
            estimate = estimate_fdr(
                p[column],
                method=self.fdr_method,
                level=self.fdr_level,
                strata=strata.codes if strata and len(strata.labels) > 1 else None,
            )
            q[column] = estimate.q
            by_stratum = [asdict(stratum) for stratum in estimate.strata]
            for each in by_stratum:
                if strata:
                    each["stratum"] = strata.labels[
                        each["stratum"] if len(strata.labels) > 1 else 0
                    ]
            counts = np.bincount(notes[column].astype(int), minlength=len(Note))
            summary["families"].append(
                names
                | {
                    "tested": int(counts[Note.TESTED]),
                    "untested": {NOTE_TEXTS[n]: int(counts[n]) for n in Note if n and counts[n]},
                    "inflation": _inflation(p[column]),
                    "discoveries": sum(stratum.discoveries for stratum in estimate.strata),
                    "strata": by_stratum,
                }
            )
        summary["top"] += _top_rows(layout, neg_log10_p, p, q)

        values: dict[str, Values] = {"n_variants": n_variants.astype(np.int32)} if strata else {}
        values |= {"mac": mac, "p": p, "neg_log10_p": neg_log10_p}
        if strata:
            codes = np.broadcast_to(strata.codes[:, None, None], p.shape)
            values["stratum"] = Labelled(codes, strata.labels)
        values |= {"q": q, "note": Labelled(notes.astype(np.int8), list(NOTE_TEXTS.values()))}
        return values | dict(list(zip(fields, table, strict=True))[len(COMMON_FIELDS) :])


def _read_sets(keys: Sequence[str], piece: Archive) -> tuple[NDArray, NDArray, NDArray, list]:
    wanted = piece["wanted"]
    return piece["sets"], piece["strata"], wanted, [piece[key] for key in keys if wanted.any()]


def _combine_weightings(table: Floats) -> Floats:
    """One more weighting: the Cauchy combination of those that could be tested."""
    _, n_sets, n_weightings, n_tests = table.shape
    combined = np.full((len(table), n_sets, 1, n_tests), np.nan)
    log_p = -np.log(10) * table[0].transpose(0, 2, 1).ravel()
    starts = np.arange(0, len(log_p) + 1, n_weightings)
    log_p = cauchy_combination(log_p, np.ones(len(log_p)), starts)
    combined[0] = (0 - log_p / np.log(10)).reshape(n_sets, 1, n_tests)
    combined[1] = table[1].min(axis=1, keepdims=True)
    combined[2:4] = table[2:4].max(axis=2, keepdims=True)
    return combined


def _names_at(layout: ResultLayout, family: Sequence[int]) -> dict[str, str]:
    names = {
        name: labels[at]
        for (name, labels), at in zip(layout.dimensions.items(), family, strict=True)
    }
    return names or {"test": "single"}


def _inflation(p: Floats) -> float | None:
    """The genomic inflation factor: the median chi-square over its null value."""
    tested = p[~np.isnan(p)]
    return float((ndtri(np.median(tested) / 2) / ndtri(0.25)) ** 2) if len(tested) else None


def _top_rows(layout: ResultLayout, neg_log10_p: Floats, p: Floats, q: Floats) -> list[dict]:
    """The best rows, each with its best weighting and test."""
    heights = np.nan_to_num(neg_log10_p, nan=-1).reshape(len(p), -1 if len(p) else 1)
    best = heights.max(axis=1)
    cut = np.partition(best, -TOP_ROWS)[-TOP_ROWS] if len(best) > TOP_ROWS else 0
    rows = np.flatnonzero(best >= max(cut, 0))
    top = []
    for row in rows[np.argsort(-best[rows], kind="stable")][:TOP_ROWS]:
        family = np.unravel_index(heights[row].argmax(), p.shape[1:]) if p.ndim > 1 else ()
        at = (row, *family)
        numbers = {"p": float(p[at]), "neg_log10_p": float(neg_log10_p[at]), "q": float(q[at])}
        top.append(layout.rows.slice(row, 1).to_pylist()[0] | _names_at(layout, family) | numbers)
    return top

"""`design = "signals"`: how often signals are true, beside significant sets of the same traits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from rarescan.errors import InputError
from rarescan.jobs.execution import Executor
from rarescan.jobs.scan.inputs import (
    definitions_of,
)
from rarescan.jobs.scan.partitions import Extent
from rarescan.jobs.scan.work import Work
from rarescan.jobs.signals.resolver import Resolver
from rarescan.options.base import Words
from rarescan.options.scan import ScanSettings
from rarescan.options.simulation import TraitDesign
from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.association.catalogue import p_values
from rarescan.scanner.fdr import estimate_fdr
from rarescan.scanner.ragged import batches_of, owners_of
from rarescan.scanner.signals.fit import TraitModel, measured_residuals
from rarescan.studies.designs.cohort_settings import CohortSettings
from rarescan.studies.drawn_traits import DrawnTraits
from rarescan.studies.inputs import opened_cohort
from rarescan.studies.replicates import FittedTraits, ReplicateScanner, intercept_only
from rarescan.studies.truth import signals as scoring

BATCH_VALUES = 2**24  # p-values and residuals held at a time


class Settings(CohortSettings):
    prior: Words = ()  # each trait is then resolved with it and without it
    fdr: float = 0.05
    compare: bool = True  # with each of the scan's tests under Benjamini-Hochberg

    def _check(self) -> None:
        if "single" in self.scan_settings.tests or self.scan.strata:
            raise InputError("this design compares with tests of sets, and without strata")

    @property
    def scan_settings(self) -> ScanSettings:
        shared = {name: getattr(self, name) for name in ("annotations", "prior", "seed", "fdr")}
        return self.scan.only(ScanSettings, **shared)


@dataclass(frozen=True)
class _Batch:
    numbers: range
    values: list[Floats]
    fitted: FittedTraits
    causal: list[Indexes]


def run(settings: Settings, folder: Path, executor: Executor) -> dict[str, pd.DataFrame]:
    scan, level = settings.scan_settings, settings.fdr
    summaries, per_trait, calibration = [], [], []
    with opened_cohort(settings.genotypes, scan, folder, executor) as cohort:
        work = Work.plan(scan, cohort, definitions_of(scan), executor)
        works = {"signals": replace(work, annotations=replace(work.annotations, numbers={}))}
        works |= {"signals with prior": work} if settings.prior else {}
        drawn = settings.draw_traits(cohort, executor)
        n_causal = pd.Series([len(each.rows) for each in drawn.causal])
        for design in settings.designs:
            found: dict[str, list[pd.DataFrame]] = {}
            for batch in _batches(work, drawn, design):
                for method, its_work in works.items():
                    found.setdefault(method, []).append(_signal_rows(its_work, batch, executor))
                for method, scores in (
                    _set_scores(work, batch, executor) if settings.compare else ()
                ):
                    found.setdefault(method, []).append(scores)
            for method, parts in found.items():
                case, table = {"sigma": design.sigma, "method": method}, pd.concat(parts)
                rows = table if method in works else None
                if rows is not None:
                    table = scoring.score_traits(rows, n_causal, level)
                    calibration.append(_labelled(case, scoring.calibration(rows)))
                summaries.append(case | scoring.summarise(table, rows, level))
                per_trait.append(_labelled(case, table.assign(trait=table["trait"] + 1)))
    return {
        "table_signals": pd.DataFrame(summaries),
        "calibration": pd.concat(calibration, ignore_index=True),
        "replicates": pd.concat(per_trait, ignore_index=True).rename(
            columns={"trait": "replicate"}
        ),
    }


def _labelled(case: dict, table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**case)[[*case, *table.columns]]


def _batches(work: Work, drawn: DrawnTraits, design: TraitDesign) -> Iterator[_Batch]:
    per_trait = work.signatures.by_weighting.size * len(work.settings.set_tests)
    size = BATCH_VALUES // (per_trait + 4 * len(work.cohort.samples))
    for numbers in batches_of(range(len(drawn.causal)), size):
        values = [drawn.values(design, number) for number in numbers]
        binary = design.case_share is not None
        fitted = FittedTraits.of(
            list(zip(numbers, values, strict=True)), work.settings, binary=binary
        )
        causal = [drawn.variants.index[drawn.causal[number].rows] for number in numbers]
        yield _Batch(numbers, values, fitted, causal)


def _signal_rows(work: Work, batch: _Batch, executor: Executor) -> pd.DataFrame:
    """Every signal that is likelier true than false, whatever its q-value."""
    filled = work.sets.sizes > 0
    workload = work.workload(filled[:, None], filled, Extent(tuple(work.chromosomes)))
    partitions = workload.for_workers(executor.workers)
    batches = Resolver(work.search, work.rare_pass, partitions, executor).batches(
        _trait_models(batch), level=1.0
    )
    resolved = (each for its_batch in batches for each in its_batch)
    rows = [
        (trait, number, signal.kind.name.lower(), signal.q, signal.probability, *member)
        for trait, causal, each in zip(batch.numbers, batch.causal, resolved, strict=True)
        for number, signal in enumerate(each.signals)
        for member in zip(
            signal.pips,
            signal.members["index"],
            np.isin(signal.members["index"], causal),
            strict=True,
        )
    ]
    types = dict(
        zip(scoring.ROW_COLUMNS, (int, int, str, float, float, float, int, bool), strict=True)
    )
    return pd.DataFrame(rows, columns=scoring.ROW_COLUMNS).astype(types)


def _trait_models(batch: _Batch) -> Iterator[TraitModel]:
    design = intercept_only(len(batch.values[0]))
    for values, model in zip(batch.values, batch.fitted.models, strict=True):
        measured = measured_residuals(values, design)
        yield TraitModel(
            batch.fitted.projection, {0: model}, None if measured is None else measured[None]
        )


def _set_scores(
    work: Work, batch: _Batch, executor: Executor
) -> Iterator[tuple[str, pd.DataFrame]]:
    heights = ReplicateScanner.of(work, executor, share_weightings=True).heights(batch.fitted)
    for column, weighting in enumerate(work.annotations.weightings):
        for number, test in enumerate(work.settings.set_tests):
            p = p_values(heights[:, :, column, number])
            scores = [_score_sets(work, *each) for each in zip(p, batch.causal, strict=True)]
            columns = ["causal_variants", "discoveries", "false", "causal_found"]
            table = pd.DataFrame(scores, pd.Index(batch.numbers, name="trait"), columns)
            name = f"sets by {test}" + f", {weighting.name}" * (weighting.name != "none")
            yield name, table.reset_index()


def _score_sets(work: Work, p: Floats, causal: Indexes) -> Sequence[int]:
    level = work.settings.fdr
    significant = np.flatnonzero(estimate_fdr(p, method="bh", level=level).q <= level)
    held = work.sets.ranges.take(significant).among(causal)
    true = len(np.unique(owners_of(held.starts)))
    return len(causal), len(significant), len(significant) - true, len(np.unique(held.members))

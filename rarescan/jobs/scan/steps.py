"""The steps that `scan`, `rescore` and `batch` share: plan, map and finish."""

import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

import rarescan
from rarescan.build import build_id
from rarescan.io.runs.folder import RunFolder
from rarescan.io.runs.pieces import PartitionList, Pieces
from rarescan.io.runs.results import create_results, open_results
from rarescan.io.runs.state import SavedSets, write_weightings
from rarescan.io.storage.archive import read_value, write_value
from rarescan.io.storage.files import Location, remove
from rarescan.jobs.execution import Executor
from rarescan.jobs.scan.null_models import NullModels
from rarescan.jobs.scan.partitions import Workload
from rarescan.jobs.scan.record import file_fingerprints, versions
from rarescan.jobs.scan.reduce import Reduction
from rarescan.jobs.scan.reuse import Reuse
from rarescan.jobs.scan.saved_plan import SavedPlan
from rarescan.jobs.scan.sizing import Sizing
from rarescan.jobs.scan.work import Work
from rarescan.jobs.signals.first_screens import write_first_screens
from rarescan.jobs.signals.report import report_signals
from rarescan.options.scan import ScanSettings

if TYPE_CHECKING:
    import xarray

_FILE = "scan.npz"


@dataclass(frozen=True)
class Scan:
    """A run whose null models are in its state folder."""

    state: Location
    work: Work
    models: NullModels
    record: dict[str, Any]  # the part of run.json that is known before any test
    reuse: Reuse | None

    @classmethod
    def of(
        cls,
        state: Location,
        work: Work,
        models: NullModels,
        inputs: dict[str, Any],
        reuse: Reuse | None = None,
    ) -> "Scan":
        settings, sets, annotations = work.settings, work.sets, work.annotations
        record = {
            "versions": versions(),
            "settings": settings.as_record(),
            **inputs,
            "files": file_fingerprints(settings) | inputs.get("files", {}),
            **sets.record,
            "rare_ref_with_only_alt_annotated": annotations.finder.count_withheld(sets.rare_ref),
            "annotations": annotations.report,
            "failed_traits": models.failed,
            "analyses": [(analysis.number, analysis.traits) for analysis in models.analyses],
        }
        return cls(state, work, models, record, reuse)

    @classmethod
    def open(cls, plan: SavedPlan) -> "Scan":
        return replace(read_value(plan.pieces.folder / _FILE), state=plan.state)

    @property
    def workload(self) -> Workload:
        workload = self.work.scan_workload(None if self.reuse is None else self.reuse.source >= 0)
        covariates = max(len(trait["covariates"]) for trait in self.models.traits.values())
        return replace(workload, covariates=covariates)

    def plan(self, sizing: Sizing, executor: Executor) -> SavedPlan:
        """Write all that tasks need. An earlier attempt's cuts stay, so that its pieces count."""
        state, work, workload = self.state, self.work, self.workload
        pieces = Pieces.of(state)
        if (earlier := pieces.read_list()) and earlier.build != build_id():
            remove(pieces.folder)  # or one table would mix two programs' results
            earlier = None
        if (
            earlier
            and earlier.request == sizing.request
            and (earlier.jobs == sizing.jobs or len(pieces.missing(earlier)) < len(earlier))
        ):
            bounds = np.array(earlier.bounds, np.int64).reshape(-1, 2)
        else:
            bounds = sizing.cut(workload, executor.workers)
        pieces.create()
        if work.settings.signals:
            least_z, analyses = work.search.least_z, self.models.analyses
            write_first_screens(state, analyses, work.chromosomes, least_z, executor)
        plain = replace(work, settings=ScanSettings(**work.settings.as_record()))  # no DataFrames
        write_value(pieces.folder / _FILE, replace(self, state=None, work=plain))  # type: ignore[arg-type]
        listed = PartitionList(build_id(), sizing.request, bounds.tolist(), sizing.jobs)
        tasks = work.task_plan(self.models.analyses, workload.extent)
        return SavedPlan.write(state, listed, tasks, workload.partitions(bounds))

    def carry_out(self, run: RunFolder, sizing: Sizing, executor: Executor) -> None:
        with run.unless_overtaken(self.state):
            plan = self.plan(sizing, executor)
            plan.run(range(len(plan)), executor)
            self.finish(run, plan, executor)

    def finish(self, run: RunFolder, plan: SavedPlan, executor: Executor) -> None:
        """Reduce the pieces, resolve the signals, and write run.json."""
        work, traits = self.work, list(self.models.traits)
        settings, sets = work.settings, work.sets
        if self.reuse is not None:
            self.reuse.check()
        group = create_results(run, traits)
        threads = executor.workers if executor.client is None else 1
        reduction = Reduction(run, plan, traits, group, settings.fdr_method, settings.fdr, threads)
        if settings.set_tests:
            reduction.write_sets(sets, self.reuse)
        if "single" in settings.tests:
            reduction.write_variants()
        summaries = {t: self.models.traits[t] | reduction.summaries[t] for t in traits}
        if settings.signals:
            for trait, signals in report_signals(work, run, plan, traits, group, executor).items():
                summaries[trait]["signals"] = signals
        SavedSets(
            work.cohort.samples,
            sets.rare_ref,
            sets.by_block,
            sets.sizes,
            sets.notes,
            work.signatures.by_weighting,
            sets.ranges,
            sets.labels,
        ).write(plan.state)
        annotations = work.annotations
        write_weightings(plan.state, work.genes, annotations.finder, annotations.weightings)
        counts = {"planned": len(sets.sizes), "computed": int(self.workload.wanted.sum())}
        run.finish(plan.state, self.record | {"sets": counts, "traits": summaries})


def results_of(run: RunFolder) -> "xarray.Dataset":
    """A finished run's results, with a warning for each trait that could not be tested."""
    for reason in run.read_record()["failed_traits"].values():
        warnings.warn(reason, rarescan.FailedTraitWarning, stacklevel=3)
    return open_results(run)

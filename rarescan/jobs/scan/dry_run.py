"""Estimates a scan's size by planning it, and its time by testing a few stretches of it."""

import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from dask.system import CPU_COUNT

from rarescan.errors import InputError
from rarescan.io.phenotypes import Phenotypes
from rarescan.io.runs.pieces import Pieces
from rarescan.jobs.execution import Executor, open_executor
from rarescan.jobs.scan.null_models import Offsets, TraitGroup, group_traits
from rarescan.jobs.scan.partitions import Partition, Workload
from rarescan.jobs.scan.request import Request
from rarescan.jobs.scan.sizing import Sizing
from rarescan.jobs.scan.tasks import CANDIDATES, OF_SETS, OF_VARIANTS, piece_of
from rarescan.jobs.scan.work import Work
from rarescan.jobs.signals.first_screens import write_first_screens
from rarescan.options.commands import ExecutionOptions
from rarescan.scanner.array_types import Floats, Indexes

_PARTITIONS_TIMED = 3
_TRAITS_TIMED = 3  # of one group
_MOST_COST_TIMED = 200_000
_MOST_COST_PER_PERSON = 3  # or reading the null models would outweigh the tests
_SECONDS_PER_ROW = 1.5e-6  # to reduce and write it


@dataclass(frozen=True)
class Estimate:
    traits: int
    variants: int  # rare ones
    sets: int
    partitions: int
    memory: int  # bytes, of a worker that runs one task at a time
    budget: int
    cpu_seconds: float  # on this machine's processor, without resolving any signals


def estimate(request: Request, sizing: Sizing, workers: int | None, *, progress: bool) -> Estimate:
    if request.sources.stores is None or request.sources.files:
        raise InputError(
            f"--dry-run counts carriers in stores, and {request.sources.files[0]} is not one. "
            "Run `rarescan convert` first"
        )
    workers = CPU_COUNT if workers is None else workers  # perhaps those of a whole cluster
    with open_executor(
        ExecutionOptions(workers=min(workers, CPU_COUNT)), progress=progress
    ) as executor:
        work, phenotypes, offsets = request.plan(request.sources.stores, executor)
    workload = replace(work.scan_workload(), covariates=phenotypes.covariates.shape[1])
    bounds = sizing.cut(workload, workers)

    timer = _Timer(request, work, workload, phenotypes, offsets, _sample(workload, bounds))
    groups, reading, seconds = group_traits(phenotypes, offsets), 0.0, 0.0
    for binary in False, True:
        if alike := [group for group in groups if group.traits[0].binary == binary]:
            reading, first, *further = timer.seconds(max(alike, key=lambda g: len(g.traits)))
            seconds += first * len(alike)
            seconds += np.mean(further or 0) * sum(len(group.traits) - 1 for group in alike)
    seconds += reading

    kept, n_traits = work.sets.record["variants"]["kept"], len(phenotypes.traits)
    rows = workload.wanted.size * len(work.settings.set_tests) + kept * workload.extent.single
    seconds *= workload.costs(bounds).sum() / max(workload.costs(timer.sample).sum(), 1)
    seconds += _SECONDS_PER_ROW * rows * n_traits
    sizes = len(work.sets.sizes), len(bounds), workload.peak_bytes(bounds), sizing.memory
    return Estimate(n_traits, kept, *sizes, float(seconds))


def _sample(workload: Workload, bounds: Indexes) -> Indexes:
    """A few partitions, spread over the genome, and no larger than is quick to test."""
    most = max(_MOST_COST_TIMED, _MOST_COST_PER_PERSON * len(workload.cohort.samples))
    if workload.costs(bounds).max(initial=0) > most:
        bounds = workload.cut(workers=1, size=most)
    count = min(_PARTITIONS_TIMED, len(bounds))
    return bounds[((np.arange(count) + 0.5) * len(bounds) / max(count, 1)).astype(int)]


@dataclass(frozen=True)
class _Timer:
    request: Request
    work: Work
    workload: Workload
    phenotypes: Phenotypes
    offsets: dict[str, Offsets]
    sample: Indexes

    def seconds(self, group: TraitGroup) -> list[float]:
        """To read the sample, and then to test it against each of a group's first traits."""
        work, executor = self.work, Executor(workers=1)
        with tempfile.TemporaryDirectory(prefix="rarescan-") as folder:
            state, some = (
                Path(folder),
                replace(self.phenotypes, traits=group.traits[:_TRAITS_TIMED]),
            )
            models = self.request.fit(state, some, self.offsets, executor)
            Pieces.of(state).create()
            if work.settings.signals:
                least_z = work.search.least_z
                write_first_screens(state, models.analyses, work.chromosomes, least_z, executor)
            plan = work.task_plan(models.analyses, self.workload.extent)
            column_of = {
                plan.piece_key(part, trait): column
                for column, trait in enumerate(models.traits, start=1)
                for part in (OF_SETS, OF_VARIANTS, CANDIDATES)
            }

            def time_one(partition: Partition) -> Floats:
                spent, before = np.zeros(1 + len(models.traits)), time.thread_time()
                for key, _ in piece_of(plan, state, partition):
                    spent[column_of.get(key, 0)] += (now := time.thread_time()) - before
                    before = now
                return spent

            partitions = list(self.workload.partitions(self.sample))
            # Timed the second time, as the first may have to compile or load kernels.
            executor.map(time_one, partitions, "Warming up")
            timed = executor.map(time_one, partitions, "Timing")
            return sum(timed, np.zeros(1 + len(models.traits))).tolist()

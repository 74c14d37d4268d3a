"""`rarescan.batch`: a scan as an array job, with no scheduler. Each step can be repeated."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rarescan.errors import InputError
from rarescan.io.runs.folder import RunFolder
from rarescan.io.storage.files import Place
from rarescan.jobs.execution import (
    open_executor,
)
from rarescan.jobs.report import report_if_missing
from rarescan.jobs.scan.request import Request
from rarescan.jobs.scan.saved_plan import SavedPlan
from rarescan.jobs.scan.sizing import Sizing
from rarescan.jobs.scan.steps import Scan, results_of
from rarescan.jobs.status import Status, as_ranges, status
from rarescan.options import commands
from rarescan.options.base import takes
from rarescan.options.scan import ScanSettings

if TYPE_CHECKING:
    import xarray


# Slurm, AWS Batch, Google Batch and Kubernetes.
INDEX_VARIABLES = (
    "SLURM_ARRAY_TASK_ID",
    "AWS_BATCH_JOB_ARRAY_INDEX",
    "BATCH_TASK_INDEX",
    "JOB_COMPLETION_INDEX",
)


@dataclass(frozen=True)
class JobDone:
    index: int
    partitions: int  # that are this job's; none once the run is finished
    computed: int  # of those: the others were done already


@takes(commands.BatchPlan)
def plan(genotypes: Place | Sequence[Place], *, progress: bool = False, **keywords: Any) -> Status:
    """Check the inputs, fit the null models, and deal the partitions out to array jobs."""
    options = commands.BatchPlan.of(keywords)
    out, overwrite = options.out, options.overwrite
    folder, sizing = RunFolder.at(out), Sizing.of(options, options.jobs)
    request = Request.read(genotypes, options.only(ScanSettings), folder, overwrite=overwrite)
    with open_executor(options, progress=progress, is_finished=folder.is_whole) as executor:
        if prepared := request.prepare(folder, executor, overwrite=overwrite):
            with folder.unless_overtaken(prepared.state):
                prepared.plan(sizing, executor)
    return status(out)


@takes(commands.BatchRun)
def run(run: Place, *, progress: bool = False, **keywords: Any) -> JobDone:
    """Do one job's partitions."""
    options = commands.BatchRun.of(keywords)
    index = options.index
    folder, index = RunFolder.at(run), _index_of_this_job() if index is None else index
    if folder.is_finished:
        return JobDone(index, 0, 0)
    with folder.unless_overtaken(folder.state):
        saved = SavedPlan.open(folder)
        if (jobs := saved.listed.jobs) is None:
            raise InputError(f"{folder.path} was not begun by `batch plan`. Repeat its own command")
        if not 0 <= index < jobs:
            raise InputError(f"{folder.path} has the jobs 0 to {jobs - 1}, and this is job {index}")
        own = range(index, len(saved), jobs)
        with open_executor(options.only(commands.ExecutionOptions), progress=progress) as executor:
            return JobDone(index, len(own), saved.run(own, executor))
    return JobDone(index, 0, 0)


@takes(commands.BatchFinish)
def finish(
    run: Place, *, progress: bool = False, load: bool = True, **keywords: Any
) -> "xarray.Dataset | None":
    """Reduce the jobs' pieces and resolve the signals. Gives what `rarescan.scan` would."""
    options, folder = commands.BatchFinish.of(keywords), RunFolder.at(run)
    if not folder.is_finished:
        with folder.unless_overtaken(folder.state):
            saved = SavedPlan.open(folder)
            _check_none_is_missing(status(run))
            with open_executor(options, progress=progress) as executor:
                Scan.open(saved).finish(folder, saved, executor)
    elif lost := folder.lost(deep=True):
        raise InputError(f"{folder.path} has lost {lost[0]}. Repeat `batch plan` and its jobs")
    if options.report:
        report_if_missing(folder)
    return results_of(folder) if load else None


def _check_none_is_missing(so_far: Status) -> None:
    if so_far.missing:
        jobs = as_ranges(so_far.missing_jobs)
        raise InputError(
            f"{so_far.path} lacks {len(so_far.missing):,} of its {so_far.partitions:,} "
            f"partitions: {as_ranges(so_far.missing)}. "
            + (f"Run the jobs {jobs}" if jobs else "Repeat the command that began it")
        )


def _index_of_this_job() -> int:
    given = {name: os.environ[name] for name in INDEX_VARIABLES if os.environ.get(name)}
    if len(set(given.values())) != 1 or not all(map(str.isdecimal, given.values())):
        found = ", ".join(f"{name} is {value!r}" for name, value in given.items())
        raise InputError(
            f"give --index, as {found or 'none of ' + ', '.join(INDEX_VARIABLES) + ' is set'}"
        )
    return int(next(iter(given.values())))

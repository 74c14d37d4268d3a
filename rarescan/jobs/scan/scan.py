"""`rarescan.scan`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rarescan.io.runs.folder import RunFolder
from rarescan.io.storage.files import Place
from rarescan.jobs.execution import open_executor
from rarescan.jobs.report import report_if_missing
from rarescan.jobs.scan.dry_run import Estimate, estimate
from rarescan.jobs.scan.request import Request
from rarescan.jobs.scan.sizing import Sizing
from rarescan.jobs.scan.steps import results_of
from rarescan.options import commands
from rarescan.options.base import takes
from rarescan.options.scan import ScanSettings

if TYPE_CHECKING:
    import xarray


@takes(commands.Scan)
def scan(
    genotypes: Place | Sequence[Place],
    *,
    progress: bool = False,
    load: bool = True,
    **keywords: Any,
) -> "xarray.Dataset | Estimate | None":
    """Test sets of rare variants against traits."""
    options = commands.Scan.of(keywords)
    run, sizing, overwrite = RunFolder.at(options.out), Sizing.of(options), options.overwrite
    request = Request.read(genotypes, options.only(ScanSettings), run, overwrite=overwrite)
    if options.dry_run:
        return estimate(request, sizing, options.workers, progress=progress)
    with open_executor(options, progress=progress, is_finished=run.is_whole) as executor:
        if prepared := request.prepare(run, executor, overwrite=overwrite):
            prepared.carry_out(run, sizing, executor)
    if options.report:
        report_if_missing(run)
    return results_of(run) if load else None

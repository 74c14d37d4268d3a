"""`rarescan.report`. Matplotlib is loaded only when a report is written."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rarescan.errors import InputError
from rarescan.io.runs.folder import RunFolder
from rarescan.io.runs.record import ScanRecord
from rarescan.io.runs.results import Results
from rarescan.io.runs.summaries import FORMAT_VERSION as STUDY_FORMAT
from rarescan.io.storage.files import Location, Run, write_whole
from rarescan.options import commands
from rarescan.options.base import takes

if TYPE_CHECKING:
    from rarescan.reports.pages.page import Page
    from rarescan.reports.view import RunView

STUDY_RECORD = "study.json"
TRAITS_DRAWN, MOST_TRAITS_DRAWN = 4, 200


@takes(commands.Report)
def report(run: Run, **keywords: Any) -> Location:
    """Write report.html into the folder of a scan, rescore, pinpoint or study.

    The tables list every trait and signal. No input of the run is needed.

    Parameters
    ----------
    run
        The folder, or the results that its command returned.

    Returns
    -------
    The report's path.

    Examples
    --------
    >>> rarescan.report("genes", traits="LDL", loci=2).name
    'report.html'
    """
    options, folder = commands.Report.of(keywords), RunFolder.at(run)
    chosen, loci = options.traits, options.loci
    if len(chosen) > MOST_TRAITS_DRAWN:
        raise InputError(f"--traits: a report draws at most {MOST_TRAITS_DRAWN} traits")
    is_study = (folder.path / STUDY_RECORD).is_file()
    if is_study and chosen:
        raise InputError(f"--traits applies to runs, and {folder.path} is a study")
    html = (_study_page(folder) if is_study else _run_page(folder, chosen, loci)).html()
    write_whole(folder.report, html)
    return folder.report


def report_if_missing(run: RunFolder) -> None:
    """A command's last step, after its results are safe. A new run has removed any old report."""
    if not run.report.exists():
        try:
            report(run.path)
        except Exception as error:
            error.add_note(f"Only the report failed. The results in {run.path} are complete")
            raise


def _run_page(folder: RunFolder, traits: Sequence[str], loci: int) -> "Page":
    from rarescan.reports.pages.pinpoint_page import pinpoint_page
    from rarescan.reports.pages.scan_page import leading_traits, scan_page
    from rarescan.reports.view import RunView

    results = Results.open(folder, verify=True)
    record, view = results.record, RunView(results.all_tables())
    drawn = list(dict.fromkeys(view.choose("trait", name, view.traits) for name in traits))
    if not drawn:
        leading = leading_traits(record)[:TRAITS_DRAWN]
        drawn = [name for name in view.traits if name in leading]
    if view.is_pinpoint:
        return pinpoint_page(record, view, drawn)
    return scan_page(record, view, _first_run(record), drawn, loci)


def _first_run(record: ScanRecord) -> "RunView | None":
    """A rescore's, unless it has gone or another has taken its place."""
    from rarescan.reports.view import RunView

    if record.rescored_from is None:
        return None
    try:
        folder = RunFolder.at(record.rescored_from)
        if folder.fingerprint() != record.first_run_fingerprint:
            return None
        return RunView(Results.open(folder).all_tables())
    except (InputError, OSError):
        return None


def _study_page(folder: RunFolder) -> "Page":
    from rarescan.reports.pages.study_page import study_page

    path = folder.path / STUDY_RECORD
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if not isinstance(record, dict) or record.get("format") != STUDY_FORMAT:
        raise InputError(f"{path} is not in the format of this rarescan, {STUDY_FORMAT}")
    if absent := [key for key in ("rarescan", "design", "settings", "files") if key not in record]:
        raise InputError(f"{path} is damaged: it has no {absent[0]!r}")
    return study_page(record, lambda name: (folder.path / name).read_bytes())

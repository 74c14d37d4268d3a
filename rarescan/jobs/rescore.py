"""`rarescan.rescore`: a finished scan with new annotations, weights, masks or strata."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rarescan.errors import InputError
from rarescan.io.runs.folder import RunFolder
from rarescan.io.runs.state import NULL_PREFIX
from rarescan.io.storage.files import Run, copy_file, lies_in, locate, names_in, unless_left_empty
from rarescan.jobs.execution import open_executor
from rarescan.jobs.report import report_if_missing
from rarescan.jobs.scan.finished import FinishedRun
from rarescan.jobs.scan.inputs import (
    check_files,
    definitions_of,
)
from rarescan.jobs.scan.reuse import Reuse
from rarescan.jobs.scan.sizing import Sizing
from rarescan.jobs.scan.steps import Scan, results_of
from rarescan.jobs.scan.work import Work
from rarescan.options import commands
from rarescan.options.base import DATA_FRAME, given, takes
from rarescan.options.scan import ScanSettings, ScoringOptions
from rarescan.scanner.association.catalogue import result_fields

if TYPE_CHECKING:
    import xarray

_KEPT_UNLESS_GIVEN = ("transcripts", "fdr_method", "fdr")


@takes(commands.Rescore)
def rescore(
    run: Run, *, progress: bool = False, load: bool = True, **keywords: Any
) -> "xarray.Dataset | None":
    """Give what `scan` would with these options and the run's others."""
    options = commands.Rescore.of(keywords)
    old, new = FinishedRun.open(run, options.genotypes), RunFolder.at(options.out)
    _check_is_apart(new, old)
    new.check_is_ours_or_empty()
    settings, sizing = _settings(old, options, given(keywords)), Sizing.of(options)
    definitions = None if settings.sets in (None, DATA_FRAME) else definitions_of(settings)
    overwrite = options.overwrite
    with (
        open_executor(options, progress=progress, is_finished=new.is_whole) as executor,
        unless_left_empty(new.path),
    ):
        work = Work.plan(settings, old.cohort, definitions, executor, old.sets)
        identity = settings.identity() | work.identity() | {"the first run": old.fingerprint}
        if not new.holds_whole(identity, overwrite=overwrite):
            reuse = _reuse(work, old)
            with new.claiming(identity, overwrite=overwrite) as state:
                old.folder.check_results()
                for name in names_in(old.state):
                    if name.startswith(NULL_PREFIX):
                        copy_file(old.state / name, state / name)
            Scan.of(state, work, old.models, _inputs(old), reuse).carry_out(new, sizing, executor)
    if options.report:
        report_if_missing(new)
    return results_of(new) if load else None


def _settings(old: FinishedRun, options: commands.Rescore, given: Collection[str]) -> ScanSettings:
    """The run's settings, with the new scoring options."""
    if not old.settings.set_tests:
        raise InputError(f"{old.folder.path} tested no sets, so weights would change nothing")
    check_files(options)
    changes = {
        name: value
        for name, value in vars(options.only(ScoringOptions)).items()
        if name in given or name not in _KEPT_UNLESS_GIVEN
    }
    changes["annotations"] = options.annotations or old.unchanged_files("annotations")
    # Only a file of sets can matter again: it may hold categories and weights.
    if old.settings.sets not in (None, DATA_FRAME):
        changes["sets"] = old.unchanged_files("sets")[0]
    settings = replace(old.settings, **changes)
    if settings.highest_bin > settings.max_maf:
        raise InputError(
            f"--maf-bins {settings.highest_bin:g}: {old.folder.path} holds only variants with a "
            f"MAF below {settings.max_maf:g}. Scan again with that bin"
        )
    return settings


def _check_is_apart(new: RunFolder, old: FinishedRun) -> None:
    for path in (old.folder.path, *map(locate, old.cohort.genotypes.paths)):
        if lies_in(new.path, path):
            raise InputError(f"--out {new.path} is or lies in {path}, which rescore never alters")


def _inputs(old: FinishedRun) -> dict[str, Any]:
    return {
        "rescored_from": str(old.folder.path),
        "first_run_fingerprint": old.fingerprint,
        "genotypes": old.record["genotypes"] | {"stores": list(old.cohort.genotypes.paths)},
        "samples": old.record["samples"],
        "files": {k: v for k, v in old.record["files"].items() if k != "annotations"},
    }


def _reuse(work: Work, old: FinishedRun) -> Reuse:
    signatures = work.signatures.by_weighting
    source = np.full(signatures.shape, -1)
    if all(map(np.array_equal, work.sets.ranges, old.saved.ranges)):
        for number, earlier in enumerate(old.saved.signatures.T):
            source[signatures == earlier[:, None]] = number
    traits, fields = list(old.record["traits"]), result_fields(old.settings.set_tests)
    return Reuse(str(old.folder.path), old.fingerprint, traits, fields, source)

"""`rarescan.pinpoint`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from rarescan.errors import InputError
from rarescan.io.fingerprints import digest
from rarescan.io.phenotypes import Phenotypes
from rarescan.io.runs import RunFolder
from rarescan.io.runs.results import (
    Labelled,
    ResultLayout,
    TraitResults,
    create_results,
    write_results,
)
from rarescan.io.sets import parse_variant_list
from rarescan.io.storage import Place
from rarescan.jobs.execution import Executor, open_executor, take_execution_options
from rarescan.jobs.pinpoint.members import Members, find_members
from rarescan.jobs.pinpoint.models import Fitted, Fitting
from rarescan.jobs.pinpoint.settings import PinpointSettings
from rarescan.jobs.pinpoint.trait import PreparedTrait, prepare
from rarescan.jobs.report import report_if_missing
from rarescan.jobs.scan.cohort import Cohort
from rarescan.jobs.scan.null_models import draw_tie_breaks, with_conditioning
from rarescan.jobs.scan.record import describe_inputs, file_fingerprints, scrubbed, versions
from rarescan.jobs.scan.sources import GenotypeSources
from rarescan.jobs.scan.steps import results_of
from rarescan.scanner.array_types import Floats
from rarescan.scanner.disclosure import FEWEST_FOR_CASE_COUNTS, has_lone_carrier

if TYPE_CHECKING:
    import xarray

_MEASURES = (
    "bayes_factor",
    "pip",
    "neg_log10_p",
)  # the first that a model has ranks variants
_TOP_ROWS = 10


def pinpoint(
    genotypes: Place | Sequence[Place],
    *,
    out: Place,
    overwrite: bool = False,
    report: bool = True,
    progress: bool = False,
    **options: Any,
) -> "xarray.Dataset":
    """Tell the harmful variants of a locus from the neutral ones. Writes the run to `out`.

    `genotypes` are stores, or files to convert. `options` are those of `rarescan pinpoint`, with
    underscores for hyphens; `pheno` and `traits` are required. Whatever the command would tell its
    user, such as that chains have not converged, is a warning here, and is kept in run.json.
    """
    execution = take_execution_options(options)
    settings, run = PinpointSettings.of(options), RunFolder.at(out)
    shared = settings.shared
    run.check_is_ours_or_empty()
    sources = GenotypeSources.of(genotypes, shared.conversion)
    phenotypes = shared.read_phenotypes(sources.sample_ids())
    definitions = shared.read_set_definitions()
    condition = None if shared.condition is None else parse_variant_list(shared.condition)
    identity = settings.identity() | {
        "the command": "pinpoint",
        "the genotypes": sources.fingerprints(),
        "the phenotypes": digest(phenotypes.samples, *(t.values for t in phenotypes.traits)),
    }
    run.holds(identity, overwrite=overwrite)  # refuses another run before any long work

    with (
        open_executor(progress=progress, **execution) as executor,
        sources.opened(run, executor, overwrite=overwrite) as opened,
    ):
        cohort = Cohort(opened, phenotypes.samples, shared.variant_filter)
        members = find_members(settings, cohort, definitions, condition, executor)
        if condition is not None:
            phenotypes = with_conditioning(phenotypes, cohort, condition, executor)
        identity["the covariates"] = digest(phenotypes.covariates)
        identity["the locus"] = digest(members.variants.index, members.set_of, members.set_names)
        identity["the predictors"] = digest(members.predictors)
        if not run.holds_whole(identity, overwrite=overwrite):
            # Fitted first, so that a model that refuses the data leaves an earlier run in place.
            scrub = partial(scrubbed, set(opened.sample_ids))
            named = replace(
                phenotypes, covariate_names=list(map(scrub, phenotypes.covariate_names))
            )
            ids = [opened.sample_ids[sample] for sample in phenotypes.samples.tolist()]
            tie_breaks = draw_tie_breaks(ids, shared.seed)
            fits, failed = _fit_traits(settings, named, members, tie_breaks, executor)
            record = {
                "command": "pinpoint",
                "versions": versions(),
                "settings": settings.as_record(),
                **describe_inputs(run, cohort, phenotypes),
                "files": file_fingerprints(shared),
                **members.record,
                "failed_traits": {name: scrub(why) for name, why in failed.items()},
            }
            with run.claiming(identity, overwrite=overwrite) as state:
                rows = _rows(cohort, members)
            traits = _write(run, rows, fits, shared.fdr, len(ids))
            run.finish(state, record | {"traits": traits})
    if report:
        report_if_missing(run)
    for name, trait in run.read_record()["traits"].items():
        for message in trait["messages"]:
            warnings.warn(f"trait {name!r}: {message}", stacklevel=2)
    return results_of(run)


_Fits = list[tuple[PreparedTrait, Fitted]]


def _fit_traits(
    settings: PinpointSettings,
    phenotypes: Phenotypes,
    members: Members,
    tie_breaks: Floats,
    executor: Executor,
) -> tuple[_Fits, dict[str, str]]:
    fits, failed = [], dict(phenotypes.failed)
    for trait in phenotypes.traits:
        try:
            with threadpool_limits(1 if executor.client else executor.workers):
                prepared = prepare(trait, phenotypes, members, settings, tie_breaks)
                fits.append((prepared, Fitting(prepared, members, settings, executor).run()))
        except InputError as error:
            failed[trait.name] = f"trait {trait.name!r} cannot be fitted: {error}"
    if not fits:
        raise InputError("\n".join(failed.values()))
    return fits, failed


def _rows(cohort: Cohort, members: Members) -> pa.Table:
    variants = members.variants
    labels = cohort.genotypes.labels(variants.index)
    return pa.table(
        {name: labels[name] for name in ("chrom", "pos", "ref", "alt", "id")}
        | {
            "effect_allele": pc.if_else(variants.alt_is_minor, labels["alt"], labels["ref"]),
            "maf": variants.maf,
            "set": pa.array(members.set_names).take(members.set_of),
        }
        | members.descriptions
    )


def _notes(carriers: Floats, cases: Floats, *, converged: bool) -> Labelled:
    """Each variant gets the first that applies."""
    applies = {
        "chains have not converged": np.full(len(carriers), not converged),
        "no carriers": carriers == 0,
        "only cases carry it": cases == carriers,
        "only controls carry it": cases == 0,
    }
    codes = np.select(list(applies.values()), range(1, len(applies) + 1))
    return Labelled(codes.astype(np.int8), ["", *applies])


def _write(
    run: RunFolder, rows: pa.Table, fits: _Fits, level: float, people: int
) -> dict[str, Any]:
    """Write variants.tsv and results.zarr. Returns each trait's part of run.json."""
    results: list[TraitResults] = []
    records = {}
    for trait, fitted in fits:
        locus, q = trait.locus, fitted.columns["q"]
        cases = locus.sum_over_carriers(locus.totals) if locus.binary else np.nan * locus.carriers
        columns = {"carriers": locus.carriers, "cases": cases} | fitted.columns
        results.append(
            columns | {"note": _notes(locus.carriers, cases, converged=fitted.converged)}
        )
        strength = next(columns[name] for name in _MEASURES if name in columns)
        lone = has_lone_carrier(locus.carriers, rows["maf"].to_numpy(), people)
        shown = trait.carried[~lone[trait.carried]]
        best = shown[np.argsort(-strength[shown], kind="stable")][:_TOP_ROWS]
        columns["cases"] = np.where(locus.carriers < FEWEST_FOR_CASE_COUNTS, np.nan, cases)
        top = rows.select(["chrom", "pos", "ref", "alt"]).take(best)
        for name, values in columns.items():
            top = top.append_column(name, pa.array(values[best], mask=~np.isfinite(values[best])))
        records[trait.name] = trait.record | fitted.record
        records[trait.name] |= {"discoveries": int(np.sum(q <= level)), "top": top.to_pylist()}
        records[trait.name]["messages"] = trait.messages
    layout = ResultLayout("variant", rows, {}, prefix="variant_")
    traits = list(records)
    write_results(create_results(run, traits), run.variants_table, layout, traits, results)
    return records

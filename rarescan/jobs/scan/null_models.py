"""Fits each trait's null model once, grouping the traits that can share work on genotypes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rarescan.errors import InputError
from rarescan.io.phenotypes import Phenotypes, Trait
from rarescan.io.runs.state import Analysis
from rarescan.io.sets import SetDefinitions
from rarescan.io.storage import Location
from rarescan.jobs.execution import Executor
from rarescan.jobs.scan.cohort import Cohort
from rarescan.scanner.array_types import Floats
from rarescan.scanner.association.null_model import (
    Design,
    NullModel,
    fit_binary,
    fit_quantitative,
    separating_covariates,
)
from rarescan.scanner.numerics.streams import stream_key
from rarescan.scanner.signals.fit import measured_residuals

MOST_CONDITIONED = 1000

Offsets = Mapping[int, Floats]  # by chromosome number


@dataclass(frozen=True)
class NullModels:
    analyses: tuple[Analysis, ...]
    traits: dict[str, dict[str, Any]]  # the fitted traits, in the order asked for, for run.json
    failed: dict[str, str]


@dataclass(frozen=True)
class TraitGroup:
    number: int
    included: NDArray[np.bool_]
    traits: list[Trait]
    offsets: list[Offsets]  # per trait; empty without --loco


def with_conditioning(
    phenotypes: Phenotypes, cohort: Cohort, condition: SetDefinitions, executor: Executor
) -> Phenotypes:
    """Add the named variants, of any frequency and anywhere in the genotypes, as covariates."""
    if len(condition.names) > MOST_CONDITIONED:
        raise InputError(f"--condition takes at most {MOST_CONDITIONED:,} variants")
    rows, indexes, _ = cohort.match(condition, executor)
    sets = condition.variants["set"].to_numpy()[rows]
    variants = cohort.anywhere().load_each(indexes)
    usable = np.isin(indexes, variants.index)
    for number, name in enumerate(condition.names):
        if number not in sets[usable]:
            fault = (
                "fails a filter or does not vary" if number in sets else "is not in the genotypes"
            )
            raise InputError(f"--condition: {name} {fault}")
    name_of = dict(zip(indexes.tolist(), sets.tolist(), strict=True))
    names = [condition.names[name_of[index]] for index in variants.index.tolist()]
    genotypes = variants.carriers.dense(len(cohort.samples))
    genotypes = np.where(np.isnan(genotypes), np.nanmean(genotypes, axis=0), genotypes)
    return replace(
        phenotypes,
        covariates=np.hstack([phenotypes.covariates, genotypes]),
        covariate_names=[*phenotypes.covariate_names, *names],
    )


def offsets_by_chromosome(
    predictions: Mapping[str, Mapping[str, Floats]], cohort: Cohort, chromosomes: Sequence[int]
) -> dict[str, Offsets]:
    """Each trait's leave-one-chromosome-out predictions for the cohort."""
    offsets: dict[str, Offsets] = {}
    for trait, by_name in predictions.items():
        by_key: dict[str, Floats] = {}
        for name, values in by_name.items():
            if by_key.setdefault(key := cohort.genotypes.key_of(name), values) is not values:
                raise InputError(f"--loco lists chromosome {key} twice for {trait}")
        if "X" in by_key:
            by_key.setdefault("Y", by_key["X"])
        keys = {n: cohort.genotypes.key_of(cohort.genotypes.chromosomes[n]) for n in chromosomes}
        if missing := [key for key in keys.values() if key not in by_key]:
            raise InputError(
                f"--loco has no predictions of {trait} for chromosome {missing[0]}. "
                "Scan the others with --region, or leave that chromosome's genotypes out"
            )
        offsets[trait] = {number: by_key[key][cohort.samples] for number, key in keys.items()}
    return offsets


def draw_tie_breaks(sample_ids: list[str], seed: int) -> Floats:
    """A random number per person, which does not depend on the samples' order."""
    draws = np.empty(len(sample_ids))
    order = pc.sort_indices(pa.array(sample_ids)).to_numpy()
    draws[order] = np.random.default_rng(stream_key(int(seed), "ties") % 2**63).random(len(draws))
    return draws


def fit_null_models(
    state: Location,
    phenotypes: Phenotypes,
    offsets: Mapping[str, Offsets],
    tie_breaks: Floats | None,
    executor: Executor,
) -> NullModels:
    """Without `tie_breaks`, quantitative traits are not transformed."""
    groups = group_traits(phenotypes, offsets)
    task = partial(_fit_group, state, phenotypes.covariates, phenotypes.covariate_names, tie_breaks)
    results = executor.map(task, groups, "Fitting null models")
    fitted = {name: record for result in results for name, record in result.traits.items()}
    failed = phenotypes.failed | {n: why for result in results for n, why in result.failed.items()}
    if not fitted:
        raise InputError("\n".join(failed.values()))
    return NullModels(
        tuple(analysis for result in results for analysis in result.analyses),
        {trait.name: fitted[trait.name] for trait in phenotypes.traits if trait.name in fitted},
        failed,
    )


def group_traits(phenotypes: Phenotypes, offsets: Mapping[str, Offsets]) -> list[TraitGroup]:
    """Quantitative traits of the same people go together."""
    has_covariates = ~np.isnan(phenotypes.covariates).any(axis=1)
    groups: dict[Any, TraitGroup] = {}
    for trait in phenotypes.traits:
        included = has_covariates & ~np.isnan(trait.values)
        for offset in offsets.get(trait.name, {}).values():
            included &= ~np.isnan(offset)
        key = trait.name if trait.binary else np.packbits(included).tobytes()
        group = groups.setdefault(key, TraitGroup(len(groups), included, [], []))
        group.traits.append(trait)
        group.offsets.append(offsets.get(trait.name, {}))
    return list(groups.values())


def _fit_group(
    state: Location,
    covariates: Floats,
    names: list[str],
    tie_breaks: Floats | None,
    group: TraitGroup,
) -> NullModels:
    def explain(trait: Trait, error: InputError) -> str:
        return f"trait {trait.name!r} cannot be tested: {error}"

    try:
        design = Design.of(covariates, names, group.included)
    except InputError as error:
        return NullModels((), {}, {trait.name: explain(trait, error) for trait in group.traits})

    def fit(trait: Trait, offset: Floats | None) -> tuple[Any, Any]:
        if trait.binary:
            return fit_binary(trait.name, trait.values, design, offset=offset)
        return fit_quantitative(
            trait.name,
            trait.values,
            design,
            transform=tie_breaks is not None,
            offset=offset,
            tie_breaks=tie_breaks,
        ), None

    chromosomes = list(group.offsets[0]) or [0]
    records, failed, first_fits = {}, {}, {}
    for trait, offsets in zip(group.traits, group.offsets, strict=True):
        try:
            first_fits[trait.name] = fit(trait, offsets.get(chromosomes[0]))
        except InputError as error:
            failed[trait.name] = explain(trait, error)
        else:
            records[trait.name] = _describe(trait, design, first_fits[trait.name][0])
    if not records:
        return NullModels((), {}, failed)

    analysis = Analysis(group.number, tuple(records), by_chromosome=bool(group.offsets[0]))
    for chrom in chromosomes:
        fits = [
            first_fits[trait.name] if chrom == chromosomes[0] else fit(trait, offsets[chrom])
            for trait, offsets in zip(group.traits, group.offsets, strict=True)
            if trait.name in records
        ]
        measured = (
            None if trait.binary else measured_residuals(trait.values, design, offsets.get(chrom))
            for trait, offsets in zip(group.traits, group.offsets, strict=True)
            if trait.name in records
        )
        models = zip((model for model, _ in fits), measured, strict=True)
        analysis.write(state, chrom, fits[0][1] or design.projection(), models)
    return NullModels((analysis,), records, failed)


def _describe(trait: Trait, design: Design, model: NullModel) -> dict[str, Any]:
    people, missing, risks = int(design.included.sum()), np.isnan(trait.values), model.risks
    record: dict[str, Any] = {
        "type": "binary" if trait.binary else "quantitative",
        "samples": people,
        "missing": int(missing.sum()),
        "without_covariates_or_predictions": int(np.sum(~missing & ~design.included)),
        "reshaped": model.reshaped,
        "covariates": list(design.names[1:]),
        "redundant_covariates": list(design.redundant),
    }
    if risks is not None:
        cases = int(trait.values[design.included].sum())
        record |= {
            "cases": cases,
            "controls": people - cases,
            "case_label": trait.case_label,
            "separating_covariates": separating_covariates(design, risks[design.included]),
        }
    return record

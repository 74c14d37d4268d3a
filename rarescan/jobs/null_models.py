"""Fits each trait's null model once, grouping the traits that can share work on genotypes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarescan.errors import InputError
from rarescan.io.genotypes import Genotypes
from rarescan.io.phenotypes import Phenotypes, Trait
from rarescan.io.phenotypes.loco import Predictions
from rarescan.io.runs.record import ScanTrait
from rarescan.io.runs.state import SavedModels, TraitGroup
from rarescan.jobs.cohort import Cohort
from rarescan.jobs.execution import Executor
from rarescan.scanner.array_types import Floats
from rarescan.scanner.kinship.families import Families
from rarescan.scanner.models.catalogue import MODELS
from rarescan.scanner.models.design import Design
from rarescan.scanner.models.null_model import NullModel
from rarescan.scanner.models.variance_components import (
    Estimate,
    VarianceComponents,
    estimate_components,
)
from rarescan.scanner.variants import CarrierLists

Offsets = Mapping[int, Floats]  # one trait's predictions, by chromosome number


@dataclass
class FittedTraits:
    groups: list[TraitGroup] = field(default_factory=list)
    records: dict[str, ScanTrait] = field(default_factory=dict)  # in the order asked for
    failed: dict[str, str] = field(default_factory=dict)  # why, naming no person or value


class UnfittedGroup(NamedTuple):
    number: int
    included: NDArray[np.bool_]
    traits: list[Trait]
    offsets: list[Offsets]  # per trait; empty without --loco
    components: VarianceComponents


def offsets_of(
    predictions: Mapping[str, Predictions],
    cohort: Cohort,
    needed: Sequence[int],
    optional: Sequence[int] = (),
) -> dict[str, Offsets]:
    """Each trait's predictions for the cohort, on the chromosomes with these numbers.

    An `optional` chromosome is left out unless every trait has predictions for it.
    """
    genotypes = cohort.genotypes
    keys = {n: genotypes.key_of(genotypes.chromosomes[n]) for n in sorted({*needed, *optional})}
    keyed = {trait: _by_key(trait, by_name, genotypes) for trait, by_name in predictions.items()}
    for trait, by_key in keyed.items():
        if missing := [keys[number] for number in needed if keys[number] not in by_key]:
            raise InputError(
                f"--loco has no predictions of {trait} for chromosome {missing[0]}. "
                "Scan the others with --region, or leave that chromosome's genotypes out"
            )
        keys = {number: key for number, key in keys.items() if key in by_key}
    return {
        trait: {number: by_key[key][cohort.samples] for number, key in keys.items()}
        for trait, by_key in keyed.items()
    }


def _by_key(trait: str, by_name: Predictions, genotypes: Genotypes) -> dict[str, Floats]:
    """Key predictions by chromosome, in the genotypes' species. Y falls back on X's."""
    by_key: dict[str, Floats] = {}
    for name, values in by_name.items():
        if by_key.setdefault(key := genotypes.key_of(name), values) is not values:
            raise InputError(f"--loco lists chromosome {key} twice for {trait}")
    if "X" in by_key:
        by_key.setdefault("Y", by_key["X"])
    return by_key


def group_traits(
    phenotypes: Phenotypes, offsets: Mapping[str, Offsets], estimates: Mapping[str, Estimate]
) -> list[UnfittedGroup]:
    """Traits go together if they have the same people, and their models can share a projection."""
    has_covariates = ~np.isnan(phenotypes.covariates).any(axis=1)
    groups: dict[object, UnfittedGroup] = {}
    for trait in phenotypes.traits:
        included, its_offsets = (
            has_covariates & ~np.isnan(trait.values),
            offsets.get(trait.name, {}),
        )
        for offset in its_offsets.values():
            included &= ~np.isnan(offset)
        shares = MODELS[trait.type].shares_projection
        components = estimates.get(trait.name, Estimate()).rounded
        key = trait.type, components, np.packbits(included).tobytes() if shares else trait.name
        group = groups.setdefault(key, UnfittedGroup(len(groups), included, [], [], components))
        group.traits.append(trait)
        group.offsets.append(its_offsets)
    return list(groups.values())


def fit_null_models(
    saved: SavedModels,
    phenotypes: Phenotypes,
    offsets: Mapping[str, Offsets],
    tie_breaks: Floats | None,
    families: Families | None,
    load: CarrierLists | None,
    executor: Executor,
) -> FittedTraits:
    """Fit and save every trait's models. Raises only if no trait can be tested.

    `load` is from `allele_load`.
    """
    try:
        design = Design.of(phenotypes.covariates, phenotypes.covariate_columns)
    except InputError as error:
        raise InputError(f"no trait can be tested: {error}") from None
    saved.write_covariates(design.cohort_basis)
    groups, estimates = group_traits(phenotypes, offsets, {}), {}
    if families is not None:
        traits = [
            (g.included, *each) for g in groups for each in zip(g.traits, g.offsets, strict=True)
        ]
        estimate = partial(_estimate, design, tie_breaks, families)
        estimates = dict(executor.map(estimate, traits, "Estimating heritability"))
        groups = group_traits(phenotypes, offsets, estimates)
    task, whole = partial(_fit_group, saved, design, tie_breaks, families, load), FittedTraits()
    for part in executor.map(task, groups, "Fitting null models"):
        whole.groups += part.groups
        whole.records |= part.records
        whole.failed |= part.failed
    if not whole.records:
        raise InputError("\n".join((phenotypes.failed | whole.failed).values()))
    for name, record in whole.records.items():
        record.heritability = estimates.get(name, Estimate()).heritability
    in_order = (trait.name for trait in phenotypes.traits if trait.name in whole.records)
    whole.records = {name: whole.records[name] for name in in_order}
    return whole


def fit_null_model(
    trait: Trait, design: Design, tie_breaks: Floats | None, offset: Floats | None = None
) -> NullModel:
    model = MODELS[trait.type]
    return model.fit(trait.name, trait.values, design, offset=offset, tie_breaks=tie_breaks)


def estimate_for(
    trait: Trait,
    design: Design,
    tie_breaks: Floats | None,
    families: Families | None,
    offset: Floats | None = None,
) -> Estimate:
    """The trait's variance components. Raises `InputError` if it cannot be fitted."""
    if families is None:
        return Estimate()
    return estimate_components(fit_null_model(trait, design, tie_breaks, offset), design, families)


def _estimate(
    cohort: Design,
    tie_breaks: Floats | None,
    families: Families,
    item: tuple[NDArray[np.bool_], Trait, Offsets],
) -> tuple[str, Estimate]:
    """With --loco, from the first chromosome's model, as the others differ little."""
    included, trait, offsets = item
    offset = next(iter(offsets.values()), None)
    try:
        return trait.name, estimate_for(
            trait, cohort.subset(included), tie_breaks, families, offset
        )
    except InputError:  # which `_fit_group` meets again, and reports
        return trait.name, Estimate()


def _fit_group(
    saved: SavedModels,
    cohort: Design,
    tie_breaks: Floats | None,
    families: Families | None,
    load: CarrierLists | None,
    group: UnfittedGroup,
) -> FittedTraits:
    """Fit and save a group's models. A trait that fails on the first chromosome is left out."""
    result, kind, design = FittedTraits(), group.traits[0].type, None
    chromosomes = list(group.offsets[0]) or [0]

    def fit(trait: Trait, offset: Floats | None) -> NullModel:
        assert design is not None
        return fit_null_model(trait, design, tie_breaks, offset)

    models, fitted = [], []
    for trait, offsets in zip(group.traits, group.offsets, strict=True):
        try:
            design = design or group.components.applied_to(cohort.subset(group.included), families)
            models.append(fit(trait, offsets.get(chromosomes[0])))
        except InputError as error:
            result.failed[trait.name] = f"trait {trait.name!r} cannot be tested: {error}"
        else:
            fitted.append((trait, offsets))
            result.records[trait.name] = describe_trait(trait, design, models[-1], group.included)
            if load is not None and (z := models[-1].z_score(load)) is not None:
                result.records[trait.name].allele_load_z = round(z, 2)
    if fitted:
        saved_as = TraitGroup(group.number, tuple(result.records), kind, bool(group.offsets[0]))
        saved.write(saved_as, chromosomes[0], models)
        for chrom in chromosomes[1:]:
            saved.write(saved_as, chrom, [fit(trait, offsets[chrom]) for trait, offsets in fitted])
        result.groups.append(saved_as)
    return result


def describe_trait(
    trait: Trait, design: Design, model: NullModel, complete: NDArray[np.bool_]
) -> ScanTrait:
    """`complete` flags the people with all of its data, of whom the design may lack duplicates."""
    missing = np.isnan(trait.values)
    its_own: dict[str, Any] = {"reshaped": False} | model.describe(trait.values, design)
    return ScanTrait(
        type=model.type,
        samples=len(design.basis),
        missing=int(missing.sum()),
        without_covariates_or_predictions=int(np.sum(~missing & ~complete)),
        duplicates=int(np.sum(complete & ~design.included)),
        covariates=list(dict.fromkeys(design.names[1:])),
        redundant_covariates=list(dict.fromkeys(design.redundant)),
        case_label=trait.case_label,
        families=[],
        top=[],
        **its_own,
    )

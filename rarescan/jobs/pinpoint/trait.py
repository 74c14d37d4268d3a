"""One trait's people, covariates and predictors, made ready for any of the models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarescan.errors import InputError
from rarescan.io.phenotypes import Phenotypes, Trait
from rarescan.jobs.pinpoint.members import Members
from rarescan.jobs.pinpoint.settings import PinpointSettings
from rarescan.scanner.array_types import Floats
from rarescan.scanner.association.missing_calls import Baseline
from rarescan.scanner.association.null_model import (
    Design,
    fit_binary,
    fit_quantitative,
    separating_covariates,
)
from rarescan.scanner.pinpoint.called import called_genotypes
from rarescan.scanner.pinpoint.locus import Locus
from rarescan.scanner.priors import Predictors

_CERTAIN = 1e-9  # a fitted risk this close to 0 or 1
_OUTLYING = 6  # standard deviations, which 1 in 500 million normal values exceeds


@dataclass(frozen=True)
class PreparedTrait:
    name: str
    locus: Locus
    unit: float  # of a quantitative trait's effects
    predictors: Predictors
    design: Floats  # of the prior: variants by an intercept and the predictors' columns
    record: dict[str, Any]
    messages: list[str]  # what the user must know; the models add to it

    @property
    def carried(self) -> NDArray[np.int64]:
        return np.flatnonzero(self.locus.carriers)


def prepare(
    trait: Trait,
    phenotypes: Phenotypes,
    members: Members,
    settings: PinpointSettings,
    tie_breaks: Floats,
) -> PreparedTrait:
    covariates, names = phenotypes.covariates, phenotypes.covariate_names
    messages = list(members.messages)
    design = Design.of(
        covariates, names, ~np.isnan(covariates).any(axis=1) & ~np.isnan(trait.values)
    )
    if lacking := np.sum(~np.isnan(trait.values) & ~design.included):
        messages.append(f"{lacking:,} people lack a covariate, so they were left out")
    if design.redundant:
        messages.append(f"redundant covariates were left out: {', '.join(design.redundant)}")
    values, unit, counts = trait.values, 1.0, dict[str, Any]()
    if trait.binary:
        fitted = fit_binary(trait.name, values, design)[0]
        risks = values - fitted.residuals
        certain = design.included & (np.minimum(risks, 1 - risks) < _CERTAIN)
        if certain.any():
            separating = separating_covariates(design, risks[design.included]) or ["covariates"]
            messages.append(
                f"separation: {', '.join(separating)} predicts the status of {certain.sum():,} "
                "people perfectly, so they were left out"
            )
            design = Design.of(covariates, names, design.included & ~certain)
        cases = int(values[design.included].sum())
        counts = {"cases": cases, "controls": len(design.basis) - cases}
        counts["case_label"] = trait.case_label
    else:
        transform = settings.shared.transform == "inverse-normal"
        fitted = fit_quantitative(
            trait.name, values, design, transform=transform, tie_breaks=tie_breaks
        )
        values, unit = fitted.residuals, fitted.unit
        if not transform and (furthest := np.abs(values[design.included]).max()) > _OUTLYING:
            messages.append(
                f"a value lies {furthest:.0f} standard deviations out. The models take residuals "
                "to be normal, so one outlier can make a discovery. Try without --transform none"
            )

    baseline, variants = Baseline(design.included, fitted.residuals, fitted.risks), members.variants
    genotypes, shifts, one_sided = called_genotypes(variants.carriers, variants.maf, baseline)
    if one_sided.any():
        messages.append(
            f"{one_sided.sum():,} variants were called in cases alone or in controls alone, so "
            "their carriers say nothing and were not counted"
        )
    # With one carrier, every figure of the locus would be that person's value.
    if (n_carriers := len(np.unique(genotypes.indices))) < 2:
        raise InputError(
            f"{'only one person' if n_carriers else 'nobody'} who has the trait and every "
            "covariate carries a variant of the locus"
        )
    locus = Locus.of(
        genotypes, design.basis, values[design.included], binary=trait.binary, shifts=shifts
    )
    predictors = _predictors(members.predictors[locus.carriers > 0], settings.prior, messages)
    record = {
        "type": "binary" if trait.binary else "quantitative",
        "samples": len(design.basis),
        "missing": int(np.isnan(trait.values).sum()),
        "covariates": list(design.names[1:]),
        **counts,
        "without_carriers": int(np.sum(locus.carriers == 0)),
    }
    columns = predictors.design(members.predictors)
    return PreparedTrait(trait.name, locus, unit, predictors, columns, record, messages)


def _predictors(values: Floats, names: Sequence[str], messages: list[str]) -> Predictors:
    """Without the columns that say nothing new about the carried variants.

    Scores are often missing together, and then one flag for having a value serves them all.
    """
    predictors = Predictors.of(values, names)
    design, used = predictors.design(values), [0]
    for column in range(1, design.shape[1]):
        if np.linalg.matrix_rank(design[:, [*used, column]]) > len(used):
            used.append(column)
    varies = predictors.scales > 0
    kept = np.append(varies, predictors.flagged)
    kept[kept] = np.isin(np.arange(1, design.shape[1]), used)
    scored, flagged = kept.reshape(2, -1)
    for number, name in enumerate(names):
        if varies[number] and not scored[number]:
            messages.append(f"predictor {name} adds nothing to those before it, so it was left out")
        elif not varies[number]:
            fate = "only having a value counts" if flagged[number] else "it was left out"
            messages.append(
                f"predictor {name} is constant or missing for all carried variants, so {fate}"
            )
    return replace(predictors, scales=predictors.scales * scored, flagged=flagged)

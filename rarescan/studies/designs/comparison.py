"""Applies the three models to one simulated locus, and scores them against the truth."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from rarescan.errors import InputError
from rarescan.scanner.array_types import Floats
from rarescan.scanner.fdr import estimate_fdr
from rarescan.scanner.fdr.fit import CannotFit
from rarescan.scanner.pinpoint.chains import Diagnostics
from rarescan.scanner.pinpoint.hierarchical import fit_hierarchical, local_fdr
from rarescan.scanner.pinpoint.ibmu import BAYES_FACTOR_THRESHOLD, fit_ibmu
from rarescan.scanner.pinpoint.two_group import fit_two_group
from rarescan.scanner.priors import Predictors
from rarescan.studies.designs.wecare import REGIONS, Replicate

_CHAINS = 2


class Outcome(NamedTuple):
    strength: Floats  # ranks the variants, the most suspect highest
    discoveries: dict[str, NDArray[np.bool_] | None]  # by method; None if it could not be fitted
    diagnostics: Diagnostics | None = None

    def scores(self, harmful: NDArray[np.bool_]) -> Iterator[dict[str, str | float]]:
        """Each method's power and false discovery proportion. A failure discovers nothing."""
        for method, found in self.discoveries.items():
            true, false = (0, 0) if found is None else (found[harmful].sum(), found[~harmful].sum())
            yield {
                "method": method,
                "power": true / harmful.sum() if harmful.any() else np.nan,
                "fdp": false / max(true + false, 1),
                "failed": float(found is None),
            }

    def curves(self, harmful: NDArray[np.bool_]) -> Floats:
        """The FDP, sensitivity and false positive rate of the top 1, 2, ... variants."""
        ranks = np.arange(1, len(harmful) + 1)
        true = np.cumsum(harmful[np.argsort(-self.strength, kind="stable")])
        totals = [ranks, np.full_like(true, harmful.sum()), np.full_like(true, np.sum(~harmful))]
        return np.array([ranks - true, true, ranks - true]) / np.maximum(totals, 1)


def by_hierarchical(replicate: Replicate, *, level: float, tau_scale: float) -> Outcome:
    found: dict[str, NDArray[np.bool_] | None] = dict.fromkeys(["unadjusted", "BH", "local FDR"])
    z = np.zeros(len(replicate.harmful))
    with suppress(InputError, CannotFit):
        z = fit_hierarchical(replicate.locus, replicate.predictors, tau_scale=tau_scale).z
        p = 2 * ndtr(-np.abs(z))
        found["unadjusted"], found["BH"] = p <= level, estimate_fdr(p).q <= level
        found["local FDR"] = local_fdr(z) <= level
    return Outcome(z, found)


def by_two_group(replicate: Replicate, *, level: float, key: int, iterations: int) -> Outcome:
    values = replicate.predictors
    design = Predictors.of(values, [""] * values.shape[1]).design(values)
    fit = fit_two_group(replicate.locus, design, key=key, iterations=iterations, chains=_CHAINS)
    return Outcome(fit.posterior.log_odds, {"two-group": fit.q <= level}, fit.posterior.diagnostics)


def by_ibmu(replicate: Replicate, *, key: int, iterations: int) -> Outcome:
    locus, predictors = replicate.locus, replicate.predictors
    fit = fit_ibmu(locus, predictors, REGIONS, key=key, iterations=iterations, chains=_CHAINS)
    threshold = np.log10(BAYES_FACTOR_THRESHOLD)
    return Outcome(
        fit.log10_baseline_factors,
        {
            "iBMU": fit.log10_bayes_factors >= threshold,
            "iBMU, baseline odds": fit.log10_baseline_factors >= threshold,
        },
        fit.posterior.diagnostics,
    )

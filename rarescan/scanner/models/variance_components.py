"""How alike relatives are in one trait, by restricted maximum likelihood (REML)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.kinship.families import Correlation, Families
from rarescan.scanner.models.design import Design
from rarescan.scanner.models.null_model import NullModel

MOST_SHARED = 0.99  # of the variance, by h and t together

_PRECISION = 1e-5
_IMPOSSIBLE = 1e30  # a deviance
_UNLIKE = 0.02  # one less the correlation: identical people more alike are one, measured once
_FEWEST_TO_TELL = 6  # of their summed squared residuals, which a few pairs or one of cases reach
_FEWEST_SQUARES = 32  # of K off its diagonal, as in 64 pairs of siblings. h's error is then 0.25
_COARSEST_STEP = 0.1
_STEP_TIMES_SQUARES = 0.02  # so that rounding moves a typical score's variance by at most 1%


class VarianceComponents(NamedTuple):
    """The shares h and t of a trait's variance. See kinship/families.py for the model."""

    heritability: float = 0.0
    twin_share: float = 0.0
    drops_duplicates: bool = False  # all but the first of each identical group are left out
    is_normal: bool = True  # as in `Correlation`

    def applied_to(self, design: Design, families: Families | None) -> Design:
        """The design that the trait's null model is fitted with."""
        if families is None:
            return design
        if self.drops_duplicates:
            kept, people = design.included.copy(), families.people
            kept[people[families.later_twins(kept[people])]] = False
            design = design.subset(kept)
        if not self.heritability and not self.twin_share:
            return design
        correlation = Correlation(families, self.heritability, self.twin_share, self.is_normal)
        return replace(design, correlation=correlation)


class Estimate(NamedTuple):
    heritability: float | None = None  # None if the trait's people include too few relatives to say
    rounded: VarianceComponents = VarianceComponents()  # so that like traits share their work


def estimate_components(model: NullModel, design: Design, families: Families) -> Estimate:
    """REML for the standardised residuals of a model that takes people to be independent.

    h is estimated with one person of each identical group, and then t given h. Otherwise a few
    duplicates, whose correlation is 1, would pull h to its bound.
    """
    design, residuals = design.subset(model.included), model.standardised_residuals
    likelihood = _Restricted.of(residuals, design, families)
    everyone = design.included[families.people]
    distinct = everyone & ~families.later_twins(everyone)
    heritability, h = None, 0.0
    if squares := families.summed_squares(distinct):
        heritability = _best(lambda h: likelihood.deviance(distinct, h, 0.0), 0, MOST_SHARED)
        step = min(_STEP_TIMES_SQUARES * len(design.basis) / squares, _COARSEST_STEP)
        h = min(round(heritability / step) * step, MOST_SHARED)
    heritability = heritability if squares >= _FEWEST_SQUARES else None
    components = VarianceComponents(h, is_normal=model.is_normal)
    if np.array_equal(distinct, everyone):
        return Estimate(heritability, components if h else VarianceComponents())
    if _are_duplicates(residuals[families.people][everyone], families.matrix.twin_of[everyone]):
        return Estimate(heritability, components._replace(drops_duplicates=True))
    # A shared household raises h, so twins may be less alike than it says.
    t = _best(lambda t: likelihood.deviance(everyone, h, t), -h / 2, MOST_SHARED - h)
    return Estimate(heritability, components._replace(twin_share=t))


def _are_duplicates(residuals: Floats, group_of: Indexes) -> bool:
    """Whether identical people have the same residuals, and not merely as controls do."""
    sizes = np.bincount(group_of)[group_of]
    means = np.bincount(group_of, residuals)[group_of] / sizes
    total = np.sum(residuals[sizes > 1] ** 2)
    return bool(total > _FEWEST_TO_TELL and 2 * np.sum((residuals - means) ** 2) < _UNLIKE * total)


@dataclass(frozen=True)
class _Restricted:
    """The columns [X y] of the families' people, and their cross products among the others."""

    families: Families
    columns: Floats
    others: Floats
    n_others: int

    @classmethod
    def of(cls, residuals: Floats, design: Design, families: Families) -> "_Restricted":
        columns = np.column_stack([design.spread(design.basis), residuals])
        own, n_own = columns[families.people], design.included[families.people].sum()
        return cls(families, own, columns.T @ columns - own.T @ own, len(design.basis) - n_own)

    def deviance(self, included: NDArray[np.bool_], h: float, t: float) -> float:
        """log|R| + log|X'R^-1 X| + (n - p) log y'Py, with the total variance profiled out."""
        try:
            factor = self.families.inverse_factor(included, h, t)
        except np.linalg.LinAlgError:  # which a negative t can cause
            return _IMPOSSIBLE
        white = factor @ self.columns
        products = self.others + white.T @ white
        # The ridge is for a covariate that only people who are left out have.
        products += 1e-10 * np.eye(len(products))
        *of_covariates, of_trait = np.diag(np.linalg.cholesky(products))
        degrees = self.n_others + included.sum() - len(of_covariates)
        logs = np.log(of_covariates).sum() - np.log(factor.diagonal()[included]).sum()
        return float(2 * (logs + degrees * np.log(of_trait)))


def _best(deviance: Callable[[float], float], lowest: float, highest: float) -> float:
    from scipy.optimize import minimize_scalar  # slow to import, and only for relatives

    if highest - lowest < _PRECISION:
        return 0.0
    found = minimize_scalar(deviance, bounds=(lowest, highest), options={"xatol": _PRECISION})
    return float(found.x) if abs(found.x) > 10 * _PRECISION and found.fun < _IMPOSSIBLE else 0.0

"""Capanu and Begg's hierarchical model: effects b = Z pi + delta, with delta ~ N(0, tau^2).

Pseudo-likelihood replaces the first stage by a weighted linear one around the current fit. With
F the covariates beside the genotype-weighted predictors X Z, that is a linear mixed model. In the
eigenvectors of X'WX its restricted likelihood is a sum of scalars for any tau, so the posterior
of tau is a quadrature. Its mean of tau^2 gives the next fit, until nothing moves.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr

from rarescan.errors import InputError
from rarescan.options.pinpoint import DEFAULT_TAU_SCALE
from rarescan.scanner.array_types import Floats
from rarescan.scanner.fdr.empirical_null import empirical_null
from rarescan.scanner.models.responses import Response
from rarescan.scanner.pinpoint.locus import Locus

MOST_LINKED = 5000  # variants joined by shared carriers, whose matrix is dense

_MOST_STEPS = 300
_TOLERANCE = 1e-6
_CERTAIN_LOGIT = 25
_TAUS = np.geomspace(1e-3, 6, 80)  # in units of the prior's scale
_REDUNDANT = 1e-7


class Separation(InputError):
    """The second stage has no finite estimate."""


@dataclass(frozen=True)
class HierarchicalFit:
    effects: Floats  # per variant
    errors: Floats
    coefficients: Floats  # pi: the intercept, then the predictors
    coefficient_errors: Floats
    tau_squared: float

    @property
    def z(self) -> Floats:
        return self.effects / self.errors


class _Rotated(NamedTuple):
    """The linear model's cross-products, with the variants' in the eigenvectors of X'WX."""

    eigenvalues: Floats
    variants: Floats  # X'W [F, working values]
    fixed: Floats  # [F, working values]' W [F, working values]

    def absorbed(self, ratios: Floats) -> tuple[Floats, Floats]:
        """For each tau^2 / sigma^2: the variances of delta given pi, and `fixed` less delta."""
        variances = 1 / (self.eigenvalues + 1 / ratios[:, None])
        return variances, self.fixed - (self.variants.T * variances[:, None, :]) @ self.variants


def fit_hierarchical(
    locus: Locus,
    predictors: Floats,
    *,
    tau_scale: float = DEFAULT_TAU_SCALE,
    tau_squared: float | None = None,
) -> HierarchicalFit:
    """`predictors` is variants by predictors. tau is half-normal unless `tau_squared` fixes it.

    Both are relative to the dispersion, where the response has one to estimate.
    """
    genotypes, n_covariates = locus.genotypes, locus.covariates.shape[1]
    second_stage = np.column_stack([np.ones(locus.n_variants), predictors])
    fixed = np.hstack([locus.covariates, genotypes @ second_stage])
    _check_is_identified(locus, fixed)
    response, groups = locus.response, _linked_groups(locus)
    degrees = locus.people.sum() - fixed.shape[1]
    linear = locus.covariates @ locus.fit_covariates(np.zeros(len(fixed)))[0]
    for _ in range(_MOST_STEPS):
        residuals, weights = response.derivatives(linear)
        columns = np.column_stack([fixed, linear + residuals / weights])
        weighted = weights[:, None] * columns
        eigenvalues, vectors = _eigen(locus, weights, groups)
        model = _Rotated(
            eigenvalues, _rotate(vectors, genotypes.T @ weighted), columns.T @ weighted
        )
        model.fixed[-1, -1] = response.working_squares(model.fixed[-1, -1])
        ratio = tau_squared
        if ratio is None:
            ratio = _posterior_mean(response, model, degrees, tau_scale)
        (variances,), (products,) = model.absorbed(np.array([ratio]))
        covariance = np.linalg.inv(products[:-1, :-1])
        estimates = covariance @ products[:-1, -1]
        shrunk = _rotate(vectors, variances[:, None] * model.variants, back=True)
        deltas = shrunk[:, -1] - shrunk[:, :-1] @ estimates
        change = fixed @ estimates + genotypes @ deltas - linear
        reach = np.abs(change).max()
        if reach < _TOLERANCE or response.is_quadratic:
            break
        linear = linear + change * (response.step_share(reach) if reach > 1 else 1)
        if reach > 0.5 and np.abs(linear).max() > _CERTAIN_LOGIT:
            raise Separation(
                "separation: the carriers of the locus, or of a class that the predictors define, "
                "are all cases or all controls, so the hierarchical model has no finite estimate. "
                "Use --model two-group, or fewer predictors"
            )
    else:
        raise InputError(f"the hierarchical model did not converge in {_MOST_STEPS} steps")

    scale = response.dispersion(products[-1, -1] - products[-1, :-1] @ estimates, degrees)
    loadings = np.pad(second_stage, ((0, 0), (n_covariates, 0))) - shrunk[:, :-1]
    own = _rotate([(rows, basis**2) for rows, basis in vectors], variances, back=True)
    return HierarchicalFit(
        second_stage @ estimates[n_covariates:] + deltas,
        np.sqrt(scale * (own + np.sum(loadings @ covariance * loadings, axis=1))),
        estimates[n_covariates:],
        np.sqrt(scale * np.diag(covariance)[n_covariates:]),
        float(ratio * scale),
    )


def local_fdr(z: Floats) -> Floats:
    """Efron's local FDR of each z-value, however few they are. Raises `CannotFit`."""
    order, local = np.argsort(-np.abs(z)), np.empty(len(z))
    local[order] = empirical_null(2 * ndtr(-np.abs(z[order])), z[order]).local
    return local


def _posterior_mean(response: Response, model: _Rotated, degrees: float, tau_scale: float) -> float:
    """Of tau^2 / sigma^2, by quadrature of the restricted likelihood over log tau."""
    ratios = (tau_scale * _TAUS) ** 2
    variances, products = model.absorbed(ratios)
    information = products[:, :-1, :-1]
    estimates = np.linalg.solve(information, products[:, :-1, -1:])[..., 0]
    residual_squares = products[:, -1, -1] - np.sum(estimates * products[:, :-1, -1], axis=1)
    deviance = response.deviance(residual_squares, degrees) + np.linalg.slogdet(information)[1]
    deviance += np.log(ratios[:, None] / variances).sum(axis=1)
    log_mass = np.log(_TAUS) - (deviance + _TAUS**2) / 2
    return float(np.average(ratios, weights=np.exp(log_mass - log_mass.max())))


def _check_is_identified(locus: Locus, fixed: Floats) -> None:
    added = np.abs(np.diag(np.linalg.qr(fixed, mode="r")))
    if (
        len(added) < fixed.shape[1]
        or np.any(added <= _REDUNDANT * np.linalg.norm(fixed, axis=0))
        or locus.people.sum() <= fixed.shape[1]
    ):
        raise InputError(
            "the carried variants are too few or too alike to tell the predictors' effects from "
            "each other and from the covariates. Use --model two-group, or fewer predictors"
        )


def _linked_groups(locus: Locus) -> list[NDArray[np.int64]]:
    """The groups of two or more variants that shared carriers join."""
    if np.bincount(locus.genotypes.indices).max() == 1:
        return []
    labels = connected_components(locus.gram(locus.people), directed=False)[1]
    sizes = np.bincount(labels)
    if sizes.max() > MOST_LINKED:
        raise InputError(
            f"shared carriers link {sizes.max():,} variants, and the hierarchical model takes "
            f"{MOST_LINKED:,}. Lower --max-maf, choose a smaller locus or use --model two-group"
        )
    return [np.flatnonzero(labels == label) for label in np.flatnonzero(sizes > 1)]


_Vectors = list[tuple[NDArray[np.int64], Floats]]  # each linked group and its eigenvectors


def _eigen(
    locus: Locus, weights: Floats, groups: list[NDArray[np.int64]]
) -> tuple[Floats, _Vectors]:
    """Of X'WX, which is diagonal outside the linked groups."""
    genotypes = locus.genotypes
    entries = genotypes.data**2, genotypes.indices, genotypes.indptr
    squares = sparse.csr_array(entries, genotypes.shape[::-1])
    eigenvalues, vectors = squares @ weights, []
    if groups:
        gram = locus.gram(weights)
        for rows in groups:
            values, basis = np.linalg.eigh(gram[rows][:, rows].toarray())
            eigenvalues[rows] = np.maximum(values, 0)
            vectors.append((rows, basis))
    return eigenvalues, vectors


def _rotate(vectors: _Vectors, values: Floats, *, back: bool = False) -> Floats:
    values = values.copy()
    for rows, basis in vectors:
        values[rows] = (basis if back else basis.T) @ values[rows]
    return values

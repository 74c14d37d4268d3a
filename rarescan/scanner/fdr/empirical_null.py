"""Efron's (2004, 2007) local FDR: a normal null fitted to the centre of the z-values."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri

from rarescan.scanner.array_types import Floats
from rarescan.scanner.fdr.fit import CannotFit, StratumFit, safe_floor, tail_fdr

_BINS = 119
_SPLINE_KNOTS = 8
_REACH = 10  # null standard deviations; anything further out would squeeze the histogram's centre
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(40)
_NOT_NORMAL = "the centre of the z-values is not bell-shaped"


class Null(NamedTuple):
    mean: float
    sd: float
    share: float  # may come out above 1


def empirical_null(p: Floats, signed_z: Floats | None) -> StratumFit:
    """`p` is ascending. Signed z-values can give discoveries in both tails, p-values in one."""
    z = -ndtri(p) if signed_z is None else signed_z
    # A spike at p = 1 has no place under a normal curve.
    informative = z[p < 1]
    null = fit_null(informative)
    centres, local_at_centres = _local_fdr(informative, null)
    local = np.interp(z, centres, local_at_centres)
    far = np.abs(z - null.mean) > _REACH * null.sd
    local[far] = 0
    local[p == 1] = 1
    if signed_z is None:
        local[z < null.mean] = 1
    null_share = 1 - (1 - min(null.share, 1)) * len(informative) / len(p)
    note = f"the null has mean {null.mean:.3f} and standard deviation {null.sd:.3f}"
    # Conservative tests narrow the fitted null, and then ordinary null p-values look like signals.
    return StratumFit(np.maximum(tail_fdr(local), safe_floor(p)), null_share, local, note)


def fit_null(z: Floats) -> Null:
    """Maximum likelihood within a central interval, which is set by a first such fit."""
    # Efron's rule for the interval's half-width, in standard deviations.
    reach = 4.3 * np.exp(-0.26 * np.log10(len(z))) if len(z) <= 500_000 else 1
    lower, median, upper = np.quantile(z, [0.25, 0.5, 0.75])
    first = _truncated_normal(z, median, reach * (upper - lower) / (2 * ndtri(0.75)))
    return _truncated_normal(z, first.mean, reach * first.sd)


def _truncated_normal(z: Floats, centre: float, half_width: float) -> Null:
    if not 0 < half_width < np.inf:
        raise CannotFit(_NOT_NORMAL)
    inside = (z[np.abs(z - centre) <= half_width] - centre) / half_width
    if len(inside) < 2:
        raise CannotFit(_NOT_NORMAL)
    moments = np.array([inside.mean(), inside @ inside / len(inside)])
    powers = np.stack([_NODES, _NODES**2])

    def loss(natural: Floats) -> tuple[float, Floats]:
        """Convex in the natural parameters of the density exp(a x + b x^2) on (-1, 1)."""
        mass = _NODE_WEIGHTS * np.exp(natural @ powers)
        return np.log(mass.sum()) - natural @ moments, powers @ mass / mass.sum() - moments

    linear, quadratic = minimize(loss, [0, -1], jac=True, bounds=[(-50, 50)] * 2, tol=1e-14).x
    if not (quadratic < 0 and abs(linear) < -2 * quadratic):  # no peak within the interval
        raise CannotFit(_NOT_NORMAL)
    sd = (-2 * quadratic) ** -0.5
    mean = linear * sd**2
    covered = ndtr((1 - mean) / sd) - ndtr((-1 - mean) / sd)
    return Null(centre + half_width * mean, half_width * sd, len(inside) / len(z) / covered)


def _local_fdr(z: Floats, null: Null) -> tuple[Floats, Floats]:
    """The histogram's bin centres, and the local FDR at each."""
    near = z[np.abs(z - null.mean) <= _REACH * null.sd]
    # Negated, so that a value on an edge counts in the bin below it.
    counts, edges = np.histogram(-near, _BINS)
    counts, centres = counts[::-1], -(edges[:-1] + edges[1:])[::-1] / 2
    distance = (centres - null.mean) / null.sd
    bell = np.exp(-(distance**2) / 2)
    expected_null = null.share * len(z) * bell / bell.sum()
    local = np.minimum(expected_null / _smooth_counts(counts.astype(np.float64)), 1)
    certain = np.flatnonzero(local == 1)
    peak = np.searchsorted(distance, 0)
    local[certain.min(initial=peak) : certain.max(initial=peak - 1) + 1] = 1
    local[np.abs(distance) <= 1] = 1
    return centres, local


def _smooth_counts(counts: Floats) -> Floats:
    """Poisson regression on a natural cubic spline, by reweighted least squares."""
    knots = np.linspace(0, 1, _SPLINE_KNOTS)
    basis = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(np.linspace(0, 1, _BINS))
    fitted = counts + 0.1
    for _ in range(100):
        root = np.sqrt(fitted)
        working = np.log(fitted) + counts / fitted - 1
        log_fitted = basis @ np.linalg.lstsq(basis * root[:, None], working * root)[0]
        previous, fitted = fitted, np.exp(np.clip(log_fitted, -36, 36))
        if np.allclose(fitted, previous, rtol=1e-7, atol=1e-10):
            return fitted
    raise CannotFit("no smooth density fits the z-values")

"""Pounds and Morris's (2003) beta-uniform mixture, with density 1 - w + w a p^(a - 1)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from rarescan.scanner.array_types import Floats
from rarescan.scanner.fdr.fit import SMALLEST_P, StratumFit

_BINS = 1024
# The likelihood can have two peaks: a few very small p-values, and many slightly small ones.
_SHAPE_GRID = np.concatenate([np.geomspace(1e-3, 0.2, 12), np.linspace(0.3, 1, 8)])


class BetaUniform(NamedTuple):
    weight: float  # w, of the beta part
    shape: float  # a, between 0 and 1


def beta_uniform(p: Floats) -> StratumFit:
    neg_log_p = -np.log(np.maximum(p, SMALLEST_P))
    weight, shape = fit_beta_uniform(neg_log_p)
    null_share = 1 - weight + weight * shape  # the density at 1, an upper bound
    excess = weight * np.exp((1 - shape) * neg_log_p)
    q = null_share / (1 - weight + excess)
    return StratumFit(q, null_share, np.minimum(null_share / (1 - weight + shape * excess), 1))


def fit_beta_uniform(neg_log_p: Floats) -> BetaUniform:
    """Maximum likelihood from -log p, pooled into bins so narrow that the fit does not notice."""
    bins = (np.log1p(neg_log_p) * (_BINS / np.log1p(-np.log(SMALLEST_P)))).astype(np.intp)
    counts = np.bincount(bins)
    means = np.bincount(bins, neg_log_p)[counts > 0] / counts[counts > 0]
    counts = counts[counts > 0].astype(np.float64)

    def best_weight(shape: float) -> tuple[float, float]:
        """The weight at this shape, where the likelihood is concave, and its negative log."""
        gain = shape * np.exp((1 - shape) * means) - 1

        def slope(weight: float) -> float:
            return float(counts @ (gain / (1 + weight * gain)))

        lowest = 1e-6 / len(neg_log_p)
        if slope(lowest) <= 0:
            return 0.0, 0.0
        weight = 1.0 if slope(1) >= 0 else np.exp(brentq(lambda x: slope(np.exp(x)), -40, 0))
        return float(weight), -float(counts @ np.log1p(weight * gain))

    best = int(np.argmin([best_weight(shape)[1] for shape in _SHAPE_GRID]))
    around = _SHAPE_GRID[max(best - 1, 0) : best + 2]
    shape = minimize_scalar(
        lambda x: best_weight(x)[1], bounds=(around[0], around[-1]), options={"xatol": 1e-7}
    ).x
    return BetaUniform(best_weight(shape)[0], float(shape))

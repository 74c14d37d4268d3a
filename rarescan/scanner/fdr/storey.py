"""Storey and Tibshirani's (2003) q-values: BH, scaled by a smoothed estimate of the null share."""

from functools import cache

import numpy as np
from scipy.optimize import brentq

from rarescan.scanner.array_types import Floats
from rarescan.scanner.fdr.fit import CannotFit, StratumFit, benjamini_hochberg, share_at_least

_BOUNDS = np.minimum(0.05 + 0.05 * np.arange(19), 0.95)
_DEGREES_OF_FREEDOM = 3


def storey(p: Floats) -> StratumFit:
    """`p` is ascending."""
    shares = share_at_least(p, _BOUNDS) / (1 - _BOUNDS)
    null_share = min(1.0, float(_spline_at_last_bound() @ shares))
    if null_share <= 0:
        raise CannotFit("there are too few large p-values to estimate the null share")
    return StratumFit(null_share * benjamini_hochberg(p), null_share)


@cache
def _spline_at_last_bound() -> Floats:
    """A smoothing spline is linear in its data: these are the weights of its last fitted value."""
    size = len(_BOUNDS)
    differences = np.diff(np.eye(size), 2, axis=0)
    overlaps = (4 * np.eye(size - 2) + np.eye(size - 2, k=1) + np.eye(size - 2, k=-1)) / 6
    roughness, shapes = np.linalg.eigh(differences.T @ np.linalg.solve(overlaps, differences))
    penalty = brentq(lambda x: np.sum(1 / (1 + x * roughness)) - _DEGREES_OF_FREEDOM, 0, 1e6)
    return shapes @ (shapes[-1] / (1 + penalty * roughness))

"""Strimmer's (2008) tail and local FDR, from a decreasing density that respects the null share."""

import numpy as np
from scipy.optimize import isotonic_regression

from rarescan.scanner.array_types import Floats
from rarescan.scanner.fdr.fit import SMALLEST_P, CannotFit, StratumFit, share_at_least

_GUESS_BOUNDS = np.arange(19, dtype=np.float64) * 0.05
_SHRINK = 0.9


def grenander(p: Floats) -> StratumFit:
    """`p` is ascending."""
    null_share = _null_share(p)
    if null_share == 0:
        raise CannotFit("there are too few large p-values to estimate the null share")
    p = np.maximum(p, SMALLEST_P)
    knots, cdf = _concave_distribution(p, null_share)
    q = np.minimum(null_share * p / np.interp(p, knots, cdf), 1)
    densities = np.diff(cdf) / np.diff(knots)
    segment_sizes = np.diff(np.searchsorted(p, knots[:-1]), append=len(p))
    local = np.repeat(null_share / np.maximum(densities, null_share), segment_sizes)
    note = "the null share is 1, so this method can find nothing" if null_share == 1 else ""
    return StratumFit(q, null_share, local, note)


def _null_share(p: Floats) -> float:
    """Estimate it from the p-values above a cutoff, which rises while they get more purely null."""
    guess = np.quantile(np.minimum(share_at_least(p, _GUESS_BOUNDS) / (1 - _GUESS_BOUNDS), 1), 0.1)
    gaps = 1 - p[::-1]

    def non_null_share(width: float) -> float:
        inside = np.searchsorted(gaps, width) / len(p)
        return max(0, (inside - guess * width) / inside) if inside else 0

    width = float(np.interp(min(guess, 0.99) * (len(p) - 1), np.arange(len(p)), gaps))
    while non_null_share(_SHRINK * width) < non_null_share(width):
        width *= _SHRINK
    cutoff = 1 - width
    if cutoff == 1:
        return 1.0
    return min(1.0, float(share_at_least(p, np.array([cutoff]))[0]) / (1 - cutoff))


def _concave_distribution(p: Floats, null_share: float) -> tuple[Floats, Floats]:
    """The corners of the least concave curve above the empirical distribution function.

    The function is first moved into the band that a mixture with this null share can reach.
    """
    inner = np.flatnonzero(np.diff(p, append=1) > 0)  # the last of each tie below 1
    x = np.concatenate([[0], p[inner], [1]])
    ceiling = 1 - null_share * (1 - x)
    y = np.concatenate([[0], (inner + 1) / len(p), [1]])
    y = np.maximum(np.minimum(y, ceiling), null_share * x)
    y[-2] = ceiling[-2]  # so that the density ends at the null share
    steps = np.diff(x)
    corners = isotonic_regression(np.diff(y) / steps, weights=steps, increasing=False).blocks
    return x[corners], y[corners]

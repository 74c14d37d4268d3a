"""Small summaries of how a family's p-values are distributed."""

import numpy as np
from numpy.typing import NDArray

BINS = 50

_QUANTILE_POINTS = 150


def histogram(p: NDArray[np.float64]) -> dict[str, NDArray]:
    """The count of tested sets in each bin, by its upper edge."""
    bins = np.minimum((p[~np.isnan(p)] * BINS).astype(np.intp), BINS - 1)
    return {"p_up_to": np.arange(1, BINS + 1) / BINS, "sets": np.bincount(bins, minlength=BINS)}


def quantile_points(neg_log10_p: NDArray[np.floating]) -> dict[str, NDArray]:
    """Points of a QQ plot, at ranks that are evenly spaced on a log scale."""
    tested = np.sort(neg_log10_p[~np.isnan(neg_log10_p)])[::-1]
    ranks = np.unique(np.geomspace(1, max(len(tested), 1), _QUANTILE_POINTS).astype(int))
    ranks = ranks[ranks <= len(tested)]
    return {"expected": np.log10((len(tested) + 1) / ranks), "observed": tested[ranks - 1]}

"""What the FDR methods share, and the step-up procedures, for the p-values of one stratum.

Step-up procedures take `p` in ascending order. A q-value is the lowest level at which the procedure
rejects the test, so one array answers for every level.
"""

from typing import NamedTuple

import numpy as np

from rarescan.scanner.array_types import Floats

# Densities and logarithms stay finite from here up.
SMALLEST_P = 1e-300


class StratumFit(NamedTuple):
    """Results in the order of the p-values given."""

    q: Floats
    null_share: float = 1.0
    local: Floats | None = None
    note: str = ""


class CannotFit(Exception):
    """A method's model cannot be estimated from this stratum. The message says why."""


def share_at_least(ascending: Floats, bounds: Floats) -> Floats:
    return (len(ascending) - np.searchsorted(ascending, bounds)) / len(ascending)


def tail_fdr(local: Floats) -> Floats:
    """For each test, the mean local FDR of the tests that are at least as convincing."""
    q = np.full(len(local), local.mean())
    rows = np.flatnonzero(local < 1)
    rows = rows[np.argsort(local[rows])]
    ascending = local[rows]
    counts = np.searchsorted(ascending, ascending, side="right")
    q[rows] = np.cumsum(ascending)[counts - 1] / counts
    return q


def benjamini_hochberg(p: Floats) -> Floats:
    # Two lines of NumPy: SciPy's version would add its import time to every scan.
    ratio = p * (len(p) / np.arange(1.0, len(p) + 1))
    return np.minimum.accumulate(ratio[::-1])[::-1]


def benjamini_yekutieli(p: Floats) -> Floats:
    return np.minimum(benjamini_hochberg(p) * np.sum(1 / np.arange(1.0, len(p) + 1)), 1)


def safe_floor(p: Floats) -> Floats:
    """A lower bound for the q-values of methods that fit a density, in case the fit is wrong.

    It is BH with Storey, Taylor and Siegmund's (2004) null share, which controls the FDR of
    independent, valid p-values whatever their distribution.
    """
    return min(1, 2 * (1 + np.count_nonzero(p > 0.5)) / len(p)) * benjamini_hochberg(p)


def adaptive(p: Floats) -> StratumFit:
    """Benjamini and Hochberg (2000): the null count comes from the lowest slope."""
    with np.errstate(divide="ignore"):
        null_counts = np.arange(len(p), 0.0, -1) / (1 - p)
    rises = null_counts[1:] > null_counts[:-1]
    first_rise = rises.argmax() + 1 if rises.any() else -1
    null_share = min(1.0, float(np.ceil(null_counts[first_rise])) / len(p))
    q = benjamini_hochberg(p)
    # The procedure goes on only at levels where plain BH rejects something.
    return StratumFit(np.maximum(q * null_share, q[0]), null_share)


def two_stage(p: Floats, level: float) -> StratumFit:
    """Benjamini, Krieger and Yekutieli (2006).

    Stage one is BH at a = level / (1 + level) and rejects k of m; stage two is BH at
    a m / (m - k). A test with BH value b is thus rejected from a = min over k of
    max(b_k, b (m - k) / m), a minimum that lies where the two arguments cross.
    """
    plain = benjamini_hochberg(p)
    unrejected = np.arange(len(p), 0.0, -1) / len(p)
    k = np.searchsorted(plain[:-1] / unrejected[1:], plain, side="right")
    lowest = np.minimum(np.minimum(plain * unrejected[k], plain[k]), 0.5)
    return StratumFit(lowest / (1 - lowest), float(np.mean(plain > level / (1 + level))))

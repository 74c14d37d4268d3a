"""A two-component normal mixture over x = Phi^-1(1 - p), with one column of x per weighting.

The columns are independent within a component, so a missing value simply drops out, and a set's
log odds of association is linear in (1, x, x^2). Each EM step is two matrix-vector products.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtri_exp

from rarescan.errors import InputError
from rarescan.scanner.array_types import Floats
from rarescan.scanner.fdr.fit import safe_floor, tail_fdr

FEWEST_SETS = 20
START_SHARE = 0.1
# A component would otherwise collapse onto ties, such as a permutation test's smallest p-value.
SMALLEST_VARIANCE = 0.01
BEYOND_FITTED = 0.1
TOLERANCE, MOST_STEPS = 1e-7, 5000


@dataclass(frozen=True)
class Mixture:
    """Row 0 of `means` and `variances` is the null component, row 1 the associated one."""

    share: float  # of associated sets
    means: Floats
    variances: Floats
    converged: bool = False

    def log_odds(self, x: Floats) -> Floats:
        return logit(self.share) + _features(x) @ self.coefficients().ravel()

    def coefficients(self) -> Floats:
        """Of 1, x and x^2 in each column's log likelihood ratio."""
        means, variances = self.means, self.variances
        constant = -(means**2 / variances + np.log(variances)) / 2
        terms = np.stack([constant, means / variances, -0.5 / variances])
        return terms[:, 1] - terms[:, 0]

    def rising_log_odds(self, x: Floats) -> Floats:
        """As `log_odds`, but held level where a smaller p-value would count against a set.

        The ratio of two normal densities is a parabola on the log scale. Followed past its
        vertex, it would put the sets with p near 1 among the best.
        """
        _, linear, quadratic = self.coefficients()
        with np.errstate(divide="ignore", invalid="ignore"):
            vertex = -linear / (2 * quadratic)
        lowest = np.where(quadratic > 0, vertex, -np.inf)
        return self.log_odds(np.clip(x, lowest, np.where(quadratic < 0, vertex, np.inf)))


@dataclass(frozen=True)
class Combination:
    """One value per set. A set with no p-value at all has NaN throughout."""

    mixture: Mixture
    posterior: Floats
    rank: Floats
    q: Floats | None  # only from a single weighting, as the model is too crude for more


def combine_p_values(log_p: Floats) -> Combination:
    """Fit the mixture to natural logs of p-values, a row per set and a column per weighting."""
    tested = ~np.isnan(log_p).all(axis=1)
    x = -ndtri_exp(log_p[tested])
    # A p of 0 or 1 would claim a component of its own, so it is scored but not fitted.
    fitted = np.where(np.isinf(x), np.nan, x)
    mixture = fit_mixture(fitted[~np.isnan(fitted).all(axis=1)])
    x = np.clip(x, np.nanmin(fitted) - BEYOND_FITTED, np.nanmax(fitted) + BEYOND_FITTED)

    def per_set(values: Floats) -> Floats:
        result = np.full(len(log_p), np.nan)
        result[tested] = values
        return result

    evidence = mixture.rising_log_odds(x)
    q = None
    if x.shape[1] == 1:
        p = np.exp(log_p[tested, 0])
        order = np.argsort(p)
        floor = np.empty(len(p))
        floor[order] = safe_floor(p[order])  # with no signal, EM still splits the null in two
        q = per_set(np.maximum(tail_fdr(expit(-evidence)), floor))
    ranks = _ranks(evidence, np.nanmean(x, axis=1))
    return Combination(mixture, per_set(expit(mixture.log_odds(x))), per_set(ranks), q)


def fit_mixture(x: Floats) -> Mixture:
    """EM, starting with the tenth of the sets that has the highest mean x as associated."""
    counts = np.sum(~np.isnan(x), axis=0)
    if counts.min() < FEWEST_SETS:
        raise InputError(
            f"a mixture needs {FEWEST_SETS} p-values between 0 and 1 from each weighting, "
            f"and they have {', '.join(map(str, counts))}"
        )
    features = _features(x)
    totals = features.sum(axis=0)
    posterior = np.zeros(len(x))
    posterior[np.argsort(-np.nanmean(x, axis=1), kind="stable")[: round(START_SHARE * len(x))]] = 1
    for _ in range(MOST_STEPS):
        mixture = _maximise(posterior.mean(), posterior @ features, totals)
        previous = posterior
        posterior = expit(logit(mixture.share) + features @ mixture.coefficients().ravel())
        converged = bool(np.abs(posterior - previous).max() < TOLERANCE)
        if converged:
            break
    share, means, variances = mixture.share, mixture.means, mixture.variances
    if means[1].sum() < means[0].sum():
        share, means, variances = 1 - share, means[::-1], variances[::-1]
    return Mixture(share, means, variances, converged)


def _maximise(share: float, associated: Floats, totals: Floats) -> Mixture:
    # A trace of the overall moments keeps a component defined in a column where it has no set.
    moments = np.stack([totals - associated, associated]) + 1e-10 * totals
    counts, sums, squares = np.split(moments, 3, axis=1)
    means = sums / counts
    return Mixture(float(share), means, np.maximum(squares / counts - means**2, SMALLEST_VARIANCE))


def _features(x: Floats) -> Floats:
    filled = np.nan_to_num(x)
    return np.asfortranarray(np.hstack([~np.isnan(x), filled, filled**2]))


def _ranks(score: Floats, tie_break: Floats) -> Floats:
    """1 for the highest score. Sets that tie on both keys share the best of their ranks."""
    keys = -(score + 1j * tie_break)  # complex numbers sort by real part, then imaginary
    return np.searchsorted(np.sort(keys), keys).astype(np.float64) + 1

"""The family-wise significance threshold, from the smallest p-value of each null replicate."""

import numpy as np
from scipy.special import bdtr

from rarescan.scanner.array_types import Floats
from rarescan.scanner.association.catalogue import run_tests
from rarescan.scanner.association.skat import normal_log_tails, skat_statistic
from rarescan.scanner.jit import kernel
from rarescan.scanner.models.null_model import NullModel
from rarescan.scanner.numerics.quadratic_form import power_sums
from rarescan.scanner.scores.set_scores import SetCovariance, SetScores
from rarescan.scanner.scores.spectra import Spectra, form_of

_TAIL = 0.025  # on each side of the interval
_SCREEN_DEVIATIONS = 3


def fewest_replicates(alpha: float) -> int:
    """The fewest replicates for which the threshold's 95% interval has a lower end."""
    return int(np.ceil(np.log(_TAIL) / np.log1p(-alpha)))


def quantile_with_interval(smallest: Floats, alpha: float) -> Floats:
    """The threshold, and the order statistics that hold it with a chance of at least 95%."""
    ascending, size = np.sort(smallest), len(smallest)
    at_most = bdtr(np.arange(size), size, alpha)  # that so few fall below the true threshold
    low, high = np.searchsorted(at_most, [_TAIL, 1 - _TAIL])
    estimate = np.quantile(ascending, alpha, method="weibull")
    return np.array([estimate, ascending[max(low - 1, 0)], ascending[min(high, size - 1)]])


def effective_tests(threshold: Floats, alpha: float) -> Floats:
    """How many independent tests have this threshold, by Sidak's formula."""
    with np.errstate(divide="ignore"):
        return np.log1p(-alpha) / np.log1p(-threshold)


def threshold_of(tests: Floats, alpha: float) -> Floats:
    with np.errstate(divide="ignore"):
        return -np.expm1(np.log1p(-alpha) / tests)


def smallest_p(scores: SetScores, model: NullModel, test: str) -> float:
    """The smallest p-value over the sets, or 1 if none can be tested."""
    if test == "skat" and model.has_normal_tails(scores.options):
        # A set's p-value falls as its statistic rises, so most sets need no tail.
        called, _ = model.given_calls(scores)
        spectra, statistic = called.covariance.spectra, skat_statistic(called)
        bars, log_p_at_bars = called.covariance.shared(_screen)
        high = spectra._replace(testable=spectra.testable & (statistic > bars))
        best = np.fmin.reduce(normal_log_tails(high, statistic), initial=0)
        if -np.inf < best <= log_p_at_bars:
            return float(np.exp(best))
    neg_log10_p = run_tests(scores, model, [test])["neg_log10_p"][:, 0]
    return float(10 ** -np.fmax.reduce(neg_log10_p, initial=0))


def _screen(covariance: SetCovariance) -> tuple[Floats, float]:
    """A bar for each set's statistic, and the smallest log p-value that any has up to its bar."""
    spectra = covariance.spectra
    bars = _bars(spectra)
    return bars, np.fmin.reduce(normal_log_tails(spectra, bars), initial=0)


@kernel
def _bars(spectra: Spectra) -> Floats:
    bars = np.zeros(len(spectra.testable))
    for i in range(len(bars)):
        mean, squares, _ = power_sums(form_of(spectra, i))
        bars[i] = mean + _SCREEN_DEVIATIONS * np.sqrt(2 * squares)
    return bars

"""How often candidates are causal, and with what effects, as one trait's own data teach it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.jit import kernel
from rarescan.scanner.models import NullModel
from rarescan.scanner.models.likelihood.effects import EFFECT, GAIN, PRECISION
from rarescan.scanner.priors import Prior, learn_prior
from rarescan.scanner.ragged import owners_of
from rarescan.scanner.signals.screening import CENSUS_VARIANCES

# Effects are a mixture of normals around these sizes, in standard deviations or log odds.
_SIZES = 2.0 ** np.arange(-4, 6)
_MEANS = np.append(-_SIZES, _SIZES)
_VARIANCES = (0.35 * _MEANS) ** 2
# What is believed beforehand, as numbers of imagined signals.
_SIZE_COUNTS = np.array([0.2, 0.3, 0.5, 0.8, 1.0, 1.0, 0.6, 0.15, 0.04, 0.01])
_SIGN_COUNT = 1.5
_EXPECTED_CAUSAL, _RATE_SPREAD = 3.0, 1.5  # the median number, and its log's standard deviation
_HIGHEST_RATE = 0.002  # beforehand, however few the candidates


class Background(NamedTuple):
    """All the candidates of a kind, most of which are only known to have been too weak to keep."""

    design: Floats
    counts: Floats  # for each row of the design
    census: Indexes
    least_z: float
    model: NullModel


class Evidence(NamedTuple):
    """The candidates that were kept, in groups of rivals."""

    design: Floats
    fits: Floats
    offsets: Floats  # to the log Bayes factors
    starts: Indexes


@dataclass(frozen=True)
class Belief:
    background: Background
    prior: Prior
    seen: Floats  # the expected number of causal candidates kept, by effect
    exposure: Floats  # by effect: the chance of being kept, plus the weight of what was believed

    @classmethod
    def beforehand(cls, background: Background) -> "Belief":
        coefficients = np.zeros(background.design.shape[1])
        coefficients[0] = _intercept(background)[0]
        prior = Prior(coefficients, np.zeros((len(coefficients),) * 2))
        return cls(background, prior, np.zeros(len(_MEANS)), np.ones(len(_MEANS)))

    @cached_property
    def weights(self) -> Floats:
        """Of the effects' components. Sizes and signs are taken to be independent."""
        seen = self.seen.reshape(2, -1)
        weights = np.outer(_SIGN_COUNT + seen.sum(axis=1), _SIZE_COUNTS + seen.sum(axis=0)).ravel()
        weights /= self.exposure
        return weights / weights.sum()

    @property
    def expected_causal(self) -> float:
        odds = np.exp(self.prior.log_odds(self.background.design))
        return float(self.background.counts @ (odds / (1 + odds)))

    def log_bayes_factors(self, fits: Floats) -> Floats:
        return log_bayes_factors(fits, self.weights)

    def learned(self, evidence: Evidence, information: float) -> "Belief":
        """One round of EM on the effects, and the rates that go with them."""
        background, belief = self.background, self
        if not background.census.any():
            return self
        power = _power(background, information)
        overlaps, groups = _overlaps(evidence.fits), owners_of(evidence.starts)
        heights = evidence.fits[:, GAIN] + evidence.offsets
        exposure = power + _SIZE_COUNTS.sum() / self.expected_causal
        for _ in range(3):
            mixed = overlaps @ (weights := belief.weights)
            odds = self.prior.log_odds(evidence.design) + heights + np.log(mixed)
            totals = np.logaddexp(0, np.logaddexp.reduceat(odds, evidence.starts[:-1]))
            seen = (np.exp(odds - totals[groups]) / mixed) @ overlaps * weights
            belief = replace(belief, seen=seen, exposure=exposure)
        # A candidate that was not kept has the Bayes factor of being missed.
        missed = np.full(
            len(background.counts), np.log1p(-min(float(power @ belief.weights), 1 - 1e-9))
        )
        prior = learn_prior(
            np.vstack([evidence.design, background.design]),
            np.append(heights + np.log(overlaps @ belief.weights), missed),
            intercept=_intercept(background),
            counts=np.append(np.ones(len(evidence.starts) - 1), background.counts),
            starts=np.append(evidence.starts, evidence.starts[-1] + 1 + np.arange(len(missed))),
        )
        return replace(belief, prior=prior)

    def without(self, design: Floats, fits: Floats, probabilities: Floats) -> "Belief":
        """Had these rivals not been learned from, so that none vouches for itself."""
        shares = _overlaps(fits) * self.weights
        seen = self.seen - probabilities / shares.sum(axis=1) @ shares
        coefficients = self.prior.coefficients - self.prior.covariance @ (probabilities @ design)
        prior = replace(self.prior, coefficients=coefficients)
        return replace(self, prior=prior, seen=seen.clip(0))


def _intercept(background: Background) -> tuple[float, float]:
    rate = min(_EXPECTED_CAUSAL / max(background.counts.sum(), 1), _HIGHEST_RATE)
    return float(np.log(rate)), _RATE_SPREAD


@kernel
def log_bayes_factors(fits: Floats, weights: Floats) -> Floats:
    overlaps, factors = _overlaps(fits), np.empty(len(fits))
    for row in range(len(fits)):
        mixed = 0.0
        for k in range(len(weights)):
            mixed += overlaps[row, k] * weights[k]
        factors[row] = fits[row, GAIN] + np.log(mixed)
    return factors


@kernel
def _overlaps(fits: Floats) -> Floats:
    """By candidate and component: the mean of the likelihood, whose peak is taken as 1."""
    overlaps = np.full((len(fits), len(_MEANS)), 1e-100)
    for row in range(len(fits)):
        effect, precision = fits[row, EFFECT], fits[row, PRECISION]
        for k in range(len(_MEANS)):
            narrowing = 1 / (1 + precision * _VARIANCES[k])
            exponent = (effect - _MEANS[k]) ** 2 * narrowing * precision / 2
            if exponent < 20:
                overlaps[row, k] = np.sqrt(narrowing) * np.exp(-exponent)
    return overlaps


def _power(background: Background, information: float) -> Floats:
    """For each component, the chance that a causal candidate is strong enough to be kept.

    Too high a guess only makes the learned rates cautious.
    """
    squares, margin = background.model.signal_power(_MEANS, information)
    least_z = background.least_z - margin
    z = np.sqrt(CENSUS_VARIANCES[:, None] * squares)
    spreads = np.sqrt(1 + z**2 * _VARIANCES / _MEANS**2)
    kept = ndtr((z - least_z) / spreads) + ndtr((-z - least_z) / spreads)
    return background.census @ kept / background.census.sum()

"""What the two samplers share: how long their chains run, and whether they agree."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from rarescan.errors import InputError
from rarescan.scanner.array_types import Floats
from rarescan.scanner.fdr.fit import tail_fdr

DEFAULT_SWEEPS = 2000  # a sweep is as many iterations as there are variants
FEWEST_SWEEPS, MOST_SWEEPS = 40, 10**6
LARGEST_R_HAT = 1.05
LARGEST_ERROR = 0.03  # Monte Carlo standard error of any posterior probability

_CONSTANT = 0.02  # chains that all rest in one model differ by this much in its score
_BATCHES = 5  # in each half of a chain

MapChains = Callable[[Callable[[int], Any], Sequence[int]], Iterable[Any]]


class Diagnostics(NamedTuple):
    chains: int
    iterations: int  # of each chain, warm-up included
    r_hat: float  # the largest split R-hat of the quantities traced
    effective_draws: float  # the smallest, over all chains together
    largest_error: float

    @property
    def converged(self) -> bool:
        return self.r_hat <= LARGEST_R_HAT and self.largest_error <= LARGEST_ERROR


@dataclass(frozen=True)
class Posterior:
    """The chains' draws, put together."""

    probabilities: Floats  # that each variant has an effect
    errors: Floats  # their Monte Carlo standard errors
    log_odds: Floats  # accurate where a probability rounds to 1
    draws: Floats  # kept sweeps of all chains by traced quantities
    diagnostics: Diagnostics

    @classmethod
    def of(cls, halves: Floats, traces: Floats, sweeps: int) -> "Posterior":
        """`halves` has, by chain, half, state (out, in) and variant, the summed probabilities.

        `traces` is chains by kept sweeps by quantities.
        """
        n_chains, n_variants = len(halves), halves.shape[-1]
        halves = halves.reshape(-1, 2, n_variants)
        shares = halves[:, 1] / halves.sum(axis=1)
        errors = shares.std(axis=0, ddof=1) / np.sqrt(len(shares))
        outside, inside = np.log(np.maximum(halves.sum(axis=0), np.finfo(float).tiny))
        r_hat, effective = _agreement(traces)
        diagnostics = Diagnostics(
            n_chains, sweeps * n_variants, r_hat, effective, float(errors.max())
        )
        draws = traces.reshape(-1, traces.shape[-1])
        return cls(shares.mean(axis=0), errors, inside - outside, draws, diagnostics)

    def q(self, tested: NDArray[np.bool_] | slice = slice(None)) -> Floats:
        """The expected share of neutral variants among those at least as probable as each."""
        q = np.full(len(self.log_odds), np.nan)
        q[tested] = tail_fdr(expit(-self.log_odds[tested]))
        return q


def sweeps_for(iterations: int | None, n_variants: int) -> int:
    if iterations is None:
        return DEFAULT_SWEEPS
    if iterations > MOST_SWEEPS * n_variants:
        raise InputError(f"a chain has at most {MOST_SWEEPS:,} iterations for each variant")
    return max(-(-iterations // n_variants), FEWEST_SWEEPS)


def _agreement(traces: Floats) -> tuple[float, float]:
    """Gelman and Rubin's R-hat over half chains, and the effective draws by batch means."""
    traces = traces[:, :, np.ptp(traces, axis=(0, 1)) > _CONSTANT]
    length = traces.shape[1] // (2 * _BATCHES)
    kept = traces[:, : 2 * _BATCHES * length]
    batches = kept.reshape(2 * len(traces), _BATCHES, length, traces.shape[2])
    total = batches.var(axis=(0, 1, 2)) + 1e-300
    within = np.maximum(batches.var(axis=(1, 2)).mean(axis=0), 1e-6 * total)
    between = batches.mean(axis=(1, 2)).var(axis=0, ddof=1)
    of_means = np.maximum(batches.mean(axis=2).var(axis=(0, 1), ddof=1), total / length)
    effective = len(batches) * _BATCHES * np.min(total / of_means, initial=length)
    return float(np.sqrt(1 + between / within).max(initial=1)), float(effective)

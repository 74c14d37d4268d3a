"""Credible sets, posterior probabilities and q-values, from a search that has converged."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.models.likelihood.effects import EFFECT, PRECISION
from rarescan.scanner.signals.candidates import Candidates, Kind
from rarescan.scanner.signals.priors import SignalPriors, log_bayes_factors
from rarescan.scanner.signals.stepwise import SingleEffect, Stepwise

COVERAGE = 0.99  # of the probability that a signal's variants have together
MOST_VARIANTS = 200
LEAST_PROBABILITY = 0.5  # a signal likelier false than true is no discovery, whatever its q-value

_LEAST_FALSE = 1e-12  # the least probability of being false, above rounding error
_LEAST_SHARE = 0.005  # of the best variant's probability


@dataclass(frozen=True)
class Signal:
    lead: Candidates  # the one variant or aggregate that stands for it in the model
    members: NDArray  # of MEMBER, the likeliest first
    pips: Floats  # each member's probability of being causal; NaN in an aggregate
    sets: Indexes  # an aggregate's gene, or its one or two windows
    probability: float  # that some member is causal
    effect: float
    se: float
    log10_bf: float
    q: float = np.nan

    @property
    def kind(self) -> Kind:
        return Kind(self.lead.table["kind"][0])


def credible_signals(search: Stepwise, *, level: float, are_windows: bool) -> list[Signal]:
    """The signals with a q-value of at most `level`, the surest first.

    A q-value is the mean probability of being false over a signal and those that are surer.
    """
    signals = [_describe(search, each, are_windows) for each in search.signals]
    aggregates = [signal for signal in signals if signal.kind == Kind.AGGREGATE]
    signals = [signal for signal in signals if not any(_is_part_of(signal, a) for a in aggregates)]
    signals.sort(key=lambda signal: (-round(signal.probability, 6), -signal.log10_bf))
    false = np.cumsum([max(1 - signal.probability, _LEAST_FALSE) for signal in signals])
    q = np.maximum.accumulate(false / np.arange(1, len(signals) + 1))
    return [
        replace(signal, q=its_q)
        for signal, its_q in zip(signals, q.tolist(), strict=True)
        if its_q <= level and signal.probability >= LEAST_PROBABILITY
    ]


def _is_part_of(signal: Signal, aggregate: Signal) -> bool:
    """Whether `signal` only shows that an aggregate's variants differ in effect.

    That is a member of opposite sign, as a neutral one seems to be, or a weaker sum of the same set
    or of opposing members.
    """
    inside = np.isin(signal.members["index"], aggregate.lead.members["index"])
    opposes = signal.effect * aggregate.effect < 0
    if signal.kind != Kind.AGGREGATE:
        return opposes and bool(inside.any())
    same_set = signal.lead.table["set"][0] == aggregate.lead.table["set"][0]
    return signal.log10_bf < aggregate.log10_bf and bool(same_set or (opposes and inside.any()))


def _describe(search: Stepwise, signal: SingleEffect, are_windows: bool) -> Signal:
    rows, pool = search.rows_of(signal), search.pool
    kinds = search.kinds[rows]
    learned = _probabilities(search.log_odds_of(rows, signal.fits) + signal.log_shares)
    left_out = (
        prior.leave_out(
            search.design[rows, : prior.census.design.shape[1]],
            signal.fits,
            learned * (kinds == kind),
        )
        for prior, kind in zip(search.priors, (Kind.RARE, Kind.AGGREGATE), strict=True)
    )
    priors = SignalPriors(*left_out)
    posterior = _probabilities(search.log_odds_of(rows, signal.fits, priors) + signal.log_shares)
    summed = kinds == Kind.AGGREGATE
    is_aggregate = bool(posterior[summed].sum() > posterior[~summed].sum())
    lead = int(np.argmax(np.where(summed == is_aggregate, posterior, -1)))
    if is_aggregate:
        sets = pool.table["set"][rows]
        chosen = _best_sets(sets, posterior, lead, are_windows)
        wanted = np.isin(sets, chosen) & (posterior >= _LEAST_SHARE * posterior[lead])
        members = np.unique(pool.members_in(rows[wanted]))
        inside = wanted | np.isin(signal.keys, members["index"])
        pips, probability = np.full(len(members), np.nan), posterior[inside].sum()
    else:
        covered = _credible_set(np.where(summed, 0, posterior))
        members, pips = pool.members_in(rows[covered]), posterior[covered]
        chosen, probability = rows[:0], pips.sum()
    fit = signal.fits[lead : lead + 1]
    return Signal(
        pool.take(rows[lead : lead + 1]),
        members,
        pips,
        chosen,
        min(float(probability), 1.0),
        effect=float(fit[0, EFFECT]) * search.fit.unit,
        se=float(fit[0, PRECISION] ** -0.5) * search.fit.unit,
        log10_bf=float(log_bayes_factors(fit, priors[is_aggregate].weights)[0] / np.log(10)),
    )


def _probabilities(log_odds: Floats) -> Floats:
    return np.exp(log_odds - np.logaddexp.reduce(log_odds, initial=0))


def _credible_set(posterior: Floats) -> Indexes:
    """The fewest rows that hold `COVERAGE` of the posterior, less negligible ones, best first."""
    order = np.argsort(-posterior.round(12), kind="stable")
    ranked = posterior[order]
    last = min(int(np.searchsorted(np.cumsum(ranked), COVERAGE * ranked.sum())), len(order) - 1)
    # Variants that the data cannot tell apart stay together.
    least = max(ranked[last] * (1 - 1e-6), _LEAST_SHARE * ranked[0])
    return order[ranked >= least][:MOST_VARIANTS]


def _best_sets(sets: Indexes, posterior: Floats, lead: int, are_windows: bool) -> Indexes:
    """The lead's set and, for a window, the likelier of its neighbours if that adds anything."""
    own = sets[lead]
    beside = {n: posterior[sets == n].sum() for n in (own - 1, own + 1) if are_windows and n >= 0}
    likely = [n for n in beside if beside[n] >= _LEAST_SHARE * posterior[lead]]
    return np.sort([own, *sorted(likely, key=beside.__getitem__)[-1:]])

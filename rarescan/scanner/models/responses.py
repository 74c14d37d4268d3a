"""A trait's exact likelihood as a function of the linear predictor, for fitting many effects.

Each is an exponential family with its canonical link. A row is a pool of n people with one linear
predictor x, offset included, whose values add up to t. It adds t x - n b(x) to the log-likelihood,
where b is the family's cumulant function.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.models.kernel_methods import kernel_method

_LARGEST_SHIFT = 12.0  # log odds, which leave a person some weight
_FACTORS_BETWEEN_LOGS = 100  # each is within exp(4.5) of 1, so their product stays finite


class _Rows(NamedTuple):
    people: Floats  # n
    totals: Floats  # t
    offsets: Floats
    sum_of_squares: float  # of the values, before any pooling


class Response(_Rows):
    """A family overrides the methods that raise. The others suit a fixed dispersion."""

    is_quadratic = False  # so that one Newton step finds a maximum
    direction = "both"  # in which harmful variants are expected to move the trait

    @classmethod
    def of(
        cls, totals: Floats, people: Floats | None = None, offsets: Floats | None = None
    ) -> Self:
        """By default each row is one person, with no offset."""
        people = np.ones(len(totals)) if people is None else people
        offsets = np.zeros(len(totals)) if offsets is None else offsets
        return cls(people, totals, offsets, float(totals @ totals))

    def pooled(self, pool: Indexes, first: Indexes) -> Self:
        """Add up the rows, given each row's pool and each pool's first row."""
        people, totals = (np.bincount(pool, each).astype(float) for each in self[:2])
        return self._replace(people=people, totals=totals, offsets=self.offsets[first])

    def log_likelihood(self, linear: Floats) -> float:
        """At each row's linear predictor, to which the offsets are added."""
        linear = linear + self.offsets
        return float(self.totals @ linear - self.people @ self.cumulant(linear))

    def cumulant(self, linear: Floats) -> Floats:
        raise NotImplementedError

    def derivatives(self, linear: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood's slope and negated curvature by row. The offsets are added."""
        raise NotImplementedError

    def shifted(self, shifts: Floats) -> Self:
        """With a further known part of each person's linear predictor. Rows are not yet pooled."""
        raise NotImplementedError

    @kernel_method
    def log_likelihood_change(self, row: int, before: float, shift: float) -> float:
        """When one row's linear predictor, offset included, moves from `before` by `shift`."""
        raise NotImplementedError

    @kernel_method
    def profile_effect(
        self, rows: Indexes, copies: Floats, linear: Floats, own: float, grid: Floats, logs: Floats
    ) -> None:
        """Fill `logs` with a variant's log-likelihood ratio, against 0, at each effect of a grid.

        It has `copies` in `rows`. `linear` includes the offsets and its present effect, `own`.
        The rows of `grid` are the effects, their exponentials and scratch space.
        """
        raise NotImplementedError

    def step_share(self, reach: float) -> float:
        """How much of a Newton step is sure to climb, if it moves no row by more than `reach`."""
        return float(np.log1p(reach) / reach) if reach > 0 and not self.is_quadratic else 1.0

    def working_squares(self, between_pools: float) -> float:
        """The weighted sum of squares of the working values, given that of the pools' means."""
        return between_pools

    def dispersion(self, residual_squares: float, degrees: float) -> float:
        return 1.0

    def deviance(self, residual_squares: Floats, degrees: float) -> Floats:
        """Of the working linear model, with any unknown dispersion integrated out."""
        return residual_squares

    def relative_risks(self, effects: Floats) -> Floats:
        """NaN if effects are not logarithms of a ratio."""
        return np.full_like(effects, np.nan)

    @property
    def cases(self) -> Floats | None:
        """Each row's cases, if a logistic regression can be fitted to them."""
        return None


class NormalResponse(Response):
    """b(x) = x^2 / 2, for values with unit variance under the null model."""

    is_quadratic = True

    def cumulant(self, linear: Floats) -> Floats:
        return linear**2 / 2

    def derivatives(self, linear: Floats) -> tuple[Floats, Floats]:
        return self.totals - self.people * (linear + self.offsets), self.people

    def shifted(self, shifts: Floats) -> Self:
        return self.of(self.totals - shifts, self.people, self.offsets)

    def log_likelihood_change(self, row: int, before: float, shift: float) -> float:
        return self.totals[row] * shift - self.people[row] * (shift * (before + shift / 2))

    def profile_effect(
        self, rows: Indexes, copies: Floats, linear: Floats, own: float, grid: Floats, logs: Floats
    ) -> None:
        slope, curvature = 0.0, 0.0
        for entry in range(len(rows)):
            row, dose = rows[entry], copies[entry]
            slope += dose * (self.totals[row] - self.people[row] * (linear[row] - own * dose))
            curvature += dose * dose * self.people[row]
        for k in range(len(logs)):
            logs[k] = grid[0, k] * (slope - curvature * grid[0, k] / 2)

    def working_squares(self, between_pools: float) -> float:
        return self.sum_of_squares

    def dispersion(self, residual_squares: float, degrees: float) -> float:
        return residual_squares / degrees

    def deviance(self, residual_squares: Floats, degrees: float) -> Floats:
        return degrees * np.log(residual_squares)


class BinomialResponse(Response):
    """b(x) = log(1 + exp(x)). The totals count cases."""

    direction = "up"

    def cumulant(self, linear: Floats) -> Floats:
        return np.logaddexp(0, linear)

    def derivatives(self, linear: Floats) -> tuple[Floats, Floats]:
        linear = linear + self.offsets
        expected = self.people * expit(linear)
        return self.totals - expected, expected * expit(-linear)

    def shifted(self, shifts: Floats) -> Self:
        return self._replace(offsets=self.offsets + shifts.clip(-_LARGEST_SHIFT, _LARGEST_SHIFT))

    def log_likelihood_change(self, row: int, before: float, shift: float) -> float:
        cost = np.logaddexp(0.0, before + shift) - np.logaddexp(0.0, before)
        return self.totals[row] * shift - self.people[row] * cost

    def profile_effect(
        self, rows: Indexes, copies: Floats, linear: Floats, own: float, grid: Floats, logs: Floats
    ) -> None:
        effects, ratios, products = grid[0], grid[1], grid[2]
        logs[:], products[:] = 0.0, 1.0
        slope, factors = 0.0, 0
        for entry in range(len(rows)):
            row, dose = rows[entry], copies[entry]
            people, risk = self.people[row], 1 / (1 + math.exp(own * dose - linear[row]))
            slope += dose * self.totals[row]
            if dose == 1 and people <= _FACTORS_BETWEEN_LOGS / 20:  # products are cheaper than logs
                for _ in range(int(people)):
                    for k in range(len(effects)):
                        products[k] *= 1 - risk + risk * ratios[k]
                factors += int(people)
                if factors >= _FACTORS_BETWEEN_LOGS:
                    for k in range(len(effects)):
                        logs[k] -= math.log(products[k])
                    products[:], factors = 1.0, 0
            else:
                for k in range(len(effects)):
                    ratio = ratios[k] if dose == 1 else math.exp(dose * effects[k])
                    logs[k] -= people * math.log(1 - risk + risk * ratio)
        for k in range(len(effects)):
            logs[k] += effects[k] * slope
            if factors:
                logs[k] -= math.log(products[k])

    def relative_risks(self, effects: Floats) -> Floats:
        return np.exp(effects)

    @property
    def cases(self) -> Floats:
        return self.totals

"""The maximised likelihood of a logistic model with risk indexes, as variants come and go.

A state holds the log-likelihood, gradient and information at some coefficients. Adding or removing
a variant changes only its carriers' terms. If Newton's step there has decrement d and moves no
logit by more than m < 1/2, the maximum is d/2 higher, to within d m: the step itself bounds it
from below and its dual from above. So steps are taken only while d m is over a tolerance, and then
mostly for the indexes' coefficients alone, which only the included variants' carriers share.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarescan.scanner.array_types import Floats
from rarescan.scanner.jit import kernel
from rarescan.scanner.pinpoint.locus import Locus

TOLERANCE = 0.01  # of a log-likelihood

# Each index gets this much of a person, half case and half control, to bear its coefficient alone.
# The coefficient then stays finite when the carriers are all cases, at a cost of about 0.005.
_PSEUDOCOUNT = 1e-3
_SMALLEST_PIVOT = 1e-10
_MOST_STEPS = 500

# A state's rows are the information's lower triangle, then these: the gradient followed by the
# log-likelihood, the coefficients, and the largest absolute value in each column of the design.
_SUMS, _COEFFICIENTS, _EXTENTS = -3, -2, -1


class IndexModel(NamedTuple):
    """One chain's data and workspace."""

    design: Floats  # pools, then a pseudocount per region, by covariates, indexes and offset
    people: Floats
    cases: Floats
    starts: NDArray[np.int64]
    pools: NDArray[np.int64]
    copies: Floats
    columns: NDArray[np.int64]  # each variant's index in the design
    included: NDArray[np.bool_]
    n_covariates: int
    profiles: Floats  # the distinct rows of the design without indexes
    profile_of: NDArray[np.int64]
    profile_counts: Floats  # their people and cases; then the same outside every index
    rows: NDArray[np.int64]
    listed: NDArray[np.bool_]
    factor: Floats
    step: Floats


def empty_model(locus: Locus, regions: NDArray[np.int64]) -> tuple[IndexModel, Floats]:
    """The model without any variant, and its state."""
    cases = locus.response.cases
    assert cases is not None
    n_regions, (n_pools, n_covariates) = int(regions.max()) + 1, locus.covariates.shape
    size, n_rows = n_covariates + n_regions, n_pools + n_regions
    design = np.zeros((n_rows, size + 1))
    design[:n_pools, :n_covariates] = locus.covariates
    design[n_pools:, n_covariates:size] = np.eye(n_regions)
    design[:n_pools, size] = locus.response.offsets
    profiles, profile_of = np.unique(design[:n_pools], axis=0, return_inverse=True)
    model = IndexModel(
        design,
        np.append(locus.people, [_PSEUDOCOUNT] * n_regions),
        np.append(cases, [_PSEUDOCOUNT / 2] * n_regions),
        *locus.lists(),
        n_covariates + regions,
        np.zeros(locus.n_variants, np.bool_),
        n_covariates,
        np.ascontiguousarray(profiles),
        profile_of,
        np.array([np.bincount(profile_of, each) for each in (locus.people, cases) * 2]),
        np.zeros(n_rows, np.int64),
        np.zeros(n_rows, np.bool_),
        np.zeros((size, size)),
        np.zeros(size),
    )
    state = np.zeros((size + 3, size + 1))
    state[_COEFFICIENTS, :n_covariates] = locus.fit_covariates(np.zeros(n_pools))[0]
    state[_EXTENTS, :size] = np.abs(design[:, :size]).max(axis=0)
    _recompute(model, _list_carriers(model, state), state)
    return model, state


@kernel
def toggle(model: IndexModel, variant: int, state: Floats, refit: bool) -> None:
    """Add or remove a variant. Without `refit`, the caller has an earlier state to go back to."""
    design, people, cases = model.design, model.people, model.cases
    sign = -1.0 if model.included[variant] else 1.0
    model.included[variant] = sign > 0
    column = model.columns[variant]
    for entry in range(model.starts[variant], model.starts[variant + 1]):
        row = model.pools[entry]
        if refit:
            _add_row(design, row, -people[row], -cases[row], state)
        design[row, column] += sign * model.copies[entry]
        if refit:
            _add_row(design, row, people[row], cases[row], state)
            state[_EXTENTS, column] = max(state[_EXTENTS, column], abs(design[row, column]))


@kernel
def maximise(
    model: IndexModel, state: Floats, tolerance: float, power: float, rest: float
) -> float:
    """The model's largest log-likelihood L, to within the tolerance. Improves `state` as needed.

    A proposal whose log odds, power L + rest, are far from even is allowed a larger error.
    """
    design, people, cases, step = model.design, model.people, model.cases, model.step
    size, rows, n_rows = len(step), model.rows, -1
    for _ in range(_MOST_STEPS):
        decrement, reach = _newton(state, 0, model.factor, step)
        log_odds = power * (state[_SUMS, size] + decrement / 2) + rest
        if reach < 0.5 and decrement * reach < tolerance * (1 + log_odds**2 / 2):
            break
        if n_rows < 0:
            n_rows = _list_carriers(model, state)
        if n_rows < len(model.profiles):
            of_indexes, their_reach = _newton(state, model.n_covariates, model.factor, step)
            if of_indexes > 0.3 * decrement or their_reach > 0.25:
                for at in range(n_rows):
                    _add_row(design, rows[at], -people[rows[at]], -cases[rows[at]], state)
                _take_step(state, step, model.n_covariates, their_reach)
                for at in range(n_rows):
                    _add_row(design, rows[at], people[rows[at]], cases[rows[at]], state)
                continue
            _newton(state, 0, model.factor, step)
        _take_step(state, step, 0, reach)
        _recompute(model, n_rows, state)
    return state[_SUMS, size] + decrement / 2


@kernel
def _take_step(state: Floats, step: Floats, first: int, reach: float) -> None:
    """Take as much of the step as is sure to climb."""
    share = math.log1p(reach) / reach if reach > 0.5 else 1.0
    for column in range(first, len(step)):
        state[_COEFFICIENTS, column] += share * step[column]


@kernel
def _list_carriers(model: IndexModel, state: Floats) -> int:
    """List the rows that have an index, and renew the indexes' largest values."""
    design, rows, listed = model.design, model.rows, model.listed
    n_rows = len(model.step) - model.n_covariates
    for region in range(n_rows):
        rows[region] = len(design) - n_rows + region
        state[_EXTENTS, model.n_covariates + region] = 1.0
    for variant in range(len(model.included)):
        if model.included[variant]:
            column = model.columns[variant]
            for entry in range(model.starts[variant], model.starts[variant + 1]):
                row = model.pools[entry]
                state[_EXTENTS, column] = max(state[_EXTENTS, column], abs(design[row, column]))
                if not listed[row]:
                    listed[row], rows[n_rows] = True, row
                    n_rows += 1
    for at in range(n_rows):
        listed[rows[at]] = False
    return n_rows


@kernel
def _recompute(model: IndexModel, n_rows: int, state: Floats) -> None:
    """Sum over the listed rows, and over everyone else by their covariates alone."""
    design, people, cases = model.design, model.people, model.cases
    profiles, profile_of, counts = model.profiles, model.profile_of, model.profile_counts
    for row in range(len(state) + _COEFFICIENTS):
        for column in range(state.shape[1]):
            state[row, column] = 0.0
    for profile in range(len(profiles)):
        counts[2, profile], counts[3, profile] = counts[0, profile], counts[1, profile]
    for at in range(n_rows):
        row = model.rows[at]
        _add_row(design, row, people[row], cases[row], state)
        if row < len(profile_of):
            counts[2, profile_of[row]] -= people[row]
            counts[3, profile_of[row]] -= cases[row]
    for profile in range(len(profiles)):
        _add_row(profiles, profile, counts[2, profile], counts[3, profile], state)


@kernel
def _add_row(design: Floats, row: int, people: float, cases: float, state: Floats) -> None:
    """Add one row's terms to the state. Negative counts take them away."""
    size = design.shape[1] - 1
    logit = design[row, size]
    for column in range(size):
        logit += design[row, column] * state[size + 1, column]
    odds = math.exp(-abs(logit))
    larger = 1 / (1 + odds)
    residual = cases - people * (larger if logit > 0 else odds * larger)
    weight = people * odds * larger * larger
    state[size, size] += cases * logit - people * (max(logit, 0.0) - math.log(larger))
    for column in range(size):
        value = design[row, column]
        if value != 0:
            state[size, column] += residual * value
            for other in range(column + 1):
                state[column, other] += weight * value * design[row, other]


@kernel
def _newton(state: Floats, first: int, factor: Floats, step: Floats) -> tuple[float, float]:
    """Newton's step for the coefficients from `first` on. Returns its decrement d and its m."""
    size, decrement, reach = len(step), 0.0, 0.0
    for i in range(first, size):
        forward = state[size, i]
        for j in range(first, i + 1):
            rest = state[i, j]
            for k in range(first, j):
                rest -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = rest * factor[j, j]
                forward -= factor[i, j] * step[j]
            else:  # the diagonal holds reciprocals
                factor[i, i] = 1 / math.sqrt(max(rest, _SMALLEST_PIVOT))
        step[i] = forward * factor[i, i]
        decrement += step[i] ** 2
    for i in range(size - 1, first - 1, -1):
        for j in range(i + 1, size):
            step[i] -= factor[j, i] * step[j]
        step[i] *= factor[i, i]
        reach += abs(step[i]) * state[size + 2, i]
    return decrement, reach

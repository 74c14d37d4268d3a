"""The likelihood of one candidate's effect, given the covariates and the signals so far.

It is summed exactly over the candidate's carriers, at its peak. The covariates then take one
Newton step together with the effect, which makes it the profile likelihood: exactly so for normal
noise. Nobody else's term is touched.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.association.genotypes import AnalysedGenotypes
from rarescan.scanner.association.null_model import Projection
from rarescan.scanner.jit import kernel
from rarescan.scanner.numerics.lanes import DOUBLES, load, store
from rarescan.scanner.signals.curves import Curve, read_curve

GAIN, EFFECT, PRECISION = range(3)  # the columns of `fit_effects`

_MOST_STEPS = 16
_CLOSE_ENOUGH = 0.02  # in log likelihood: the rest is added by the quadratic
_LEAST_FREE_SHARE = 1e-3  # of a candidate's variance that the covariates must leave


class Likelihood(NamedTuple):
    """Person i contributes the curve at `levels[model, i] + signs[i] * effect * genotype`."""

    levels: Floats  # by null model, of which --loco has one for each chromosome
    signs: Floats  # 0 for people left out
    gradients: Floats  # by null model and covariate
    curve: Curve


@kernel
def fit_effects(
    likelihood: Likelihood,
    genotypes: AnalysedGenotypes,
    shifts: Floats,
    models: Indexes,
    rows: Indexes,
) -> Floats:
    """For these rows: the peak's gain in log likelihood, its effect, and its curvature.

    `shifts` holds, for each entry of the genotypes, what is added to its person's level.
    """
    curve, fits = likelihood.curve, np.zeros((len(rows), 3))
    gradient = np.empty(likelihood.gradients.shape[1])
    room = np.empty(len(likelihood.signs))
    for number, row in enumerate(rows):
        people = genotypes.people[genotypes.starts[row] : genotypes.starts[row + 1]]
        values = genotypes.values[genotypes.starts[row] : genotypes.starts[row + 1]]
        levels, loadings = room[: len(people)], genotypes.loadings[row]
        model, first = models[row], genotypes.starts[row]
        variance = squares = products = 0.0
        for entry, person in enumerate(people):
            variance += genotypes.projection.variances[person] * values[entry] ** 2
            squares += values[entry] ** 2
            levels[entry] = likelihood.levels[model, person] + shifts[first + entry]
            products += levels[entry] * values[entry]
        free = variance
        for loading in loadings:
            free -= loading**2
        if free <= _LEAST_FREE_SHARE * variance:
            continue
        guess = 0.0 if curve.ridge else products / squares
        gain, effect, slope, bend = _climb(
            curve, levels, likelihood.signs, people, values, guess, curve.least_curvature * squares
        )
        before = likelihood.gradients[model]
        gradient[:] = before
        _add_gradient_change(
            likelihood, levels, genotypes.projection, people, values, effect, gradient
        )
        shared = 0.0
        for k in range(len(gradient)):
            gain += (gradient[k] ** 2 - before[k] ** 2) / (2 * curve.information)
            shared += loadings[k] * gradient[k]
        slope -= shared * min(1.0, bend / (curve.information * variance))
        bend *= free / variance
        fits[number, GAIN] = max(gain + slope**2 / (2 * bend), 0.0)
        fits[number, EFFECT], fits[number, PRECISION] = effect + slope / bend, bend
    return fits


@kernel
def _carrier_sums(
    curve: Curve, levels: Floats, signs: Floats, people: NDArray, values: Floats, effect: float
) -> tuple[float, float, float]:
    total = slope = bend = 0.0
    for entry, person in enumerate(people):
        value = signs[person] * values[entry]
        terms = read_curve(curve, levels[entry] + effect * value)
        total += terms[0]
        slope += terms[1] * value
        bend += terms[2] * value**2
    return total, slope, bend


@kernel
def _climb(
    curve: Curve,
    levels: Floats,
    signs: Floats,
    people: NDArray,
    values: Floats,
    guess: float,
    least_bend: float,
) -> tuple[float, float, float, float]:
    """Newton's method, from the better of zero and `guess`: the gain, effect, slope and bend.

    Here and in the other helpers, `levels` are those of `people` alone.
    """
    null, slope, bend = _carrier_sums(curve, levels, signs, people, values, 0.0)
    effect, height, step, least_bend = 0.0, null, guess, max(least_bend, 1e-9)
    for attempt in range(_MOST_STEPS):
        improved = True
        if step:
            tried = _carrier_sums(curve, levels, signs, people, values, effect + step)
            improved = tried[0] - height >= curve.ridge * step * (effect + step / 2)
            if improved:
                effect += step
                height, slope, bend = tried
        if improved or attempt == 0:
            pull = slope - curve.ridge * effect
            step = pull / (max(bend, least_bend) + curve.ridge)
            if step * pull < _CLOSE_ENOUGH:
                break
        else:
            step /= 2
    bend = max(bend, least_bend)
    # Away from a peak, the quadratic is no guide to how much more there is to gain.
    reach = np.sqrt(2 * _CLOSE_ENOUGH * bend) + curve.ridge * abs(effect)
    return height - null, effect, min(max(slope, -reach), reach), bend


@kernel
def _add_gradient_change(
    likelihood: Likelihood,
    levels: Floats,
    projection: Projection,
    people: NDArray,
    values: Floats,
    effect: float,
    gradient: Floats,
) -> None:
    width = len(gradient)
    for entry, person in enumerate(people):
        sign, level = likelihood.signs[person], levels[entry]
        change = read_curve(likelihood.curve, level + sign * effect * values[entry])[1]
        change -= read_curve(likelihood.curve, level)[1]
        change *= sign / projection.variances[person]
        for offset in range(0, width, DOUBLES):
            row = load(projection.basis, person * width + offset)
            store(gradient, offset, load(gradient, offset) + row * change)


@kernel
def add_effect(
    likelihood: Likelihood, genotypes: AnalysedGenotypes, row: int, effect: float, models: Indexes
) -> None:
    """Put a candidate into these null models or, with the opposite effect, take it out."""
    people = genotypes.people[genotypes.starts[row] : genotypes.starts[row + 1]]
    values = genotypes.values[genotypes.starts[row] : genotypes.starts[row + 1]]
    for model in models:
        levels, gradient = likelihood.levels[model], likelihood.gradients[model]
        _add_gradient_change(
            likelihood, levels[people], genotypes.projection, people, values, effect, gradient
        )
        for entry, person in enumerate(people):
            levels[person] += likelihood.signs[person] * effect * values[entry]


@kernel
def person_scores(curve: Curve, levels: Floats, signs: Floats) -> tuple[float, Floats]:
    """The log likelihood, and its slope in each person's genetic value."""
    total, scores = 0.0, np.empty(len(levels))
    for person, sign in enumerate(signs):
        value, slope, _ = read_curve(curve, levels[person])
        total += value * sign**2
        scores[person] = slope * sign
    return total, scores

"""Sweeps of the two-group model's sampler, with the covariates' coefficients held fixed.

With few carriers the variants' states mostly echo the prior, so a plain Gibbs sampler would crawl.
The prior is therefore updated with the states of the `collapsed` variants summed out. That is
exact because no two of them share a carrier, and they are drawn afresh straight afterwards.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarescan.scanner.array_types import Floats
from rarescan.scanner.jit import inner_kernel, kernel
from rarescan.scanner.models.responses import Response
from rarescan.scanner.pinpoint.locus import Locus

# The columns of a trace: harmful variants, their summed sizes, the mean prior probability.
HARMFUL, SIZES, SHARE, COEFFICIENTS = range(4)


class Prior(NamedTuple):
    classes: Floats  # the design's distinct rows
    class_of: NDArray[np.int64]
    class_sizes: Floats
    share_shape: float  # the mean prior probability is Beta(1, this)
    slope_spreads: Floats  # the slopes are normal, with one of these standard deviations
    families: Floats  # effects by distributions of a harmful variant's effect
    family_steps: NDArray[np.int64]  # proposals, with as many of each step as of its reverse
    moves: Floats  # rows along which the coefficients are proposed


class Layout(NamedTuple):
    """Which variants share carriers, and so depend on each other's effects."""

    order: NDArray[np.int64]  # the collapsed variants first
    n_collapsed: int
    shares_carriers: NDArray[np.bool_]
    alike_starts: NDArray[np.int64]  # these two are `Locus.look_alikes`
    alike: NDArray[np.int64]


class EffectTables(NamedTuple):
    """One chain's state, with each variant's likelihood at each effect, given the others'."""

    response: Response
    starts: NDArray[np.int64]  # these three are `Locus.lists`
    pools: NDArray[np.int64]
    copies: Floats
    effects: Floats  # the first is 0, the effect of a neutral variant
    grid: Floats  # as `Response.profile_effect` takes it
    states: NDArray[np.int64]  # each variant's place in `effects`
    linear: Floats  # each pool's linear predictor, with offsets and effects
    likelihoods: Floats  # variants by effects, each row over its largest
    changed_at: NDArray[np.int64]  # by pool, on a clock that its last entry keeps
    computed_at: NDArray[np.int64]  # by variant

    @classmethod
    def of(cls, locus: Locus, effects: Floats) -> "EffectTables":
        n_pools, n_variants = locus.genotypes.shape
        return cls(
            locus.response,
            *locus.lists(),
            effects,
            np.array([effects, np.exp(effects), effects]),
            np.zeros(n_variants, np.int64),
            np.zeros(n_pools),
            np.zeros((n_variants, len(effects))),
            np.zeros(n_pools + 1, np.int64),
            np.zeros(n_variants, np.int64),
        )

    def set_linear(self, linear: Floats) -> None:
        self.linear[:] = linear + self.response.offsets
        self.computed_at[:] = -1


@inner_kernel
def compute_row(tables: EffectTables, variant: int) -> None:
    """Bring a variant's row of `likelihoods` up to date."""
    logs, own = tables.likelihoods[variant], tables.effects[tables.states[variant]]
    first, stop = tables.starts[variant], tables.starts[variant + 1]
    pools, copies = tables.pools[first:stop], tables.copies[first:stop]
    tables.response.profile_effect(pools, copies, tables.linear, own, tables.grid, logs)
    largest = 0.0
    for k in range(len(logs)):
        largest = max(largest, logs[k])
    for k in range(len(logs)):
        logs[k] = math.exp(max(logs[k] - largest, -200.0))
    tables.computed_at[variant] = tables.changed_at[-1]


@inner_kernel
def set_state(tables: EffectTables, variant: int, state: int, weigh: bool) -> float:
    """Give a variant another effect. With `weigh`, returns the change in the log-likelihood."""
    change, gain = tables.effects[state] - tables.effects[tables.states[variant]], 0.0
    tables.states[variant] = state
    tables.changed_at[-1] += 1
    for entry in range(tables.starts[variant], tables.starts[variant + 1]):
        pool, shift = tables.pools[entry], change * tables.copies[entry]
        if weigh:
            gain += tables.response.log_likelihood_change(pool, tables.linear[pool], shift)
        tables.linear[pool] += shift
        tables.changed_at[pool] = tables.changed_at[-1]
    return gain


@kernel
def run_sweeps(
    tables: EffectTables,
    prior: Prior,
    layout: Layout,
    coefficients: Floats,
    family: int,
    rng: np.random.Generator,
    sums: Floats,
    trace: Floats,
) -> int:
    """Add each variant's probabilities of being neutral and harmful, and its effect, to `sums`.

    Fills `trace`, updates `coefficients` and returns the family reached.
    """
    likelihoods, states, effects = tables.likelihoods, tables.states, tables.effects
    starts, pools = tables.starts, tables.pools
    changed_at, computed_at = tables.changed_at, tables.computed_at
    families, class_of, order = prior.families, prior.class_of, layout.order
    shares_carriers, n_collapsed = layout.shares_carriers, layout.n_collapsed
    n_variants, n_families = len(order), families.shape[1]
    # The likelihoods of being neutral and harmful, the latter by family, in `order`.
    neutral, harmful = np.empty(n_variants), np.empty((n_variants, n_families))
    ordered_classes = class_of[order]
    chances = np.empty(len(prior.classes))
    for sweep in range(len(trace)):
        n_harmful, sizes = 0, 0.0
        for stage in range(2):  # prepare the update of the prior; then draw the states
            for at in range(n_variants):
                variant = order[at]
                if stage == 0 and at >= n_collapsed:
                    neutral[at] = states[variant] == 0
                    for each in range(n_families):
                        harmful[at, each] = families[states[variant], each]
                    continue
                stale = computed_at[variant] < 0
                if shares_carriers[variant] and (stage == 0 or at >= n_collapsed):
                    for entry in range(starts[variant], starts[variant + 1]):
                        stale |= changed_at[pools[entry]] > computed_at[variant]
                if stale:
                    compute_row(tables, variant)
                if stage == 0:
                    if stale or sweep == 0:
                        neutral[at] = likelihoods[variant, 0]
                        for each in range(n_families):
                            harmful[at, each] = 0.0
                        for k in range(1, len(effects)):
                            for each in range(n_families):
                                harmful[at, each] += likelihoods[variant, k] * families[k, each]
                    continue

                evidence, chance = harmful[at, family], chances[class_of[variant]]
                if at >= n_collapsed:
                    evidence = 0.0
                    for k in range(1, len(effects)):
                        evidence += likelihoods[variant, k] * families[k, family]
                against = (1 - chance) * likelihoods[variant, 0]
                total = against + chance * evidence
                sums[0, variant] += against / total
                sums[1, variant] += chance * evidence / total
                state, rest = 0, rng.random() * total - against
                while rest > 0 and state + 1 < len(effects):
                    state += 1
                    rest -= chance * likelihoods[variant, state] * families[state, family]
                if not shares_carriers[variant]:
                    states[variant] = state  # nobody reads its pools until they are all set anew
                elif state != states[variant]:
                    set_state(tables, variant, state, False)
                    computed_at[variant] = changed_at[-1]
                n_harmful += state > 0
                sizes += abs(effects[state])
                sums[2, variant] += effects[state]
            if stage == 0:
                family = _update_prior(
                    prior, ordered_classes, neutral, harmful, coefficients, family, chances, rng
                )
        if len(layout.alike):
            _swap_look_alikes(tables, layout, class_of, chances, rng)
        trace[sweep, HARMFUL], trace[sweep, SIZES] = n_harmful, sizes
        trace[sweep, SHARE] = _mean_chance(chances, prior.class_sizes)[0]
        for column in range(len(coefficients)):
            trace[sweep, COEFFICIENTS + column] = coefficients[column]
    return family


@kernel
def _update_prior(
    prior: Prior,
    class_of: NDArray[np.int64],
    neutral: Floats,
    harmful: Floats,
    coefficients: Floats,
    family: int,
    chances: Floats,
    rng: np.random.Generator,
) -> int:
    """Metropolis steps for the family and each coefficient. Leaves `chances` up to date."""
    proposed, current = coefficients.copy(), -math.inf
    for step in range(2 * len(coefficients) + 3):
        column, trial = step % (len(coefficients) + 1), family  # column 0 stands for the family
        if column > 0:
            shift = rng.standard_normal() * 8 * 0.15 ** rng.random()
            for each in range(len(proposed)):
                proposed[each] += shift * prior.moves[column - 1, each]
        elif step > 0:
            trial += prior.family_steps[int(rng.random() * len(prior.family_steps))]
            trial %= harmful.shape[1]
        density = _set_chances(prior, proposed, chances)
        product = 1.0
        for at in range(len(class_of)):
            chance = chances[class_of[at]]
            product *= (1 - chance) * neutral[at] + chance * harmful[at, trial]
            if product < 1e-150:
                density, product = density + math.log(product), 1.0
        density += math.log(product)
        accepted = math.log(rng.random()) < density - current
        if accepted:
            current, family = density, trial
        for each in range(len(proposed)):
            proposed[each] = coefficients[each] = proposed[each] if accepted else coefficients[each]
    _set_chances(prior, coefficients, chances)
    return family


@kernel
def _set_chances(prior: Prior, coefficients: Floats, chances: Floats) -> float:
    """Each class's prior probability of harm. Returns the coefficients' log prior density."""
    classes = prior.classes
    for row in range(len(classes)):
        logit = 0.0
        for column in range(len(coefficients)):
            logit += classes[row, column] * coefficients[column]
        chances[row] = 1 / (1 + math.exp(-min(max(logit, -200.0), 30.0)))
    share, jacobian = _mean_chance(chances, prior.class_sizes)
    squares, of_slopes = 0.0, 0.0
    for column in range(1, len(coefficients)):
        squares += coefficients[column] ** 2
    for spread in prior.slope_spreads:
        of_slopes += math.exp(-squares / (2 * spread**2)) / spread ** (len(coefficients) - 1)
    return (prior.share_shape - 1) * math.log1p(-share) + math.log(jacobian * of_slopes)


@kernel
def _mean_chance(chances: Floats, sizes: Floats) -> tuple[float, float]:
    """The variants' mean prior probability, and its derivative in the intercept."""
    variants, mean, derivative = 0.0, 0.0, 0.0
    for row in range(len(chances)):
        variants += sizes[row]
        mean += sizes[row] * chances[row]
        derivative += sizes[row] * chances[row] * (1 - chances[row])
    return mean / variants, derivative / variants


@kernel
def _swap_look_alikes(
    tables: EffectTables,
    layout: Layout,
    class_of: NDArray[np.int64],
    chances: Floats,
    rng: np.random.Generator,
) -> None:
    """Metropolis steps in which two correlated variants exchange their effects."""
    starts, states = layout.alike_starts, tables.states
    for variant in range(len(states)):
        n_alike = starts[variant + 1] - starts[variant]
        if n_alike == 0 or rng.random() < 0.5:  # twins that always swapped would swap back
            continue
        other = layout.alike[starts[variant] + int(rng.random() * n_alike)]
        mine, theirs = states[variant], states[other]
        if mine == theirs:
            continue
        my_chance, their_chance = chances[class_of[variant]], chances[class_of[other]]
        log_ratio = math.log(my_chance * (1 - their_chance) / (their_chance * (1 - my_chance)))
        log_ratio *= int(theirs > 0) - int(mine > 0)
        log_ratio += set_state(tables, variant, theirs, True) + set_state(tables, other, mine, True)
        if math.log(rng.random()) >= log_ratio:
            set_state(tables, variant, mine, False)
            set_state(tables, other, theirs, False)

"""Each variant is harmful or neutral, with a prior probability that is logistic in its predictors.

Nothing is plugged in. The share of harmful variants, the predictors' slopes, the typical harmful
effect and its spread, and the covariates' coefficients are all integrated out, so sparse data that
leave them uncertain give cautious probabilities. The likelihood is the joint one of all variants.
"""

from dataclasses import dataclass
from functools import cache, partial
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from rarescan.options.pinpoint import DEFAULT_CHAINS
from rarescan.scanner import priors
from rarescan.scanner.array_types import Floats
from rarescan.scanner.numerics.streams import stream_key
from rarescan.scanner.pinpoint.chains import MapChains, Posterior, sweeps_for
from rarescan.scanner.pinpoint.locus import Locus
from rarescan.scanner.pinpoint.two_group_sampler import (
    COEFFICIENTS,
    SHARE,
    EffectTables,
    Layout,
    Prior,
    run_sweeps,
)

# The shares of harmful variants that raise the trait, each as likely as the others.
DIRECTIONS = {"up": (1.0,), "down": (0.0,), "both": (1.0, 0.5, 0.0)}

SHARE_SHAPE = 3.0  # the harmful share is Beta(1, 3) beforehand
# Twice those of the signal search: within a known gene, good predictors reach log odds of 3 to 5.
SLOPE_SPREADS = 2 * np.array(priors.SLOPE_SPREADS)

_SIZES = np.geomspace(0.15, 4.5, 27)  # log odds ratios, or standard deviations of a trait
_MEDIANS = np.geomspace(0.5, 2.5, 13)
_SPREADS = (0.25, 0.35, 0.5)  # of the logarithm of the size
# From a family to the next spread, a nearby median, both, or other directions.
_STEPS = np.outer([1, -1], [1, 2, 3, 3, 4, 6, 9, 15, len(_MEDIANS) * len(_SPREADS)]).ravel()
_RARELY = 1e-4  # of any family is spread over all sizes
_WARM_UP_BLOCKS, _WARM_UP = 4, 0.1
# Sweeps between draws of the covariates' coefficients. Shared carriers make sweeps dearer.
_BLOCKS = {False: 100, True: 20}


@dataclass(frozen=True)
class TwoGroupFit:
    posterior: Posterior
    q: Floats
    effects: Floats  # posterior means, counting 0 for being neutral
    harmful_share: float
    prior: priors.Prior


def fit_two_group(
    locus: Locus,
    design: Floats,
    *,
    direction: str = "up",
    key: int = 0,
    iterations: int | None = None,
    chains: int = DEFAULT_CHAINS,
    map_chains: MapChains = map,
) -> TwoGroupFit:
    """`design` is variants by an intercept and predictors. An uncarried variant gets no q-value."""
    sweeps, carried = sweeps_for(iterations, locus.n_variants), locus.carriers > 0
    effects, families = effect_prior(direction)
    classes, class_of = np.unique(design, axis=0, return_inverse=True)
    classes, sizes = np.ascontiguousarray(classes), np.bincount(class_of, carried).astype(float)
    moves = np.eye(design.shape[1])
    prior = Prior(classes, class_of, sizes, SHARE_SHAPE, SLOPE_SPREADS, families, _STEPS, moves)
    task = partial(_run_chain, locus, effects, prior, _layout(locus), sweeps, key)
    sums, traces = map(np.array, zip(*map_chains(task, range(chains)), strict=True))
    posterior = Posterior.of(sums[:, :, :2], traces, sweeps)
    coefficients = posterior.draws[:, COEFFICIENTS:]
    return TwoGroupFit(
        posterior,
        posterior.q(carried),
        sums[:, :, 2].sum(axis=(0, 1)) / len(posterior.draws),
        float(posterior.draws[:, SHARE].mean()),
        priors.Prior(coefficients.mean(axis=0), np.atleast_2d(np.cov(coefficients.T))),
    )


@cache
def effect_prior(direction: str) -> tuple[Floats, Floats]:
    """The grid of effects, 0 first, and each family's probabilities of them, by columns."""
    families = []
    for upwards, median, spread in product(DIRECTIONS[direction], _MEDIANS, _SPREADS):
        density = np.exp(-((np.log(_SIZES / median) / spread) ** 2) / 2)
        families.append(np.append(upwards * density, (1 - upwards) * density) / density.sum())
    used = np.any(families, axis=0)
    weights = (1 - _RARELY) * np.transpose(families)[used] + _RARELY / used.sum()
    effects = np.append(0, np.append(_SIZES, -_SIZES)[used])
    return effects, np.ascontiguousarray(np.pad(weights, ((1, 0), (0, 0))))


def _layout(locus: Locus) -> Layout:
    """Collapse as many variants as share no carrier, starting with the rarest."""
    starts, pools, _ = locus.lists()
    is_shared = np.bincount(pools, minlength=len(locus.people)) > 1
    shares_carriers = locus.sum_over_carriers(is_shared.astype(float)) > 0
    collapsed, taken = ~shares_carriers, np.zeros(len(locus.people), np.bool_)
    if not shares_carriers.any():
        alike: tuple[NDArray[np.int64], ...] = np.zeros_like(starts), pools[:0]
    else:
        alike = locus.look_alikes()
    rarest_first = np.argsort(locus.carriers, kind="stable")
    for variant in rarest_first[shares_carriers[rarest_first]]:
        own = pools[starts[variant] : starts[variant + 1]]
        if not taken[own].any():
            collapsed[variant] = taken[own] = True
    order = np.argsort(~collapsed, kind="stable")
    return Layout(order, int(collapsed.sum()), shares_carriers, *alike)


def _run_chain(
    locus: Locus, effects: Floats, prior: Prior, layout: Layout, sweeps: int, key: int, number: int
) -> tuple[Floats, Floats]:
    """Returns the `sums` of `run_sweeps` for each half of the chain, and its trace."""
    rng = np.random.default_rng(abs(stream_key(key, "two-group", number)))
    tables = EffectTables.of(locus, effects)
    coefficients = np.asarray(rng.normal(size=prior.classes.shape[1]))
    coefficients[0] -= 2
    family = int(rng.integers(prior.families.shape[1]))
    warm_up: Floats = np.zeros((int(_WARM_UP * sweeps), COEFFICIENTS + len(coefficients)))
    trace: Floats = np.zeros((sweeps - len(warm_up), warm_up.shape[1]))
    sums: Floats = np.zeros((3, 3, locus.n_variants))  # of the warm-up, then of each half
    per_half = max(round(len(trace) / (2 * _BLOCKS[bool(layout.shares_carriers.any())])), 3)
    blocks = [(0, block) for block in np.array_split(warm_up, _WARM_UP_BLOCKS)]
    blocks += [(1 + n // per_half, b) for n, b in enumerate(np.array_split(trace, 2 * per_half))]
    fixed = None
    for part, block in blocks:
        offset = locus.genotypes @ effects[tables.states]
        fixed = _draw_covariate_effects(locus, offset, fixed, rng, is_warm=part > 0)
        tables.set_linear(offset + locus.covariates @ fixed)
        family = run_sweeps(tables, prior, layout, coefficients, family, rng, sums[part], block)
        if part == 0:
            prior = prior._replace(moves=_moves(prior, block[:, COEFFICIENTS:]))
    return sums[1:], trace


def _moves(prior: Prior, draws: Floats) -> Floats:
    """Directions in which the coefficients would be independent if the states were known."""
    chances = expit(prior.classes @ draws.mean(axis=0))
    information = (prior.classes.T * (prior.class_sizes * chances * (1 - chances))) @ prior.classes
    curvatures, axes = np.linalg.eigh(information)
    return np.ascontiguousarray((axes / np.sqrt(curvatures + 0.5)).T)


def _draw_covariate_effects(
    locus: Locus, offset: Floats, current: Floats | None, rng: np.random.Generator, *, is_warm: bool
) -> Floats:
    """The covariates' coefficients, under a flat prior: a Metropolis step from their normal
    approximation, or during the warm-up that approximation itself."""
    mode, information = locus.fit_covariates(offset, current)
    root = np.linalg.cholesky(information).T
    proposed = mode + np.linalg.solve(root, rng.standard_normal(len(mode)))

    def log_weight(point: Floats) -> float:
        distance, linear = root @ (point - mode), offset + locus.covariates @ point
        return locus.response.log_likelihood(linear) + distance @ distance / 2

    if current is None or not is_warm:
        return proposed
    return (
        proposed if np.log(rng.random()) < log_weight(proposed) - log_weight(current) else current
    )

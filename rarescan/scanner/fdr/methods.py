"""Chooses the method for one stratum, and falls back on BH where a model cannot be trusted."""

import numpy as np

from rarescan.scanner.array_types import Floats
from rarescan.scanner.fdr.fit import (
    CannotFit,
    StratumFit,
    adaptive,
    benjamini_hochberg,
    benjamini_yekutieli,
    two_stage,
)

RANK_METHODS = ("bh", "by", "bonferroni", "adaptive-bh", "two-stage-bh")
MODEL_METHODS = ("storey", "bum", "fdrtool", "locfdr")
LOCAL_METHODS = ("bum", "fdrtool", "locfdr")

# Below this, an estimated null share is noisy enough to raise the true FDR.
FEWEST_TESTS = 1000


def fit_stratum(method: str, p: Floats, z: Floats | None, level: float) -> StratumFit:
    try:
        if method in MODEL_METHODS:
            _check_model_can_fit(p)
        return _fit(method, p, z, level)
    except CannotFit as reason:
        return _fit("bh", p, z, level)._replace(note=f"used bh, as {reason}")


def _check_model_can_fit(p: Floats) -> None:
    if np.count_nonzero(p < 1) < FEWEST_TESTS:
        raise CannotFit(f"fewer than {FEWEST_TESTS:,} p-values are below 1")
    if p.max() < 0.95:
        raise CannotFit("no p-value reaches 0.95")


# The models are imported on use, as they need SciPy and a default scan does not.
def _fit(method: str, p: Floats, z: Floats | None, level: float) -> StratumFit:
    if method == "bonferroni":
        q = p * len(p)
        return StratumFit(np.minimum(q, 1, out=q))
    if method == "bum":
        from rarescan.scanner.fdr.beta_uniform import beta_uniform

        return beta_uniform(p)

    order = np.argsort(p)
    fit = _fit_ascending(method, p[order], None if z is None else z[order], level)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(p))
    return fit._replace(q=fit.q[rank], local=None if fit.local is None else fit.local[rank])


def _fit_ascending(method: str, p: Floats, z: Floats | None, level: float) -> StratumFit:
    if method == "by":
        return StratumFit(benjamini_yekutieli(p))
    if method == "adaptive-bh":
        return adaptive(p)
    if method == "two-stage-bh":
        return two_stage(p, level)
    if method == "storey":
        from rarescan.scanner.fdr.storey import storey

        return storey(p)
    if method == "fdrtool":
        from rarescan.scanner.fdr.grenander import grenander

        return grenander(p)
    if method == "locfdr":
        from rarescan.scanner.fdr.empirical_null import empirical_null

        return empirical_null(p, z)
    return StratumFit(benjamini_hochberg(p))

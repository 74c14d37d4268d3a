"""Counts true and false discoveries in one family of tests, and averages them over traits."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rarescan.options.simulation import Criteria
from rarescan.scanner.array_types import Floats
from rarescan.scanner.fdr import estimate_fdr
from rarescan.studies.truth.labels import SetTruth, label_name

ALL, STRATIFIED = "all", "stratified"
MEASURES = (
    "discoveries",
    "true_fdr",
    "sensitivity",
    "reached",
    "variants_found",
    "false_positive_rate",
)

Columns = dict[str, Any]  # each an array, or one value for all rows


class SetStrata(NamedTuple):
    codes: NDArray[np.integer]
    names: Sequence[str]

    def parts(self, values: Floats) -> Iterator[tuple[str, Floats]]:
        """Each stratum's name, and the values with those of the other strata blanked."""
        for name, code in sorted(zip(self.names, range(len(self.names)), strict=True)):
            if len(self.names) > 1:
                yield f"stratum {name}", np.where(self.codes == code, values, np.nan)


def by_p_value(
    truth: SetTruth, p: Floats, strata: SetStrata, criteria: Criteria
) -> Iterator[Columns]:
    thresholds = np.array(criteria.p_thresholds)
    for among, values in (ALL, p), *strata.parts(p):
        for counts in _count(truth, values, thresholds, criteria):
            yield {"among": among, "threshold": thresholds} | counts


def by_fdr(truth: SetTruth, p: Floats, strata: SetStrata, criteria: Criteria) -> Iterator[Columns]:
    levels = np.array(criteria.fdr_levels)
    for method in criteria.fdr_methods:
        parts = [(ALL, estimate_fdr(p, method=method).q)]
        if len(strata.names) > 1:
            q = estimate_fdr(p, method=method, strata=strata.codes).q
            parts += [(STRATIFIED, q), *strata.parts(q)]
        for among, values in parts:
            for counts in _count(truth, values, levels, criteria):
                yield {"among": among, "method": method, "level": levels} | counts


def by_rank(truth: SetTruth, p: Floats, criteria: Criteria) -> Iterator[Columns]:
    """The false discovery and ROC curves: the top 1, 2, ... sets, in ever longer steps."""
    ascending = np.sort(p[~np.isnan(p)])
    ranks = np.unique(np.minimum(np.rint(10 ** (np.arange(200) / 20)), len(ascending))).astype(int)
    if len(ascending):
        for counts in _count(truth, p, ascending[ranks - 1], criteria):
            yield {"rank": ranks} | counts


def _count(
    truth: SetTruth, values: Floats, thresholds: Floats, criteria: Criteria
) -> Iterator[Columns]:
    """`values` are p or q. A set with NaN was not tested, and counts nowhere."""

    def passing(some: Floats) -> NDArray[np.intp]:
        return np.searchsorted(np.sort(some[some <= highest]), thresholds, "right")

    def share(part: NDArray, whole: int | np.integer) -> Floats:
        return part / (whole or np.nan)

    highest, tested = thresholds.max(), np.count_nonzero(~np.isnan(values))
    discoveries = passing(values)
    held, holders = truth.pairs(None)
    held, holders = held[~np.isnan(values[holders])], holders[~np.isnan(values[holders])]
    causal_sets, holder = np.unique(holders, return_inverse=True)
    for r in criteria.definitions:
        true_values = values[np.unique(truth.pairs(r)[1])]
        true_sets, found = np.count_nonzero(~np.isnan(true_values)), passing(true_values)
        per_causal = truth.best_per_causal(values, r)
        per_causal_set = np.full(len(causal_sets), np.nan)
        np.fmin.at(per_causal_set, holder, per_causal[held])
        yield {
            "truth": label_name(r),
            "tested": tested,
            "true_sets": true_sets,
            "discoveries": discoveries,
            "true_discoveries": found,
            "true_fdr": (discoveries - found) / np.maximum(discoveries, 1),
            "sensitivity": share(found, true_sets),
            "reached": share(passing(per_causal_set), len(causal_sets)),
            "variants_found": share(passing(per_causal), truth.n_causal),
            "false_positive_rate": share(discoveries - found, tested - true_sets),
        }


def as_frame(parts: Sequence[Columns]) -> pd.DataFrame:
    """One table of many small ones, far sooner than by concatenating DataFrames."""
    sizes = [len(part["discoveries"]) for part in parts]
    return pd.DataFrame(
        {
            name: np.concatenate([part[name] for part in parts])
            if isinstance(first, np.ndarray)
            else np.repeat([part[name] for part in parts], sizes)
            for name, first in (parts[0].items() if parts else ())
        }
    )


def averaged(counts: pd.DataFrame, *, over: str) -> pd.DataFrame:
    """Each measure's mean and standard deviation over the traits that column `over` names."""
    keys = [name for name in counts.loc[:, :"truth"] if name != over]
    groups = counts.groupby(keys, sort=False)
    columns = {"traits": groups.size(), "true_sets": groups["true_sets"].mean()}
    for name in MEASURES:
        columns |= {name: groups[name].mean(), f"{name}_sd": groups[name].std()}
    return pd.DataFrame(columns).round(10).reset_index()

"""Signals against the known causal variants. A signal is true if it holds one.

`rows` have a variant of a signal each: trait, signal, kind, q, probability, pip, variant, causal.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rarescan.jobs.finished import FinishedRun
from rarescan.scanner.array_types import Indexes

if TYPE_CHECKING:
    import xarray

ROW_COLUMNS = ["trait", "signal", "kind", "q", "probability", "pip", "variant", "causal"]

_ALLELE = ["chrom", "pos", "ref", "alt"]
_BINS = [0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1]


def score_run(
    run: FinishedRun, results: "xarray.Dataset", causal: Sequence[Indexes]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The summary, the traits' scores and the calibration. `causal` is by trait."""
    traits, level = list(run.record.traits), run.record.settings.fdr
    n_causal, names = pd.Series(map(len, causal), traits), [*ROW_COLUMNS[:-2], *_ALLELE]
    columns = {name: results.get(f"signal_{name}", np.empty(0)) for name in names}
    rows = pd.DataFrame({name: np.asarray(values).tolist() for name, values in columns.items()})
    labels = run.cohort.genotypes.labels(np.concatenate(causal)).select(_ALLELE).to_pandas()
    known = set(zip(np.repeat(traits, n_causal), labels.itertuples(False, None), strict=True))
    rows["variant"] = list(rows[_ALLELE].itertuples(False, None))
    pairs = zip(rows["trait"], rows["variant"], strict=True)
    rows["causal"] = np.array([pair in known for pair in pairs], bool)
    per_trait = score_traits(rows, n_causal, level)
    summary = pd.DataFrame([summarise(per_trait, rows, level)])
    shown = slice(None if run.record.settings.signals else 0)
    return summary[shown], per_trait[shown], calibration(rows)


def score_traits(rows: pd.DataFrame, n_causal: pd.Series, level: float) -> pd.DataFrame:
    """A row for each trait of `n_causal`, which counts its causal variants."""
    rows = rows[rows["q"] <= level]
    signals = _signals(rows)
    counts = {
        "discoveries": signals.groupby("trait").size(),
        "false": signals[~signals["true"]].groupby("trait").size(),
        "aggregates": signals[signals["kind"] == "aggregate"].groupby("trait").size(),
        "causal_found": rows[rows["causal"]].groupby("trait")["variant"].nunique(),
    }
    table = pd.DataFrame({"causal_variants": n_causal}).assign(**counts)
    return table.fillna(0).astype(int).rename_axis("trait").reset_index()


def summarise(per_trait: pd.DataFrame, rows: pd.DataFrame | None, level: float) -> dict[str, float]:
    """Means over the traits. True FDR counts a trait with no discovery as 0."""
    false_share = per_trait["false"] / per_trait["discoveries"].clip(lower=1)
    causal, found = per_trait["causal_variants"].mean(), per_trait["causal_found"].mean()
    summary = {
        "level": level,
        "discoveries": per_trait["discoveries"].mean(),
        "true_fdr": false_share.mean(),
        "true_fdr_se": false_share.sem(),
        "traits_with_any": (per_trait["discoveries"] > 0).mean(),
        "causal_variants": causal,
        "causal_found": found,
        "sensitivity": found / causal if causal else np.nan,
    }
    if rows is not None:
        signals = _signals(rows[rows["q"] <= level])
        summary["median_set_size"] = signals.loc[signals["kind"] != "aggregate", "size"].median()
        summary["aggregates"] = per_trait["aggregates"].mean()
    return summary


def calibration(rows: pd.DataFrame) -> pd.DataFrame:
    """How often signals, and the variants in them, are true at each stated probability."""
    signals, variants = _signals(rows), rows.dropna(subset="pip")
    parts = []
    for of, stated, true in (
        ("signals", signals["probability"], signals["true"]),
        ("variants", variants["pip"], variants["causal"]),
    ):
        place = np.digitize(stated.to_numpy(float), _BINS[1:-1])
        for number in np.unique(place):
            here = place == number
            bounds = *_BINS[number : number + 2], here.sum()
            parts.append((of, *bounds, stated[here].mean(), true[here].mean()))
    types = {"of": str, "low": float, "high": float, "count": int, "stated": float, "true": float}
    return pd.DataFrame(parts, columns=list(types)).astype(types)


def _signals(rows: pd.DataFrame) -> pd.DataFrame:
    signals = rows.groupby(["trait", "signal"]).agg(
        kind=("kind", "first"),
        probability=("probability", "first"),
        size=("causal", "size"),
        true=("causal", "any"),
    )
    return signals.astype({"true": bool}).reset_index()

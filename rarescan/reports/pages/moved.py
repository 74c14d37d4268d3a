"""What re-scoring changed: the sets that gained or lost significance, and the signals."""

import numpy as np
import pandas as pd

from rarescan.reports.figures.moved import draw_moved
from rarescan.reports.numerals import p_value
from rarescan.reports.pages.cells import counted, numbers, shares, shortened, texts, variant_names
from rarescan.reports.pages.page import Block, Group, Picture, Table
from rarescan.reports.view import VARIANT, RunView, TraitView

_MOST_ROWS = 200
_MOVERS = 10  # shown even if none crosses the level


def moved_blocks(before: RunView, after: RunView, trait: str, tested: TraitView) -> list[Block]:
    sets, level, noun = _paired_sets(before, after, trait, tested), after.level, tested.spans.noun
    was, now = sets["q_before"] <= level, sets["q"] <= level
    said = (
        f"At q ≤ {level:g}, {counted(int((now & ~was).sum()), noun)} gained significance, "
        f"{(was & ~now).sum():,} lost it and {(was & now).sum():,} kept it."
    )
    caption = f"Each {noun}'s smallest p-value in either run. More weightings give it more chances."
    picture = Picture.of(draw_moved(sets, level), f"{shortened(trait)} before and after", caption)
    blocks: list[Block] = [Group([picture, _sets_table(sets, was, now, noun)], kind="row")]
    if before.has_signals and after.has_signals:
        signals = _paired_signals(before, after, trait)
        counts = signals["change"].value_counts()
        said += " Of the signals, {:,} are new, {:,} are gone and {:,} remain.".format(
            *(counts.get(change, 0) for change in ("new", "gone", "kept"))
        )
        blocks.append(_signals_table(signals[:_MOST_ROWS]))
    return [said, *blocks]


def _paired_sets(before: RunView, after: RunView, trait: str, tested: TraitView) -> pd.DataFrame:
    earlier, tested = before.shareable(trait, before.tested(trait)), after.shareable(trait, tested)
    old = pd.DataFrame(
        {"neg_log10_p_before": earlier.best, "q_before": earlier.q}, before.set_names.tolist()
    )
    new = pd.DataFrame({"neg_log10_p": tested.best, "q": tested.q}, after.set_names.tolist())
    # New annotations may bring other genes.
    return pd.concat([new, old], axis=1, sort=False)


def _sets_table(sets: pd.DataFrame, was: pd.Series, now: pd.Series, noun: str) -> Table:
    shift = np.abs(sets["neg_log10_p"].fillna(0) - sets["neg_log10_p_before"].fillna(0))
    crossing = shift[was != now].nlargest(_MOST_ROWS)
    others = shift[(was == now) & (shift > 0)].nlargest(max(_MOVERS - len(crossing), 0))
    names = crossing.index.append(others.index)
    rows = sets.loc[names]
    change = np.where(was[names] == now[names], "", np.where(now[names], "gained", "lost"))
    return Table(
        [
            texts(noun.capitalize(), names),
            texts("Change", change),
            numbers("p before", rows["neg_log10_p_before"], p_value),
            numbers("p after", rows["neg_log10_p"], p_value),
            numbers("q before", rows["q_before"]),
            numbers("q after", rows["q"]),
        ],
        "Those that crossed the level, then those that moved most.",
    )


def _paired_signals(before: RunView, after: RunView, trait: str) -> pd.DataFrame:
    """A signal remains if one of the same kind, pooled or not, shares a variant with it."""
    old, new = (
        members.assign(pooled=members["kind"] == "aggregate")
        for members in (view.signals[view.signals["trait"] == trait] for view in (before, after))
    )
    key = [*VARIANT, "pooled"]
    shared = new.merge(old[[*key, "signal", "pip", "n_variants"]], on=key, suffixes=("", "_before"))
    leads = new.drop_duplicates("signal").merge(
        shared.drop_duplicates("signal")[["signal", "signal_before", "n_variants_before"]],
        how="left",
    )
    earlier_pips = old[[*key, "pip"]].drop_duplicates(key).rename(columns={"pip": "pip_before"})
    leads = leads.merge(earlier_pips, how="left", on=key)
    leads["change"] = np.where(leads["signal_before"].isna(), "new", "kept")
    gone = old[~old["signal"].isin(shared["signal_before"])].drop_duplicates("signal")
    gone = gone.rename(columns={name: f"{name}_before" for name in ("signal", "pip", "n_variants")})
    return pd.concat([gone.assign(change="gone"), leads]).sort_values("signal", kind="stable")


def _signals_table(signals: pd.DataFrame) -> Table:
    return Table(
        [
            numbers("Signal", signals["signal"], kind="signal"),
            texts("Change", signals["change"]),
            numbers("Number before", signals["signal_before"]),
            texts("Genes", signals["genes"]),
            variant_names("Lead, or first variant", signals),
            texts("Kind", signals["kind"]),
            shares("PIP before", signals["pip_before"]),
            shares("PIP after", signals["pip"]),
            numbers("Variants before", signals["n_variants_before"]),
            numbers("Variants after", signals["n_variants"]),
        ]
    )

"""Tables of signals: all of them, and the variants of those at one locus."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rarescan.reports.numerals import number
from rarescan.reports.pages.cells import listed, numbers, shares, texts, variant_ids, variant_names
from rarescan.reports.pages.page import Column, Table
from rarescan.reports.view import Locus

MOST_SIGNALS = 10_000
_TRAITS_IN_TURN = 4  # with more, the surest signals of all come first
_VARIANTS_PER_SIGNAL = 30
_MOST_VARIANTS = 200

_PIP = "The probability that this variant is causal"
_Q = "The expected share of false signals among this one and those before it"


def signals_table(
    members: pd.DataFrame, anchors: Mapping[tuple[str, int], str], noun: str, *, with_trait: bool
) -> Table:
    """`anchors` lead to the locus views, by trait and signal."""
    key = ["trait", "signal"]
    leads = members.drop_duplicates(key)
    caption = (
        "A signal is a credible set, any one of whose variants may be the cause, or an aggregate "
        "of very rare variants."
    )
    if len(leads) > MOST_SIGNALS:
        caption += f" These are each trait's first: signals.tsv has all {len(leads):,}."
        leads = leads.nsmallest(MOST_SIGNALS, "signal").sort_index()
    if leads["trait"].nunique() > _TRAITS_IN_TURN:
        leads = leads.sort_values("q", kind="stable")
    pairs = list(zip(leads["trait"], leads["signal"], strict=True))
    genes: dict[tuple[str, int], dict[str, None]] = {pair: {} for pair in pairs}
    for trait, signal, names in members[[*key, "genes"]].drop_duplicates().to_numpy():
        genes.get((trait, signal), {}).update(dict.fromkeys(filter(None, names.split(","))))
    links = [anchors.get(pair, "") for pair in pairs]
    pooled = leads["kind"] == "aggregate"
    variants, sets = variant_names("", leads).cells, texts("", leads["sets"]).cells
    return Table(
        [
            *[texts("Trait", leads["trait"])] * with_trait,
            numbers("Signal", leads["signal"], str, "signal", links=links),
            texts("Genes", (listed(genes[pair], 2) for pair in pairs)),
            Column("Lead", np.where(pooled, sets, variants).tolist(), links=links),
            texts("Consequence", _in_words(leads["consequence"].mask(pooled, ""))),
            texts("Kind", leads["kind"]),
            numbers("Variants", leads["n_variants"]),
            shares("Lead's PIP", leads["pip"], hint=_PIP),
            numbers("Effect", leads["effect"], hint="Of the lead, given the other signals"),
            numbers("SE", leads["se"]),
            texts("Scale", leads["effect_scale"]),
            numbers("q", leads["q"], lambda q: number(float(f"{q:.2g}")), hint=_Q),
            *[
                numbers(
                    f"{noun.capitalize()}s",
                    leads["sets_explained"],
                    hint=f"The significant {noun}s that it explains",
                )
            ]
            * bool(noun),
        ],
        caption,
    )


def members_table(locus: Locus) -> Table:
    members = locus.members.groupby("signal").head(_VARIANTS_PER_SIGNAL)[:_MOST_VARIANTS]
    left_out = len(locus.members) - len(members)
    return Table(
        [
            numbers("Signal", members["signal"], str, "signal"),
            variant_names("Variant", members),
            variant_ids(members),
            shares("PIP", members["pip"], hint=_PIP),
            texts("Minor allele", members["effect_allele"].str[:12]),
            numbers("Copies", members["mac"]),
            numbers("MAF", members["maf"]),
            texts("Genes", members["genes"]),
            *annotation_columns(members),
        ],
        f"signals.tsv has {left_out:,} more." * bool(left_out),
    )


def _in_words(terms: pd.Series) -> list[str]:
    return [term.removesuffix("_variant").replace("_", " ") for term in terms]


def annotation_columns(variants: pd.DataFrame) -> Sequence[Column]:
    if "consequence" not in variants:
        return []
    terms = _in_words(variants["consequence"])
    return texts("Consequence", terms), texts("Annotations", variants["annotations"], "prose")

"""One trait of a scan: its Manhattan plots, its calibration, its loci and its leading tests."""

from collections.abc import Mapping

import numpy as np

from rarescan.io.runs.record import Row, ScanTrait, TraitRecord
from rarescan.reports.figures.distribution import draw_histogram, draw_qq
from rarescan.reports.figures.locus import draw_locus
from rarescan.reports.figures.manhattan import draw_manhattan
from rarescan.reports.numerals import number, p_value, two_places
from rarescan.reports.pages.cells import (
    as_table,
    counted,
    listed,
    numbers,
    shortened,
    texts,
    variant_ids,
    variant_names,
)
from rarescan.reports.pages.page import Block, Column, Group, Picture, Table
from rarescan.reports.pages.signal_tables import members_table
from rarescan.reports.view import SINGLE, Locus, RunView, TraitView
from rarescan.scanner.models.descriptions import DESCRIPTIONS

_FEWEST_ROWS, _MOST_ROWS = 25, 500
_UNFOLDED = 8  # variants of a locus


def trait_blocks(
    view: RunView,
    name: str,
    trait: ScanTrait,
    tested: TraitView,
    loci: Mapping[str, Locus],
    moved: list[Block],
) -> list[Block]:
    """`loci` are those to draw, by their anchors. `moved` is a rescore's comparison."""
    kinds = [tested, *([view.tested(name, SINGLE)] if view.has_sets and view.has_variants else [])]
    kinds = [each for each in kinds if each.neg_log10_p.size] or kinds  # --common needs no set
    blocks: list[Block] = [f"{people_of(trait)}. {_outcome(trait, tested, view.level)}"]
    shown = [view.shareable(name, each) for each in kinds]  # wherever a result has a name or place
    blocks += [_manhattan(view, name, each) for each in shown] + moved
    pictures = [picture for each in kinds for picture in _distributions(trait, each)]
    families = Group([_families(trait, view.level)], "Inflation and discoveries by test", "fold")
    blocks.append(Group([Group(pictures, kind="row"), families], "Calibration"))
    if enrichments := trait.signals and trait.signals.enrichments:
        caption = "The factor by which each multiplies a variant's odds of being causal."
        blocks.append(Group([predictors_table(enrichments, caption)], "What the prior learned"))
    blocks += [_locus(view, locus, shown[0], anchor) for anchor, locus in loci.items()]
    return blocks + [
        Group([_leading(view, name, each)], f"Leading {each.spans.noun}s") for each in shown
    ]


def people_of(trait: TraitRecord) -> str:
    groups = (counted(count, name.removesuffix("s")) for name, count in trait.groups.items())
    return " and ".join(groups) or f"{trait.samples:,} people"


def predictors_table(predictors: list[Row], caption: str) -> Table:
    names = {"odds_ratio": "odds ratio", "low": "95% from", "high": "to", "se": "SE"}
    return as_table([{names.get(k, k): v for k, v in each.items()} for each in predictors], caption)


def _outcome(trait: ScanTrait, tested: TraitView, level: float) -> str:
    reached = counted(int(tested.significant.sum()), tested.spans.noun)
    said = f"{reached} of {np.sum(~np.isnan(tested.best)):,} reached q ≤ {level:g}"
    signals = trait.signals
    if signals is None:
        return f"{said}."
    if not signals.significant_sets or not signals.count:
        return f"{said}, and the search found {counted(signals.count, 'signal')}."
    explained = f"{signals.sets_explained:,} of them"
    return f"{said}. The search found {counted(signals.count, 'signal')}, explaining {explained}."


def _manhattan(view: RunView, name: str, tested: TraitView) -> Picture:
    noun = tested.spans.noun
    among = [listed(tested.tests, 8)] * (len(tested.tests) > 1)
    among += [f"{len(tested.weightings)} weightings"] * (len(tested.weightings) > 1)
    caption = f"Each dot is a {noun}"
    caption += f", at its smallest p-value under {', and '.join(among)}." if among else "."
    if tested.signal.any() and noun != "variant":
        caption += f" A signal can explain a distant {noun}, through carriers that they share."
    figure = draw_manhattan(view, name, tested)
    return Picture.of(figure, f"Manhattan plot of {noun}s for {shortened(name)}", caption)


def _distributions(trait: ScanTrait, tested: TraitView) -> list[Picture]:
    noun, under = tested.spans.noun, ""
    if len(tested.weightings) > 1:
        under = f", under the weighting {shortened(tested.weightings[tested.main_weighting])}"
    factors = [each.inflation for each in trait.families if each.test in tested.tests]
    known = sorted(factor for factor in factors if factor is not None)
    span = " to ".join(dict.fromkeys(map(two_places, known[:1] + known[-1:])))
    band = f"Inflation λ is {span or 'unknown'}. The band holds 95% of independent null tests."
    pictures = [Picture.of(draw_qq(tested), f"QQ plots of {noun}s", band)]
    if np.ptp(tested.stratum) > 0:
        figure = draw_qq(tested, by_stratum=True)
        pictures.append(Picture.of(figure, "QQ plots by stratum", f"By stratum{under}."))
    exact = ", but exact tests of few carriers gather at 1" * DESCRIPTIONS[trait.type].is_discrete
    caption = f"P-values{under}. Null ones are flat{exact}."
    return [*pictures, Picture.of(draw_histogram(tested), "Histograms of p-values", caption)]


def _families(trait: ScanTrait, level: float) -> Table:
    families = trait.families
    untested = (listed(f"{n:,} {why}" for why, n in each.untested.items()) for each in families)
    strata = (
        "; ".join(f"{s.stratum}: {s.discoveries:,} of {s.tests:,}" for s in each.strata)
        * (len(each.strata) > 1)
        for each in families
    )
    return Table(
        [
            texts("Test", (each.test for each in families)),
            texts("Weighting", (each.weights or "" for each in families)),
            numbers("Tested", (each.tested for each in families)),
            numbers("Inflation λ", (each.inflation for each in families), two_places),
            numbers(f"q ≤ {level:g}", (each.discoveries for each in families)),
            texts("By stratum", strata, "prose"),
            texts("Not tested", untested, "prose"),
        ]
    )


def _locus(view: RunView, locus: Locus, tested: TraitView, anchor: str) -> Group:
    signals = locus.leads["signal"].astype(str).tolist()
    place = f"{shortened(locus.chrom)}:{locus.leads['pos'].iloc[0]:,}"
    title = f"Signal{'s' * (len(signals) > 1)} {listed(signals, 8)}: "
    title += f"{shortened(locus.gene)}, at {place}" if locus.gene else place
    caption = ""
    if locus.members["pip"].isna().any():
        caption = "An aggregate's variants are hollow, and stand at its own probability."
    if outside := len(locus.members) - len(locus.nearby):
        caption += f" Too far away to draw: {counted(outside, 'variant')}."
    picture = Picture.of(draw_locus(view, locus, tested), f"Locus view of {title}", caption)
    variants: Block = members_table(locus)
    if len(locus.members) > _UNFOLDED:
        variants = Group([variants], f"Its {len(locus.members):,} variants", "fold")
    return Group([picture, variants], title, anchor=anchor)


def _leading(view: RunView, name: str, tested: TraitView) -> Table:
    significant, spans = int(tested.significant.sum()), tested.spans
    rows = tested.leading(min(max(significant + 5, _FEWEST_ROWS), _MOST_ROWS))
    neg_log10_p = tested.neg_log10_p[rows].reshape(
        len(rows), len(tested.weightings) * len(tested.tests)
    )
    weighting, test = np.divmod(np.nanargmax(neg_log10_p, axis=1), len(tested.tests))
    columns: list[Column]
    if spans.noun == "variant":
        variants = view.variant_rows(name, rows)
        columns = [variant_names("Variant", variants), variant_ids(variants)]
        columns += [numbers("Copies", variants["mac"]), numbers("MAF", variants["maf"])]
    else:
        columns = [texts(spans.noun.capitalize(), view.set_names[rows])]
        if spans.noun == "set":
            chrom, start, end = spans.chrom[rows], spans.start[rows], spans.end[rows]
            places = zip(np.take(view.chromosomes, chrom), start, end, strict=True)
            columns.append(texts("Position", ("{}:{}-{}".format(*place) for place in places)))
        columns.append(texts("Best test", np.take(tested.tests, test)))
        if len(tested.weightings) > 1:
            columns.append(texts("Best weighting", np.take(tested.weightings, weighting)))
        if len(tested.strata) > 1:
            columns.append(texts("Stratum", np.take(tested.strata, tested.stratum[rows])))
        for label, array in ("Variants", "n_variants"), ("Copies", "mac"):
            values = view.of_trait(array, name).values
            columns.append(numbers(label, values[rows, weighting, test]))
    columns += [
        numbers("p", tested.best[rows], p_value),
        numbers("q", tested.q[rows], number, hint="The smallest under any test and weighting"),
        numbers("Signal", tested.signal[rows], lambda signal: str(signal or ""), "signal"),
    ]
    table = "variants.tsv" if spans.noun == "variant" else "sets.tsv"
    caption = f"The {len(rows):,} smallest p-values, among those of three or more copies."
    return Table(columns, f"{caption} {table} has them all.")

"""The report of a scan or a rescore."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest

from rarescan.io.runs.record import RunRecord, ScanRecord, ScanTrait, TraitRecord
from rarescan.reports.figures.style import styled
from rarescan.reports.numerals import p_value, two_places
from rarescan.reports.pages.cells import counted, listed, numbers, shortened, texts
from rarescan.reports.pages.checks import find_faults
from rarescan.reports.pages.methods import scan_methods
from rarescan.reports.pages.moved import moved_blocks
from rarescan.reports.pages.page import Block, Finding, Group, Page, Table
from rarescan.reports.pages.provenance import inputs_section, methods_section
from rarescan.reports.pages.signal_tables import signals_table
from rarescan.reports.pages.trait_section import trait_blocks
from rarescan.reports.view import Locus, RunView

_ALL_CLEAR = "No inflation, no failed trait, and no large loss of people, variants or annotations."


@styled()
def scan_page(
    record: ScanRecord, view: RunView, before: RunView | None, drawn: Sequence[str], most_loci: int
) -> Page:
    """`before` is a rescore's first run, if it is still there. `drawn` traits get figures."""
    traits = record.traits
    anchors = {name: f"trait-{number}" for number, name in enumerate(drawn, 1)}
    loci = _leading_loci(view, drawn, most_loci)
    sections = [_signals_section(record, view, loci)]
    if len(traits) > 1:
        sections.append(_traits_section(record, before, anchors))
    for name in drawn:
        tested = view.tested(name)
        its_loci = {anchor: locus for anchor, locus in loci.items() if locus.trait == name}
        moved: list[Block] = []
        if before is not None:
            moved = [Group(moved_blocks(before, view, name, tested), "What moved")]
        blocks = trait_blocks(view, name, traits[name], tested, its_loci, moved)
        sections.append(Group(blocks, shortened(name), anchor=anchors[name]))
    sections += [inputs_section(record), methods_section(record, scan_methods(record))]

    is_rescore, findings = record.rescored_from is not None, find_faults(record)
    if is_rescore and before is None:
        detail = "This report therefore cannot show what moved."
        findings.append(Finding("The first run has gone or changed.", detail, serious=False))
    return Page(
        "rescore" if is_rescore else "scan",
        listed(traits, 3) if len(traits) <= 3 else counted(len(traits), "trait"),
        record.versions["rarescan"],
        _headline_figures(record, view, before),
        sections,
        findings,
        _ALL_CLEAR,
    )


def leading_traits(record: RunRecord) -> list[str]:
    """Order the traits by their signals, and then by their smallest p-value."""
    traits = record.traits
    return sorted(
        traits,
        key=lambda x: (
            -(_count(traits[x]) or getattr(traits[x], "discoveries", 0)),
            -_best_neg_log10_p(traits[x]),
        ),
    )


def _leading_loci(view: RunView, traits: Sequence[str], most: int) -> dict[str, Locus]:
    """The loci to draw, by anchor: every trait's first, then every trait's second, and so on."""
    in_turn = chain.from_iterable(zip_longest(*(view.loci(name, most) for name in traits)))
    return {f"locus-{n}": locus for n, locus in enumerate(islice(filter(None, in_turn), most), 1)}


def _count(trait: TraitRecord, of: str = "count") -> int | None:
    """One of the counts of its signals, if it has any."""
    return getattr(getattr(trait, "signals", None), of, None)


def _best_neg_log10_p(trait: ScanTrait) -> float:
    return max((row["neg_log10_p"] for row in trait.top if "neg_log10_p" in row), default=0)


def _noun(record: ScanRecord) -> str:
    settings = record.settings
    return "gene" if settings.genes else "set" if settings.sets else "window"


def _headline_figures(
    record: ScanRecord, view: RunView, before: RunView | None
) -> list[tuple[str, str]]:
    figures, noun, traits = [], _noun(record), record.traits.values()
    if view.has_signals:
        count = sum(_count(trait) or 0 for trait in traits)
        label = f"signal{'s' * (count != 1)} at FDR {view.level:g}"
        if before is not None and before.has_signals:
            label += f", from {len(before.signals.drop_duplicates(['trait', 'signal'])):,}"
        figures.append((f"{count:,}", label))
    if view.has_signals and view.has_sets:
        count = sum(_count(trait, "significant_sets") or 0 for trait in traits)
        figures.append((f"{count:,}", f"significant {noun}{'s' * (count != 1)}"))
    if view.has_sets:
        figures.append((f"{record.sets.planned:,}", f"{noun}s"))
    figures.append((f"{record.variants.kept:,}", "rare variants"))
    return [*figures, (f"{record.samples.cohort:,}", "people")]


def _signals_section(record: ScanRecord, view: RunView, loci: Mapping[str, Locus]) -> Group:
    blocks: list[Block]
    if not view.has_signals:
        blocks = [
            "Signals were not resolved. A significant set is associated with the trait, but the "
            "cause may lie far outside it."
        ]
    elif view.signals.empty:
        blocks = [f"No signal reaches a false discovery rate of {view.level:g}."]
    else:
        anchors = {
            (locus.trait, signal): anchor
            for anchor, locus in loci.items()
            for signal in locus.leads["signal"]
        }
        noun = _noun(record) * view.has_sets
        table = signals_table(view.signals, anchors, noun, with_trait=len(view.traits) > 1)
        if len(anchors) < sum(_count(trait) or 0 for trait in record.traits.values()):
            more = "Leading loci are linked, and “rarescan report RUN --loci N” draws more."
            table = replace(table, caption=f"{table.caption} {more}")
        blocks = [table]
    return Group(blocks, "Signals", anchor="signals")


def _traits_section(
    record: ScanRecord, before: RunView | None, anchors: Mapping[str, str]
) -> Group:
    names, traits = list(record.traits), record.traits.values()
    factors = [
        [each.inflation for each in trait.families if each.inflation is not None]
        for trait in traits
    ]
    earlier = []
    if before is not None and before.has_signals:
        counts = before.signals.groupby("trait")["signal"].max().reindex(names, fill_value=0)
        earlier = [numbers("Signals before", counts)]
    columns = [
        texts("Trait", names, links=[anchors.get(name, "") for name in names]),
        texts("Type", (trait.type for trait in traits)),
        numbers("People", (trait.samples for trait in traits)),
        numbers("Cases", (trait.cases for trait in traits)),
        numbers("Missing", (trait.missing for trait in traits)),
        numbers("Signals", map(_count, traits)),
        *earlier,
        numbers("Significant sets", (_count(trait, "significant_sets") for trait in traits)),
        numbers("Smallest p", map(_best_neg_log10_p, traits), p_value),
        numbers("Lowest λ", (min(each, default=None) for each in factors), two_places),
        numbers("Highest λ", (max(each, default=None) for each in factors), two_places),
    ]
    caption = "λ is the inflation factor of the median p-value, under each test and weighting."
    if len(anchors) < len(names):
        caption += (
            " Linked traits have figures, and “rarescan report RUN --traits A,B” draws others."
        )
    return Group([Table(columns, caption)], "Traits", anchor="traits")

"""The closing summary of a scan, rescore or pinpoint, from its record."""

from collections.abc import Iterator, Mapping
from typing import Any

from rarescan.cli.summaries import format_table, printable
from rarescan.io.runs.folder import RunFolder
from rarescan.io.runs.record import (
    PinpointRecord,
    PinpointTrait,
    RunRecord,
    ScanRecord,
    ScanTrait,
    SignalsRecord,
    TraitRecord,
)
from rarescan.options.pinpoint import PinpointSettings
from rarescan.reports.numerals import p_value
from rarescan.reports.pages.checks import signs_of_confounding

_TRAITS_IN_FULL, _FAMILIES_SHOWN, _TOP_SHOWN, _SIGNALS_SHOWN, _GENES_SHOWN = 10, 24, 5, 10, 3
_SHOWN = "chrom pos ref alt carriers cases pip bayes_factor relative_risk effect p local_fdr q"


def run_lines(folder: Any) -> Iterator[str]:
    record = RunFolder.at(folder).read_record()
    samples = record.samples
    yield f"Samples: {samples.cohort:,} of {samples.genotyped:,}.{_dropped(samples.dropped)}"
    if record.relatives:
        yield printable(record.relatives.sentence())
    yield from map(printable, record.notes)
    if record.covariates:
        yield printable(f"Covariates: {_readings(record.covariates)}.")
    yield from _scan_lines(record) if isinstance(record, ScanRecord) else _pinpoint_lines(record)
    for finding in signs_of_confounding(record):
        yield f"\nWarning: {printable(finding.headline)} {finding.detail}"
    yield f"\nResults are in {where_results_are(folder)}"


def faults_of(folder: Any) -> list[str]:
    """Why the command should fail, though it has results."""
    run = RunFolder.at(folder)
    failed, record = list(run.read_failures().values()), run.read_record()
    faults = [f"{len(failed)} trait(s) not tested:"] * bool(failed) + failed
    for name, trait in record.traits.items() if isinstance(record, PinpointRecord) else ():
        if trait.diagnostics and not trait.diagnostics.converged:
            faults.append(f"the chains of trait {name!r} have not converged")
    return faults


def _readings(covariates: Mapping[str, str]) -> str:
    """Columns that were read alike go together, as in "AGE, PC1 as a number"."""
    alike: dict[str, list[str]] = {}
    for column, reading in covariates.items():
        alike.setdefault(reading, []).append(column)
    return "; ".join(f"{', '.join(columns)} as {reading}" for reading, columns in alike.items())


def _annotation_lines(record: RunRecord) -> Iterator[str]:
    for file in record.annotations:
        yield f"Annotations: {file.matched:,} of {file.rows:,} rows of {file.file} match."
    yield from map(printable, record.annotation_notes)


def where_results_are(folder: Any) -> str:
    """The folder as it was typed, and then its report if it has one."""
    report = RunFolder.at(folder).report
    named = f"\nThe report is {str(folder).rstrip('/')}/{report.name}"
    return f"{folder}{named if report.exists() else ''}"


def _scan_lines(record: ScanRecord) -> Iterator[str]:
    variants, dropped = record.variants, dict(record.variants.dropped)
    common = dropped.pop("common", 0) if record.settings.common else 0
    yield (
        f"Variants: {variants.kept:,} rare, {variants.in_sets:,} of them in "
        f"{record.sets.planned:,} sets.{_dropped(dropped)}"
    )
    if common:  # they are counted before the call rate is
        unless = ", unless below --min-call-rate" * bool(record.settings.min_call_rate)
        yield f"Common variants: {common:,}, tested singly{unless}."
    if matches := record.set_matches:
        yield printable(matches.sentence("Listed variants"))
    yield from _annotation_lines(record)
    if withheld := record.rare_ref_with_only_alt_annotated:
        yield f"{withheld:,} rare REF alleles count as unannotated, as only their ALT is described."
    for name, trait in list(record.traits.items())[:_TRAITS_IN_FULL]:
        yield ""
        yield from _trait_lines(name, trait, record.settings.fdr)
    if (more := len(record.traits) - _TRAITS_IN_FULL) > 0:
        yield f"\nrun.json summarises {more:,} more traits."


def _trait_lines(name: str, trait: ScanTrait, level: float) -> Iterator[str]:
    yield _people(name, trait)
    if lacking := trait.without_covariates_or_predictions:
        yield f"  {lacking:,} more lack a covariate or a --loco prediction."
    if trait.reshaped:
        yield "  Far from normal once transformed, so also rescaled, with ties broken at random."
    if redundant := trait.redundant_covariates:
        yield f"  Redundant covariates or categories, dropped: {', '.join(redundant)}"
    if separating := trait.separating_covariates:
        yield f"  Covariates that separate some cases from controls: {', '.join(separating)}"
    if signals := trait.signals:
        yield from _signal_lines(signals, level)
        yield "\n  A set's q-value is about association. The cause may lie far outside it:"
    families = [
        {
            "test": family.test,
            "weights": family.weights,
            "tested": f"{family.tested:,}",
            "inflation": None if family.inflation is None else f"{family.inflation:.2f}",
            f"q <= {level:g}": f"{family.discoveries:,}",
        }
        for family in trait.families[:_FAMILIES_SHOWN]
    ]
    yield from format_table(families)
    notes = (stratum.note for family in trait.families for stratum in family.strata)
    yield from (f"  FDR: {note}" for note in dict.fromkeys(notes) if note)
    for kind, columns in ("set", "set test weights"), ("id", "chrom pos ref alt"):
        top = [row for row in trait.top if kind in row][:_TOP_SHOWN]
        if top:
            yield ""
        yield from format_table(
            [
                {c: row[c] for c in columns.split()}
                | {"p": p_value(row["neg_log10_p"]), "q": row["q"]}
                for row in top
            ]
        )


def _signal_lines(signals: SignalsRecord, level: float) -> Iterator[str]:
    count, significant = signals.count, signals.significant_sets
    headline = f"  {count or 'No'} signal{'s' * (count != 1)} at FDR {level:g}"
    if count and significant:
        headline += f", explaining {signals.sets_explained:,} of {significant:,} significant sets"
    yield headline + (f". Effects are in {signals.effect_scale}:" if count else ".")
    yield from format_table([_row(signal) for signal in signals.top[:_SIGNALS_SHOWN]])
    if count > _SIGNALS_SHOWN:
        yield f"  signals.tsv has {count - _SIGNALS_SHOWN:,} more."
    for each in signals.enrichments:
        yield (
            f"  Prior: {each['predictor']}, {each['per']}: odds of being causal times "
            f"{each['odds_ratio']:.3g} (95% interval {each['low']:.3g} to {each['high']:.3g})"
        )
    yield from (f"  Signals: {note}" for note in signals.notes)


def _row(signal: dict[str, Any]) -> dict[str, Any]:
    genes = signal["genes"]
    return {
        "signal": signal["signal"],
        "kind": signal["kind"],
        "lead": signal["sets"] or signal["variant"],
        "pip": None if signal["pip"] is None else f"{signal['pip']:.2f}",
        "variants": signal["n_variants"],
        "effect": signal["effect"],
        "q": signal["q"],
        "genes": ",".join(genes[:_GENES_SHOWN] + ["..."] * (len(genes) > _GENES_SHOWN)) or None,
    }


def _pinpoint_lines(record: PinpointRecord) -> Iterator[str]:
    variants, locus = record.variants, record.locus
    where = ", ".join(locus) if len(locus) <= 5 else f"{len(locus):,} sets"
    yield f"Variants: {variants.kept:,} in {printable(where)}.{_dropped(variants.dropped)}"
    yield from _annotation_lines(record)
    for name, trait in record.traits.items():
        yield f"\n{_people(name, trait)}"
        yield from (f"  {line}" for line in _findings(trait, record.settings))
        yield from (f"  Note: {message}" for message in trait.messages)
        shown = [c for c in _SHOWN.split() if any(row.get(c) is not None for row in trait.top)]
        for rows in trait.predictors, [{c: row[c] for c in shown} for row in trait.top]:
            yield from ["", *format_table(rows)] if rows else []


def _findings(trait: PinpointTrait, settings: PinpointSettings) -> Iterator[str]:
    yield f"{settings.model}: {trait.discoveries:,} variants with q <= {settings.fdr:g}"
    if trait.harmful_share is not None:
        yield f"Estimated share of variants with an effect: {trait.harmful_share:.0%}"
    if trait.tau_squared is not None:
        yield f"tau^2 is {trait.tau_squared:.3g}. These q-values may be too small on sparse data"
    if trait.selected is not None:
        yield (
            f"{trait.selected:,} variants with a Bayes factor of at least "
            f"{trait.bayes_factor_threshold}, which is no control of the FDR"
        )
        size, error = trait.log10_global_bayes_factor, trait.log10_global_bayes_factor_error
        if trait.global_bayes_factor_is_lower_bound:
            yield f"Global Bayes factor: log10 {size:.0f} or more, as chains understate a huge one"
        else:
            yield f"Global Bayes factor: log10 {size:.2f}, with a Monte Carlo error of {error:.2f}"
    if chains := trait.diagnostics:
        yield (
            f"{chains.chains} chains of {chains.iterations:,} iterations: R-hat "
            f"{chains.r_hat:.3f}, {chains.effective_draws:,.0f} effective draws, "
            f"largest error of a probability {chains.largest_error:.3f}"
        )


def _dropped(dropped: Mapping[str, int]) -> str:
    shown = [
        f"{n:,} {reason.replace('_', ' ')}" for reason, n in dropped.items() if ":" not in reason
    ]
    return f" Dropped: {', '.join(shown)}." if shown else ""


def _people(name: str, trait: TraitRecord) -> str:
    people = ", ".join(f"{count:,} {group}" for group, count in trait.groups.items())
    people = people.replace("cases", f"cases (coded {trait.case_label})")
    counts = f"{trait.missing:,} missing, {len(trait.covariates)} covariates"
    if trait.duplicates:
        counts += f", {trait.duplicates:,} duplicates left out"
    if trait.heritability is not None:
        counts += f", heritability {trait.heritability:.2f}"
    return printable(f"{name}: {people or f'{trait.samples:,} people'}, {counts}")

"""The window paper's study: simulate, scan, estimate FDR and compare with the truth."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd

from rarescan.jobs.execution import Executor
from rarescan.jobs.scan.inputs import definitions_of
from rarescan.jobs.scan.work import Work
from rarescan.scanner.ragged import batches_of
from rarescan.studies.designs.single_variants import score_causal, score_examples
from rarescan.studies.designs.window_scores import Replicate, Stage, Tables, score
from rarescan.studies.designs.window_settings import PAPER_WEIGHTS, Settings
from rarescan.studies.designs.window_tables import count_causal, summarise
from rarescan.studies.drawn_traits import DrawnTraits
from rarescan.studies.inputs import opened_cohort
from rarescan.studies.replicates import FittedTraits, ReplicateScanner
from rarescan.studies.truth.labels import SetLinks
from rarescan.studies.truth.links import link_variants

# Traits are scanned in batches of about this many p-values and residuals, which bounds memory.
BATCH_VALUES = 2**25


def run(settings: Settings, folder: Path, executor: Executor) -> Tables:
    from rarescan.reports.figures.window_study import draw_figures

    scan = settings.scan_settings
    with opened_cohort(settings.genotypes, scan, folder, executor) as cohort:
        work = Work.plan(scan, cohort, definitions_of(scan), executor)
        drawn = settings.draw_traits(cohort, executor)
        gathered: dict[str, list[pd.DataFrame]] = {}
        for scored in _score_replicates(settings, work, drawn, executor):
            for name, rows in scored.items():
                gathered.setdefault(name, []).append(rows)
    tables = summarise(
        {name: pd.concat(parts, ignore_index=True) for name, parts in gathered.items()}, settings
    )
    draw_figures(folder, tables, PAPER_WEIGHTS, settings.table_p)
    return tables


def _score_replicates(
    settings: Settings, work: Work, drawn: DrawnTraits, executor: Executor
) -> Iterator[Tables]:
    scanner = ReplicateScanner.of(work, executor, share_weightings=True)
    strata = scanner.strata()
    links = link_variants(work.cohort, drawn.variants, min(settings.criteria.r), executor)
    set_links = SetLinks.of(links, work.sets.ranges)
    truths = [set_links.truth(drawn.variants.index[causal.rows]) for causal in drawn.causal]
    yield {"causal_counts": count_causal(drawn, truths, settings.criteria)}

    traits = list(product(range(settings.replicates), settings.designs))
    per_trait = scanner.same_as.size * len(work.settings.set_tests) + 4 * len(work.cohort.samples)
    for places in batches_of(range(len(traits)), BATCH_VALUES // per_trait):
        batch = traits[places.start : places.stop]
        values = [(number, drawn.values(design, number)) for number, design in batch]
        binary = settings.traits.case_share is not None
        fitted = FittedTraits.of(values, work.settings, binary=binary)
        stage = Stage(settings, work, strata, drawn, fitted.projection)
        replicates = [
            Replicate(number, design.sigma, model, truths[number], heights)
            for (number, design), model, heights in zip(
                batch, fitted.models, scanner.heights(fitted), strict=True
            )
        ]
        yield from executor.map(partial(score, stage), replicates, "Scoring")
        yield from map(partial(score_causal, stage), replicates)
        if examples := [each for each in replicates if each.number < settings.examples]:
            yield from score_examples(stage, examples, links, executor)
        del replicates, examples  # before the next batch's p-values are made

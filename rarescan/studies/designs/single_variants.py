"""The window study's comparison: the same traits, with each rare variant tested alone."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from rarescan.jobs.execution import Executor
from rarescan.jobs.scan.cohort import Cohort
from rarescan.jobs.scan.inputs import association_of
from rarescan.scanner.annotation.table import RowFinder
from rarescan.scanner.array_types import Indexes
from rarescan.scanner.association.batch import AssociationOptions, SetBatch, TraitBatch
from rarescan.scanner.association.catalogue import p_values, run_tests
from rarescan.scanner.association.genotypes import analyse, variant_sums
from rarescan.scanner.sets import SetRanges, VariantSets
from rarescan.scanner.variants import Variants
from rarescan.studies.designs.window_scores import Replicate, Stage, Tables
from rarescan.studies.replicates import FittedTraits, Heights
from rarescan.studies.truth import accuracy
from rarescan.studies.truth.labels import SetLinks
from rarescan.studies.truth.linkage import Links
from rarescan.studies.truth.spread import quantile_points

SINGLE = "single"


def score_examples(
    stage: Stage, examples: Sequence[Replicate], links: Links, executor: Executor
) -> list[Tables]:
    """QQ points and true discoveries, among all variants and among those with a PolyPhen class."""
    work, drawn = stage.work, stage.drawn
    traits = FittedTraits(stage.projection, [example.model for example in examples])
    task = partial(
        _test_block, work.cohort, work.annotations.finder, traits, association_of(work.settings)
    )
    blocks = executor.map(task, range(len(work.cohort.genotypes.blocks)), "Testing variants")
    index, rows, heights = (np.concatenate(part, axis=-1) for part in zip(*blocks, strict=True))
    alone = SetLinks.of(links, SetRanges(np.arange(len(index) + 1), index, index))
    subsets = {"none": np.ones(len(index), bool)} | {
        weighting.name: weighting.values[rows] > 0
        for weighting in work.annotations.weightings
        if weighting.name == "polyphen-subset"
    }
    unstratified, scored = accuracy.SetStrata(rows[:0], ()), []
    for example, of_example in zip(examples, heights, strict=True):
        truth = alone.truth(drawn.variants.index[drawn.causal[example.number].rows])
        for name, included in subsets.items():
            family = {"sigma": example.sigma, "replicate": example.number + 1}
            named = family | {"test": SINGLE, "weights": name}
            values = np.where(included, of_example, np.nan)
            counts = accuracy.by_p_value(
                truth, p_values(values), unstratified, stage.settings.criteria
            )
            scored.append(
                {
                    "single_variants": accuracy.as_frame([named | each for each in counts]),
                    "qq": pd.DataFrame(named | quantile_points(values)),
                }
            )
    return scored


def score_causal(stage: Stage, replicate: Replicate) -> Tables:
    """Each causal variant's own p-value."""
    causal = stage.drawn.causal[replicate.number]
    variants = stage.drawn.variants.take(causal.rows)
    traits = FittedTraits(stage.projection, [replicate.model])
    (heights,) = _test_alone(variants, traits, association_of(stage.work.settings))
    family = {"sigma": replicate.sigma, "test": SINGLE, "weights": "none"}
    known = {"effect": causal.effect, "mac": variants.mac, "p": p_values(heights)}
    return {"causal": pd.DataFrame(family | known)}


def _test_block(
    cohort: Cohort, finder: RowFinder, traits: FittedTraits, options: AssociationOptions, block: int
) -> tuple[Indexes, Indexes, Heights]:
    variants = cohort.read(block)
    return variants.index, finder.rows(variants), _test_alone(variants, traits, options)


def _test_alone(variants: Variants, traits: FittedTraits, options: AssociationOptions) -> Heights:
    heights = np.empty((len(traits.models), len(variants)), np.float32)
    if len(variants):
        genotypes, rows = analyse(variants.carriers, traits.projection), np.arange(len(variants))
        sets = VariantSets.of_ranges(rows, rows + 1)
        batch = SetBatch.of(genotypes, variants.maf, sets, sets.keys(variants.position), (1, 1))
        for row, model in zip(heights, traits.models, strict=True):
            scored = TraitBatch(batch, model, variant_sums(genotypes, model.residuals), options)
            row[:] = run_tests(scored, [SINGLE])[0, :, 0]
    return heights

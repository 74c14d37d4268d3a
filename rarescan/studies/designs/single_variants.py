"""The window study's comparison: the same traits, with each rare variant tested alone."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from rarescan.jobs.execution import Executor
from rarescan.jobs.plan import ScanPlan
from rarescan.jobs.score import WeightedSets
from rarescan.scanner.array_types import Indexes
from rarescan.scanner.association.catalogue import p_values
from rarescan.scanner.models.null_model import NullModel
from rarescan.scanner.sets import SetRanges
from rarescan.scanner.variants import Variants
from rarescan.studies.designs.window_scores import Replicate, SharedInputs, Tables
from rarescan.studies.replicates import NegLog10P, wanted_neg_log10_p
from rarescan.studies.truth import accuracy
from rarescan.studies.truth.labels import SetLinks
from rarescan.studies.truth.linkage import Links
from rarescan.studies.truth.spread import quantile_points

SINGLE = "single"


def score_examples(
    shared: SharedInputs, examples: Sequence[Replicate], links: Links, executor: Executor
) -> list[Tables]:
    """QQ points and true discoveries, among all variants and among those with a PolyPhen class."""
    plan, drawn = shared.plan, shared.drawn
    task = partial(_test_block, plan, [example.model for example in examples])
    blocks = executor.map(task, range(len(plan.cohort.genotypes.blocks)), "Testing variants")
    index, rows, neg_log10_p = (np.concatenate(part, axis=-1) for part in zip(*blocks, strict=True))
    alone = SetLinks.of(links, SetRanges(np.arange(len(index) + 1), index, index))
    subsets = {"none": np.ones(len(index), bool)} | {
        weighting.name: weighting.values[rows] > 0
        for weighting in plan.annotations.weightings
        if weighting.name == "polyphen-subset"
    }
    unstratified, scored = accuracy.SetStrata(rows[:0], ()), []
    for example, of_example in zip(examples, neg_log10_p, strict=True):
        truth = alone.truth(drawn.variants.index[drawn.causal[example.number].rows])
        for name, included in subsets.items():
            family = {"sigma": example.sigma, "replicate": example.number + 1}
            named = family | {"test": SINGLE, "weights": name}
            values = np.where(included, of_example, np.nan)
            counts = accuracy.by_p_value(
                truth, p_values(values), unstratified, shared.settings.criteria
            )
            scored.append(
                {
                    "single_variants": accuracy.as_frame([named | each for each in counts]),
                    "qq": pd.DataFrame(named | quantile_points(values)),
                }
            )
    return scored


def score_causal(shared: SharedInputs, replicate: Replicate) -> Tables:
    """Each causal variant's own p-value."""
    causal = shared.drawn.causal[replicate.number]
    variants = shared.drawn.variants.take(causal.rows)
    (neg_log10_p,) = _test_alone(shared.plan, [replicate.model], variants)
    family = {"sigma": replicate.sigma, "test": SINGLE, "weights": "none"}
    known = {"effect": causal.effect, "mac": variants.mac, "p": p_values(neg_log10_p)}
    return {"causal": pd.DataFrame(family | known)}


def _test_block(
    plan: ScanPlan, models: list[NullModel], block: int
) -> tuple[Indexes, Indexes, NegLog10P]:
    variants = plan.cohort.read(block)
    rows = plan.annotations.finder.rows(variants)
    return variants.index, rows, _test_alone(plan, models, variants)


def _test_alone(plan: ScanPlan, models: list[NullModel], variants: Variants) -> NegLog10P:
    """By trait and variant."""
    alone = WeightedSets.singly(variants)
    return wanted_neg_log10_p(models, plan.settings, [SINGLE], alone)[:, :, 0]

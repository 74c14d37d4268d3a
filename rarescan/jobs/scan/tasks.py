"""The work on one partition. One machine, a cluster and an array job all call `piece_of`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rarescan.io.annotations import AnnotationPlan
from rarescan.io.runs.state import Analysis
from rarescan.io.storage.files import Location
from rarescan.io.storage.values import value_to_array
from rarescan.jobs.scan.cohort import Cohort
from rarescan.jobs.scan.partitions import Extent, Partition
from rarescan.jobs.scan.weighing import weigh
from rarescan.jobs.signals.first_screens import read_first_screens
from rarescan.jobs.signals.passes import RarePass
from rarescan.scanner.array_types import Indexes
from rarescan.scanner.association.batch import (
    DEFAULT_BETA,
    AssociationOptions,
    SetBatch,
    TraitBatch,
)
from rarescan.scanner.association.catalogue import result_fields, run_tests
from rarescan.scanner.association.genotypes import analyse, variant_sums
from rarescan.scanner.association.null_model import NullModel, Projection
from rarescan.scanner.sets import VariantSets
from rarescan.scanner.variants import Variants

# What a piece holds for each trait.
OF_SETS, OF_VARIANTS, CANDIDATES = "sets", "variants", "candidates"


@dataclass(frozen=True)
class TaskPlan:
    """What every task of a run needs."""

    cohort: Cohort
    analyses: tuple[Analysis, ...]
    annotations: AnnotationPlan
    tests: tuple[str, ...]  # of sets
    options: AssociationOptions
    extent: Extent
    first_pass: RarePass | None  # of the search for signals, which shares the reading

    def piece_key(self, part: str, trait: str) -> str:
        """Names a trait's array in a piece by numbers, as a trait's name may be any text."""
        analysis = next(analysis for analysis in self.analyses if trait in analysis.traits)
        return _key(part, analysis, analysis.traits.index(trait))


def _key(part: str, analysis: Analysis, number: int) -> str:
    return f"{part}-{analysis.number}-{number}"


class _Weighted(NamedTuple):
    """Some of a partition's sets under one weighting."""

    rows: Indexes
    sets: VariantSets
    beta: tuple[float, float] = DEFAULT_BETA


class _Battery(NamedTuple):
    """Some tests, and the sets that every trait takes them on."""

    part: str
    tests: Sequence[str]
    variants: Variants
    weighted: Sequence[_Weighted]
    n_sets: int


def piece_of(
    plan: TaskPlan, state: Location, partition: Partition
) -> Iterator[tuple[str, ArrayLike]]:
    """The partition's results by name, one trait's at a time."""
    variants = partition.load(plan.cohort, whole=bool(plan.extent.chromosomes))
    each_weighting, strata = weigh(plan.annotations, variants, partition)
    yield from (("sets", partition.sets), ("wanted", partition.wanted), ("strata", strata))
    batteries = []
    if partition.wanted.any():
        batteries.append(_of_sets(plan, partition, variants, each_weighting))
    if plan.extent.single:
        batteries.append(alone := _of_variants(plan, partition, variants))
        for name in "index", "maf", "alt_is_minor":
            yield name, getattr(alone.variants, name)
    stretch = plan.first_pass and plan.first_pass.stretch(partition, variants, each_weighting)

    for analysis in plan.analyses:
        with analysis.open(state, partition.chrom) as saved:
            projection = saved.projection()
            for battery in batteries:
                tables = _test(battery, projection, map(saved.model, analysis.traits), plan.options)
                yield from ((_key(battery.part, analysis, n), t) for n, t in enumerate(tables))
        if stretch:
            screens = read_first_screens(state, analysis, partition.chrom, projection)
            for number, screen in enumerate(screens):
                yield _key(CANDIDATES, analysis, number), value_to_array(stretch.screen(screen))


def _of_sets(
    plan: TaskPlan, partition: Partition, variants: Variants, each_weighting: Sequence[VariantSets]
) -> _Battery:
    weighted = []
    for column, weighting in enumerate(plan.annotations.weightings):
        rows, sets = np.flatnonzero(partition.wanted[:, column]), each_weighting[column]
        chosen = sets if len(rows) == sets.n_sets else sets.take(rows)
        weighted.append(_Weighted(rows, chosen, weighting.beta))
    return _Battery(OF_SETS, plan.tests, variants, weighted, len(partition.sets))


def _of_variants(plan: TaskPlan, partition: Partition, rare: Variants) -> _Battery:
    if plan.extent.common:
        variants = plan.cohort.with_common_variants().load(partition.own)
    else:
        variants = rare.take(np.flatnonzero(rare.index < partition.stop))
    rows = np.arange(len(variants))
    alone = _Weighted(rows, VariantSets.of_ranges(rows, rows + 1), beta=(1.0, 1.0))
    return _Battery(OF_VARIANTS, ["single"], variants, [alone], len(rows))


def _test(
    battery: _Battery,
    projection: Projection,
    models: Iterable[NullModel],
    options: AssociationOptions,
) -> Iterator[NDArray[np.float64]]:
    """Each trait's array by result field, set, weighting and test."""
    _, tests, variants, weighted, n_sets = battery
    genotypes = analyse(variants.carriers, projection)
    batches = [
        SetBatch.of(genotypes, variants.maf, sets, sets.keys(variants.position), beta)
        for _, sets, beta in weighted
    ]
    for model in models:
        scores = variant_sums(genotypes, model.residuals)
        table = np.full((len(result_fields(tests)), n_sets, len(weighted), len(tests)), np.nan)
        for column, (each, batch) in enumerate(zip(weighted, batches, strict=True)):
            if len(each.rows):
                table[:, each.rows, column] = run_tests(
                    TraitBatch(batch, model, scores, options), tests
                )
        yield table

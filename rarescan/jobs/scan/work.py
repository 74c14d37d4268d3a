"""What a scan or a study tests, whatever the traits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rarescan.errors import InputError
from rarescan.io.annotations import AnnotationPlan, plan_annotations
from rarescan.io.fingerprints import digest
from rarescan.io.runs.state import Analysis
from rarescan.io.sets import SetDefinitions
from rarescan.jobs.execution import Executor
from rarescan.jobs.scan.cohort import Cohort
from rarescan.jobs.scan.partitions import SETS_ONLY, Extent, Workload
from rarescan.jobs.scan.planned_sets import (
    PlannedSets,
    plan_defined_sets,
    plan_listed_sets,
    plan_windows,
)
from rarescan.jobs.scan.settings import ScanSettings
from rarescan.jobs.scan.tasks import TaskPlan
from rarescan.jobs.signals.passes import RarePass
from rarescan.scanner.annotation.signatures import LEFT_OUT, SetSignatures, set_signatures
from rarescan.scanner.annotation.table import Annotations
from rarescan.scanner.annotation.vocabulary import COMBINED
from rarescan.scanner.array_types import Indexes
from rarescan.scanner.ragged import owners_of
from rarescan.scanner.signals.search import SearchSettings


@dataclass(frozen=True)
class Work:
    """What is to be tested, and with which weights."""

    settings: ScanSettings
    cohort: Cohort
    annotations: AnnotationPlan
    sets: PlannedSets

    @classmethod
    def plan(
        cls,
        settings: ScanSettings,
        cohort: Cohort,
        definitions: SetDefinitions | None,
        executor: Executor,
        sets: PlannedSets | None = None,
    ) -> "Work":
        """`sets` are an earlier run's, if they are to stay."""
        annotations = plan_annotations(
            cohort.genotypes,
            annotations=settings.annotations,
            weights=settings.weights,
            masks=settings.masks,
            maf_bins=settings.maf_bins,
            strata=settings.strata,
            genes=settings.genes_from_annotations,
            columns=settings.prior,
            sets=definitions,
            region=cohort.variant_filter.region,
        )
        if any(weighting.name == COMBINED for weighting in annotations.weightings):
            raise InputError(f"the name {COMBINED!r} is kept for the weightings' combination")
        if genes := annotations.genes:
            owners = owners_of(genes.starts)
            sets = plan_listed_sets(cohort, genes.names, owners, genes.indexes, executor)
        elif sets is None and definitions is not None:
            sets = plan_defined_sets(cohort, definitions, executor)
        elif sets is None:
            sets = plan_windows(cohort, settings.window_shape, executor)
        return cls(settings, cohort, annotations, sets)

    @cached_property
    def genes(self) -> Indexes:
        """Each set's gene in the annotations."""
        if self.settings.windows_are_used:
            return np.zeros(len(self.sets.sizes), np.int64)
        return self.annotations.finder.gene_codes(self.sets.labels["set"].to_pylist())

    @cached_property
    def signatures(self) -> SetSignatures:
        finder, weightings = self.annotations.finder, self.annotations.weightings
        return set_signatures(self.sets.ranges, self.genes, finder, weightings)

    @cached_property
    def chromosomes(self) -> list[int]:
        """The numbers of those on which anything is tested."""
        genotypes, region = self.cohort.genotypes, self.cohort.variant_filter.region
        if "single" in self.settings.tests:
            keys = enumerate(map(genotypes.key_of, genotypes.chromosomes))
            return [number for number, key in keys if region is None or key == region.chrom]
        blocks = genotypes.blocks.holding(self.sets.ranges.first)
        return np.unique(genotypes.blocks.chrom[blocks]).tolist()

    def identity(self) -> dict[str, str]:
        """What the files of sets and annotations came to."""
        strata = self.annotations.strata
        regions = [] if strata is None else list((strata.of_regions or {}).values())
        names = None if self.settings.windows_are_used else self.sets.labels["set"].to_pylist()
        weightings = [weighting.name for weighting in self.annotations.weightings]
        return {
            "the sets' variants": digest(*self.sets.ranges, names),
            "the annotations": _digest_of(self.annotations.table),
            "the weights' values": digest(self.signatures.by_weighting, weightings),
            "the strata's values": digest(*(x for steps in regions for x in steps)),
        }

    @property
    def search(self) -> SearchSettings:
        return SearchSettings(
            n_variants=self.sets.record["variants"]["kept"],
            n_aggregates=len(self.sets.sizes) * len(self.annotations.weightings),
            n_annotated=len(self.annotations.finder.keys),
            columns=self.annotations.numbers,
        )

    @property
    def rare_pass(self) -> RarePass:
        are_windows = self.settings.windows_are_used
        return RarePass(self.cohort, self.annotations, self.search.sampling, are_windows)

    def workload(
        self, wanted: NDArray[np.bool_], needed: NDArray[np.bool_], extent: Extent = SETS_ONLY
    ) -> Workload:
        are_windows = self.settings.windows_are_used
        return Workload(self.cohort, self.sets, are_windows, self.genes, wanted, needed, extent)

    def scan_workload(self, known: NDArray[np.bool_] | None = None) -> Workload:
        """All that the settings ask for, less the results `known` by set and weighting."""
        settings, strata, filled = self.settings, self.annotations.strata, self.sets.sizes > 0
        wanted = (self.signatures.by_weighting != LEFT_OUT) & filled[:, None]
        wanted &= bool(settings.set_tests) if known is None else ~known
        needed = wanted.any(axis=1) | (filled & settings.signals)
        if strata is not None:
            needed |= filled & (self.signatures.annotated | (strata.of_regions is not None))
        single = "single" in settings.tests
        chromosomes = tuple(self.chromosomes) if single or settings.signals else ()
        return self.workload(wanted, needed, Extent(chromosomes, single, settings.common))

    def task_plan(self, analyses: tuple[Analysis, ...], extent: Extent) -> TaskPlan:
        tests, options = self.settings.set_tests, self.settings.association
        first_pass = self.rare_pass if self.settings.signals else None
        annotations = replace(self.annotations, table=None)
        return TaskPlan(self.cohort, analyses, annotations, tests, options, extent, first_pass)


def _digest_of(table: Annotations | None) -> str:
    """All that was read, as even what no test uses describes the signals."""
    if table is None:
        return digest()
    numbers = (part for name in sorted(table.numbers) for part in (name, table.numbers[name]))
    labels = (part for name in sorted(table.labels) for part in (name, *table.labels[name]))
    return digest(table.finder.keys, sorted(table.finder.genes.items()), *numbers, *labels)

"""Scans many simulated traits at once. They share each set's covariance, and no run is written."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from rarescan.io.annotations import AnnotationPlan
from rarescan.jobs.execution import Executor
from rarescan.jobs.scan.cohort import Cohort
from rarescan.jobs.scan.inputs import association_of
from rarescan.jobs.scan.partitions import Partition
from rarescan.jobs.scan.weighing import weigh
from rarescan.jobs.scan.work import Work
from rarescan.options.scan import ScanSettings
from rarescan.scanner.annotation.signatures import LEFT_OUT
from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.association.batch import SetBatch, TraitBatch
from rarescan.scanner.association.catalogue import run_tests
from rarescan.scanner.association.genotypes import analyse, variant_sums
from rarescan.scanner.association.null_model import (
    Design,
    NullModel,
    Projection,
    fit_binary,
    fit_quantitative,
)
from rarescan.studies.drawn_traits import trait_name
from rarescan.studies.truth.accuracy import ALL, SetStrata

Result = TypeVar("Result")
Heights = NDArray[np.float32]  # -log10 p, which keeps any depth in half the space


def intercept_only(people: int) -> Design:
    return Design.of(np.empty((people, 0)), [], np.ones(people, bool))


@dataclass(frozen=True)
class FittedTraits:
    """Traits with no covariates. Binary ones have equally many cases, so one projection serves."""

    projection: Projection
    models: list[NullModel]

    @classmethod
    def of(
        cls, replicates: Sequence[tuple[int, Floats]], settings: ScanSettings, *, binary: bool
    ) -> "FittedTraits":
        """Each has its number and its values. Its name keys the tests that sample, as in a scan."""
        named = [(trait_name(number), values) for number, values in replicates]
        design = intercept_only(len(named[0][1]))
        if binary:
            models = [fit_binary(*trait, design)[0] for trait in named]
            return cls(fit_binary(*named[0], design)[1], models)
        transform = settings.transform == "inverse-normal"
        models = [fit_quantitative(*trait, design, transform=transform) for trait in named]
        return cls(design.projection(), models)


@dataclass(frozen=True)
class LoadedSets:
    """A partition's sets, ready for any number of traits."""

    settings: ScanSettings
    wanted: NDArray[np.bool_]  # by set and weighting
    batches: list[SetBatch]  # each weighting's wanted sets

    def scored(self, model: NullModel) -> Iterator[tuple[int, TraitBatch]]:
        """Each weighting that has sets here, by its number."""
        scores = variant_sums(self.batches[0].genotypes, model.residuals)
        for column, batch in enumerate(self.batches):
            if batch.sets.n_sets:
                yield column, TraitBatch(batch, model, scores, association_of(self.settings))


@dataclass(frozen=True)
class ReplicateScanner:
    work: Work
    executor: Executor
    partitions: list[Partition]
    same_as: Indexes  # by set and weighting: the first weighting with the same results

    @classmethod
    def of(cls, work: Work, executor: Executor, *, share_weightings: bool) -> "ReplicateScanner":
        """With `share_weightings`, a set that two weightings weigh alike is tested only once."""
        signatures, sets = work.signatures.by_weighting, work.sets
        same_as = np.broadcast_to(np.arange(signatures.shape[1]), signatures.shape)
        wanted = (signatures != LEFT_OUT) & (sets.sizes > 0)[:, None]
        if share_weightings:
            first = np.argmax(signatures[:, :, None] == signatures[:, None, :], axis=2)
            wanted, same_as = wanted & (first == same_as), first
        partitions = work.workload(wanted, sets.sizes > 0).for_workers(executor.workers)
        return cls(work, executor, partitions, same_as)

    def strata(self) -> SetStrata:
        annotations = self.work.annotations
        names = annotations.strata.names if annotations.strata else (ALL,)
        codes = np.full(len(self.same_as), len(names) - 1, np.int8)
        if annotations.strata:
            task = partial(_strata, self.work.cohort, annotations)
            found = self.executor.map(task, self.partitions, "Finding strata")
            codes[np.concatenate([part.sets for part in self.partitions])] = np.concatenate(found)
        return SetStrata(codes, names)

    def map(
        self, task: Callable[[LoadedSets, FittedTraits], Result], traits: FittedTraits
    ) -> list[Result]:
        """Call `task` on each partition."""
        work = self.work
        loading = partial(
            _load_and_call, work.settings, work.cohort, work.annotations, task, traits
        )
        return self.executor.map(loading, self.partitions, f"Testing {len(traits.models)} traits")

    def heights(self, traits: FittedTraits) -> Heights:
        """By trait, set, weighting and test. NaN is an untested set."""
        shape = len(traits.models), *self.same_as.shape, len(self.work.settings.set_tests)
        heights = np.full(shape, np.nan, np.float32)
        for partition, piece in zip(self.partitions, self.map(_heights, traits), strict=True):
            rows, columns = np.nonzero(partition.wanted.T)[::-1]
            heights[:, partition.sets[rows], columns] = piece
        for trait in heights:
            trait[:] = np.take_along_axis(trait, self.same_as[:, :, None], axis=1)
        return heights


def _heights(sets: LoadedSets, traits: FittedTraits) -> Heights:
    """By trait, wanted set of each weighting in turn, and test."""
    tests = sets.settings.set_tests
    heights = np.empty((len(traits.models), sets.wanted.sum(), len(tests)), np.float32)
    for row, model in zip(heights, traits.models, strict=True):
        if parts := [run_tests(scored, tests)[0] for _, scored in sets.scored(model)]:
            np.concatenate(parts, out=row)
    return heights


def _strata(cohort: Cohort, annotations: AnnotationPlan, partition: Partition) -> Indexes:
    return weigh(annotations, partition.load(cohort), partition)[1]


def _load_and_call(
    settings: ScanSettings,
    cohort: Cohort,
    annotations: AnnotationPlan,
    task: Callable[[LoadedSets, FittedTraits], Result],
    traits: FittedTraits,
    partition: Partition,
) -> Result:
    variants = partition.load(cohort)
    weighted, _ = weigh(annotations, variants, partition)
    genotypes, batches = analyse(variants.carriers, traits.projection), []
    for weighting, sets, wanted in zip(
        annotations.weightings, weighted, partition.wanted.T, strict=True
    ):
        sets = sets.take(np.flatnonzero(wanted))
        keys = sets.keys(variants.position)
        batches.append(SetBatch.of(genotypes, variants.maf, sets, keys, weighting.beta))
    return task(LoadedSets(settings, partition.wanted, batches), traits)

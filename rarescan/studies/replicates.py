"""Scans many simulated traits at once. They share each set's covariance, and no run is written."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rarescan.errors import InputError
from rarescan.io.runs.folder import RunFolder
from rarescan.io.runs.state import PlannedSets
from rarescan.jobs.cohort import Cohort
from rarescan.jobs.execution import Executor
from rarescan.jobs.inputs import Inputs
from rarescan.jobs.partitions import Partition, Partitioner
from rarescan.jobs.plan import ScanPlan
from rarescan.jobs.score import WeightedSets, partition_results
from rarescan.options.scan import ScanSettings
from rarescan.scanner.annotation.signatures import LEFT_OUT
from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.kinship.families import Families
from rarescan.scanner.models.catalogue import MODELS
from rarescan.scanner.models.design import Design
from rarescan.scanner.models.null_model import NullModel
from rarescan.scanner.models.variance_components import estimate_components
from rarescan.studies.truth.accuracy import ALL, SetStrata

Result = TypeVar("Result")
NegLog10P = NDArray[np.float32]  # which keeps any depth of p in half the space

FEWEST_PEOPLE = 10


def trait_name(replicate: int) -> str:
    return f"T{replicate + 1}"


@contextmanager
def opened_cohort(
    genotypes: Any, settings: ScanSettings, scratch: Path, executor: Executor
) -> Iterator[tuple[Cohort, Inputs]]:
    """The people and variants that the settings leave. Files are converted under `scratch`."""
    inputs = Inputs.read(genotypes, settings)
    if (people := len(inputs.phenotypes.samples)) < FEWEST_PEOPLE:
        raise InputError(f"{people} people are too few to simulate traits on")
    with (
        TemporaryDirectory(dir=scratch) as folder,
        inputs.opened(RunFolder.at(folder), executor) as (cohort, _),
    ):
        yield cohort, inputs


def fit_replicates(
    replicates: Sequence[tuple[int, Floats]],
    trait_type: str,
    settings: ScanSettings,
    families: Families | None,
    *,
    for_signals: bool = False,
) -> list[NullModel]:
    """Null models as a scan with no covariates fits them, from each replicate's number and values.

    Binary replicates have equally many cases, so among unrelated people one projection serves all.
    """
    people, models = len(replicates[0][1]), list[NullModel]()
    design, kind = Design.of(np.empty((people, 0)), []), MODELS[trait_type]
    ties = None if settings.transform == "none" else np.random.default_rng(0).random(people)
    design_for = cache(lambda components: components.applied_to(design, families))
    fit, projection = partial(kind.fit, tie_breaks=ties, for_signals=for_signals), None
    for number, values in replicates:
        model = fit(trait_name(number), values, design)
        projection, own = projection or model.projection, design
        if families is not None:
            own = design_for(estimate_components(model, design, families).rounded)
        if own is design:
            models.append(replace(model, projection=projection))
        else:
            models.append(fit(model.trait, values, own))
    return models


@dataclass(frozen=True)
class ReplicateScanner:
    plan: ScanPlan
    executor: Executor
    partitions: list[Partition]
    same_as: Indexes  # by set and weighting: the first weighting with the same results

    @classmethod
    def of(
        cls, plan: ScanPlan, sets: PlannedSets, executor: Executor, *, share_weightings: bool
    ) -> "ReplicateScanner":
        """With `share_weightings`, a set that two weightings weigh alike is tested only once."""
        signatures, filled = sets.signatures, sets.sizes > 0
        same_as = np.broadcast_to(np.arange(signatures.shape[1]), signatures.shape)
        wanted = (signatures != LEFT_OUT) & filled[:, None]
        if share_weightings:
            first = np.argmax(signatures[:, :, None] == signatures[:, None, :], axis=2)
            wanted, same_as = wanted & (first == same_as), first
        partitions = Partitioner(plan.cohort, sets, wanted, filled).for_workers(executor.workers)
        return cls(plan.for_tasks(), executor, partitions, same_as)

    def map(self, task: Callable[[WeightedSets], Result], description: str) -> list[Result]:
        """Call `task` on each partition's sets."""
        return self.executor.map(partial(_read, self.plan, task), self.partitions, description)

    def strata(self) -> SetStrata:
        strata = self.plan.annotations.strata
        names = strata.names if strata else (ALL,)
        codes = np.full(len(self.same_as), len(names) - 1, np.int8)
        if strata:
            found = self.map(attrgetter("strata"), "Finding strata")
            codes[np.concatenate([part.sets for part in self.partitions])] = np.concatenate(found)
        return SetStrata(codes, names)

    def neg_log10_p(self, models: Sequence[NullModel]) -> NegLog10P:
        """By trait, set, weighting and test. NaN is an untested set."""
        settings = self.plan.settings
        whole = np.full((len(models), *self.same_as.shape, len(settings.set_tests)), np.nan, "f4")
        task = partial(wanted_neg_log10_p, models, settings, settings.set_tests)
        pieces = self.map(task, f"Testing {len(models)} traits")
        for partition, piece in zip(self.partitions, pieces, strict=True):
            rows, columns = np.nonzero(partition.wanted)
            whole[:, partition.sets[rows], columns] = piece
        for trait in whole:
            trait[:] = np.take_along_axis(trait, self.same_as[:, :, None], axis=1)
        return whole


def wanted_neg_log10_p(
    models: Sequence[NullModel], settings: ScanSettings, tests: Sequence[str], sets: WeightedSets
) -> NegLog10P:
    """By trait, wanted pair of a set and a weighting, and test."""
    found = np.empty((len(models), sets.wanted.sum(), len(tests)), np.float32)
    order = sorted(range(len(models)), key=lambda row: id(models[row].projection))  # to share it
    in_turn = partition_results(sets, (models[row] for row in order), settings, tests)
    for row, results in zip(order, in_turn, strict=True):
        found[row] = results["neg_log10_p"][sets.wanted]
    return found


def _read(plan: ScanPlan, task: Callable[[WeightedSets], Result], partition: Partition) -> Result:
    return task(WeightedSets.read(plan, partition))

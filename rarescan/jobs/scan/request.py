"""A scan's inputs, from options that are checked to null models that are fitted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rarescan import __version__
from rarescan.errors import InputError
from rarescan.io.genotypes import Genotypes
from rarescan.io.phenotypes import Phenotypes
from rarescan.io.phenotypes.loco import NoPredictionsError, Predictions, read_loco
from rarescan.io.runs.folder import RunFolder
from rarescan.io.sets import SetDefinitions, parse_variant_list
from rarescan.io.storage.files import Location, Place, unless_left_empty
from rarescan.io.storage.fingerprints import digest
from rarescan.jobs.execution import Executor
from rarescan.jobs.scan.cohort import Cohort
from rarescan.jobs.scan.inputs import (
    check_files,
    definitions_of,
    phenotypes_of,
    variant_filter_of,
    windows_of,
)
from rarescan.jobs.scan.null_models import (
    NullModels,
    Offsets,
    draw_tie_breaks,
    fit_null_models,
    offsets_by_chromosome,
    with_conditioning,
)
from rarescan.jobs.scan.record import describe_inputs, without_sample_ids
from rarescan.jobs.scan.sources import GenotypeSources
from rarescan.jobs.scan.steps import Scan
from rarescan.jobs.scan.work import Work
from rarescan.options.scan import ConversionOptions, ScanSettings


@dataclass(frozen=True)
class Request:
    """All that can be read and checked without reading a genotype."""

    settings: ScanSettings
    sources: GenotypeSources
    sample_ids: list[str]
    phenotypes: Phenotypes
    definitions: SetDefinitions | None
    condition: SetDefinitions | None
    predictions: dict[str, Predictions]

    @classmethod
    def read(
        cls, genotypes: Any, settings: ScanSettings, run: RunFolder, *, overwrite: bool
    ) -> "Request":
        """Refuses a folder that holds something else, before any long work."""
        check_files(settings)
        windows_of(settings), variant_filter_of(settings)
        run.check_is_ours_or_empty()
        sources = GenotypeSources.of(genotypes, settings.only(ConversionOptions))
        sample_ids = sources.sample_ids()
        phenotypes = phenotypes_of(settings, sample_ids)
        definitions = definitions_of(settings)
        condition = parse_variant_list(settings.condition) if settings.condition else None
        predictions: dict[str, Predictions] = {}
        if settings.loco is not None:
            predictions, phenotypes = _read_predictions(settings.loco, phenotypes, sample_ids)
        request = cls(
            settings, sources, sample_ids, phenotypes, definitions, condition, predictions
        )
        run.holds(request._identity(), overwrite=overwrite)
        return request

    def prepare(self, run: RunFolder, executor: Executor, *, overwrite: bool) -> Scan | None:
        """Make the folder this run's, with its null models. None if it is finished already."""
        with (
            unless_left_empty(run.path),
            self.sources.opened(run, executor, overwrite=overwrite) as genotypes,
        ):
            work, phenotypes, offsets = self.plan(genotypes, executor)
            identity = self._identity() | work.identity()
            identity["the covariates"] = digest(phenotypes.covariates)
            if run.holds_whole(identity, overwrite=overwrite):
                return None
            with run.claiming(identity, overwrite=overwrite) as state:
                models = self.fit(state, phenotypes, offsets, executor)
                return Scan.of(state, work, models, describe_inputs(run, work.cohort, phenotypes))

    def plan(
        self, genotypes: Genotypes, executor: Executor
    ) -> tuple[Work, Phenotypes, dict[str, Offsets]]:
        phenotypes = self.phenotypes
        cohort = Cohort(genotypes, phenotypes.samples, variant_filter_of(self.settings))
        work = Work.plan(self.settings, cohort, self.definitions, executor)
        if self.condition is not None:
            phenotypes = with_conditioning(phenotypes, cohort, self.condition, executor)
        if self.predictions:
            _check_no_set_spans_chromosomes(work)
        return work, phenotypes, offsets_by_chromosome(self.predictions, cohort, work.chromosomes)

    def fit(
        self,
        state: Location,
        phenotypes: Phenotypes,
        offsets: dict[str, Offsets],
        executor: Executor,
    ) -> NullModels:
        tie_breaks = None
        if self.settings.transform == "inverse-normal":
            ids = [self.sample_ids[sample] for sample in phenotypes.samples.tolist()]
            tie_breaks = draw_tie_breaks(ids, self.settings.seed)
        models = fit_null_models(state, phenotypes, offsets, tie_breaks, executor)
        return without_sample_ids(models, set(self.sample_ids))

    def _identity(self) -> dict[str, Any]:
        phenotypes, predictions = self.phenotypes, self.predictions.values()
        return self.settings.identity() | {
            "the version of rarescan": __version__,
            "the genotypes": self.sources.fingerprints(),
            "the phenotypes": digest(phenotypes.samples, *(t.values for t in phenotypes.traits)),
            "the predictions": digest(*(x for each in predictions for x in each.values())),
        }


def _check_no_set_spans_chromosomes(work: Work) -> None:
    blocks, ranges = work.cohort.genotypes.blocks, work.sets.ranges
    filled = np.flatnonzero(work.sets.sizes)
    ends = ranges.first[[ranges.starts[filled], ranges.starts[filled + 1] - 1]]
    first, last = blocks.chrom[blocks.holding(ends)]
    for number in filled[first != last][:1].tolist():
        raise InputError(
            f"set {work.sets.labels['set'][number]} spans chromosomes, so no prediction of --loco "
            "leaves it out. Scan such sets without --loco"
        )


def _read_predictions(
    path: Place, phenotypes: Phenotypes, sample_ids: list[str]
) -> tuple[dict[str, Predictions], Phenotypes]:
    """A trait with no predictions fails alone."""
    predictions: dict[str, Predictions] = {}
    failed = {}
    for trait in phenotypes.traits:
        try:
            predictions |= read_loco(path, traits=[trait.name], sample_ids=sample_ids)
        except NoPredictionsError as error:
            failed[trait.name] = str(error)
    if not predictions:
        raise InputError("\n".join(dict.fromkeys(failed.values())))
    traits = [trait for trait in phenotypes.traits if trait.name in predictions]
    return predictions, replace(phenotypes, traits=traits, failed=phenotypes.failed | failed)

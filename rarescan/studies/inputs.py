"""The settings and the people of a job that simulates its traits."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from rarescan.errors import InputError
from rarescan.io.phenotypes.samples import read_sample_list
from rarescan.io.runs.folder import RunFolder
from rarescan.jobs.execution import Executor
from rarescan.jobs.scan.cohort import Cohort
from rarescan.jobs.scan.inputs import check_files, variant_filter_of
from rarescan.jobs.scan.sources import GenotypeSources
from rarescan.options.scan import ConversionOptions, ScanSettings

FEWEST_PEOPLE = 10


@contextmanager
def opened_cohort(
    genotypes: Any, settings: ScanSettings, scratch: Path, executor: Executor
) -> Iterator[Cohort]:
    """Those whom `keep` and `remove` leave. Files are converted under `scratch` for the while."""
    check_files(settings)
    sources = GenotypeSources.of(genotypes, settings.only(ConversionOptions))
    ids = list(sources.sample_ids())
    samples = read_sample_list(settings.keep, ids) if settings.keep else np.arange(len(ids))
    if settings.remove:
        samples = np.setdiff1d(samples, read_sample_list(settings.remove, ids))
    if len(samples) < FEWEST_PEOPLE:
        raise InputError(f"{len(samples)} people are too few to simulate traits on")
    with (
        TemporaryDirectory(dir=scratch) as folder,
        sources.opened(RunFolder.at(folder), executor) as opened,
    ):
        yield Cohort(opened, samples, variant_filter_of(settings))

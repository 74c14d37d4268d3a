"""Each trait's first screen, saved so that the scan's own tasks can apply it as they read."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from rarescan.io.runs.pieces import Pieces
from rarescan.io.runs.state import Analysis
from rarescan.io.storage.archive import open_archive, write_archive
from rarescan.io.storage.files import Location
from rarescan.io.storage.values import value_to_array
from rarescan.jobs.execution import Executor
from rarescan.scanner.association.null_model import Projection
from rarescan.scanner.ragged import batches_of
from rarescan.scanner.signals.fit import TraitModel
from rarescan.scanner.signals.screening import Screen

_TRAITS_PER_FILE = 16


def trait_models(
    state: Location, analysis: Analysis, chromosomes: Sequence[int], traits: Sequence[str]
) -> Iterator[TraitModel]:
    used = chromosomes if analysis.by_chromosome else chromosomes[:1]
    with ExitStack() as stack:
        saved = {chrom: stack.enter_context(analysis.open(state, chrom)) for chrom in used}
        projection = saved[used[0]].projection()
        for trait in traits:
            measured = [each.measured(trait) for each in saved.values()]
            yield TraitModel(
                projection,
                {chrom: each.model(trait) for chrom, each in saved.items()},
                None if measured[0] is None else np.array(measured),
            )


def write_first_screens(
    state: Location,
    analyses: Sequence[Analysis],
    chromosomes: Sequence[int],
    least_z: tuple[float, float],
    executor: Executor,
) -> None:
    items = [(analysis, group) for analysis in analyses for group in _groups(analysis)]
    executor.map(partial(_write, state, chromosomes, least_z), items, "Preparing the search")


def read_first_screens(
    state: Location, analysis: Analysis, chrom: int, projection: Projection
) -> Iterator[Screen]:
    """In the order of the analysis' traits. `projection` is its own, on that chromosome."""
    for group in _groups(analysis):
        with open_archive(_path(state, analysis, group, chrom)) as archive:
            if analysis.by_chromosome:  # a search has one for the whole genome
                projection = archive.value("projection")
            for number in group:
                yield archive.value(str(number))._replace(projection=projection)


def _write(
    state: Location,
    chromosomes: Sequence[int],
    least_z: tuple[float, float],
    item: tuple[Analysis, range],
) -> None:
    analysis, group = item
    traits = trait_models(state, analysis, chromosomes, [analysis.traits[n] for n in group])
    screens = [Screen.of(trait, trait.fits(), least_z) for trait in traits]

    def arrays(chrom: int) -> Iterator[tuple[str, ArrayLike]]:
        if analysis.by_chromosome:
            yield "projection", value_to_array(screens[0].projection)
        for number, screen in zip(group, screens, strict=True):
            yield str(number), value_to_array(screen.on(chrom)._replace(projection=None))  # type: ignore[arg-type]

    for chrom in screens[0].chromosomes:
        write_archive(_path(state, analysis, group, chrom), arrays(chrom))


def _groups(analysis: Analysis) -> list[range]:
    """The traits that share a file. One with a model for each chromosome is large enough alone."""
    size = 1 if analysis.by_chromosome else _TRAITS_PER_FILE
    return batches_of(range(len(analysis.traits)), size)


def _path(state: Location, analysis: Analysis, group: range, chrom: int) -> Location:
    return Pieces.of(state).folder / analysis.file_name(f"screens-{group[0]}-", chrom)

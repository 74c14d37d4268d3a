"""The cohort, the sets and the null models of a run, saved for its tasks and later commands."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from rarescan.io.storage.archive import Archive, open_archive, read_archive, write_archive
from rarescan.io.storage.files import Location
from rarescan.io.storage.values import table_from_array, table_to_array
from rarescan.scanner.annotation.table import RowFinder
from rarescan.scanner.annotation.weights import Weighting
from rarescan.scanner.array_types import Floats
from rarescan.scanner.association.null_model import NullModel, Projection
from rarescan.scanner.sets import SetRanges

NULL_PREFIX = "null-"


@dataclass(frozen=True)
class Analysis:
    """Traits that share their people and covariates, and so all of the work on genotypes."""

    number: int
    traits: tuple[str, ...]
    by_chromosome: bool  # with --loco, each chromosome has its own null models

    def file_name(self, prefix: str, chrom: int) -> str:
        return f"{prefix}{self.number}{f'-{chrom}' if self.by_chromosome else ''}.npz"

    def write(
        self,
        state: Location,
        chrom: int,
        projection: Projection,
        models: Iterable[tuple[NullModel, Floats | None]],
    ) -> None:
        """Each trait's model, and the untransformed residuals that its signals start from."""

        def arrays() -> Iterator[tuple[str, ArrayLike]]:
            yield from projection._asdict().items()
            for number, (model, measured) in enumerate(models):
                yield f"residuals-{number}", model.residuals
                yield f"risks-{number}", np.empty(0) if model.risks is None else model.risks
                yield f"scalars-{number}", [model.degrees, model.unit]
                yield f"measured-{number}", np.empty(0) if measured is None else measured

        write_archive(state / self.file_name(NULL_PREFIX, chrom), arrays())

    @contextmanager
    def open(self, state: Location, chrom: int) -> Iterator["SavedModels"]:
        with open_archive(state / self.file_name(NULL_PREFIX, chrom)) as archive:
            yield SavedModels(self.traits, archive)


@dataclass(frozen=True)
class SavedModels:
    traits: tuple[str, ...]
    _archive: Archive

    def projection(self) -> Projection:
        return Projection(*(self._archive[name] for name in Projection._fields))

    def model(self, trait: str) -> NullModel:
        degrees, unit = self._archive[f"scalars-{self.traits.index(trait)}"]
        residuals = self._archive[f"residuals-{self.traits.index(trait)}"]
        return NullModel(trait, residuals, int(degrees), float(unit), self._any("risks", trait))

    def measured(self, trait: str) -> Floats | None:
        return self._any("measured", trait)

    def _any(self, part: str, trait: str) -> Floats | None:
        values = self._archive[f"{part}-{self.traits.index(trait)}"]
        return values if len(values) else None


@dataclass(frozen=True)
class SavedSets:
    samples: NDArray[np.int64]  # the cohort, as positions among the genotypes' samples
    rare_ref: NDArray[np.int64]
    by_block: NDArray[np.int64]
    sizes: NDArray[np.int64]
    notes: NDArray[np.int64]
    signatures: NDArray[np.int64]
    ranges: SetRanges
    labels: pa.Table

    def write(self, state: Location) -> None:
        arrays = {name: getattr(self, name) for name in _PLAIN} | self.ranges._asdict()
        write_archive(
            state / "sets.npz", (arrays | {"labels": table_to_array(self.labels)}).items()
        )

    @classmethod
    def read(cls, state: Location) -> "SavedSets":
        path = state / "sets.npz"
        *plain, labels = read_archive(path, *_PLAIN, "labels")
        return cls(
            **dict(zip(_PLAIN, plain, strict=True)),
            ranges=SetRanges(*read_archive(path, *SetRanges._fields)),
            labels=table_from_array(labels),
        )


_PLAIN = ("samples", "rare_ref", "by_block", "sizes", "notes", "signatures")


def write_weightings(
    state: Location, genes: NDArray[np.int64], finder: RowFinder, weightings: Sequence[Weighting]
) -> None:
    """What the annotations came to, so that `explain` needs none of their files."""
    arrays: dict[str, ArrayLike] = {
        "genes": genes,
        "keys": finder.keys,
        "names": [each.name for each in weightings],
        "values": [each.values for each in weightings],
        "rules": [(*each.beta, each.max_maf, each.singletons) for each in weightings],
    }
    write_archive(state / "weights.npz", arrays.items())


def read_weightings(state: Location) -> tuple[NDArray[np.int64], RowFinder, list[Weighting]]:
    path = state / "weights.npz"
    genes, keys, names, values, rules = read_archive(
        path, "genes", "keys", "names", "values", "rules"
    )
    weightings = [
        Weighting(name, its_values, (a, b), max_maf, bool(singletons))
        for name, its_values, (a, b, max_maf, singletons) in zip(
            names.tolist(), values, rules.tolist(), strict=True
        )
    ]
    return genes, RowFinder(keys, {}), weightings

"""A run's results, written one trait at a time as a table and as arrays that xarray opens."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec
from zarr.storage import WrapperStore

from rarescan.io.runs.folder import FORMAT_VERSION, RunFolder
from rarescan.io.storage.files import Location, zarr_store
from rarescan.io.tables.writer import write_tsv

if TYPE_CHECKING:
    import xarray

_ROWS_PER_CHUNK = 2**18
_VALUES_PER_CHUNK = 2**16  # up to which traits share one
_LINES_AT_ONCE = 2**20  # Arrow holds at most 2 GB of text in a column
_LOADED_BELOW_BYTES = 2**28


@dataclass(frozen=True)
class Labelled:
    """Text that repeats, held as codes."""

    codes: NDArray[np.integer]
    labels: Sequence[str]


Values = NDArray[np.number] | Labelled
TraitResults = Mapping[str, Values]  # each by row, then by each further dimension


@dataclass(frozen=True)
class ResultLayout:
    """The shape of one table. Its columns are the trait, `rows`, `dimensions`, then the values."""

    row_dimension: str  # "set" or "variant"
    rows: pa.Table
    dimensions: Mapping[str, Sequence[str]]  # such as the weightings and the tests
    prefix: str = ""  # of its arrays' names, as both tables share one group


class _Overwriting(WrapperStore):
    """Replaces files one by one, as a second copy of the command may be writing the same ones."""

    async def delete_dir(self, prefix: str) -> None:
        pass

    async def set(self, key: str, value: Any) -> None:
        try:
            await super().set(key, value)
        except OSError as error:  # a full disk names no file
            raise OSError(f"cannot write {key} in {self._store}: {error}") from None


def create_results(run: RunFolder, traits: Sequence[str]) -> zarr.Group:
    stamp = {"rarescan_format": FORMAT_VERSION}
    group = zarr.create_group(
        _Overwriting(zarr_store(run.results)), attributes=stamp, overwrite=True
    )
    write_coordinate(group, "trait", "trait", pa.array(traits))
    return group


def write_results(
    group: zarr.Group,
    path: Location,
    layout: ResultLayout,
    traits: Sequence[str],
    results: Iterable[TraitResults],
    threads: int = 1,
) -> None:
    """Write the table to `path` and the arrays into `group`, holding one trait at a time."""
    coordinates = [layout.prefix + name for name in layout.rows.column_names]
    for name, column in zip(coordinates, layout.rows.columns, strict=True):
        write_coordinate(group, name, layout.row_dimension, column)
    for name, labels in layout.dimensions.items():
        write_coordinate(group, name, name, pa.array(labels))
    shape = (len(layout.rows), *map(len, layout.dimensions.values()))
    step = max(1, _LINES_AT_ONCE // math.prod(shape[1:]))

    @lru_cache(1)  # all traits share it, unless there are very many rows
    def leading(first: int) -> dict[str, pa.Array]:
        own = layout.rows.slice(first, step)
        row, *others = np.indices((len(own), *shape[1:]), np.int32).reshape(len(shape), -1)
        columns = dict(zip(own.column_names, own.take(row).columns, strict=True))
        for (name, labels), codes in zip(layout.dimensions.items(), others, strict=True):
            columns[name] = _column(Labelled(codes, labels))
        return columns

    sizes = dict(zip([layout.row_dimension, *layout.dimensions], shape, strict=True))
    arrays = _TraitArrays(group, layout.prefix, {"trait": len(traits)} | sizes, coordinates)

    def tables() -> Iterator[pa.Table]:
        for trait, values in zip(traits, results, strict=True):
            arrays.append(values)
            named = Labelled(np.broadcast_to(np.int8(0), shape), [trait])
            for first in range(0, max(shape[0], 1), step):
                rows = slice(first, first + step)
                columns = {name: _column(value, rows) for name, value in values.items()}
                yield pa.table({"trait": _column(named, rows)} | leading(first) | columns)

    write_tsv(path, tables(), threads=threads)


@dataclass
class _TraitArrays:
    """Arrays by trait and row. Small traits share a chunk, and wait until it is full."""

    group: zarr.Group
    prefix: str
    sizes: dict[str, int]
    coordinates: list[str]
    arrays: dict[str, Any] = field(default_factory=dict)
    waiting: list[dict[str, NDArray]] = field(default_factory=list)
    count: int = 0

    def append(self, values: TraitResults) -> None:
        numbers = {n: v.codes if isinstance(v, Labelled) else v for n, v in values.items()}
        if not self.arrays:
            self.arrays = {n: self._create(n, v, numbers[n].dtype) for n, v in values.items()}
        self.waiting.append(numbers)
        self.count += 1
        if self.count == self.sizes["trait"] or len(self.waiting) == _traits_per_chunk(self.sizes):
            traits = slice(self.count - len(self.waiting), self.count)
            for name, array in self.arrays.items():
                array[traits] = np.stack([each[name] for each in self.waiting])
            self.waiting.clear()

    def _create(self, name: str, values: Values, dtype: Any) -> Any:
        attributes: dict[str, Any] = {"coordinates": " ".join(self.coordinates)}
        if isinstance(values, Labelled):
            attributes["labels"] = list(values.labels)
        return _create_array(self.group, self.prefix + name, self.sizes, dtype, attributes)


def _traits_per_chunk(sizes: dict[str, int]) -> int:
    traits, *others = sizes.values()
    return min(traits, max(1, _VALUES_PER_CHUNK // max(math.prod(others), 1)))


def open_results(run: RunFolder, *, lazily: bool = False) -> "xarray.Dataset":
    """A finished run's results. Large ones are read from the folder as they are used.

    `lazily` reads nothing ahead, not even the indexes.
    """
    import xarray
    from xarray.backends.zarr import ZarrBackendEntrypoint

    run.check_results()
    store = zarr_store(run.results, read_only=True)
    # Naming the backend's class spares xarray a search of every installed package.
    results = xarray.open_dataset(
        store, engine=ZarrBackendEntrypoint, consolidated=False, create_default_indexes=not lazily
    )
    results.attrs |= {"run": str(run.path), "fdr": run.read_record()["settings"]["fdr"]}
    return results if lazily or results.nbytes >= _LOADED_BELOW_BYTES else results.load()


def read_trait(run: RunFolder, number: int, names: Sequence[str]) -> list[NDArray]:
    """Some arrays of a finished run's `number`th trait. This checks nothing."""
    store = zarr_store(run.results, read_only=True)
    return [np.asarray(zarr.open_array(store, path=name, mode="r")[number]) for name in names]


def _column(values: Values, rows: slice = slice(None)) -> pa.Array:
    if isinstance(values, Labelled):
        return pa.DictionaryArray.from_arrays(values.codes[rows].ravel(), pa.array(values.labels))
    return pa.array(values[rows].ravel())


def _create_array(
    group: zarr.Group, name: str, sizes: dict[str, int], dtype: Any, attributes: dict[str, Any]
) -> Any:
    chunks = {dimension: min(max(size, 1), _ROWS_PER_CHUNK) for dimension, size in sizes.items()}
    if len(sizes) > 1:
        chunks["trait"] = _traits_per_chunk(sizes)
    return group.create_array(
        name,
        shape=tuple(sizes.values()),
        chunks=tuple(chunks.values()),
        dtype=dtype,
        fill_value=np.nan if dtype == np.float64 else None,
        dimension_names=tuple(sizes),
        attributes=attributes,
        overwrite=True,
        compressors=BloscCodec(cname="lz4"),
        config={"write_empty_chunks": True},
    )


def write_coordinate(
    group: zarr.Group, name: str, dimension: str, values: pa.Array | pa.ChunkedArray
) -> None:
    if pa.types.is_integer(values.type):
        values = values.fill_null(-1)
    array = values.to_numpy(zero_copy_only=False)
    dtype = str if array.dtype == object else array.dtype
    _create_array(group, name, {dimension: len(array)}, dtype, {})[:] = array

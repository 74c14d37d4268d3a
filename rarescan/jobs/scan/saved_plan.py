"""A plan in its run's folder, so that a task needs nothing but that path and its own number."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, TypeVar

from rarescan.build import build_id
from rarescan.errors import DamagedError, InputError
from rarescan.io.genotypes.layout import read_manifest
from rarescan.io.runs.folder import RunFolder
from rarescan.io.runs.pieces import PartitionList, Pieces
from rarescan.io.storage.archive import (
    Archive,
    open_archive,
    read_value,
    write_archive,
    write_value,
)
from rarescan.io.storage.files import Location, locate
from rarescan.io.storage.urls import Url
from rarescan.io.storage.values import value_to_array
from rarescan.jobs.execution import Executor
from rarescan.jobs.scan.partitions import Partition
from rarescan.jobs.scan.tasks import TaskPlan, piece_of
from rarescan.scanner.ragged import batches_of

Result = TypeVar("Result")

_PARTITIONS_PER_FILE = 64
_REQUESTS_AT_ONCE = 16


@dataclass(frozen=True)
class SavedPlan(Sequence[Partition]):
    state: Location
    listed: PartitionList

    @classmethod
    def write(
        cls,
        state: Location,
        listed: PartitionList,
        tasks: TaskPlan,
        partitions: Iterator[Partition],
    ) -> "SavedPlan":
        saved = cls(state, listed)
        write_value(saved.pieces.folder / "tasks.npz", tasks)
        for first in range(0, len(listed), _PARTITIONS_PER_FILE):
            some = enumerate(islice(partitions, _PARTITIONS_PER_FILE), first)
            write_archive(saved._file_of(first), ((str(n), value_to_array(p)) for n, p in some))
        saved.pieces.write_list(listed)
        return saved

    @classmethod
    def open(cls, run: RunFolder) -> "SavedPlan":
        state = run.state
        if (listed := Pieces.of(state).read_list()) is None:
            raise InputError(f"{run.path} holds no finished plan. Repeat `rarescan batch plan`")
        if listed.build != build_id():
            raise InputError(
                f"{run.path} was planned by rarescan {listed.build}, and this is {build_id()}. "
                "Use the same everywhere, or repeat `rarescan batch plan`"
            )
        saved = cls(state, listed)
        genotypes = saved.tasks.cohort.genotypes
        for path, planned in zip(genotypes.paths, genotypes.fingerprints, strict=True):
            if read_manifest(locate(path))["fingerprint"] != planned:
                raise InputError(
                    f"the genotypes in {path} have changed since {run.path} was planned. "
                    "Repeat `rarescan batch plan` with --overwrite"
                )
        return saved

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker reads the rest from the folder."""
        return SavedPlan, (self.state, self.listed)

    @property
    def pieces(self) -> Pieces:
        return Pieces.of(self.state)

    @cached_property
    def tasks(self) -> TaskPlan:
        return read_value(self.pieces.folder / "tasks.npz")

    def __len__(self) -> int:
        return len(self.listed)

    def __getitem__(self, number: Any) -> Any:
        bounds = self.listed.bounds[number]
        with open_archive(self._file_of(number)) as archive:
            partition = archive.value(str(number))
        if [partition.first, partition.stop] != bounds:
            raise InputError(f"{self.state} was planned anew while this ran. Repeat the command")
        return partition

    def run(self, numbers: Sequence[int], executor: Executor) -> int:
        """Do those of these partitions that have no sound piece. Returns how many that was."""
        return sum(executor.map(self._run, numbers, "Testing"))

    def gather(self, read: Callable[[Archive], Result]) -> Iterator[Result]:
        """Something from each piece, in genome order."""
        task, numbers = partial(self._read, read), range(len(self))
        if not isinstance(self.state, Url):
            yield from map(task, numbers)
            return
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            for some in batches_of(numbers, 8 * _REQUESTS_AT_ONCE):  # bounds what waits in memory
                yield from pool.map(task, some)

    def _run(self, number: int) -> bool:
        name = self.listed.name(number)
        if self.pieces.path(name).is_file():  # a listing would cost each array job all the others'
            with suppress(DamagedError):
                self._read(Archive.check, number)
                return False
        try:
            write_archive(self.pieces.path(name), piece_of(self.tasks, self.state, self[number]))
        except Exception as error:
            with suppress(OSError):  # the disk may be the trouble
                self.pieces.record_failure(name, f"{type(error).__name__}: {error}")
            raise
        return True

    def _read(self, read: Callable[[Archive], Result], number: int) -> Result:
        try:
            with open_archive(self.pieces.path(self.listed.name(number))) as piece:
                return read(piece)
        except DamagedError:
            self.pieces.discard(self.listed.name(number))  # so that it counts as missing
            raise

    def _file_of(self, number: int) -> Location:
        return self.pieces.folder / f"partitions-{number // _PARTITIONS_PER_FILE}.npz"

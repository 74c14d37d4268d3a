"""The options that decide how large partitions are, and never what they find."""

from dataclasses import dataclass

from dask.utils import parse_bytes

from rarescan.errors import InputError
from rarescan.jobs.scan.partitions import Workload
from rarescan.options.commands import MemoryOptions
from rarescan.scanner.array_types import Indexes

LEAST_MEMORY = 500 * 10**6


@dataclass(frozen=True)
class Sizing:
    partition_size: int | None
    memory: int  # bytes, for a process that runs one task at a time
    jobs: int | None  # of an array

    @classmethod
    def of(cls, options: MemoryOptions, jobs: int | None = None) -> "Sizing":
        memory = options.memory
        try:
            budget = parse_bytes(memory)
        except (ValueError, OverflowError):
            budget = 0
        if budget < LEAST_MEMORY:
            raise InputError(f"--memory takes a size from 500MB up, such as 2GB, not {memory!r}")
        return cls(options.partition_size, budget, jobs)

    @property
    def request(self) -> list[int | None]:
        return [self.partition_size, self.memory]

    def cut(self, workload: Workload, workers: int) -> Indexes:
        workers = self.jobs or workers
        return workload.cut(workers=workers, size=self.partition_size, memory=self.memory)

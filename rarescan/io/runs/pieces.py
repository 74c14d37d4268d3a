"""The work in progress of a run: its list of partitions, their results and their failures."""

import json
from dataclasses import asdict, dataclass

from rarescan.io.storage.files import Location, names_in, remove, write_whole

_LIST, _DONE, _FAILED = "partitions.json", "pieces", "failures"


@dataclass(frozen=True)
class PartitionList:
    build: str  # of the rarescan that planned
    request: list[int | None]  # the options that decide the cuts
    bounds: list[list[int]]  # each partition's first variant index, and the one after its last
    jobs: int | None  # of an array: job i has the partitions i, i + jobs, and so on

    def __len__(self) -> int:
        return len(self.bounds)

    def name(self, number: int) -> str:
        """By its variants, so that a piece can serve any plan with the same cut."""
        return "{}-{}.npz".format(*self.bounds[number])


@dataclass(frozen=True)
class Pieces:
    """The folder of a run's plan and partial results, which is removed once the run is finished."""

    folder: Location

    @classmethod
    def of(cls, state: Location) -> "Pieces":
        return cls(state / "work")

    @property
    def plan(self) -> Location:
        """What every task needs."""
        return self.folder / "plan.npz"

    @property
    def for_finishing(self) -> Location:
        """What only the last step needs."""
        return self.folder / "finish.npz"

    def create(self) -> None:
        for name in _DONE, _FAILED:
            (self.folder / name).mkdir(parents=True, exist_ok=True)

    def write_list(self, partitions: PartitionList) -> None:
        """Write the list of partitions. It comes last, and so marks the plan as complete."""
        write_whole(self.folder / _LIST, json.dumps(asdict(partitions)).encode())

    def read_list(self) -> PartitionList | None:
        try:
            return PartitionList(**json.loads((self.folder / _LIST).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def path(self, name: str) -> Location:
        return self.folder / _DONE / name

    def missing(self, partitions: PartitionList) -> list[int]:
        done = set(names_in(self.folder / _DONE))
        return [n for n in range(len(partitions)) if partitions.name(n) not in done]

    def discard(self, name: str) -> None:
        remove(self.path(name))

    def record_failure(self, name: str, reason: str) -> None:
        write_whole(self.folder / _FAILED / name.removesuffix(".npz"), reason.encode())

    def failures(self, partitions: PartitionList) -> dict[int, str]:
        """The last error of each missing partition, where its task recorded one."""
        failed = {f"{name}.npz": name for name in names_in(self.folder / _FAILED)}
        return {
            number: (self.folder / _FAILED / failed[name]).read_bytes().decode()
            for number in self.missing(partitions)
            if (name := partitions.name(number)) in failed
        }

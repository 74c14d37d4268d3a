"""The results of a conversion's finished tasks, kept so that it can be taken up again."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar

from rarescan.build import build_id
from rarescan.io.storage.archive import read_record, write_record
from rarescan.io.storage.files import Location, names_in, write_whole
from rarescan.io.storage.fingerprints import digest

Item = TypeVar("Item")
Result = TypeVar("Result")

CONVERSION_STEPS = ("reading", "writing")

_TOTAL = "total"


@dataclass(frozen=True)
class Checkpoints:
    folder: Location
    schema: Any = None  # the type of a task's result

    @classmethod
    def of(cls, staging: Location, step: str, schema: Any = None) -> "Checkpoints":
        """The checkpoints of one step. Each build has its own, as it may cut files elsewhere."""
        return cls(staging / f"{step}-{digest(build_id())[:8]}", schema)

    def expect(self, total: int) -> None:
        self.folder.mkdir(exist_ok=True)
        write_whole(self.folder / _TOTAL, b"%d" % total)

    def total(self) -> int | None:
        path = self.folder / _TOTAL
        return int(path.read_bytes()) if path.is_file() else None

    def done(self) -> set[int]:
        return {int(name) for name in names_in(self.folder) if name.isdigit()}

    def call(
        self, task: Callable[[Item], Result], done: Collection[int], numbered: tuple[int, Item]
    ) -> Result:
        number, item = numbered
        if number in done:
            return read_record(self.folder / str(number), self.schema)
        write_record(self.folder / str(number), result := task(item))
        return result

"""The results that a re-scored run takes from the first."""

from dataclasses import dataclass

import numpy as np

from rarescan.errors import InputError
from rarescan.io.runs.folder import RunFolder
from rarescan.io.runs.results import read_trait
from rarescan.io.storage.fingerprints import digest
from rarescan.scanner.array_types import Floats, Indexes


@dataclass(frozen=True)
class Reuse:
    run: str
    fingerprint: str  # of its record
    traits: list[str]
    fields: list[str]
    source: Indexes  # by set and new weighting: an old weighting with the same results, or -1

    def check(self) -> None:
        run = RunFolder.at(self.run)
        if digest(run.read_record()) != self.fingerprint:
            raise InputError(f"{self.run} has been replaced since this re-scoring began")
        run.check_results(deep=True)

    def copy_into(self, table: Floats, trait: str) -> None:
        """`table` is by field, set, weighting and test."""
        rows, columns = np.nonzero(self.source >= 0)
        if len(rows):
            earlier = read_trait(RunFolder.at(self.run), self.traits.index(trait), self.fields)
            for field, values in zip(table, earlier, strict=True):
                field[rows, columns] = values[rows, self.source[rows, columns]]

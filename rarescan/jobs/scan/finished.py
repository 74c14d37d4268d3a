"""A finished run, opened again with its genotypes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rarescan.errors import InputError
from rarescan.io.genotypes import Genotypes
from rarescan.io.runs.folder import RunFolder
from rarescan.io.runs.state import Analysis, SavedSets
from rarescan.io.storage.files import Location, Place, Run, locate
from rarescan.io.storage.fingerprints import digest, file_fingerprint
from rarescan.jobs.scan.cohort import Cohort
from rarescan.jobs.scan.inputs import variant_filter_of
from rarescan.jobs.scan.null_models import NullModels
from rarescan.jobs.scan.planned_sets import PlannedSets
from rarescan.options.base import DATA_FRAME, as_items
from rarescan.options.scan import ScanSettings


@dataclass(frozen=True)
class FinishedRun:
    folder: RunFolder
    record: dict[str, Any]
    settings: ScanSettings
    cohort: Cohort
    saved: SavedSets
    state: Location

    @classmethod
    def open(cls, path: Run, stores: Sequence[Place] = ()) -> "FinishedRun":
        """`stores` say where the run's genotypes are now, if they have moved."""
        folder = RunFolder.at(path)
        record = folder.read_record()
        if "command" in record:
            raise InputError(
                f"{folder.path} was made by {record['command']}, and this needs a scan"
            )
        recorded = [locate(store, folder.path) for store in record["genotypes"]["stores"]]
        if not stores and (gone := [store for store in recorded if not store.exists()]):
            raise InputError(
                f"{folder.path} was scanned from {gone[0]}, which is no longer there. "
                "Say where the stores are now with --genotypes"
            )
        genotypes = Genotypes.open(as_items(stores) or recorded)
        if list(genotypes.fingerprints) != record["genotypes"]["fingerprints"]:
            raise InputError(
                f"the genotypes in {', '.join(genotypes.paths)} have changed since {folder.path} "
                "was scanned. Scan them again"
            )
        settings, state = ScanSettings(**record["settings"]), folder.state
        saved = SavedSets.read(state)
        return cls(
            folder,
            record,
            settings,
            Cohort(genotypes, saved.samples, variant_filter_of(settings)),
            saved,
            state,
        )

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.record)

    @property
    def sets(self) -> PlannedSets:
        record: dict[str, Any] = {
            name: self.record[name] for name in ("variants", "set_matches") if name in self.record
        }
        saved = self.saved
        return PlannedSets(
            saved.labels,
            saved.ranges,
            saved.sizes,
            saved.notes,
            record,
            saved.rare_ref,
            saved.by_block,
        )

    @property
    def models(self) -> NullModels:
        by_chromosome = self.settings.loco is not None
        analyses = (
            Analysis(number, tuple(traits), by_chromosome)
            for number, traits in self.record["analyses"]
        )
        return NullModels(tuple(analyses), self.record["traits"], self.record["failed_traits"])

    def unchanged_files(self, option: str) -> list[str]:
        """Where the files given to an option are. Refuses any that has changed since the run."""
        if DATA_FRAME in as_items(self.record["settings"][option]):
            raise InputError(f"{self.folder.path} had its {option} as a DataFrame. Give them again")
        files = self.record["files"].get(option, [])
        for file in files:
            if not locate(file["path"]).exists() or file_fingerprint(file["path"]) != file:
                raise InputError(
                    f"{file['path']} (--{option}) has changed or gone since {self.folder.path} "
                    "was scanned"
                )
        return [file["path"] for file in files]

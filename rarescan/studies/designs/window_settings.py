"""The keys of a config with `design = "windows"`."""

from dataclasses import replace

from rarescan.errors import InputError
from rarescan.options.base import option
from rarescan.options.scan import ScanSettings
from rarescan.options.simulation import Criteria
from rarescan.studies.designs.cohort_settings import CohortSettings

PAPER_WEIGHTS = {"none": "N", "polyphen-class": "P", "polyphen-subset": "S"}


class Settings(CohortSettings):
    # Replicates whose variants are also tested one by one, for Figure 1.
    examples: int = option(3, least=0, most=10)
    table_p: float = 1e-5  # the threshold of Table 4
    table_fdr: float = 0.05  # the level of Table 5
    evaluate: Criteria = Criteria()

    def _check(self) -> None:
        if "single" in self.scan_settings.tests:
            raise InputError("scan.tests takes tests of sets. For single variants, set examples")
        _ = self.criteria

    @property
    def criteria(self) -> Criteria:
        return replace(
            self.evaluate,
            p_thresholds=(*self.evaluate.p_thresholds, self.table_p),
            fdr_levels=(*self.evaluate.fdr_levels, self.table_fdr),
        )

    @property
    def scan_settings(self) -> ScanSettings:
        """With annotations, weights and strata default to the paper's."""
        options = {name: getattr(self, name) for name in ("annotations", "transcripts", "seed")}
        if self.annotations:
            options["weights"] = self.scan.weights or tuple(PAPER_WEIGHTS)
            options["strata"] = self.scan.strata or "damaging"
        if self.scan.strata == "none":
            options["strata"] = None
        return self.scan.only(ScanSettings, **options)

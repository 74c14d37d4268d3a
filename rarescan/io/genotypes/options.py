"""The choices that are fixed when a store is made."""

from dataclasses import dataclass

from rarescan.errors import InputError
from rarescan.io.genotypes.ploidy import BUILDS


@dataclass(frozen=True, kw_only=True)
class ConversionOptions:
    """How calls are read. FILTER, call rate, frequency and region are applied later, on reading."""

    min_gq: float | None = None  # calls with a lower GQ become missing
    min_dp: float | None = None  # and so do calls with a lower DP
    dosage: str | None = None  # the FORMAT field with ALT dosages, to be used in place of GT
    dosage_tolerance: float = 0.01  # dosages closer than this to a homozygote become it
    genome_build: str | None = None  # places X's pseudo-autosomal regions
    allow_absent_chunks: bool = False  # in a VCF Zarr source, which reads them as zeros
    keep_failed_calls: bool = False  # otherwise a call that fails FORMAT/FT becomes missing

    def __post_init__(self) -> None:
        for option, value in (("--min-gq", self.min_gq), ("--min-dp", self.min_dp)):
            if value is not None and not value >= 0:
                raise InputError(f"{option} must be 0 or more, not {value}")
        if not 0 <= self.dosage_tolerance < 0.5:
            raise InputError(
                f"--dosage-tolerance must be at least 0 and below 0.5, not {self.dosage_tolerance}"
            )
        if self.dosage in ("", "GT", "GQ", "DP"):
            raise InputError(f"--dosage takes a field of dosages, such as DS, not {self.dosage!r}")
        if self.genome_build not in (None, *BUILDS):
            raise InputError(
                f"--genome-build must be one of {', '.join(BUILDS)}, not {self.genome_build!r}"
            )

    @property
    def fields(self) -> tuple[str | None, str | None, str | None]:
        """The FORMAT fields to read beside GT: quality, depth and dosage, or None if unused."""
        return "GQ" if self.min_gq else None, "DP" if self.min_dp else None, self.dosage

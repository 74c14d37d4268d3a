"""A scan's options, checked before any file is read."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from inspect import Parameter, signature
from typing import Any, TypeVar

import pandas as pd

from rarescan import __version__
from rarescan.errors import InputError
from rarescan.io.genotypes import ConversionOptions
from rarescan.io.phenotypes import Phenotypes, read_phenotypes
from rarescan.io.sets import SetDefinitions, read_genes, read_sets
from rarescan.io.storage import Place
from rarescan.io.tables import TableSource
from rarescan.jobs.arguments import as_items, as_words
from rarescan.jobs.execution import ExecutionOptions
from rarescan.scanner.association.batch import AssociationOptions
from rarescan.scanner.association.catalogue import TESTS
from rarescan.scanner.fdr import check_fdr_options
from rarescan.scanner.genome import Region
from rarescan.scanner.variants import VariantFilter
from rarescan.scanner.windows import DEFAULT_WINDOWS, Windows

Function = TypeVar("Function", bound=Callable[..., Any])
SampleList = Any  # a table, or a collection of IDs

GENES_FROM_ANNOTATIONS = "annotations"
DATA_FRAME = "a DataFrame"  # stands for one in run.json
MOST_PERMUTATIONS = 10**9
MOST_PRIOR_COLUMNS = 50

_CHOICES = {
    "transform": ("inverse-normal", "none"),
    "vt_direction": ("both", "up"),
    "binary_tails": ("small-count", "normal"),
}
FILE_OPTIONS = ("pheno", "covar", "keep", "remove", "loco", "genes", "sets", "annotations")
_COMMA_LISTS = ("traits", "covariates", "tests", "allow_filters", "weights", "maf_bins", "prior")
_TABLES = ("pheno", "covar", "genes", "sets")
_LISTS = ("annotations", "masks")  # a path or a mask may hold commas


@dataclass(frozen=True, kw_only=True)
class ScanSettings:
    """The options of `rarescan scan`, with underscores for hyphens.

    Lists are sequences, or text with commas. `pheno`, `covar`, `genes`, `sets` and `annotations`
    are paths or pandas DataFrames. `keep` and `remove` may also be collections of IDs.
    """

    pheno: TableSource
    traits: Sequence[str]
    covar: TableSource | None = None
    covariates: Sequence[str] = ()
    trait_type: str | None = None
    minus_nine: str | None = None
    transform: str = "inverse-normal"
    keep: SampleList | None = None
    remove: SampleList | None = None
    condition: Place | Sequence[str] | None = None
    loco: Place | None = None

    windows: str | None = None
    genes: TableSource | None = None
    sets: TableSource | None = None
    region: str | None = None
    max_maf: float = 0.01
    min_call_rate: float = 0.0
    allow_filters: Sequence[str] = ()

    tests: Sequence[str] = ("skat", "vt")
    permutations: int | None = None
    vt_direction: str = "both"
    binary_tails: str = "small-count"
    common: bool = False
    seed: int = 0

    annotations: Sequence[TableSource] = ()
    weights: Sequence[str] = ()
    masks: Sequence[str] = ()
    maf_bins: Sequence[str] = ()
    strata: str | None = None
    fdr_method: str = "bh"
    fdr: float = 0.05
    signals: bool = True
    prior: Sequence[str] = ()

    min_gq: float | None = None
    min_dp: float | None = None
    dosage: str | None = None
    dosage_tolerance: float = ConversionOptions.dosage_tolerance
    genome_build: str | None = None
    allow_absent_chunks: bool = False
    keep_failed_calls: bool = False

    def __post_init__(self) -> None:
        for name in _COMMA_LISTS:
            object.__setattr__(self, name, as_words(getattr(self, name)))
        for name in _LISTS:
            object.__setattr__(self, name, as_items(getattr(self, name)))
        object.__setattr__(self, "tests", as_words([test.lower() for test in self.tests]))
        if not isinstance(self.condition, Place | None):
            object.__setattr__(self, "condition", tuple(sorted(as_words(self.condition))))
        for name in "keep", "remove":
            if not isinstance(ids := getattr(self, name), Place | pd.DataFrame | None):
                object.__setattr__(self, name, pd.DataFrame({"IID": list(ids)}))
        self._check()

    def _check(self) -> None:
        if not isinstance(self.loco, Place | None):
            raise InputError("loco takes the path of a file")
        for name in _TABLES:
            if not isinstance(getattr(self, name), Place | pd.DataFrame | None):
                raise InputError(f"{name} takes the path of a file, or a DataFrame")
        if not self.set_tests and (self.weights or self.masks or self.maf_bins or self.strata):
            raise InputError(
                "weights, masks and strata apply to sets, and no test of sets was chosen"
            )
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                option, value = name.replace("_", "-"), getattr(self, name)
                raise InputError(f"--{option} must be {' or '.join(choices)}, not {value!r}")
        for test in self.tests or [""]:
            if test not in TESTS:
                raise InputError(f"--tests: unknown test {test!r}. Choose from {', '.join(TESTS)}")
        if sum(source is not None for source in (self.windows, self.genes, self.sets)) > 1:
            raise InputError("give only one of --windows, --genes and --sets")
        if not 0 < self.max_maf <= 1:
            raise InputError(f"--max-maf must be above 0 and at most 1, not {self.max_maf}")
        if not 0 <= self.min_call_rate <= 1:
            raise InputError(f"--min-call-rate must be from 0 to 1, not {self.min_call_rate}")
        if self.permutations is not None:
            if not 1 <= self.permutations <= MOST_PERMUTATIONS:
                raise InputError(f"--permutations must be from 1 to {MOST_PERMUTATIONS:,}")
            if "vt-perm" not in self.tests:
                raise InputError("--permutations applies to vt-perm: add it to --tests")
        if self.common and "single" not in self.tests:
            raise InputError("--common applies to the test single: add it to --tests")
        if self.prior and not self.signals:
            raise InputError("--prior applies to signals: leave --no-signals out")
        if len(self.prior) > MOST_PRIOR_COLUMNS:
            raise InputError(f"--prior takes at most {MOST_PRIOR_COLUMNS} columns")
        check_fdr_options(self.fdr_method, self.fdr)
        _ = self.window_shape, self.variant_filter, self.conversion

    @property
    def set_tests(self) -> tuple[str, ...]:
        return tuple(test for test in self.tests if test != "single")

    @property
    def window_shape(self) -> Windows:
        return Windows.parse(str(self.windows or DEFAULT_WINDOWS))

    @property
    def windows_are_used(self) -> bool:
        return self.genes is None and self.sets is None

    @property
    def genes_from_annotations(self) -> bool:
        return isinstance(self.genes, str) and self.genes == GENES_FROM_ANNOTATIONS

    @property
    def variant_filter(self) -> VariantFilter:
        region = None if self.region is None else Region.parse(str(self.region), autosomes=None)
        return VariantFilter(self.max_maf, self.min_call_rate, tuple(self.allow_filters), region)

    @property
    def conversion(self) -> ConversionOptions:
        return ConversionOptions(
            **{f.name: getattr(self, f.name) for f in fields(ConversionOptions)}
        )

    @property
    def association(self) -> AssociationOptions:
        return AssociationOptions(
            seed=int(self.seed),
            permutations=self.permutations,
            vt_upwards_only=self.vt_direction == "up",
            small_counts=self.binary_tails == "small-count",
        )

    def read_phenotypes(self, sample_ids: Sequence[str]) -> Phenotypes:
        return read_phenotypes(
            self.pheno,
            sample_ids=sample_ids,
            traits=self.traits,
            covar=self.covar,
            covariates=self.covariates,
            trait_type=self.trait_type,
            keep=self.keep,
            remove=self.remove,
            minus_nine=self.minus_nine,
        )

    def read_set_definitions(self) -> SetDefinitions | None:
        if self.sets is not None:
            return read_sets(self.sets)
        return None if self.genes is None or self.genes_from_annotations else read_genes(self.genes)

    def identity(self) -> dict[str, Any]:
        """The options that tell one run from another. Files count by their contents, not here."""
        return {"the version of rarescan": __version__} | {
            f"--{name.replace('_', '-')}": value
            for name, value in self.as_record().items()
            if name not in FILE_OPTIONS
        }

    def as_record(self) -> dict[str, Any]:
        """Plain values, from which `ScanSettings` can be made again but for its DataFrames."""
        return {field.name: _plain(getattr(self, field.name)) for field in fields(self)}


def listing_settings(function: Function) -> Function:
    """Show the settings in place of `**options`, for a notebook's help and completion."""
    *own, _ = (declared := signature(function)).parameters.values()
    settings = signature(ScanSettings).parameters.values()
    execution = (
        Parameter(name, Parameter.KEYWORD_ONLY, default=None)
        for name in ExecutionOptions.__annotations__
    )
    function.__signature__ = declared.replace(parameters=[*own, *settings, *execution])  # type: ignore[attr-defined]
    return function


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return DATA_FRAME
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Place):
        return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    return value.item() if hasattr(value, "item") else value  # NumPy's scalars

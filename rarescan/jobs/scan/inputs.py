"""Reads and checks what a command's options name, before any genotype is converted or read."""

from collections.abc import Sequence

from rarescan.errors import InputError
from rarescan.io.phenotypes import Phenotypes, read_phenotypes
from rarescan.io.sets import SetDefinitions, read_genes, read_sets
from rarescan.io.storage.files import locate
from rarescan.options.base import Options
from rarescan.options.scan import (
    DEFAULT_WINDOWS,
    GENES_FROM_ANNOTATIONS,
    ScanSettings,
    SetOptions,
    StudySettings,
    VariantOptions,
)
from rarescan.scanner.association.batch import AssociationOptions
from rarescan.scanner.genome import Region
from rarescan.scanner.variants import VariantFilter
from rarescan.scanner.windows import Windows


def check_files(options: Options) -> None:
    """Refuse a path that names nothing."""
    for name, paths in options.files().items():
        for path in paths:
            if (name, path) != ("genes", GENES_FROM_ANNOTATIONS) and not locate(path).exists():
                raise InputError(f"--{name}: {path}: no such file")


def variant_filter_of(options: VariantOptions) -> VariantFilter:
    region = None if options.region is None else Region.parse(options.region)
    return VariantFilter(options.max_maf, options.min_call_rate, options.allow_filters, region)


def windows_of(settings: ScanSettings) -> Windows:
    return Windows.parse(settings.windows or DEFAULT_WINDOWS)


def association_of(settings: ScanSettings) -> AssociationOptions:
    return AssociationOptions(
        seed=settings.seed,
        permutations=settings.permutations,
        vt_upwards_only=settings.vt_direction == "up",
        small_counts=settings.binary_tails == "small-count",
    )


def phenotypes_of(settings: StudySettings, sample_ids: Sequence[str]) -> Phenotypes:
    return read_phenotypes(
        settings.pheno,
        sample_ids=sample_ids,
        traits=settings.traits,
        covar=settings.covar,
        covariates=settings.covariates,
        trait_type=settings.trait_type,
        keep=settings.keep,
        remove=settings.remove,
        minus_nine=settings.minus_nine,
        id_column=settings.id_column,
        missing_codes=settings.missing_codes,
        categorical=settings.categorical,
        sex=settings.sex,
    )


def definitions_of(options: SetOptions) -> SetDefinitions | None:
    """The sets that a file defines. None for windows, and for the annotations' genes."""
    if options.sets is not None:
        return read_sets(options.sets)
    if options.genes is None or options.genes_from_annotations:
        return None
    return read_genes(options.genes)

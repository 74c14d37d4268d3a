"""Traits, covariates and sample IDs, joined to the genotypes. Start at `read_phenotypes`."""

from rarescan.io.phenotypes.coding import Trait
from rarescan.io.phenotypes.read import Phenotypes, read_phenotypes

__all__ = ["Phenotypes", "Trait", "read_phenotypes"]

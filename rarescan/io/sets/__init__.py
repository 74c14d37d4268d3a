"""Genes and variant sets, in the layouts that other tools use, recognised from their content."""

from rarescan.io.sets.definitions import SetDefinitions
from rarescan.io.sets.lists import parse_variant_list, read_variant_list
from rarescan.io.sets.match_counts import MatchCounts
from rarescan.io.sets.read import read_genes, read_sets

__all__ = [
    "MatchCounts",
    "SetDefinitions",
    "parse_variant_list",
    "read_genes",
    "read_sets",
    "read_variant_list",
]

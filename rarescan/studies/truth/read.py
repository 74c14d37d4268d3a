"""Reads a table of causal variants, such as the truth.tsv of `simulate`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from rarescan.errors import InputError
from rarescan.io.sets import SetDefinitions
from rarescan.io.sets.definitions import from_variants
from rarescan.io.sets.variant_names import chromosome_keys
from rarescan.io.tables import Table, TableSource, open_table
from rarescan.io.tables.writer import as_cells
from rarescan.scanner.genome import chromosome_key

_CHROM, _POS = ("chrom", "chr", "chromosome"), ("pos", "position", "bp")


@dataclass(frozen=True)
class CausalVariants:
    source: str
    rows: pd.DataFrame  # trait (its number in the run), variant (chrom:pos:ref:alt), place

    @property
    def definitions(self) -> SetDefinitions:
        """Each distinct variant as a set of its own."""
        names = pa.array(self.rows["variant"].unique().tolist(), pa.string())
        return from_variants(self.source, pa.table({"set": names, "variant": names}))


def read_truth(
    source: TableSource, *, traits: Sequence[str], chromosomes: Collection[str]
) -> CausalVariants:
    """The rows of these traits and chromosomes. With no `trait` column, all share the rows."""
    file = open_table(source, header_has=(*_CHROM, *_POS))
    columns, name = file.columns, file.columns.source
    chrom, pos = columns.require(*_CHROM), columns.require(*_POS)
    ref, alt, trait = columns.require("ref"), columns.require("alt"), columns.find("trait")
    chunks = list(file.chunks([chrom, pos, ref, alt, *filter(None, [trait])]))
    if not sum(map(len, chunks)):  # null traits
        return CausalVariants(name, pd.DataFrame(columns=["trait", "variant", "place"]))
    table = Table.concatenate(chunks)
    for column in filter(None, [chrom, ref, alt, trait]):
        table.refuse(table.text(column, missing=("", ".", "NA")).is_null(), column, "is missing")
    keys = chromosome_keys(table.text(chrom)).to_pylist()
    parts = keys, table.integers(pos), table.text(ref).to_pylist(), table.text(alt).to_pylist()
    rows = pd.DataFrame(
        {
            "variant": [":".join(map(str, each)) for each in zip(*parts, strict=True)],
            "place": [f"{columns.row_noun} {line}" for line in table.lines],
        }
    )
    genotyped = np.isin(list(map(chromosome_key, keys)), list(map(chromosome_key, chromosomes)))
    if not genotyped.any():
        table.fail(0, chrom, "is not a chromosome of the run's genotypes, nor is any other row's")
    if trait is None:
        numbers = pd.DataFrame({"trait": range(len(traits))})
        return CausalVariants(name, rows[genotyped].merge(numbers, how="cross"))
    rows["trait"] = _trait_numbers(name, table.text(trait).to_pylist(), traits)
    return CausalVariants(name, rows[genotyped & (rows["trait"] >= 0)])


def _trait_numbers(source: str, named: list[str], traits: Sequence[str]) -> list[int]:
    """Names match as they are, as our tables print them, or else in any letter case."""
    spellings = [[x.casefold() for x in traits], as_cells(pa.array(traits)).to_pylist(), traits]
    known = {name: number for names in spellings for number, name in enumerate(names)}
    numbers = [known.get(name, known.get(name.casefold(), -1)) for name in named]
    if max(numbers) < 0:
        raise InputError(
            f"{source}: none of its traits is in the run. It has "
            f"{', '.join(list(dict.fromkeys(named))[:5])}; the run has {', '.join(traits[:5])}"
        )
    return numbers

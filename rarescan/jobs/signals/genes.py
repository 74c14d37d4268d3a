"""The genes of signals' variants, and those around them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from rarescan.io.genotypes import Genotypes
from rarescan.io.runs.signals import GENES, LOCUS_REACH
from rarescan.io.runs.state import PlannedSets
from rarescan.jobs.plan import ScanPlan
from rarescan.scanner.annotation.genes import lie_inside_genes
from rarescan.scanner.annotation.table import (
    FIRST_GENE,
    GENE_BITS,
    GENE_MASK,
    Annotations,
    RowFinder,
)
from rarescan.scanner.array_types import Indexes
from rarescan.scanner.ragged import expand_ranges, owners_of


def genes_of(plan: ScanPlan, planned: PlannedSets, indexes: Indexes) -> list[str]:
    """Each variant's genes in the annotations, and the scan's genes or sets that hold it."""
    finder, (distinct, inverse) = plan.annotations.finder, np.unique(indexes, return_inverse=True)
    names: list[set[str]] = [set() for _ in distinct]
    symbols = _symbols(finder)
    bounds = np.searchsorted(finder.keys, np.array([distinct, distinct + 1]) << GENE_BITS + 1)
    starts, rows = expand_ranges(*bounds)
    for variant, gene in zip(owners_of(starts), finder.keys[rows] & GENE_MASK, strict=True):
        if gene >= FIRST_GENE:
            names[variant].add(symbols[gene])
    if not plan.settings.uses_windows:
        sets = planned.ranges.among(distinct)
        holding = planned.labels["set"].take(owners_of(sets.starts)).to_pylist()
        for variant, name in zip(sets.members, holding, strict=True):
            names[variant].add(name)
    return [",".join(sorted(names[row])) for row in inverse]


def genes_around(
    genotypes: Genotypes, table: Annotations | None, signals: Sequence[pa.Table]
) -> pa.Table:
    """The annotations' genes near these signals, each from its first variant to its last."""
    if table is None or not table.finder.genes or not any(map(len, signals)):
        return GENES.empty_table()
    blocks, near = genotypes.blocks, np.zeros(len(genotypes.blocks), bool)
    leads = pa.concat_tables(signals).select(["trait", "signal", "chrom", "pos"]).to_pandas()
    for chrom, its in leads.drop_duplicates(["trait", "signal"]).groupby("chrom")["pos"]:
        reach = blocks.first_position - LOCUS_REACH, blocks.last_position + LOCUS_REACH
        before, after = np.searchsorted(np.sort(its), reach)
        near |= (blocks.chrom == genotypes.chromosomes.index(chrom)) & (after > before)

    finder = table.finder
    inside = lie_inside_genes(table)
    index, gene = finder.index[inside], finder.gene[inside]
    block = blocks.holding(index)
    wanted = np.isin(gene, gene[near[block]])
    # A gene of the pseudoautosomal regions lies on two chromosomes.
    spans = pd.Series(index[wanted]).groupby([blocks.chrom[block[wanted]], gene[wanted]])
    first, last, symbols = spans.min(), spans.max(), _symbols(finder)
    ends = genotypes.labels(np.append(first, last))
    names, count = [symbols[code] for _, code in first.index], len(first)
    columns = [names, ends["chrom"][:count], ends["pos"][:count], ends["pos"][count:]]
    return pa.table(columns, schema=GENES)


def _symbols(finder: RowFinder) -> dict[int, str]:
    """Map each gene's code to its symbol, which is the shortest of its spellings."""
    return {finder.genes[name]: name for name in sorted(finder.genes, key=len, reverse=True)}

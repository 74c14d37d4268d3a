"""A run's signals, as tables and arrays."""

from collections.abc import Sequence

import pyarrow as pa
import zarr

from rarescan.io.runs.folder import RunFolder
from rarescan.io.runs.results import write_coordinate
from rarescan.io.tables.writer import write_tsv

_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()

SIGNALS = pa.schema(
    {
        "trait": _TEXT,
        "signal": _WHOLE,
        "chrom": _TEXT,
        "pos": _WHOLE,
        "ref": _TEXT,
        "alt": _TEXT,
        "pip": _REAL,
        "q": _REAL,
        "probability": _REAL,
        "kind": _TEXT,
        "n_variants": _WHOLE,
        "effect": _REAL,
        "se": _REAL,
        "effect_scale": _TEXT,
        "log10_bf": _REAL,
        "id": _TEXT,
        "effect_allele": _TEXT,
        "mac": _REAL,
        "maf": _REAL,
        "genes": _TEXT,
        "sets": _TEXT,
        "sets_explained": _WHOLE,
        "consequence": _TEXT,
        "annotations": _TEXT,
    }
)
SIGNIFICANT_SETS = pa.schema({"trait": _TEXT, "set": _TEXT, "q": _REAL, "signal": _WHOLE})
GENES = pa.schema({"name": _TEXT, "chrom": _TEXT, "start": _WHOLE, "end": _WHOLE})

LOCUS_REACH = 1_000_000  # from a lead: genes are kept this far, and variants drawn


def write_signals(
    run: RunFolder,
    group: zarr.Group,
    signals: Sequence[pa.Table],
    sets: Sequence[pa.Table],
    genes: pa.Table,
) -> None:
    """Each table's columns become arrays along a dimension of its own."""
    for path, dimension, prefix, schema, parts in (
        (run.signals_table, "signal_variant", "signal_", SIGNALS, signals),
        (run.significant_sets_table, "significant", "significant_", SIGNIFICANT_SETS, sets),
    ):
        table = pa.concat_tables([schema.empty_table(), *parts]).combine_chunks()
        write_tsv(path, [table])
        for name, column in zip(table.column_names, table.columns, strict=True):
            write_coordinate(group, prefix + name, dimension, column)
    for name in genes.column_names if len(genes) else ():
        write_coordinate(group, f"gene_{name}", "gene", genes[name])

"""Numbers and names as a reader wants them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from rarescan.io.tables.writer import as_cells
from rarescan.reports.numerals import number, two_places
from rarescan.reports.pages.page import Column, Table

_LONGEST_NAME, _LONGEST_ALLELE = 80, 12
_FOLDERS = re.compile(r"^((?:[^/]*:(?:map|fit)=)?).*/")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Iterable[str], most: int = 5) -> str:
    """
    >>> listed("ABC"), listed("ABCD", 2)
    ('A, B and C', 'A, B and 2 more')
    """
    names = list(names)
    shown = [shortened(name, 2 * _LONGEST_NAME) for name in names[:most]]
    shown += [f"{len(names) - most:,} more"] * (len(names) > most)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def shortened(text: str, most: int = _LONGEST_NAME) -> str:
    """Shorten a user's text and drop its control characters, which can reverse a line."""
    text = text if len(text) <= most else text[: most - 1] + "…"
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def without_folders(text: str) -> str:
    """A report travels, and folders' names say more about a machine than about a run.

    >>> without_folders("/data/cohort/pheno.tsv"), without_folders("CADD:map=tables/cadd.tsv")
    ('pheno.tsv', 'CADD:map=cadd.tsv')
    """
    return _FOLDERS.sub(r"\1", text.rstrip("/"), count=1)


def texts(label: str, values: Iterable[Any], kind: str = "text", **options: Any) -> Column:
    """As in the run's own tables, so that pasting into a spreadsheet starts no formula."""
    most = 400 if kind == "prose" else _LONGEST_NAME
    cells = pa.array([shortened(str(value), most) for value in values], pa.string())
    return Column(label, as_cells(cells).to_pylist(), kind, **options)


def numbers(
    label: str,
    values: Iterable[Any],
    form: Callable[[Any], str] = number,
    kind: str = "number",
    **options: Any,
) -> Column:
    return Column(label, list(map(form, values)), kind, **options)


def shares(label: str, values: Iterable[Any], **options: Any) -> Column:
    return numbers(label, values, two_places, "share", **options)


def variant_names(label: str, variants: pd.DataFrame, **options: Any) -> Column:
    """Without separators in the position, so that it can be pasted into a genome browser."""
    names = (
        f"{chrom}:{position} {shortened(ref, _LONGEST_ALLELE)}>{shortened(alt, _LONGEST_ALLELE)}"
        for chrom, position, ref, alt in variants[["chrom", "pos", "ref", "alt"]].to_numpy()
    )
    return texts(label, names, **options)


def variant_ids(variants: pd.DataFrame) -> Column:
    """The variants' IDs, less those that only repeat the position."""
    pairs = zip(variants["id"], variants["pos"], strict=True)
    return texts("ID", ("" if name == "." or f":{at}:" in name else name for name, at in pairs))


def as_table(rows: pd.DataFrame | Sequence[Mapping[str, Any]], caption: str = "") -> Table:
    frame = pd.DataFrame(rows)
    columns = [
        numbers(str(name), values)
        if pd.api.types.is_numeric_dtype(values)
        else texts(str(name), values.fillna(""))
        for name, values in frame.items()
    ]
    return Table(columns or [Column("", [])], caption)

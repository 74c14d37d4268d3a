"""Layouts that list variants. Each reader returns `set`, `variant` and what else the file has."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rarescan.errors import InputError
from rarescan.io.sets.layout import Layout, SetFile
from rarescan.io.sets.words import Words
from rarescan.io.tables import Table
from rarescan.io.tables.table import NUMBER, Columns
from rarescan.io.tables.text import Lines
from rarescan.scanner.ragged import expand_ranges


def read_members(file: SetFile) -> pa.Table:
    """EPACTS, RAREMETAL, R SKAT and REGENIE's set list: a name, then its variants.

    SAIGE before version 1 has the same rows, where every variant may end in `;weight`.
    """
    first = 3 if file.layout is Layout.SET_LIST else 1
    weighted = (
        first == 1
        and ";" not in file.separators
        and any(re.search(r";[-+.\d][-+.\deE]*(\s|,|\"|$)", line) for line in file.sample)
    )
    has_tabs, parts = all("\t" in line for line in file.sample), []
    for lines in file.blocks():
        words = Words.split(file.path, lines, file.separators)
        if has_tabs:  # cut at the blank, two names could become one
            blank = pc.match_substring_regex(lines.text, r"^[^\t]*\S +\pL{2,}\t")
            words.refuse(blank, "a set's name may not hold a blank")
        words.refuse(words.widths <= first, f"too few values for {file.layout.value}")
        if file.layout is Layout.SET_LIST:
            words.table(file.layout.value, pos=2).integers("pos")
        table = words.tails(first, "variant")
        parts.append(_split_weights(table) if weighted else table.cells)
    return pa.concat_tables(parts)


def _split_weights(table: Table) -> pa.Table:
    found = pc.extract_regex(table.text("variant"), r"^(?P<variant>.+);(?P<weight>[^;]*)$")
    table.refuse(found.is_null(), "variant", "has no weight after `;`, though others have one")
    cells = pa.table([table.cells["set"], *found.flatten()], ["set", "variant", "weight"])
    table = Table(Columns(table.columns.source, tuple(cells.column_names)), cells, table.lines)
    return cells.set_column(2, "weight", [table.weights("weight")])


def read_regenie_annotation(file: SetFile) -> pa.Table:
    """`variant set [domain] category [weight ...]`. The first weight is the one read."""
    parts, positions, width = [], {"set": 1, "variant": 0, "category": 2}, None
    for words in _words(file, weight_rows=""):
        if width is None:
            width = words.widths[0]
            numeric = pc.match_substring_regex(words.flat[:width], NUMBER).to_pylist()
            has_domain = width > 3 and not numeric[3] and _mostly_words(words, 3)
            positions["category"] += has_domain
            if width > 3 + has_domain:
                positions["weight"] = 3 + has_domain
        problem = f"expected {width} values as on the first row, for {file.layout.value}"
        words.refuse(words.widths != width, problem)
        table = words.table(file.layout.value, **positions)
        if "weight" in positions:
            parts.append(table.cells.set_column(3, "weight", [table.weights("weight")]))
        else:
            parts.append(table.cells)
    return pa.concat_tables(parts)


def read_saige(file: SetFile) -> pa.Table:
    """Each `anno` or `weight` row describes its gene's `var` row, word by word."""
    heads = []
    cells: dict[str, list[pa.Table]] = {"var": [], "anno": [], "weight": []}
    for words in _words(file, weight_rows=r"(?i)^\S+\s+weight\s"):
        head = words.table(file.layout.value, set=0, kind=1)
        kinds = pc.utf8_lower(head.text("kind")).to_numpy(zero_copy_only=False)
        head.refuse(~np.isin(kinds, list(cells)), "kind", "should be var, anno or weight")
        sets = head.text("set").to_pandas()
        heads.append(
            pd.DataFrame({"set": sets, "kind": kinds, "n": words.widths - 2, "line": words.lines})
        )
        for kind, parts in cells.items():
            tails = words.take(np.flatnonzero(kinds == kind)).tails(2, kind)
            parts.append(
                pa.table({kind: tails.weights("weight")}) if kind == "weight" else tails.cells
            )

    rows = pd.concat(heads)
    rows["repeat"] = rows.groupby(["set", "kind"]).cumcount()
    listed = pa.concat_tables(cells["var"]).rename_columns(["set", "variant"])
    variants = rows[rows["kind"] == "var"]
    for kind, name in ("anno", "category"), ("weight", "weight"):
        described = rows[rows["kind"] == kind]
        if len(described):
            order = _align(file, variants, described, kind)
            listed = listed.append_column(name, pa.concat_tables(cells[kind])[kind].take(order))
    return listed


def _align(file: SetFile, variants: pd.DataFrame, rows: pd.DataFrame, kind: str) -> NDArray:
    """For each listed variant, the position of its word among all the words of `rows`."""
    keys = ["set", "repeat", "n"]
    rows = rows.assign(first=rows["n"].cumsum() - rows["n"])
    for side, other, problem in (
        (rows, variants, f"this {kind} row has no var row of the same length"),
        (variants, rows, f"this var row has no {kind} row, though other genes have one"),
    ):
        alone = ~side.set_index(keys).index.isin(other.set_index(keys).index)
        if alone.any():
            raise InputError(f"{file.path}, line {side['line'][alone].iloc[0]}: {problem}")
    paired = variants.merge(rows, on=keys, how="left")
    first, counts = paired["first"].to_numpy(), paired["n"].to_numpy()
    return expand_ranges(first, first + counts)[1]


def _words(file: SetFile, weight_rows: str) -> Iterator[Words]:
    """In rows that hold weights, a comma inside a number that stands alone is a decimal comma."""
    for lines in file.blocks():
        if pc.match_substring(lines.text, ",").true_count:
            pointed = pc.replace_substring_regex(lines.text, r'([\s;"]-?\d+),(\d)', r"\1.\2")
            has_weights = pc.match_substring_regex(lines.text, weight_rows)
            lines = Lines(pc.if_else(has_weights, pointed, lines.text), lines.numbers)
        yield Words.split(file.path, lines, file.separators)


def _mostly_words(words: Words, position: int) -> bool:
    column = words.flat.take(words.starts[:-1][words.widths > position] + position)
    return bool(2 * pc.match_substring_regex(column, NUMBER).true_count < len(column))

"""Finds a table's header row and separator among the first lines of its file."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from rarescan.errors import InputError
from rarescan.io.storage.files import PathOrUrl
from rarescan.io.tables.table import NUMBER, SURE_DECIMAL_COMMA, Columns, fold
from rarescan.io.tables.text import check_is_text, read_text

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", " ": "spaces"}

_LINES_SEARCHED = 100
_ROWS_COMPARED = 5


@dataclass(frozen=True)
class Header:
    columns: Columns
    line: int  # its 1-based line number; the rows follow


def split_line(line: str, separator: str) -> list[str]:
    """Split one line into trimmed cells. The separator " " stands for any run of blanks."""
    if separator == " ":
        line = line.replace("\t", " ").strip()
    if '"' not in line or len(line) > csv.field_size_limit():
        cells = line.split(None if separator == " " else separator)
    else:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip().strip('"') for cell in cells]


def first_lines(path: PathOrUrl, count: int = _LINES_SEARCHED) -> list[tuple[int, str]]:
    """The first lines that are neither blank nor `##` notes, with their numbers."""
    found: list[tuple[int, str]] = []
    number = 0
    for block in read_text(path, 1 << 16):
        check_is_text(path, block)
        for raw in block.splitlines():
            number += 1
            line = raw.decode()
            if line.strip(' \t,;"') and not line.startswith("##"):
                found.append((number, line))
            if len(found) == count:
                return found
    if not found:
        raise InputError(f"{path}: the file is empty")
    return found


def find_header(path: PathOrUrl, header_has: Collection[str]) -> Header:
    """Take the first line that names a wanted column and is as wide as the rows below it.

    Failing that, take the likeliest line, so that the error which follows can list its columns
    or name the row of another width.
    """
    lines = first_lines(path)
    wanted = {fold(name) for name in header_has}
    best = None
    for merit, separator, at in _candidates([line for _, line in lines], wanted):
        if best is None or merit > best[0]:
            best = merit, separator, at
        if all(merit[bool(not wanted) :]):
            break
    _, separator, at = best or (None, "\t", 0)

    names = split_line(lines[at][1], separator)
    names[0] = names[0].lstrip("# ").strip('"')
    cells = (
        cell for _, line in lines[at + 1 :] if "," in line for cell in split_line(line, separator)
    )
    decimal_comma = ('"' in lines[-1][1] or separator != ",") and any(
        map(re.compile(SURE_DECIMAL_COMMA).match, cells)
    )
    return Header(Columns(str(path), tuple(names), separator, decimal_comma), lines[at][0])


def _candidates(lines: list[str], wanted: set[str]) -> Iterator[tuple[tuple[bool, ...], str, int]]:
    """Yield (merits, separator, line index), the more telling separators first."""

    def names_wanted(cells: list[str]) -> bool:
        return any(fold(cell) in wanted for cell in cells)

    for separator in SEPARATORS:
        marks = " \t" if separator == " " else separator
        for at, line in enumerate(lines):
            several = any(mark in line.strip(" ") for mark in marks)
            if not several and separator != " ":
                continue
            cells = split_line(line, separator)
            rows = lines[at + 1 : at + 1 + _ROWS_COMPARED]
            below = [split_line(row, separator) for row in rows]
            fits = 2 * sum(len(row) == len(cells) for row in below) >= len(below)
            if not below:
                fits = at == 0
            if names_wanted(cells):
                # A title may use a wanted word too, but then the real header comes next.
                is_title = bool(below) and names_wanted(below[0]) and not _has_number(below[0])
            else:
                is_title = 2 * sum(map(bool, cells)) <= len(cells) or _has_number(cells)
            merits = names_wanted(cells), not is_title, fits
            yield merits, separator if several else "\t", at


def _has_number(cells: list[str]) -> bool:
    return any(re.match(NUMBER, cell.replace(",", ".")) for cell in cells)

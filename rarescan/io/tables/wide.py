"""Cuts a few columns out of very wide rows, passing over the others 64 bytes at a time."""

import numpy as np
from numpy.typing import NDArray

from rarescan.scanner.jit import kernel
from rarescan.scanner.numerics.simd import bytes_equal, count_bits, lowest_bit

_NEWLINE = ord("\n")
_STRIDE = 64


def cut_columns(block: bytes, separator: str, chosen: list[int], width: int) -> bytes | None:
    """The same lines with only the chosen cells, or None if a line has not `width` cells.

    The block must have no quotes, and `chosen` must ascend.
    """
    if not block.endswith(b"\n"):
        return None
    out = np.empty(len(block), np.uint8)
    wanted = np.array([*chosen, np.iinfo(np.int64).max])
    size = _cut(np.frombuffer(block, np.uint8), ord(separator), wanted, width, out)
    return out[:size].tobytes() if size >= 0 else None


@kernel
def _cut(
    text: NDArray[np.uint8], separator: int, wanted: NDArray[np.int64], width: int, out: NDArray
) -> int:
    size = column = turn = cell_start = 0
    for at in range(0, len(text), _STRIDE):
        marks, line_ends = _marks(text, at, separator)
        if line_ends == 0 and column + count_bits(marks) < wanted[turn]:
            column += count_bits(marks)
            continue
        while marks:
            end = at + lowest_bit(marks)
            marks &= marks - 1
            if column == wanted[turn]:
                for source in range(cell_start, end):
                    out[size] = text[source]
                    size += 1
                turn += 1
                out[size] = _NEWLINE if turn == len(wanted) - 1 else separator
                size += 1
            column += 1
            cell_start = end + 1
            if text[end] == _NEWLINE:
                if column != width:
                    return -1
                column = turn = 0
    return size


@kernel
def _marks(text: NDArray[np.uint8], at: int, separator: int) -> tuple[int, int]:
    """Bits for the bytes from `at` that end a cell, and for those that end a line."""
    if at + _STRIDE <= len(text):
        return bytes_equal(text, at, separator, _NEWLINE), bytes_equal(text, at, _NEWLINE, _NEWLINE)
    marks = 0
    for bit in range(len(text) - at):
        marks |= (text[at + bit] == separator or text[at + bit] == _NEWLINE) << bit
    return marks, 1

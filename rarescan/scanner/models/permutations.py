"""Draws carriers' residuals anew under the null model, for permutation tests.

Each column of a table is one permutation. Row 2r + 1 holds its draw r, and row 2r the sum of the
draws before that one. A set reads the rows from an even place of its own.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rarescan.scanner.array_types import Floats
from rarescan.scanner.models.kernel_methods import kernel_method
from rarescan.scanner.numerics.lanes import SINGLES
from rarescan.scanner.numerics.streams import below, subkey

Singles = NDArray[np.float32]

WIDTH = 4 * SINGLES  # permutations in a table


class Permutations(Protocol):
    """A `NamedTuple` whose methods fill a table, between them, from inside a kernel."""

    @kernel_method
    def draw_for_all(self, table: Singles, uniforms: Singles, key: int, first: int) -> None:
        """Column c gets the start of permutation `first + c`, whatever the number of rows.

        `uniforms`, with a row for each draw, is room for what `draw_for_set` will need.
        """

    @kernel_method
    def draw_for_set(self, table: Singles, uniforms: Singles, carriers: NDArray[np.int32]) -> None:
        """Fill in whatever depends on who the set's carriers are."""


class ResidualPermutations(NamedTuple):
    """Residuals are drawn without replacement, whoever the carriers are."""

    residuals: Floats  # of the people analysed

    def draw_for_all(self, table: Singles, uniforms: Singles, key: int, first: int) -> None:
        residuals, swaps = self.residuals, np.empty(len(table) // 2, np.int64)
        for column in range(WIDTH):
            column_key = subkey(key, first + column)
            for row in range(len(swaps)):
                other = swaps[row] = row + below(column_key, row, len(residuals) - row)
                residuals[row], residuals[other] = residuals[other], residuals[row]
                table[2 * row + 1, column] = residuals[row]
            for row in range(len(swaps) - 1, -1, -1):
                residuals[row], residuals[swaps[row]] = residuals[swaps[row]], residuals[row]
        sums, table[0] = np.zeros(WIDTH), 0
        for row in range(len(swaps)):
            for column in range(WIDTH):
                sums[column] += table[2 * row + 1, column]
                table[2 * row + 2, column] = sums[column]

    def draw_for_set(self, table: Singles, uniforms: Singles, carriers: NDArray[np.int32]) -> None:
        """Nothing is left to do, as one table serves every set."""

"""Lists of lists, held as one flat array and the offsets at which each list starts."""

from collections.abc import Sequence
from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray


def starts_of(lengths: NDArray[np.integer] | NDArray[np.bool_]) -> NDArray[np.int64]:
    """Offsets of lists with these lengths; the last is the total."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def expand_ranges(
    first: NDArray[np.integer], stop: NDArray[np.integer]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the offsets and the flat contents of the lists `range(first[i], stop[i])`."""
    lengths = stop - first
    starts = starts_of(lengths)
    return starts, np.arange(starts[-1]) + np.repeat(first - starts[:-1], lengths)


def owners_of(starts: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each flat element, the index of its list."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


Items = TypeVar("Items", bound=Sequence)


def batches_of(items: Items, size: int) -> list[Items]:
    """Consecutive slices. The last may be shorter, and none has fewer than one item."""
    size = max(1, size)
    return [cast(Items, items[first : first + size]) for first in range(0, len(items), size)]

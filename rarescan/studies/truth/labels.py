"""Which sets hold a causal variant (H1), or one correlated with a causal variant (H1-Corr)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.ragged import expand_ranges, owners_of
from rarescan.scanner.sets import SetRanges
from rarescan.studies.truth.linkage import ROUNDING, Links

DIRECT = "H1"


def label_name(r: float | None) -> str:
    """
    >>> [label_name(r) for r in (None, 0.9, 0.755)]
    ['H1', 'H1-Corr0.90', 'H1-Corr0.755']
    """
    return DIRECT if r is None else f"H1-Corr{np.format_float_positional(r, min_digits=2)}"


class SetTruth(NamedTuple):
    """For one trait, each pair of a causal variant and a set that holds it or a partner of it."""

    n_causal: int
    causal: Indexes  # its position among the trait's causal variants
    sets: Indexes
    r: Floats  # the highest between that variant and a member of that set
    holds: NDArray[np.bool_]

    def pairs(self, r: float | None) -> tuple[Indexes, Indexes]:
        """The causal variants and sets of the pairs that count at r or, with None, under H1."""
        counts = self.holds if r is None else self.r >= r - ROUNDING
        return self.causal[counts], self.sets[counts]

    def best_per_causal(self, values: Floats, r: float | None) -> Floats:
        """The smallest value among each causal variant's sets, or NaN if none has one."""
        causal, sets = self.pairs(r)
        best = np.full(self.n_causal, np.nan)
        np.fmin.at(best, causal, values[sets])
        return best


@dataclass(frozen=True)
class SetLinks:
    """The same pairs for the causal variants of many traits at once, by target."""

    target: Indexes  # ascending `Variants.index`
    sets: Indexes
    r: Floats
    holds: NDArray[np.bool_]

    @classmethod
    def of(cls, links: Links, ranges: SetRanges) -> "SetLinks":
        """`links` pair `Variants.index` values, and reach only variants that pass the filters."""
        order = np.argsort(links.variant, kind="stable")
        members = ranges.among(links.variant[order])
        link, sets = order[members.members], owners_of(members.starts)
        target, r = links.target[link], links.r[link]
        holds = target == links.variant[link]
        order = np.lexsort((-r, ~holds, sets, target))
        new = (np.diff(target[order], prepend=-1) != 0) | (np.diff(sets[order], prepend=-1) != 0)
        best = order[new]
        return cls(target[best], sets[best], r[best], holds[best])

    def truth(self, causal: Indexes) -> SetTruth:
        starts, pairs = expand_ranges(*np.searchsorted(self.target, [causal, causal + 1]))
        return SetTruth(
            len(causal), owners_of(starts), self.sets[pairs], self.r[pairs], self.holds[pairs]
        )

"""Adds distant relatives where people are much interrelated, as in an island or a breed.

There, each person has dozens of cousins too distant to be told from strangers one by one, and
together they matter. A pair's value is their correlation over rare variants, each weighted by one
over its number of carriers. The two halves of the genome give its reliability: four times their
covariance over the whole's variance. Values are scaled by the root of that, so that they vary as
much as the true ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.kinship.estimate import DECIMALS
from rarescan.scanner.kinship.relatedness import Relatedness
from rarescan.scanner.kinship.screen import Carriers
from rarescan.scanner.ragged import owners_of, starts_of

LARGE_FAMILY = 200
_MOST_A_PERSON = 64
_LEAST = 0.015  # the sixth degree


class Genomes(NamedTuple):
    """People by rare variants, for each half of the genome. A whole row has length 1."""

    halves: list[sparse.csr_array]
    transposed: list[sparse.csr_array]
    known: sparse.csr_array  # the close relatives

    @classmethod
    def of(cls, carriers: Carriers, relatedness: Relatedness) -> "Genomes":
        n_people, n_variants = relatedness.n_people, len(carriers.counts)
        values = np.repeat(carriers.counts**-0.5, carriers.counts)
        values /= np.sqrt(np.bincount(carriers.people, values**2))[carriers.people]
        entries = values.astype(np.float32), carriers.people, starts_of(carriers.counts)
        whole = sparse.csr_array(entries, (n_variants, n_people))
        transposed = [whole[: n_variants // 2], whole[n_variants // 2 :]]
        return cls([half.T.tocsr() for half in transposed], transposed, relatedness.matrix)


class Closest(NamedTuple):
    pairs: Indexes
    correlations: Floats
    sums: Floats  # over all their other pairs: 1, each half's correlation, their product, r^2


def interrelated(relatedness: Relatedness) -> Indexes:
    """The people of large families or, if most people have a relative, of any family."""
    families = relatedness.families()
    sizes = np.bincount(families)[families]
    return np.flatnonzero(sizes >= (2 if np.mean(sizes > 1) > 0.5 else LARGE_FAMILY))


def closest(genomes: Genomes, people: Indexes) -> Closest:
    """For each of these people, the few others who are most alike, beyond the close relatives."""
    known = genomes.known[people] != 0
    first, second = (
        (half[people] @ transposed).astype(float)
        for half, transposed in zip(genomes.halves, genomes.transposed, strict=True)
    )
    first, second = first - first * known, second - second * known
    whole = first + second
    n_pairs = np.prod(whole.shape) - known.nnz
    sums = n_pairs, first.sum(), second.sum(), (first * second).sum(), whole.data @ whole.data
    strong = np.flatnonzero(whole.data > _LEAST)
    rows = owners_of(whole.indptr)[strong]
    strong = strong[np.lexsort((whole.indices[strong], -whole.data[strong], rows))]
    kept = np.arange(len(rows)) - np.searchsorted(rows, rows) < _MOST_A_PERSON
    pairs = np.column_stack([people[rows], whole.indices[strong]])[kept]
    return Closest(pairs, whole.data[strong[kept]], np.array(sums))


def with_distant(relatedness: Relatedness, parts: Sequence[Closest]) -> Relatedness:
    """The close pairs as they are, and those of `parts` that reach the sixth degree."""
    sums = np.sum([part.sums for part in parts], axis=0)
    first, second, product, square = sums[1:] / max(sums[0], 1)
    mean = first + second
    reliability = np.clip(4 * (product - first * second) / max(square - mean**2, 1e-300), 0, 1)
    pairs = np.sort(np.concatenate([part.pairs for part in parts]), axis=1)
    pairs, once = np.unique(pairs, axis=0, return_index=True)
    excess = np.concatenate([part.correlations for part in parts])[once] - mean
    kept, values = reliability * excess >= _LEAST, np.sqrt(reliability) * excess
    values, people = 2 * np.round(values[kept] / 2, DECIMALS), relatedness.n_people
    added = Relatedness.of_pairs(people, pairs[kept, 0], pairs[kept, 1], values, np.zeros(people))
    return Relatedness(relatedness.matrix + added.matrix)

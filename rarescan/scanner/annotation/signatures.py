"""Signatures that tell, without any genotype, which sets a change of weights can affect."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rarescan.scanner.annotation.table import RowFinder
from rarescan.scanner.annotation.weights import Weighting
from rarescan.scanner.jit import kernel
from rarescan.scanner.numerics.streams import stream_key, subkey
from rarescan.scanner.sets import SetRanges
from rarescan.scanner.sorting import distinct
from rarescan.scanner.variants import MinorAlleles

LEFT_OUT = 0  # the signature of a set whose variants all have weight 0


def set_signatures(
    ranges: SetRanges, genes: NDArray[np.int64], finder: RowFinder, weightings: Sequence[Weighting]
) -> NDArray[np.int64]:
    """By set and weighting. Under two weightings with one signature, a set has the same results."""
    index = distinct(finder.index)
    sets = ranges.among(index)
    member_genes = np.repeat(genes, sets.sizes)
    # Either allele may turn out to be the minor one.
    rows = np.column_stack(
        [
            finder.rows(MinorAlleles(index, np.full(len(index), minor)), sets.members, member_genes)
            for minor in (False, True)
        ]
    )
    signatures = np.empty((ranges.n_sets, len(weightings)), np.int64)
    for column, weighting in enumerate(weightings):
        kind = stream_key(repr((weighting.beta, weighting.max_maf, weighting.singletons)))
        # Equal weights of any size give the same results, as they are scaled to 1.
        plain = kind if weighting.default > 0 else LEFT_OUT
        bits = weighting.values.astype(np.float64).view(np.int64)
        signatures[:, column] = _sign(sets.starts, index[sets.members], rows, bits, kind, plain)
    return signatures


@kernel
def _sign(
    starts: NDArray[np.int64],
    index: NDArray[np.int64],
    rows: NDArray[np.int64],
    bits: NDArray[np.int64],
    kind: int,
    plain: int,
) -> NDArray[np.int64]:
    """Hash the members whose weights, given as `bits`, differ from the default (the last)."""
    signatures = np.full(len(starts) - 1, plain, np.int64)
    for i in range(len(signatures)):
        signature = subkey(kind, bits[-1])
        for k in range(starts[i], starts[i + 1]):
            for allele in range(2):
                if bits[rows[k, allele]] != bits[-1]:
                    signature = subkey(
                        subkey(signature, 2 * index[k] + allele), bits[rows[k, allele]]
                    )
                    signatures[i] = signature
    return signatures

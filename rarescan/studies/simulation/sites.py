"""A block of simulated sites."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Sites:
    chrom: str
    position: NDArray[np.int64]  # 1-based
    alleles: list[tuple[str, ...]]  # the reference allele first
    haplotypes: NDArray[np.int8]  # allele numbers; person i has columns 2i and 2i + 1

    def take(self, rows: NDArray[np.integer]) -> "Sites":
        alleles = [self.alleles[row] for row in rows]
        return Sites(self.chrom, self.position[rows], alleles, self.haplotypes[rows])

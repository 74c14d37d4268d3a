"""One trait at one locus, with the people who have the same genotypes and covariates pooled."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from rarescan.scanner.array_types import Floats
from rarescan.scanner.ragged import owners_of
from rarescan.scanner.variants import CarrierLists

_MOST_NEWTON_STEPS = 200
_LARGEST_OFFSET = 12.0  # log odds, which leave a person some weight


@dataclass(frozen=True)
class Locus:
    """Rows are pools of people. A quantitative trait has unit variance under the null."""

    genotypes: sparse.csc_array  # pools by variants: copies of the effect allele
    covariates: Floats  # pools by independent covariates, the intercept first
    people: Floats
    totals: Floats  # a pool's cases, or the sum of its trait values
    sum_of_squares: float | None = None  # of a quantitative trait's values
    offsets: Floats | float = 0.0  # of a binary trait's log odds, by pool

    @classmethod
    def of(
        cls,
        genotypes: sparse.csc_array,
        covariates: Floats,
        values: Floats,
        *,
        binary: bool,
        shifts: Floats | float = 0.0,
    ) -> "Locus":
        """Pool the rows of arrays that have one for each person.

        `shifts` are known parts of the log odds, or of the values.
        """
        offsets = np.zeros(len(values))
        if binary:
            offsets += np.clip(shifts, -_LARGEST_OFFSET, _LARGEST_OFFSET)
        else:
            values = values - shifts
        # Equal genotypes have equal projections, and any others differ in 104 random bits.
        keys = genotypes @ np.random.default_rng(0).random((genotypes.shape[1], 2))
        keys += offsets[:, None]
        covariates = covariates / np.sqrt(np.mean(covariates**2, axis=0))
        _, first, pool = np.unique(
            np.hstack([keys, covariates.round(10)]), axis=0, return_index=True, return_inverse=True
        )
        return cls(
            sparse.csc_array(genotypes.tocsr()[first]),
            covariates[first],
            np.bincount(pool).astype(np.float64),
            np.bincount(pool, values).astype(np.float64),
            None if binary else float(values @ values),
            offsets[first],
        )

    @property
    def binary(self) -> bool:
        return self.sum_of_squares is None

    @property
    def n_variants(self) -> int:
        return self.genotypes.shape[1]

    @cached_property
    def carriers(self) -> Floats:
        return self.sum_over_carriers(self.people)

    def sum_over_carriers(self, per_pool: Floats) -> Floats:
        owners = owners_of(self.genotypes.indptr)
        return np.bincount(owners, per_pool[self.genotypes.indices], self.n_variants).astype(float)

    def take(self, variants: NDArray[np.integer]) -> "Locus":
        return replace(self, genotypes=self.genotypes[:, variants])

    def lists(self) -> tuple[NDArray[np.int64], NDArray[np.int64], Floats]:
        """Each variant's first entry, and the entries' pools and copies, typed for kernels."""
        matrix = self.genotypes
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data

    def look_alikes(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each variant, those correlated with it at r >= 0.5, as offsets and a flat list.

        Samplers swap such variants, as one at a time they could not trade places.
        """
        gram = self.gram(self.people).tocoo()
        lengths = np.sqrt(gram.diagonal())
        alike = (gram.row != gram.col) & (2 * gram.data >= lengths[gram.row] * lengths[gram.col])
        pairs = sparse.csr_array((gram.data[alike], (gram.row[alike], gram.col[alike])), gram.shape)
        return pairs.indptr.astype(np.int64), pairs.indices.astype(np.int64)

    def gram(self, weights: Floats) -> sparse.csr_array:
        weighted = self.genotypes.copy()
        weighted.data *= weights[weighted.indices]
        return self.genotypes.T @ weighted

    def residuals_and_weights(self, linear: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood's slope and curvature in each pool's linear predictor."""
        if not self.binary:
            return self.totals - self.people * linear, self.people
        linear = linear + self.offsets
        risks = expit(linear)
        return self.totals - self.people * risks, self.people * risks * expit(-linear)

    def log_likelihood(self, linear: Floats) -> float:
        linear = linear + self.offsets
        cumulant = np.logaddexp(0, linear) if self.binary else linear**2 / 2
        return float(self.totals @ linear - self.people @ cumulant)

    def fit_covariates(self, offset: Floats, start: Floats | None = None) -> tuple[Floats, Floats]:
        """The covariates' most likely coefficients beside an offset, and their information."""
        coefficients = np.zeros(self.covariates.shape[1]) if start is None else start
        for _ in range(_MOST_NEWTON_STEPS):
            residuals, weights = self.residuals_and_weights(offset + self.covariates @ coefficients)
            information = (self.covariates.T * weights) @ self.covariates
            step = np.linalg.solve(information, residuals @ self.covariates)
            reach = np.abs(self.covariates @ step).max()
            coefficients = coefficients + step * self.safe_share(reach)
            if reach < 1e-3:
                break
        return coefficients, information

    def safe_share(self, reach: float) -> float:
        """How much of a Newton step is sure to climb, if it moves no logit by over `reach`."""
        return float(np.log1p(reach) / reach) if self.binary and reach > 0 else 1.0


def genotype_matrix(
    carriers: CarrierLists, maf: Floats, included: NDArray[np.bool_]
) -> sparse.csc_array:
    """Included people by variants. A missing call takes the mean rounded to whole copies."""
    missing = np.rint(2 * maf)[owners_of(carriers.starts)]
    copies = np.where(np.isnan(carriers.copies), missing, carriers.copies)
    matrix = sparse.csc_array(
        (copies, carriers.samples, carriers.starts), shape=(len(included), len(maf))
    )[np.flatnonzero(included)]
    matrix.eliminate_zeros()
    return matrix

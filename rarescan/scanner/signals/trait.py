"""One trait, as the search for its signals sees it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rarescan.scanner.array_types import Indexes
from rarescan.scanner.models import NullModel
from rarescan.scanner.models.likelihood.fit import Fit
from rarescan.scanner.scores.genotypes import Projection


@dataclass(frozen=True)
class TraitModel:
    """A trait's null models: one, or with --loco one for each chromosome, keyed by its number.

    The search spans the genome, so all have the projection of the first.
    """

    models: Mapping[int, NullModel]

    @property
    def first(self) -> NullModel:
        return next(iter(self.models.values()))

    @property
    def projection(self) -> Projection:
        return self.first.projection

    def model_of(self, chrom: Indexes) -> Indexes:
        """Each chromosome's position in `models`."""
        return np.searchsorted(list(self.models), chrom).clip(max=len(self.models) - 1)

    def fits(self) -> list[Fit]:
        return self.first.signal_fits(list(self.models.values()))

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from rarescan.scanner.models.responses import BinomialResponse, NormalResponse
from rarescan.scanner.pinpoint.locus import Locus


@pytest.fixture(scope="session")
def simulate():
    """Dense arrays with a row per person, and the pooled locus of the same people."""

    def simulate(seed, carriers, effects, *, people=400, covariates=1, binary=True, twins=()):
        rng = np.random.default_rng(seed)
        genotypes = np.zeros((people, len(carriers)))
        for variant, count in enumerate(carriers):
            genotypes[rng.choice(people, count, replace=False), variant] = 1
        genotypes[:, 0] *= rng.choice([1, 2], people, p=[0.8, 0.2])
        for variant, twin in twins:
            genotypes[:, twin] = genotypes[:, variant]
        fixed = np.column_stack([np.ones(people), rng.normal(size=(people, covariates))])
        linear = genotypes @ effects + fixed @ np.append(-0.7, np.full(covariates, 0.5))
        values = rng.random(people) < expit(linear) if binary else rng.normal(linear)
        values = values.astype(float)
        response = (BinomialResponse if binary else NormalResponse).of(values)
        locus = Locus.of(sparse.csc_array(genotypes), fixed, response)
        return SimpleNamespace(
            genotypes=genotypes, fixed=fixed, values=values, locus=locus, binary=binary
        )

    return simulate

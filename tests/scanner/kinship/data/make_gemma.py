"""Records GEMMA 0.98.5's results: python -m tests.scanner.kinship.data.make_gemma"""

from pathlib import Path

import numpy as np

from peers.gemma import gemma
from tests.cohorts import rare_genotypes
from tests.scanner.kinship.test_mixed_model import cohort, heritable

rng = np.random.default_rng(10)
matrix = cohort(rng)
genotypes, covariates = rare_genotypes(rng, len(matrix), 40), rng.normal(size=(len(matrix), 2))
y = heritable(rng, matrix, 0.6) + covariates[:, 0] + genotypes[:, :5].sum(axis=1)
y[(rng.random(len(y)) < 0.1) & ~genotypes.any(axis=1)] = np.nan
heritability, rows = gemma(genotypes, y, covariates, matrix)
inputs = {"matrix": matrix, "genotypes": genotypes, "covariates": covariates, "y": y}
results = {name: rows[name] for name in ("beta", "se", "p_wald")}
np.savez_compressed(Path(__file__).with_name("gemma.npz"), h=heritability, **inputs, **results)

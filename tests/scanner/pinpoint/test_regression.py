"""The likelihood takes its genotypes, covariates and offsets from the null model."""

from types import SimpleNamespace

import numpy as np
from scipy import sparse
from scipy.special import expit

from rarescan.scanner.models.catalogue import MODELS
from rarescan.scanner.models.design import Design
from rarescan.scanner.models.responses import NormalResponse
from rarescan.scanner.pinpoint.called import analysed_genotypes
from rarescan.scanner.pinpoint.locus import Locus
from rarescan.scanner.pinpoint.two_group import effect_prior
from rarescan.scanner.pinpoint.two_group_sampler import EffectTables, compute_row


def test_a_logistic_regression_keeps_the_offset_of_its_null_model():
    rng = np.random.default_rng(1)
    offset, sex = rng.normal(size=300), rng.integers(2, size=(300, 1)).astype(float)
    values = (rng.random(300) < expit(offset + sex[:, 0])).astype(float)
    design = Design.of(sex, ["sex"])
    model = MODELS["binary"].fit("disease", values, design, offset=offset)
    null = model.regression(values, design, transformed=False)
    locus = Locus.of(sparse.eye_array(300, 2, format="csc"), null.covariates, null.response)
    linear = locus.covariates @ locus.fit_covariates(np.zeros(len(locus.people)))[0]
    residuals = locus.response.derivatives(linear)[0]
    np.testing.assert_allclose(np.sort(residuals), np.sort(model.residuals), atol=1e-6)


def test_whitened_genotypes_enter_the_likelihood():
    rng = np.random.default_rng(2)
    included = np.arange(41) > 0
    whitening = np.kron(np.eye(20), [[1.2, -0.4], [-0.4, 1.2]])
    copies, values = (rng.random((40, 3)) < 0.1).astype(float), rng.normal(size=40)

    def analyse(carriers):
        matrix = sparse.csc_array(whitening @ carriers.dense(41)[included])
        return SimpleNamespace(starts=matrix.indptr, people=matrix.indices + 1, values=matrix.data)

    model = SimpleNamespace(analyse=analyse)
    genotypes = analysed_genotypes(sparse.csc_array(copies), model, included)
    locus = Locus.of(genotypes, np.ones((40, 1)), NormalResponse.of(values))
    effects = effect_prior("both")[0]
    tables = EffectTables.of(locus, effects)
    for variant, column in enumerate((whitening @ copies).T):
        compute_row(tables, variant)
        logs = -((values - np.outer(effects, column)) ** 2).sum(axis=1) / 2
        np.testing.assert_allclose(tables.likelihoods[variant], np.exp(logs - logs.max()))

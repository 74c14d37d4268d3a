from pathlib import Path

import numpy as np
import pytest

from tests.cohorts import results

R = np.load(Path(__file__).parent / "data" / "r_skat.npz")


@pytest.mark.parametrize("weighting", ["plain", "weighted"])
@pytest.mark.parametrize("kind", ["quantitative", "binary"])
@pytest.mark.parametrize(
    ("test", "method", "tolerance"),
    [("skat", "SKAT", 0.01), ("burden", "Burden", 0.01), ("skat-o", "SKATO", 0.05)],
)
def test_matches_r_where_davies_is_reliable(test, method, tolerance, kind, weighting):
    """The sets include missing calls, one variant alone and 50 copies of one variant."""
    ours = results(
        test,
        R["genotypes"],
        R[kind],
        R["covariates"],
        [np.arange(*each) for each in R["bounds"]],
        weights=R["weights"] if weighting == "weighted" else None,
        binary_tails="normal",
    )
    theirs = R[f"{kind} {method} {weighting}"]
    reliable = theirs > 1e-5
    assert reliable.sum() >= 10
    np.testing.assert_allclose(
        ours["neg_log10_p"][reliable], -np.log10(theirs[reliable]), atol=tolerance
    )

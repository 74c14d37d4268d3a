import numpy as np
import pytest

from rarescan.studies.truth import family_wise


@pytest.mark.parametrize("replicates", [family_wise.fewest_replicates(0.05), 1000])
def test_independent_tests_give_sidaks_threshold_and_the_interval_covers_it(replicates):
    smallest = np.random.default_rng(1).beta(1, 5000, (1000, replicates))
    estimate, low, high = np.array(
        [family_wise.quantile_with_interval(x, 0.05) for x in smallest]
    ).T
    true = 1 - 0.95 ** (1 / 5000)
    assert family_wise.effective_tests(true, 0.05) == pytest.approx(5000)
    assert family_wise.threshold_of(5000, 0.05) == pytest.approx(true)
    assert np.mean(1 - (1 - estimate) ** 5000) == pytest.approx(0.05, abs=0.003)
    assert 0.93 < np.mean((low <= true) & (true <= high)) < 0.99

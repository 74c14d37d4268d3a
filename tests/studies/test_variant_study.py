import numpy as np
import pandas as pd
import pytest

import rarescan
from rarescan.studies.designs.comparison import Outcome
from rarescan.studies.designs.wecare import Scenario

CONFIG = {
    "design": "variants",
    "densities": ["20-fold"],
    "relative_risks": [4],
    "sensitivities": [0.85],
    "predictors": [1],
    "replicates": 26,
    "ibmu_dense_replicates": 2,
    "ibmu_iterations": 10_000,
    "two_group_iterations": 20_000,
}


def test_the_study_writes_its_tables_and_curves(tmp_path):
    tables = rarescan.study(CONFIG, out=tmp_path / "one", workers=1, report=False)
    cells = tables["cells"].set_index("method")
    assert cells.loc[["BH", "iBMU", "two-group"], "replicates"].tolist() == [26, 2, 26]
    assert cells.loc["two-group", "power"] > cells.loc["BH", "power"] > 0.7
    assert cells.loc["two-group", "fdp"] < 0.1 + 3 * cells.loc["two-group", "fdp_se"]
    assert cells.loc["unadjusted", "fdp"] > 0.2
    assert tables["table2"]["method"].tolist() == cells.index.tolist()
    ends = tables["curves"].query("top == 180")[["power", "false_positive_rate"]]
    np.testing.assert_allclose(ends, np.ones((3, 2)))
    for name in "roc_curves.png", "false_discovery_curves.png", "table2.tsv":
        assert (tmp_path / "one" / name).stat().st_size
    again = rarescan.study(
        CONFIG | {"models": "two-group"}, out=tmp_path / "two", workers=2, report=False
    )
    pd.testing.assert_frame_equal(again["cells"].set_index("method"), cells.loc[["two-group"]])


@pytest.mark.parametrize("change", [{"densities": "dense"}, {"sensitivities": [85]}, {"fdr": 10}])
def test_bad_settings_are_named(tmp_path, change):
    with pytest.raises(rarescan.InputError, match=next(iter(change))):
        rarescan.study(CONFIG | change, out=tmp_path / "out", report=False)


def test_replicates_have_the_papers_shape():
    rng = np.random.default_rng(0)
    replicates = [Scenario(sensitivity=0.7).draw(rng) for _ in range(200)]
    locus = replicates[0].locus
    assert (locus.people.sum(), locus.n_variants) == (2103, 180)
    assert np.histogram(locus.carriers, [1, 2, 3, 4, 5, 10, 106])[0].tolist() == [
        113,
        29,
        11,
        6,
        7,
        14,
    ]
    assert np.mean([each.locus.response.totals.sum() for each in replicates]) == pytest.approx(
        705, abs=5
    )
    harmful = np.concatenate([each.harmful for each in replicates])
    positive = np.concatenate([each.predictors[:, 0] for each in replicates])
    shares = [harmful.mean(), positive[harmful].mean(), positive[~harmful].mean()]
    np.testing.assert_allclose(shares, [0.15, 0.7, 0.1], atol=0.02)
    assert Scenario(density="at-least-10").draw(rng).locus.carriers.min() == 10


def test_scores_and_curves_by_hand():
    harmful, found = np.array([True, False, True, False]), np.array([True, True, False, True])
    outcome = Outcome(np.array([4.0, 3, 2, 1]), {"fitted": found, "failed": None})
    scores = [[row["power"], row["fdp"], row["failed"]] for row in outcome.scores(harmful)]
    assert scores == [[0.5, 2 / 3, 0], [0, 0, 1]]
    expected = [[0, 0.5, 1 / 3, 0.5], [0.5, 0.5, 1, 1], [0, 0.5, 0.5, 1]]
    np.testing.assert_allclose(outcome.curves(harmful), expected)

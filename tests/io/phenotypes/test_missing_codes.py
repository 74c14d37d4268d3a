import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from rarescan import InputError
from rarescan.io.phenotypes import read_phenotypes
from rarescan.io.phenotypes.missing_codes import codes_beside_binary, far_codes
from rarescan.options.scan import StudySettings

N = 300
IDS = [f"s{number}" for number in range(N)]

ORDINARY = {
    "rare counts": lambda rng, n: rng.poisson(0.3, n),
    "counts": lambda rng, n: rng.poisson(4, n),
    "overdispersed counts": lambda rng, n: rng.negative_binomial(0.5, 0.2, n),
    "zero-inflated": lambda rng, n: rng.normal(100, 5, n).round() * (rng.random(n) < 0.3),
    "skewed": lambda rng, n: rng.lognormal(3, 1.2, n).round(),
    "detection limit": lambda rng, n: np.where((x := rng.lognormal(0, 1, n)) < 0.5, 0.25, x),
    "log with a floor": lambda rng, n: np.maximum(rng.normal(0, 1, n), -1),
    "top-coded": lambda rng, n: np.minimum(rng.lognormal(3.5, 0.7, n).round(), 99),
    "genotype": lambda rng, n: rng.binomial(2, 0.1, n),
    "Likert 1 to 9": lambda rng, n: rng.integers(1, 10, n),
    "Likert -3 to 3": lambda rng, n: rng.integers(-3, 4, n),
    "Likert with no middle": lambda rng, n: rng.choice([-3, -2, -1, 1, 2, 3], n),
    "contrasts": lambda rng, n: rng.choice([-3, -1, 1, 3], n),
    "change score": lambda rng, n: rng.normal(5, 3, n).round(),
    "age": lambda rng, n: np.minimum(rng.normal(70, 10, n).round(), 99),
}


def read(options=None, **columns):
    frame = pd.DataFrame({"IID": IDS, **columns})
    settings = StudySettings(pheno=frame, **{"traits": ["y"], **(options or {})})
    return read_phenotypes(settings, settings, IDS)


def with_codes(values, *codes):
    """Five of each code, in the first rows."""
    return np.concatenate([np.repeat(codes, 5), np.resize(values, N - 5 * len(codes))])


@pytest.mark.parametrize("control", [0, 1])
@pytest.mark.parametrize("code", [-999, -1, -3, 7, 9, 99])
def test_a_code_in_a_binary_trait_must_be_settled(control, code):
    y = with_codes([control, control + 1], code)
    for trait_type in None, "binary":
        with pytest.raises(InputError, match=f"--missing-codes y={code}.*--trait-type"):
            read({"trait_type": trait_type}, y=y)
    (trait,) = read({"missing_codes": [str(code)]}, y=y).traits
    assert_array_equal(trait.values, with_codes([0, 1], np.nan))
    assert trait.binary
    assert_array_equal(read({"trait_type": "quantitative"}, y=y).traits[0].values, y)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (np.linspace(-3, 3, 99), [-999]),
        (np.linspace(18, 45, 99), [-99, 999.9]),
        (np.arange(40, 71), [-1]),
        (np.arange(0, 200), [-10, -3, -1]),
        (np.arange(0, 3), [-3]),
        (np.arange(1, 6), [8, 9]),
        (np.arange(60, 250), [7777, 9999]),
    ],
)
def test_far_codes_must_be_settled(values, codes):
    x, y = with_codes(values, *codes), np.linspace(0.5, 2, N)
    declared = [f"x={code}" for code in codes]
    result = read({"traits": ["x", "y"]}, x=x, y=y)
    assert f"--missing-codes {','.join(declared)}." in result.failed["x"]
    assert "look like codes" in read({"trait_type": "quantitative"}, y=x).notes[0]

    with pytest.raises(InputError, match="--missing-codes x=none"):
        read({"covariates": ["x"]}, x=x, y=y)
    result = read({"covariates": ["x"], "missing_codes": declared}, x=x, y=y)
    assert_array_equal(result.covariates[:, 0], np.where(np.isin(x, codes), np.nan, x))
    assert f"in {5 * len(codes)} of its cells" in result.notes[0]
    result = read({"covariates": ["x"], "missing_codes": ["x=none"]}, x=x, y=y)
    assert_array_equal(result.covariates[:, 0], x)


@pytest.mark.parametrize("codes", [[-999], [999, 999], [9999]])
def test_a_long_code_needs_few_repeats(codes):
    assert far_codes(np.append(np.linspace(60, 250, 99), codes)) == codes[:1]


def test_declaring_one_code_does_not_pass_another():
    with pytest.raises(InputError, match="y=-888"):
        read({"missing_codes": ["-999"]}, y=with_codes(np.arange(50), -999, -888))


def test_a_code_may_hold_for_one_column_only():
    age = np.resize(np.arange(5, 15), N)
    options = {"covariates": ["age"], "missing_codes": ["Y=9"]}
    assert_array_equal(read(options, y=with_codes([0, 1], 9), age=age).covariates[:, 0], age)
    with pytest.raises(InputError, match=r"--missing-codes.*no column 'agee'"):
        read({"missing_codes": ["agee=9"]}, y=age)


def test_words_and_other_spellings_can_be_declared():
    options = {"covariates": ["site"], "missing_codes": ["Refused", "-3"]}
    y, site = with_codes(["1.5", "2", "3"], "Refused", "-3.00"), with_codes(["N", "S"], "-3")
    result = read(options, y=y, site=site)
    assert result.traits[0].counts["missing"] == 10
    assert result.covariate_readings == {"site": "2 categories"}


def test_a_centred_genotype_is_an_ordinary_covariate():
    x = np.resize([-1, 0, 1], N)
    assert_array_equal(read({"covariates": ["x"]}, x=x, y=np.arange(N)).covariates[:, 0], x)


@pytest.mark.parametrize("draw", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_data_are_not_stopped(draw):
    rng = np.random.default_rng(0)
    for n in np.repeat([100, 1000, 20_000], [100, 50, 5]):
        values = draw(rng, n).astype(float)
        assert not far_codes(values) + codes_beside_binary(np.unique(values))

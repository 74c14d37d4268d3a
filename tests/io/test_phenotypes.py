import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from rarescan import InputError
from rarescan.io.phenotypes import read_phenotypes
from rarescan.io.samples import read_sample_list

IDS = ["a", "b", "c", "d", "e"]
NAN = np.nan


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="pheno.txt"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write_file


@pytest.fixture
def read(write):
    """Read columns, each given as a string of cells, for the samples IDS. The trait is `y`."""

    def read_columns(options=None, **columns):
        cells = zip(IDS, *(column.split() for column in columns.values()), strict=True)
        path = write("\n".join(map("\t".join, [["IID", *columns], *cells])))
        return read_phenotypes(path, sample_ids=IDS, **{"traits": ["y"], **(options or {})})

    return read_columns


@pytest.mark.parametrize("name", ["IID", "#IID", "IND_ID", "sample", "Sample ID", "ID", "eid"])
def test_ids_are_text_and_joined_by_key(write, name):
    path = write(f"y,{name}\n1.5,7\n2.5,x\n3.5,007\n4.5,B\n")
    result = read_phenotypes(path, sample_ids=["007", "A", "B", "7"], traits=["Y"])
    assert result.samples.tolist() == [0, 2, 3]
    assert result.traits[0].values.tolist() == [3.5, 4.5, 1.5]
    assert result.dropped == {"not in the phenotype file": 1, "not in the genotypes": 1}
    assert result.covariates.shape == (3, 0)


def test_the_id_column_is_chosen_or_refused(write):
    def values(content):
        return read_phenotypes(write(content), sample_ids=IDS, traits=["y"]).traits[0].values

    assert values("#FID IID y\nb a 1.5\na b 2.5\nc c 3\n").tolist() == [1.5, 2.5, 3]
    assert values("sample id y\n1 a 1.5\n2 b 2.5\n3 c 3\n").tolist() == [1.5, 2.5, 3]
    with pytest.raises(InputError, match="both 'sample' and 'id'"):
        values("sample id y\nb a 1.5\na b 2.5\n")
    with pytest.raises(InputError, match=r"no column holds .*--id-column.* are name, y"):
        values("name y\nx 1\nz 2\n")
    with pytest.raises(InputError, match=r"line 4, column 'IID': 'a' is a duplicate .* line 2"):
        values("IID y\na 1\nb 2\na 3\n")


@pytest.mark.parametrize(
    ("genotyped", "cause"),
    [("0_12", "prefix 0_"), ("f9_12", "FID_IID"), ("0012", "leading zeros"), ("12.0", "numbers")],
)
def test_no_overlap_shows_both_sides_and_the_cause(write, genotyped, cause):
    with pytest.raises(InputError, match=f"has 12, 13; the genotypes have {genotyped}.*{cause}"):
        read_phenotypes(
            write("FID IID y\nf1 12 1\nf2 13 2\n"), sample_ids=[genotyped], traits=["y"]
        )


@pytest.mark.parametrize(
    ("cells", "case"),
    [
        ("0 1 1 NA 1", "1"),
        ("0.0 1.0 1.0 -9 1.0", "1"),
        ("1 2 2 . 2", "2"),
        ("1 2 2 -9 2", "2"),
        ("control Case case NA case", "Case"),
        ("FALSE TRUE TRUE NA TRUE", "TRUE"),
        ("healthy T2D T2D NA T2D", "T2D"),
    ],
)
def test_binary_codings(read, cells, case):
    (trait,) = read(y=cells).traits
    assert (trait.binary, trait.case_label) == (True, case)
    assert_array_equal(trait.values, [0, 1, 1, NAN, 1])
    assert trait.counts == {"cases": 3, "controls": 1, "missing": 1}


def test_of_two_unknown_labels_the_rarer_is_the_case(read):
    assert read(y="north north east north north").traits[0].case_label == "east"


def test_zero_one_two_must_be_settled(read):
    with pytest.raises(InputError, match="--trait-type"):
        read(y="0 1 2 1 2")
    binary = read({"trait_type": "binary"}, y="0 1 2 1 2").traits[0]
    assert_array_equal(binary.values, [NAN, 0, 1, 0, 1])
    counts = read({"trait_type": "quantitative"}, y="0 1 2 1 2").traits[0]
    assert (counts.binary, counts.values.tolist()) == (False, [0, 1, 2, 1, 2])


def test_removing_the_cases_does_not_turn_missing_into_controls(read, write):
    with pytest.raises(InputError, match="--trait-type"):
        read({"remove": write("c\ne\n", "remove")}, y="0 1 2 1 2")


def test_minus_nine_must_be_settled(read):
    for options, columns in [
        ({"trait_type": "quantitative"}, {"y": "1.5 -9 3 4 5"}),
        ({"covariates": ["age"]}, {"y": "1.5 2 3 4 5", "age": "40 -9 50 60 70"}),
    ]:
        with pytest.raises(InputError, match=r"line 3.*'-9' may be a measurement"):
            read(options, **columns)
    assert np.isnan(read({"minus_nine": "missing"}, y="1.5 -9 3 4 5").traits[0].values[1])
    assert read({"minus_nine": "value"}, y="1.5 -9 3 4 5").traits[0].values[1] == -9


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1.5 2 high 4 5", "line 4.*'high' is not a number"),
        ("case control cas case control", "'cas' is one of 3 labels"),
        ("case unknown case case case", "may be a label or a missing value"),
        ("3 7 3 7 3", "does not fit a binary trait"),
        ("0 2 0 2 2", "does not fit a binary trait"),
        ("4 4 4 4 4", "the same value"),
        ("NA NA NA NA NA", "no sample of the cohort has a value"),
    ],
)
def test_one_bad_trait_does_not_stop_the_others(read, cells, message):
    result = read({"traits": ["bad", "y"]}, bad=cells, y="1.5 2 NA 4 5")
    assert [trait.name for trait in result.traits] == ["y"]
    assert result.samples.tolist() == [0, 1, 2, 3, 4]
    assert list(result.failed) == ["bad"]
    with pytest.raises(InputError, match=message):
        read(y=cells)


def test_an_unknown_column_stops_the_run(read):
    with pytest.raises(InputError, match="no column 'z'"):
        read({"traits": ["y", "z"]}, y="1 2 3 4 5")


def test_text_covariates_are_categories_and_a_gap_drops_the_sample(read):
    result = read(
        {"covariates": ["age", "site"]}, y="1 2 3 4 5", age="40 41 NA 43 44", site="N s N W S"
    )
    assert result.covariate_names == ["age", "site=S", "site=W"]
    expected = [[40, 0, 0], [41, 1, 0], [NAN] * 3, [43, 0, 1], [44, 1, 0]]
    assert_array_equal(result.covariates, expected)
    assert result.dropped == {"missing a covariate": 1}


def test_a_stray_word_does_not_make_a_covariate_categorical(read):
    with pytest.raises(InputError, match="line 3, column 'age': 'old'"):
        read({"covariates": ["age"]}, y="1 2 3 4 5", age="40 old 42 43 44")


def test_a_covariate_file_gives_all_its_columns(read, write):
    covar = write("FID IID age y\n0 e 44 1\n0 a 40 2\n0 b 41 3\n0 z 1 4\n", "covar")
    result = read({"covar": covar, "traits": ["y", "z"]}, y="1 2 3 4 5", z="1 2 3 4 5")
    assert result.covariate_names == ["age", "y"]
    assert_array_equal(result.covariates[:, 0], [40, 41, NAN, NAN, 44])
    assert "both a trait and a covariate" in result.failed["y"]


def test_keep_and_remove(read, write):
    options = {"keep": write("a\nb\nc\nd\n", "keep"), "remove": write("f b\n", "remove")}
    result = read(options, y="1 2 3 4 5")
    assert result.traits[0].values.tolist() == [1, 3, 4]
    assert result.dropped == {"not in --keep": 1, "in --remove": 1}


@pytest.mark.parametrize(
    "content",
    ["d\nb\n", "a d\r\n\r\na b 0 0\r\n", "#FID\tIID\nc\tb\nc\td\n", 'sample,x\n"b",a\n"d",c\n'],
)
def test_sample_lists(write, content):
    assert read_sample_list(write(content), IDS).tolist() == [1, 3]


def test_a_sample_list_that_misses_everyone_is_refused(write):
    assert read_sample_list(write(""), IDS).tolist() == []
    with pytest.raises(InputError, match="letter case"):
        read_sample_list(write("A\nB\n"), IDS)


def test_a_dataframe_serves_as_a_file():
    frame = pd.DataFrame({"eid": [3, 1, 2], "y": [True, False, True], "age": [1.5, 2.5, None]})
    result = read_phenotypes(frame, sample_ids=["1", "2", "3"], traits=["y"], covariates=["age"])
    assert result.traits[0].values.tolist() == [0, 1, 1]
    assert_array_equal(result.covariates[:, 0], [2.5, NAN, 1.5])

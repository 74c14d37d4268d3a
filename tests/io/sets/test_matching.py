import pickle

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarescan import InputError
from rarescan.io.sets import parse_variant_list
from rarescan.io.sets.match_counts import MatchCounts, check_matches
from rarescan.io.sets.matching import VariantIndex

LABELS = pd.DataFrame(
    [
        ("chr1", 100, "rs1;rs11", "A", "G"),
        ("chr1", 100, "rs1;rs11", "A", "T"),
        ("chr1", 200, ".", "CTT", "C"),
        ("chr1", 200, ".", "CTT", "CT"),
        ("chr1", 900, "1:800:G:C", "G", "C"),
        ("chrX", 5, "exm-5", "C", "T"),
        ("chrM", 7, ".", "C", "CA"),
    ],
    columns=["chrom", "pos", "id", "ref", "alt"],
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("1:100:A:G", [0]),
        ("chr1:100_A/T", [1]),
        ("1:100_A/T_rs1", [1]),
        ("chr1_100_a_g_b38", [0]),
        ("1-100-A-G", [0]),
        ("1:100:A>G", [0]),
        ("1:100:G:A", [0]),
        ("1:100", [0, 1]),
        ("1:200", [2, 3]),
        ("rs11", [0, 1]),
        ("1:200:CT:C", [3]),
        ("1_201_TT/-", [2]),
        ("1:200:C:CT", []),
        ("1:800:G:C", [4]),
        ("23:5:C:T", [5]),
        ("exm-5", [5]),
        ("MT:7:C:CA", [6]),
        ("1:100:A:C", []),
        ("2:100:A:G", []),
        (".", []),
    ],
)
def test_spellings(name, expected):
    assert parse_variant_list([name]).match(LABELS).labels.tolist() == expected


def test_swaps_and_ref_mismatches_are_told_apart():
    listed = parse_variant_list("1:100:G:A, 1:100:A:T,1:100:C:G,1:100:A:C,1:150:A:C,9:1:A:C")
    matches = pickle.loads(pickle.dumps(listed)).match(LABELS)
    assert matches.rows.tolist() == [0, 1]
    assert matches.swapped.tolist() == [True, False]
    assert matches.counts == MatchCounts(matched=2, ref_mismatches=1, in_range=5, genotyped=7)
    assert listed.match(LABELS[:0]).counts == MatchCounts()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(*[st.text("ACGT", max_size=3)] * 3)
def test_shared_bases_do_not_change_an_allele(before, inserted, after):
    """T>A with any padding, and a left-aligned insertion with any bases after it."""
    rows = [("1", 50, ".", "T", "A"), ("1", 70, ".", "T", f"T{inserted}G")]
    names = [
        f"1:{50 - len(before)}:{before}T{after}:{before}A{after}",
        f"1:70:T{after}:T{inserted}G{after}",
    ]
    matches = parse_variant_list(names).match(pd.DataFrame(rows, columns=LABELS.columns))
    assert (matches.rows.tolist(), matches.labels.tolist()) == ([0, 1], [0, 1])


def test_the_match_rate_is_reported_or_the_build_is_questioned():
    counts = MatchCounts(30, 1, 40) + MatchCounts(20, 1, 30)
    assert check_matches("f", counts, 200)["match_rate"] == 0.25
    for counts in MatchCounts(), MatchCounts(2, 0, 1000, 1000), MatchCounts(50, 50, 1000):
        with pytest.raises(InputError, match="another genome build"):
            check_matches("f", counts, 1000)


def labels_of(*rows):
    return pd.DataFrame([("1", *row) for row in rows], columns=LABELS.columns)


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([(10, "1:10:A:G", "G", "A")], [0]),  # sorted alleles
        ([(70, "1:10:A:G", "T", "C")], [0]),  # lifted over to the other strand
        ([(10, "1:10:A:G", "A", "T"), (10, "1:10:A:G", "A", "G")], [1]),
        ([(10, "1:10:A:G", "G", "A"), (10, "1:10:A:G", "G", "T")], [0]),
        ([(10, "1:10:A:G;1:10:A:T", "A", "T")], []),  # its own allele was split off
        ([(10, "1:3:A:G", "A", "G"), (17, "1:10:A:G", "A", "G")], [1]),
        ([(10, ".", "G", "A"), (10, ".", "A", "G")], [1]),
    ],
)
def test_an_exact_id_is_opaque(records, expected):
    matches = parse_variant_list(["1:10:A:G"]).match(labels_of(*records))
    assert matches.labels.tolist() == expected
    assert not matches.swapped.any()


def test_ids_from_before_a_liftover_match_nothing_by_position_in_any_block():
    labels = labels_of(*[(p + 10, f"1:{p}:{r}:G", r, "G") for p, r in enumerate("ACAC" * 5, 1)])
    absent = ["1:21:A:G", "1:22:T:A", "1:23:T:A"]  # the first fits a position by chance
    listed = parse_variant_list([*labels["id"], *absent])
    blocks = [listed.index.hits(labels[at : at + 5], at) for at in range(0, 20, 5)]
    rows, indexes, figures = listed.resolve(blocks)
    assert rows.tolist() == indexes.tolist() == list(range(20))
    assert (figures["matched"], figures["ref_mismatches"]) == (20, 0)
    assert listed.unmatched(rows) == absent


def test_alleles_in_their_own_columns_must_agree():
    index = VariantIndex.build(
        chrom=["", "", "1"],
        pos=[-1, -1, 20],
        ref=["A", "G", "A"],
        alt=["T", "A", "C"],
        id=["rs1", "rs1", "1:20:A:C"],
    )
    matches = index.match(labels_of((10, "rs1", "A", "G"), (20, "1:20:A:C", "C", "A")))
    assert (matches.rows.tolist(), matches.swapped.tolist()) == ([1, 2], [True, False])

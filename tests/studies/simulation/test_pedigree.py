"""Pedigrees, gene dropping and shared noise, against theory."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from rarescan import InputError
from rarescan.options.simulation import BackgroundOptions, CohortDesign, TraitDesign
from rarescan.studies.simulation import population
from rarescan.studies.simulation.background import Background
from rarescan.studies.simulation.pedigree import LOWEST_KINSHIP, NOBODY, simulate_members
from rarescan.studies.simulation.traits import add_noise


def recursive_kinship(pedigree, people):
    """Malécot's definition, applied to the later of the two members."""

    @cache
    def kinship(one, other):
        if NOBODY in (one, other):
            return 0.0
        if pedigree.depth[one] < pedigree.depth[other]:
            return kinship(other, one)
        if (twin := pedigree.twin[one]) != NOBODY:
            return kinship(twin, twin if one == other else other)
        if one == other:
            return (1 + kinship(*pedigree.parents[one])) / 2
        return sum(kinship(parent, other) for parent in pedigree.parents[one]) / 2

    return np.array([[kinship(one, other) for other in range(people)] for one in range(people)])


def copies_of(design):
    haplotypes = np.concatenate(
        [
            sites.haplotypes
            for chrom in design.chromosome_names
            for piece in population.plan_pieces(design, chrom)
            for sites in population.simulate_sites(design, piece)
        ]
    )
    return haplotypes[:, ::2] + haplotypes[:, 1::2]


def pairs_of(design):
    pairs = simulate_members(design).pedigree.related_pairs(design.sample_ids)
    one, other = (pairs[column].str[1:].astype(int).to_numpy() - 1 for column in ("ID1", "ID2"))
    return one, other, pairs["Kinship"].to_numpy()


@pytest.mark.parametrize("options", [{"founders": 30}, {"families": 0.3, "relatives": 0.6}])
def test_the_true_pairs_follow_the_recursive_definition(options):
    design = CohortDesign(people=80, duplicates=0.1, **options)
    pedigree = simulate_members(design).pedigree
    expected, found = recursive_kinship(pedigree, 80), np.zeros((80, 80))
    one, other, kinship = pairs_of(design)
    found[one, other] = kinship
    assert found == pytest.approx(np.triu(expected * (expected >= LOWEST_KINSHIP), 1))
    assert pedigree.factor.power(2).sum(axis=1)[:80] == pytest.approx(2 * expected.diagonal())
    assert (expected.diagonal().max() > 0.5) == ("founders" in options)


@pytest.mark.parametrize(
    ("options", "related", "kinships"),
    [
        ({"families": 0.75, "children": 3}, 750, {0.25}),
        ({"relatives": 0.3}, 300, {0.25, 0.125, 0.0625}),
        ({"duplicates": 0.02}, 40, {0.5}),
    ],
)
def test_the_share_asked_for_has_relatives(options, related, kinships):
    one, other, kinship = pairs_of(CohortDesign(people=1000, **options))
    assert len({*one, *other}) == related
    assert set(kinship.round(10)) == kinships


def test_relatives_share_rare_alleles_by_their_degree():
    design = CohortDesign(
        people=1000, megabases=0.1, chromosomes=10, centimorgans=300, relatives=0.9, duplicates=0.02
    )
    copies, (one, other, kinship) = copies_of(design), pairs_of(design)
    carries = copies[copies.sum(axis=1) <= 10] > 0
    shared = (carries[:, one] & carries[:, other]).sum(axis=0)
    own = (carries[:, one].sum(axis=0) + carries[:, other].sum(axis=0)) / 2
    for expected in (0.25, 0.125, 0.0625):
        these = np.isclose(kinship, expected)
        assert shared[these].sum() / own[these].sum() == pytest.approx(2 * expected, rel=0.15)
    twins = kinship > 0.4
    assert np.array_equal(copies[:, one[twins]], copies[:, other[twins]])


def test_children_inherit_from_their_parents_across_pieces(monkeypatch):
    monkeypatch.setattr(population, "PIECE_LENGTH", 40_000)
    design = CohortDesign(people=120, megabases=0.1, families=1, centimorgans=500, ancestries=2)
    copies, parents = copies_of(design), simulate_members(design).pedigree.parents
    children = np.flatnonzero(parents[:, 0] != NOBODY)
    couples = copies[:, parents[children]]
    assert len(children) == 80
    assert np.all(copies[:, children] >= (couples == 2).sum(axis=2))
    assert np.all(copies[:, children] <= (couples > 0).sum(axis=2))


def test_strands_switch_by_haldanes_map_function(monkeypatch):
    monkeypatch.setattr(population, "PIECE_LENGTH", 1000)
    design = CohortDesign(people=6, megabases=0.004, families=1, centimorgans=100)
    strands = []
    for piece in population.plan_pieces(design, "1"):
        gamete, left, right, strand = population._meioses(design, piece, 20_000)
        assert np.all(np.bincount(gamete, right - left) == 1000)
        strands.append(strand[left == 0])
    for quarters in (1, 2, 3):
        switched = np.mean(strands[0] != strands[quarters])
        assert switched == pytest.approx((1 - np.exp(-2 * quarters / 4)) / 2, abs=0.012)


@pytest.mark.parametrize("fst", [0.01, 0.1])
def test_ancestries_differ_by_the_fst_asked_for(fst):
    design = CohortDesign(
        people=200, megabases=0.2, chromosomes=20, ancestries=2, fst=fst, relatives=0.1
    )
    copies, ancestry = copies_of(design), simulate_members(design).ancestry[:200]
    p, q = (copies[:, ancestry == each].mean(axis=1) / 2 for each in (0, 1))
    within, between = (p * (1 - p) + q * (1 - q)) * 200 / 199, p * (1 - q) + q * (1 - p)
    assert 1 - within.sum() / between.sum() == pytest.approx(fst, rel=0.2)


FAMILY = pd.DataFrame(
    [
        ("child", "dad", "mum", "0", "home"),
        ("sister", "dad", "mum", "0", "home"),
        ("half", "dad", "0", "0", "away"),
        ("twin", "0", "0", "child", "home"),
        ("dad", "0", "0", "0", "home"),
        ("mum", "0", "0", "0", "home"),
    ],
    columns=["IID", "PAT", "MAT", "TWIN", "HOUSEHOLD"],
)


def test_traits_correlate_by_kinship_and_household():
    copies = [
        FAMILY.map(lambda cell, n=n: cell if cell == "0" else f"{cell}{n}") for n in range(500)
    ]
    table = pd.concat(copies)
    options = BackgroundOptions(pedigree=table, heritability=0.5, household_share=0.2)
    background = Background.read(options, table["IID"].to_numpy())
    values = [
        add_noise(TraitDesign(sigma=2), np.zeros(3000), seed=1, replicate=n, background=background)
        for n in range(100)
    ]
    covariance = np.cov(np.reshape(values, (-1, 6)).T) / 4
    assert covariance.diagonal() == pytest.approx(1, abs=0.02)
    assert covariance[0, 1:] == pytest.approx([0.45, 0.125, 0.7, 0.45, 0.45], abs=0.02)
    assert covariance[4, 5] == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (FAMILY.drop(columns="MAT"), "no column 'MAT'"),
        (FAMILY.drop(columns="HOUSEHOLD"), "no column 'HOUSEHOLD'"),
        (FAMILY[:5], "row 1, column 'MAT': 'mum' has no row"),
        (FAMILY.drop(index=1), "no row for the sample sister"),
        (FAMILY.replace({"IID": {"half": "dad"}}), "'dad' is listed twice"),
        (FAMILY.assign(PAT=["dad"] * 4 + ["child", "0"]), "their own ancestor"),
        (FAMILY.assign(HOUSEHOLD="home"), "same HOUSEHOLD"),
        (FAMILY.replace({"away": "NA"}), "row 3, column 'HOUSEHOLD'"),
    ],
)
def test_a_faulty_pedigree_is_refused(table, message):
    options = BackgroundOptions(pedigree=table, household_share=0.1)
    with pytest.raises(InputError, match=message):
        Background.read(options, FAMILY["IID"].to_numpy())


@pytest.mark.parametrize(
    ("group", "options", "message"),
    [
        (CohortDesign, {"families": 0.8, "relatives": 0.3}, "more than 1"),
        (CohortDesign, {"siblings": 0.1, "duplicates": 0.1}, "--siblings"),
        (CohortDesign, {"founders": 10, "ancestries": 2}, "--founders cannot"),
        (CohortDesign, {"founders": 10, "people": 50_000}, "20,000 people"),
        (CohortDesign, {"fst": 0.05}, "--fst needs --ancestries"),
        (BackgroundOptions, {"heritability": 0.5}, "need --pedigree"),
        (BackgroundOptions, {"heritability": 0.7, "batch_share": 0.4}, "more than 1"),
    ],
)
def test_options_that_contradict_each_other_are_refused(group, options, message):
    with pytest.raises(InputError, match=message):
        group(**options)

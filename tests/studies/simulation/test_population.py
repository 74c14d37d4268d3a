import numpy as np
import pytest

from rarescan import InputError
from rarescan.options.simulation import CohortDesign
from rarescan.studies.simulation import population


def haplotypes_by_piece(design):
    return [
        np.concatenate([sites.haplotypes for sites in population.simulate_sites(design, piece)])
        for chrom in design.chromosome_names
        for piece in population.plan_pieces(design, chrom)
    ]


def test_a_cohort_of_uk10k_size_has_its_density_of_rare_variants():
    (haplotypes,) = haplotypes_by_piece(CohortDesign(people=2432, megabases=1))
    copies = haplotypes.sum(axis=1)
    copies = np.minimum(copies, 4864 - copies)
    rare = copies[copies < 48.64]
    assert len(rare) == pytest.approx(1_853_923 / 200, rel=0.1)
    assert np.mean(rare == 1) == pytest.approx(0.56, abs=0.04)


def test_siblings_share_half_of_their_rare_alleles_and_others_next_to_none():
    design = CohortDesign(people=200, megabases=0.3, chromosomes=10, siblings=0.5)
    haplotypes = np.concatenate(haplotypes_by_piece(design))
    carries = haplotypes[haplotypes.sum(axis=1) <= 4].reshape(-1, 100, 2, 2).any(axis=3)
    shared, carried = carries.all(axis=2).sum(axis=0), carries.sum(axis=(0, 2)) / 2
    assert shared[:50].sum() / carried[:50].sum() == pytest.approx(0.5, abs=0.06)
    assert shared[50:].sum() / carried[50:].sum() < 0.02


def test_recent_generations_make_doubletons_recur_across_pieces(monkeypatch):
    monkeypatch.setattr(population, "PIECE_LENGTH", 500_000)

    def pairs_in_both_pieces(generations):
        design = CohortDesign(people=1000, megabases=1, recent_generations=generations)
        left, right = (
            {tuple(np.flatnonzero(row)) for row in piece[piece.sum(axis=1) == 2]}
            for piece in haplotypes_by_piece(design)
        )
        return len(left & right)

    assert pairs_in_both_pieces(0) <= 2
    assert pairs_in_both_pieces(100) >= 10


@pytest.mark.parametrize(
    "bad", [{"people": 1}, {"megabases": float("nan")}, {"siblings": 2}, {"seed": -1}]
)
def test_impossible_designs_are_refused(bad):
    with pytest.raises(InputError, match=f"--{next(iter(bad))} must be"):
        CohortDesign(**{"people": 10, "megabases": 1} | bad)

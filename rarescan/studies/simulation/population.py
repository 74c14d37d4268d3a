"""Haplotypes of a European-like population, from msprime.

The coalescent's cost grows faster than the length, so chromosomes are cut into pieces. Families
and recent generations are simulated over the whole chromosome first, and each piece continues
from there: long shared haplotypes therefore cross the cuts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import msprime
import numpy as np
import tskit
from numpy.typing import NDArray

from rarescan.options.simulation import CohortDesign
from rarescan.studies.simulation.sites import Sites
from rarescan.studies.simulation.streams import Stream

RECOMBINATION_RATE = 1.1e-8
MUTATION_RATE = 1.9e-8
PIECE_LENGTH = 5_000_000
BLOCK_ALLELES = 2**21

# Generations ago, the size then, and the growth rate that led up to it.
_PRESENT_SIZE, _PRESENT_GROWTH = 200_000, 0.015
_EARLIER_EPOCHS = [(205, 9300, 0.00307), (920, 1861, 0), (2040, 14_474, 0), (5920, 7310, 0)]


@dataclass(frozen=True)
class Piece:
    """A stretch of a chromosome, 0-based and half-open, that is simulated on its own."""

    chrom: str
    start: int
    stop: int
    recent_ancestry: tskit.TreeSequence | None


def plan_pieces(design: CohortDesign, chrom: str) -> list[Piece]:
    recent = _recent_ancestry(design, chrom)
    pieces = []
    for start in range(0, design.length, PIECE_LENGTH):
        stop = min(start + PIECE_LENGTH, design.length)
        ancestry = None
        if recent is not None:
            ancestry = recent.keep_intervals([(start, stop)], simplify=False).trim()
            ancestry = ancestry.simplify(keep_input_roots=True)
        pieces.append(Piece(chrom, start, stop, ancestry))
    return pieces


def simulate_sites(design: CohortDesign, piece: Piece) -> Iterator[Sites]:
    """Yield the piece's variable sites in order, in blocks of bounded size."""
    trees = mutated_trees(design, piece)
    positions = trees.sites_position.astype(np.int64) + piece.start + 1
    variants = trees.variants(copy=False)
    block_rows = max(1, BLOCK_ALLELES // trees.num_samples)
    for first in range(0, len(positions), block_rows):
        position = positions[first : first + block_rows]
        haplotypes: NDArray[np.int8] = np.empty((len(position), trees.num_samples), np.int8)
        alleles = []
        for row, variant in enumerate(islice(variants, len(position))):
            haplotypes[row] = variant.genotypes
            alleles.append(variant.alleles)
        yield Sites(piece.chrom, position, alleles, haplotypes)


def mutated_trees(design: CohortDesign, piece: Piece) -> tskit.TreeSequence:
    trees = msprime.sim_ancestry(
        design.people if piece.recent_ancestry is None else None,
        initial_state=piece.recent_ancestry,
        demography=_demography(),
        sequence_length=piece.stop - piece.start,
        recombination_rate=RECOMBINATION_RATE,
        random_seed=_seed(design, Stream.ANCESTRY, piece.chrom, piece.start),
    )
    trees = msprime.sim_mutations(
        trees.simplify(),
        rate=MUTATION_RATE,
        random_seed=_seed(design, Stream.MUTATIONS, piece.chrom, piece.start),
    )
    if design.multiallelic:
        return trees
    return trees.delete_sites(np.flatnonzero(np.bincount(trees.mutations_site) > 1))


def _recent_ancestry(design: CohortDesign, chrom: str) -> tskit.TreeSequence | None:
    if not design.recent_generations and not design.sibling_pairs:
        return None
    families = _family_ancestry(design, chrom) if design.sibling_pairs else None
    return msprime.sim_ancestry(
        design.people if families is None else None,
        initial_state=families,
        demography=_demography(),
        sequence_length=design.length,
        recombination_rate=RECOMBINATION_RATE,
        model="dtwf",
        end_time=max(design.recent_generations, 2),  # past the siblings' parents
        random_seed=_seed(design, Stream.RECENT_ANCESTRY, chrom),
    )


def _family_ancestry(design: CohortDesign, chrom: str) -> tskit.TreeSequence:
    pedigree = msprime.PedigreeBuilder(_demography())
    for person in range(design.people):
        first_parent = design.people + person - person % 2
        parents = [first_parent, first_parent + 1] if person < 2 * design.sibling_pairs else None
        pedigree.add_individual(time=0, parents=parents, population=0, is_sample=True)
    for _ in range(2 * design.sibling_pairs):
        pedigree.add_individual(time=1, population=0, is_sample=False)
    return msprime.sim_ancestry(
        initial_state=pedigree.finalise(design.length),
        recombination_rate=RECOMBINATION_RATE,
        model="fixed_pedigree",
        random_seed=_seed(design, Stream.FAMILIES, chrom),
    )


def _demography() -> msprime.Demography:
    demography = msprime.Demography()
    demography.add_population(initial_size=_PRESENT_SIZE, growth_rate=_PRESENT_GROWTH)
    for time, size, growth in _EARLIER_EPOCHS:
        demography.add_population_parameters_change(time, initial_size=size, growth_rate=growth)
    return demography


def _seed(design: CohortDesign, stream: Stream, chrom: str, start: int = 0) -> int:
    return int(stream.random(design.seed, chrom, start).integers(1, 2**32))

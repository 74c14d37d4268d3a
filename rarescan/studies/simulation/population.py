"""Haplotypes of a European-like population, from msprime.

The coalescent's cost grows faster than the length, so chromosomes are cut into pieces. Families
and recent generations are simulated over the whole chromosome first, and each piece continues
from there: long shared haplotypes therefore cross the cuts.

With a pedigree, msprime simulates only the founders. Each meiosis is then added to the tree
sequence as a few edges, so that dropping the genes costs nothing per site.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import msprime
import numpy as np
import tskit
from numpy.typing import NDArray

from rarescan.options.simulation import CohortDesign
from rarescan.scanner.array_types import Indexes
from rarescan.studies.simulation.pedigree import NOBODY, Members, simulate_members
from rarescan.studies.simulation.seeds import CohortDraw

RECOMBINATION_RATE = 1.1e-8
MUTATION_RATE = 1.9e-8
PIECE_LENGTH = 5_000_000
BLOCK_ALLELES = 2**21

# Generations ago, the size then, and the growth rate that led up to it.
_PRESENT_SIZE, _PRESENT_GROWTH = 200_000, 0.015
_EARLIER_EPOCHS = [(205, 9300, 0.00307), (920, 1861, 0), (2040, 14_474, 0), (5920, 7310, 0)]


@dataclass(frozen=True)
class Sites:
    """Neighbouring sites of one chromosome, with everyone's alleles."""

    chrom: str
    position: NDArray[np.int64]  # 1-based
    alleles: list[tuple[str, ...]]  # the reference allele first
    haplotypes: NDArray[np.int8]  # allele numbers; person i has columns 2i and 2i + 1

    def take(self, rows: NDArray[np.integer]) -> "Sites":
        alleles = [self.alleles[row] for row in rows]
        return Sites(self.chrom, self.position[rows], alleles, self.haplotypes[rows])


@dataclass(frozen=True)
class Piece:
    """A stretch of a chromosome, 0-based and half-open, that is simulated on its own."""

    chrom: str
    start: int
    stop: int
    recent_ancestry: tskit.TreeSequence | None
    members: Members


def plan_pieces(design: CohortDesign, chrom: str, members: Members | None = None) -> list[Piece]:
    """Cut a chromosome into pieces. Giving the design's `members` saves drawing them again."""
    members = members or simulate_members(design)
    recent = _recent_ancestry(design, chrom, members)
    pieces = []
    for start in range(0, design.length, PIECE_LENGTH):
        stop = min(start + PIECE_LENGTH, design.length)
        ancestry = None
        if recent is not None:
            ancestry = recent.keep_intervals([(start, stop)], simplify=False).trim()
            ancestry = ancestry.simplify(keep_input_roots=True)
        pieces.append(Piece(chrom, start, stop, ancestry, members))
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
    """The piece's genealogy and mutations. Person i has the sample nodes 2i and 2i + 1."""
    trees = msprime.sim_ancestry(
        _founder_samples(piece.members) if piece.recent_ancestry is None else None,
        initial_state=piece.recent_ancestry,
        demography=_demography(design),
        sequence_length=piece.stop - piece.start,
        recombination_rate=RECOMBINATION_RATE,
        random_seed=_seed(design, CohortDraw.ANCESTRY, piece.chrom, piece.start),
    )
    trees = msprime.sim_mutations(
        trees.simplify(),
        rate=MUTATION_RATE,
        random_seed=_seed(design, CohortDraw.MUTATIONS, piece.chrom, piece.start),
    )
    if not design.multiallelic:
        trees = trees.delete_sites(np.flatnonzero(np.bincount(trees.mutations_site) > 1))
    return (
        _drop_genes(design, piece, trees) if design.has_pedigree or design.ancestries > 1 else trees
    )


def _founder_samples(members: Members) -> dict[int, int]:
    """How many founders each of msprime's populations gives."""
    return dict(enumerate(np.bincount(members.ancestry[members.pedigree.depth == 0]).tolist()))


def _drop_genes(
    design: CohortDesign, piece: Piece, founders: tskit.TreeSequence
) -> tskit.TreeSequence:
    """Pass the founders' haplotypes down the pedigree, and keep what the samples inherit."""
    pedigree, tables = piece.members.pedigree, founders.dump_tables()
    first, later = np.flatnonzero(pedigree.depth == 0), np.flatnonzero(pedigree.depth)
    first = first[np.argsort(piece.members.ancestry[first], kind="stable")]  # msprime's order
    nodes = np.empty((len(pedigree.depth), 2), np.int32)
    nodes[first] = founders.samples().reshape(-1, 2)
    nodes[later] = founders.num_nodes + np.arange(2 * len(later)).reshape(-1, 2)
    times = -np.repeat(pedigree.depth[later], 2).astype(float)
    tables.nodes.append_columns(flags=np.zeros(len(times), np.uint32), time=times)

    children, twins = later[pedigree.twin[later] == NOBODY], np.flatnonzero(pedigree.twin != NOBODY)
    meiosis, left, right, strand = _meioses(design, piece, 2 * len(children))
    parent = nodes[pedigree.parents[children].ravel()[meiosis], strand]
    tables.edges.append_columns(left, right, parent, nodes[children].ravel()[meiosis])
    original, copy = nodes[pedigree.twin[twins]].ravel(), nodes[twins].ravel()
    ends = np.full(len(copy), tables.sequence_length)
    tables.edges.append_columns(np.zeros(len(copy)), ends, original, copy)
    tables.sort()
    tables.simplify(nodes[: design.people].ravel())
    return tables.tree_sequence()


def _meioses(design: CohortDesign, piece: Piece, count: int) -> tuple[Indexes, ...]:
    """The segments of `count` gametes in a piece: the gamete, both ends, and the parent's strand.

    Crossovers are a Poisson process over the whole chromosome, the same for each of its pieces.
    """
    rng = CohortDraw.CROSSOVERS.random(design.seed, piece.chrom)
    morgans = RECOMBINATION_RATE * design.length
    if design.centimorgans is not None:
        morgans = design.centimorgans / 100
    gamete = np.repeat(np.arange(count), 1 + rng.poisson(morgans, count))
    left = rng.integers(1, design.length, len(gamete))
    left[np.diff(gamete, prepend=-1) > 0] = 0
    left = left[np.lexsort((left, gamete))]
    right = np.roll(left, -1)
    right[right == 0] = design.length
    strand = (np.arange(len(gamete)) + rng.integers(2, size=count)[gamete]) % 2
    left, right = np.clip([left, right], piece.start, piece.stop) - piece.start
    return tuple(column[left < right] for column in (gamete, left, right, strand))


def _recent_ancestry(
    design: CohortDesign, chrom: str, members: Members
) -> tskit.TreeSequence | None:
    if not design.recent_generations and not design.sibling_pairs:
        return None
    families = _family_ancestry(design, chrom) if design.sibling_pairs else None
    return msprime.sim_ancestry(
        _founder_samples(members) if families is None else None,
        initial_state=families,
        demography=_demography(design),
        sequence_length=design.length,
        recombination_rate=RECOMBINATION_RATE,
        model="dtwf",
        end_time=max(design.recent_generations, 2),  # past the siblings' parents
        random_seed=_seed(design, CohortDraw.RECENT_ANCESTRY, chrom),
    )


def _family_ancestry(design: CohortDesign, chrom: str) -> tskit.TreeSequence:
    pedigree = msprime.PedigreeBuilder(_demography(design))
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
        random_seed=_seed(design, CohortDraw.SIBLINGS, chrom),
    )


def _demography(design: CohortDesign) -> msprime.Demography:
    """Every population has the same history of sizes, and all split from the first at once."""
    demography = msprime.Demography()
    for _ in range(design.ancestries):
        demography.add_population(initial_size=_PRESENT_SIZE, growth_rate=_PRESENT_GROWTH)
    for time, size, growth in _EARLIER_EPOCHS:
        demography.add_population_parameters_change(time, initial_size=size, growth_rate=growth)
    for population in range(1, design.ancestries):
        demography.add_mass_migration(
            _split_time(design.fst), source=population, dest=0, proportion=1
        )
    demography.sort_events()
    return demography


def _split_time(fst: float) -> int:
    """How many generations ago two populations must have split to have this Fst.

    Hudson's Fst is 1 - Tw / Tb, the mean coalescence times within and between populations. With
    S(t) the chance that two lineages of one population are apart t generations ago,
    Tw = sum S, and Tb = t + (sum of S from t on) / S(t) for a split at t.
    """
    time = np.arange(300_000)
    starts, sizes, growths = np.array([(0, _PRESENT_SIZE, _PRESENT_GROWTH), *_EARLIER_EPOCHS]).T
    epoch = np.searchsorted(starts, time, side="right") - 1
    sizes = sizes[epoch] * np.exp(-growths[epoch] * (time - starts[epoch]))
    apart = np.exp(-np.cumsum(0.5 / sizes))
    remaining = np.cumsum(apart[::-1])[::-1]
    return int(np.argmax(1 - remaining[0] / (time + remaining / apart) >= fst))


def _seed(design: CohortDesign, draw: CohortDraw, chrom: str, start: int = 0) -> int:
    return int(draw.random(design.seed, chrom, start).integers(1, 2**32))

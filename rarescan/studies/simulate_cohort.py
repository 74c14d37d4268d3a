"""Simulates a cohort piece by piece and joins the pieces into one VCF."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rarescan.jobs.execution import Executor
from rarescan.options.simulation import CohortDesign
from rarescan.studies.simulation import files as simulated
from rarescan.studies.simulation.genes import Annotation, annotate, simulate_genes
from rarescan.studies.simulation.population import Piece, plan_pieces, simulate_sites
from rarescan.studies.simulation.streams import Stream

VCF_NAME, GENES_NAME, ANNOTATIONS_NAME = "cohort.vcf.gz", "genes.bed", "annotations.tsv"
FILE_NAMES = VCF_NAME, GENES_NAME, ANNOTATIONS_NAME


@dataclass(frozen=True)
class CohortCounts:
    people: int
    sites: int
    genes: int
    annotated: int


@dataclass(frozen=True)
class _WrittenPiece:
    path: Path
    sites: int
    annotations: list[Annotation]


def write_cohort(design: CohortDesign, folder: Path, executor: Executor) -> CohortCounts:
    """Write the genotypes, genes and annotations into an existing folder."""
    pieces = [piece for chrom in design.chromosome_names for piece in plan_pieces(design, chrom)]
    written = executor.map(partial(_write_piece, design, folder), pieces, "Simulating")
    with (folder / VCF_NAME).open("wb") as vcf:
        vcf.writelines(simulated.bgzf_blocks(simulated.vcf_header(design)))
        for piece in written:
            with piece.path.open("rb") as blocks:
                shutil.copyfileobj(blocks, vcf)
            piece.path.unlink()
        vcf.write(simulated.BGZF_END)

    genes = [simulate_genes(design, chrom) for chrom in design.chromosome_names]
    annotations = [row for piece in written for row in piece.annotations]
    simulated.write_genes(folder / GENES_NAME, genes)
    simulated.write_annotations(folder / ANNOTATIONS_NAME, annotations)
    return CohortCounts(
        design.people,
        sum(piece.sites for piece in written),
        sum(len(chromosome.names) for chromosome in genes),
        len(annotations),
    )


def _write_piece(design: CohortDesign, folder: Path, piece: Piece) -> _WrittenPiece:
    genes = simulate_genes(design, piece.chrom)
    rng = Stream.ANNOTATIONS.random(design.seed, piece.chrom, piece.start)
    path = folder / f"piece-{piece.chrom}-{piece.start}"
    count, annotations = 0, []
    with path.open("wb") as file:
        for sites in simulate_sites(design, piece):
            file.writelines(simulated.bgzf_blocks(simulated.vcf_records(sites)))
            annotations += annotate(sites, genes, rng)
            count += len(sites.position)
    return _WrittenPiece(path, count, annotations)

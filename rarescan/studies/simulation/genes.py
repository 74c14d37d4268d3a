"""Simulated genes, and annotations of the variants in their exons."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarescan.options.simulation import CohortDesign
from rarescan.scanner.ragged import expand_ranges, owners_of
from rarescan.studies.simulation.population import Sites
from rarescan.studies.simulation.seeds import CohortDraw

MEDIAN_GENE_LENGTH = 25_000
MOST_GENIC_SHARE = 0.6
EXON_LENGTH = 150

_CONSEQUENCE_SHARES = {
    "missense_variant": 0.60,
    "synonymous_variant": 0.36,
    "stop_gained": 0.025,
    "splice_donor_variant": 0.015,
}
# Benign, possibly and probably damaging, in thousandths, at the shares of UK10K's chromosome 3.
_POLYPHEN_RANGES = [(0, 200), (201, 849), (850, 1000)]
_POLYPHEN_SHARES = np.array([3296, 1219, 2419]) / 6934
# From GAW17's missense variants. SIFT's shares give an odds ratio of 5 with PolyPhen.
_SIFT_DAMAGING_SHARES = [0.23, 0.60, 0.60]
_POLYPHEN_MISSING, _SIFT_MISSING = 0.09, 0.07


class Annotation(NamedTuple):
    chrom: str
    pos: int
    ref: str
    alt: str
    gene: str
    consequence: str
    PolyPhen: float | None
    SIFT: float | None


@dataclass(frozen=True)
class Genes:
    """One chromosome's genes and exons, in order, 0-based and half-open. None overlap."""

    chrom: str
    names: list[str]
    start: NDArray[np.int64]
    stop: NDArray[np.int64]
    exon_start: NDArray[np.int64]
    exon_stop: NDArray[np.int64]
    exon_gene: NDArray[np.int64]

    def coding_gene(self, position: NDArray[np.int64]) -> NDArray[np.int64]:
        """The gene with an exon at each 1-based position, or -1."""
        exon = np.searchsorted(self.exon_start, position - 1, side="right") - 1
        inside = (exon >= 0) & (position <= self.exon_stop[exon])
        return np.where(inside, self.exon_gene[exon], -1)


def simulate_genes(design: CohortDesign, chrom: str) -> Genes:
    rng = CohortDraw.GENES.random(design.seed, chrom)
    count = max(1, round(design.genes_per_megabase * design.megabases))
    coding = rng.lognormal(0, 0.7, count)
    coding *= design.coding_bases / coding.mean()
    span = coding + rng.lognormal(np.log(MEDIAN_GENE_LENGTH), 1.1, count)
    span *= min(1, MOST_GENIC_SHARE * design.length / span.sum())
    length = np.ceil(span).astype(np.int64)
    intergenic_before = np.sort(rng.integers(0, design.length - length.sum(), count))
    stop = intergenic_before + np.cumsum(length)
    start = stop - length

    # One exon, at a random place, in each of a gene's equal slots.
    coding = np.minimum(coding, length)
    exons = np.ceil(coding / EXON_LENGTH).astype(np.int64)
    first_exon, slot = expand_ranges(np.zeros_like(exons), exons)
    gene = owners_of(first_exon)
    slot_length = (length // exons)[gene]
    exon_length = np.minimum(np.round(coding / exons).astype(np.int64)[gene], slot_length)
    exon_start = start[gene] + slot * slot_length + rng.integers(slot_length - exon_length + 1)
    names = [f"GENE{chrom}_{number + 1}" for number in range(count)]
    return Genes(chrom, names, start, stop, exon_start, exon_start + exon_length, gene)


def annotate(sites: Sites, genes: Genes, rng: np.random.Generator) -> list[Annotation]:
    """One row for each ALT allele in an exon."""
    gene = genes.coding_gene(sites.position)
    annotations = []
    for row in np.flatnonzero(gene >= 0):
        ref, *alts = sites.alleles[row]
        for alt in alts:
            variant = sites.chrom, int(sites.position[row]), ref, alt
            annotations.append(Annotation(*variant, genes.names[gene[row]], *_draw_effect(rng)))
    return annotations


def _draw_effect(rng: np.random.Generator) -> tuple[str, float | None, float | None]:
    consequence = str(rng.choice(list(_CONSEQUENCE_SHARES), p=list(_CONSEQUENCE_SHARES.values())))
    if consequence != "missense_variant":
        return consequence, None, None
    severity = rng.choice(3, p=_POLYPHEN_SHARES)
    polyphen = int(rng.integers(*_POLYPHEN_RANGES[severity], endpoint=True)) / 1000
    sift_range = (0, 4) if rng.random() < _SIFT_DAMAGING_SHARES[severity] else (5, 100)
    sift = int(rng.integers(*sift_range, endpoint=True)) / 100
    return (
        consequence,
        None if rng.random() < _POLYPHEN_MISSING else polyphen,
        None if rng.random() < _SIFT_MISSING else sift,
    )

"""Cohorts with known relatives, by dropping founders' haplotypes through pedigrees."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tests.cohorts import Study

# Two founders, two children, the first child's spouse and child, then the second child's.
_PARENTS = {2: (0, 1), 3: (0, 1), 5: (2, 4), 7: (3, 6)}
FAMILY_SIZE = 8

GENOME = [(chrom, 1e6, 130e6) for chrom in range(1, 23)]
CHROMOSOME = [(1, 1e6, 200e6)]
TEN_STRETCHES = [(chrom, 1.5e6, 3.5e6) for chrom in range(1, 11)]


@dataclass
class Families(Study):
    """`relatedness` is the pedigree's, with siblings at 0.5."""

    relatedness: np.ndarray


def make_families(
    stretches, *, people=600, families=20, variants=6000, common=0.2, minority=0, seed=0
):
    """The families come first. The last `minority` people are of a distant ancestry."""
    rng = np.random.default_rng(seed)
    each = variants // len(stretches)
    chrom = np.repeat([number for number, _, _ in stretches], each)
    position = np.concatenate([np.linspace(a, b, each).astype(int) for _, a, b in stretches])
    size = len(chrom)
    frequency = np.where(
        rng.random(size) < common, rng.uniform(0.05, 0.5, size), 10 ** rng.random(size) / people
    )
    haplotypes = rng.random((people, 2, size), np.float32) < frequency
    if minority:
        drifted = rng.beta(4 * frequency + 0.1, 4 * (1 - frequency))
        haplotypes[-minority:] = rng.random((minority, 2, size)) < drifted
    switch = np.where(np.diff(chrom, prepend=0), 0.5, 1e-8 * np.diff(position, prepend=0))
    relatedness = np.eye(people)
    for first in range(0, families * FAMILY_SIZE, FAMILY_SIZE):
        for child, parents in _PARENTS.items():
            child, parents = first + child, first + np.array(parents)
            for side, parent in enumerate(parents):
                which = np.cumsum(rng.random(size) < switch) % 2
                haplotypes[child, side] = haplotypes[parent, which, np.arange(size)]
            row = relatedness[parents, :child].mean(axis=0)
            relatedness[child, :child] = relatedness[:child, child] = row
    sites = pd.DataFrame({"chrom": chrom, "pos": position, "id": ".", "ref": "A", "alt": "G"})
    ids = pd.DataFrame({"IID": [f"p{person}" for person in range(people)]})
    return Families(haplotypes.sum(axis=1).astype(np.float32), sites, ids, relatedness)

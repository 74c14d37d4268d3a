"""Finds the variants that are correlated with causal ones, a block of the genotypes at a time."""

from functools import partial

import numpy as np

from rarescan.errors import InputError
from rarescan.jobs.cohort import Cohort
from rarescan.jobs.execution import Executor
from rarescan.scanner.array_types import Indexes
from rarescan.scanner.variants import Variants
from rarescan.studies.truth.linkage import Links, Targets, find_links

MOST_LINKS = 50_000_000


def link_variants(cohort: Cohort, causal: Variants, least_r: float, executor: Executor) -> Links:
    """Pairs of `Variants.index`: a causal variant, and one of its chromosome that passes the
    cohort's filters. Those include the causal variant itself.
    """
    found = [Links(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    for chrom in np.unique(causal.chrom):
        here = causal.take(np.flatnonzero(causal.chrom == chrom))
        targets = Targets.of(here.carriers, len(cohort.samples))
        task = partial(_link_block, cohort, targets, here.index, least_r)
        blocks = np.flatnonzero(cohort.genotypes.blocks.chrom == chrom).tolist()
        sizes = cohort.genotypes.blocks.n_variants[blocks]
        sample = task(blocks.pop(sizes.argmax()))  # shows early whether all would fit in memory
        expected = sum(len(each.r) for each in found) + len(sample.r) * sizes.sum() // sizes.max()
        if expected > MOST_LINKS:
            raise InputError(
                f"about {expected:,} pairs of a causal variant and another have an r of "
                f"{least_r:g} or more, and the limit is {MOST_LINKS:,}. Raise r, or take fewer "
                "traits at a time"
            )
        found += [sample, *executor.map(task, blocks, "Finding correlated variants")]
    return Links(*map(np.concatenate, zip(*found, strict=True)))


def _link_block(
    cohort: Cohort, targets: Targets, index: Indexes, least_r: float, block: int
) -> Links:
    variants = cohort.read(block)
    target, variant, r = find_links(targets, variants.carriers, least_r)
    return Links(index[target], variants.index[variant], r)

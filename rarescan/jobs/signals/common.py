"""Brings the common variants near a trait's signals into its search, as they may be the cause."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarescan.io.genotypes.common import CommonVariants
from rarescan.jobs.cohort import Cohort
from rarescan.jobs.execution import Executor
from rarescan.scanner.annotation.table import RowFinder
from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.signals.screening import MOST_ENTRIES
from rarescan.scanner.signals.search import Search
from rarescan.scanner.variants import Variants

REACH = 1_000_000  # bases on each side of a signal

_LEAST_Z = 3.5
_LOCUS = 250_000  # bases, within which only variants nearly as strong as the best are read
_SHARE_OF_BEST = 0.7
_SCORED = np.dtype([("index", np.int64), ("locus", np.int64), ("mac", float), ("z", float)])


class _Request(NamedTuple):
    scores: Floats  # by null model and person
    included: NDArray[np.bool_]
    models: Indexes  # each chromosome's null model
    leads: NDArray


@dataclass(frozen=True)
class CommonPass:
    cohort: Cohort
    finder: RowFinder

    def run(self, searches: Sequence[Search], executor: Executor) -> None:
        """Give each search the strong common variants that it does not hold yet."""
        blocks = self.cohort.genotypes.blocks
        chromosomes = np.arange(len(self.cohort.genotypes.chromosomes))
        places = {search: search.unvisited_leads() for search in searches}
        if not (searches := [search for search in searches if len(places[search])]):
            return
        requests = [
            _Request(
                search.common_scores(),
                search.trait.projection.included,
                search.trait.model_of(chromosomes),
                places[search],
            )
            for search in searches
        ]
        leads = np.concatenate([request.leads for request in requests])
        near = [
            block
            for block, (chrom, first, last) in enumerate(
                zip(blocks.chrom, blocks.first_position, blocks.last_position, strict=True)
            )
            if _within_reach(leads[leads["chrom"] == chrom], first, last)
        ]
        scored = executor.map(partial(self._score, requests), near, "Scoring common variants")
        wanted = [
            _choose(np.concatenate([block[number] for block in scored]), search.stepwise.keys)
            for number, search in enumerate(searches)
        ]
        indexes = np.unique(np.concatenate(wanted))
        if not len(indexes):
            return
        by_block = np.split(indexes, np.flatnonzero(np.diff(blocks.holding(indexes))) + 1)
        variants = Variants.concatenate(
            executor.map(self.cohort.anywhere().load_each, by_block, "Reading common variants")
        )
        for search, its_indexes in zip(searches, wanted, strict=True):
            if len(its_indexes):
                own = variants.take(np.searchsorted(variants.index, its_indexes))
                search.extend_with_common(own, self.finder)

    def _score(self, requests: Sequence[_Request], block: int) -> list[NDArray]:
        cohort, chrom = self.cohort, self.cohort.genotypes.blocks.chrom[block]
        common = CommonVariants(cohort.genotypes, block, cohort.samples, cohort.variant_filter)
        table = np.zeros(len(common.index), _SCORED)
        table["index"], table["mac"] = common.index, common.mac
        table["locus"] = (int(chrom) << 32) + (position := common.position) // _LOCUS
        tables = []
        for scores, included, models, leads in requests:
            places = np.sort(leads["position"][leads["chrom"] == chrom])
            first, stop = np.searchsorted(places, [position - REACH, position + REACH + 1])
            part = table[chosen := np.flatnonzero(stop > first)]
            if len(chosen):
                correlations = common.correlations(chosen, scores[models[chrom]], included)
                part["z"] = correlations * np.sqrt(included.sum())
            tables.append(part[part["z"] >= _LEAST_Z])
        return tables


def _within_reach(leads: NDArray, first: int, last: int) -> bool:
    return bool(((leads["position"] >= first - REACH) & (leads["position"] <= last + REACH)).any())


def _choose(scored: NDArray, held: Indexes) -> Indexes:
    """Return the indexes of each locus' strongest variants, less those already `held`."""
    loci, locus = np.unique(scored["locus"], return_inverse=True)
    best = np.zeros(len(loci))
    np.maximum.at(best, locus, scored["z"])
    scored = scored[(scored["z"] >= _SHARE_OF_BEST * best[locus]) & ~np.isin(scored["index"], held)]
    scored = scored[np.argsort(-scored["z"], kind="stable")]
    return np.sort(scored["index"][np.cumsum(scored["mac"]) <= MOST_ENTRIES // 2])

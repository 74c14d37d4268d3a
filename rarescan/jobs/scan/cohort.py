"""The genotypes as one scan sees them: its people, through its variant filter."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rarescan.errors import InputError
from rarescan.io.genotypes import Genotypes
from rarescan.io.genotypes.block import Survey
from rarescan.io.sets import MatchCounts, SetDefinitions
from rarescan.jobs.execution import Executor
from rarescan.scanner.array_types import Indexes
from rarescan.scanner.sets import SetRanges
from rarescan.scanner.variants import VariantFilter, Variants

_ANY_FREQUENCY = 1.0


@dataclass(frozen=True)
class Cohort:
    genotypes: Genotypes
    samples: Indexes
    variant_filter: VariantFilter

    def __post_init__(self) -> None:
        if region := self.variant_filter.region:  # only the genotypes say whether 23 is X
            region = replace(region, chrom=self.genotypes.key_of(region.chrom))
            object.__setattr__(self, "variant_filter", replace(self.variant_filter, region=region))

    def with_common_variants(self) -> "Cohort":
        return replace(self, variant_filter=replace(self.variant_filter, max_maf=_ANY_FREQUENCY))

    def anywhere(self) -> "Cohort":
        return replace(self, variant_filter=replace(self.variant_filter, region=None))

    def read(self, block: int) -> Variants:
        return self.genotypes.read(block, self.samples, self.variant_filter)

    def survey(self, block: int) -> Survey:
        return self.genotypes.survey(block, self.samples, self.variant_filter)

    def blocks_in_region(self) -> NDArray[np.bool_]:
        blocks = range(len(self.genotypes.blocks))
        return ~np.array([self.genotypes.lies_outside(n, self.variant_filter) for n in blocks])

    def load(self, ranges: SetRanges) -> Variants:
        """The variants in these ranges."""
        blocks, parts = self.genotypes.blocks, []
        wanted = ranges.overlapping(blocks.first_index, blocks.first_index + blocks.n_variants - 1)
        for block in np.flatnonzero(wanted).tolist():
            inside = ranges.covers(blocks.first_index[block], blocks.n_variants[block])
            parts.append(self.genotypes.read(block, self.samples, self.variant_filter, inside))
        return Variants.concatenate(parts)

    def load_each(self, indexes: Indexes) -> Variants:
        """Those of these variants that pass the filters at any frequency, in genome order."""
        wanted = np.unique(indexes) if len(indexes) else np.zeros(1, np.int64)  # `load` needs one
        variants = self.with_common_variants().load(
            SetRanges(np.array([0, len(wanted)]), wanted, wanted)
        )
        return variants if len(indexes) else variants.take(wanted[:0])

    def match(
        self, definitions: SetDefinitions, executor: Executor
    ) -> tuple[Indexes, Indexes, dict[str, float]]:
        """Pair the rows of `definitions.variants` with variant indexes. Also returns the rate."""
        blocks = range(len(self.genotypes.blocks))
        task = partial(_match_block, self.genotypes, definitions)
        rows, indexes, counts = zip(*executor.map(task, blocks, "Matching variants"), strict=True)
        report = definitions.check_matches(sum(counts, MatchCounts()))
        return np.concatenate(rows), np.concatenate(indexes), report

    def check_any_kept(self, counts: Counter[str]) -> None:
        if counts["kept"]:
            return
        prefix = "failed_filter:"
        filters = [reason.removeprefix(prefix) for reason in counts if reason.startswith(prefix)]
        reasons = ", ".join(
            f"{count:,} {reason.replace('_', ' ')}"
            for reason, count in counts.items()
            if count and not reason.startswith(prefix)
        )
        advice = ""
        if filters:
            names = ",".join(sorted({name for each in filters for name in each.split(";")}))
            advice = f" To use records with FILTER {names}, give --allow-filters {names}"
        elif counts["common"]:
            advice = (
                f" Among {len(self.samples):,} people one copy has a MAF of "
                f"{0.5 / len(self.samples):.2g}, and --max-maf is {self.variant_filter.max_maf:g}"
            )
        elif counts["outside_region"] == counts.total():
            advice = f" The chromosomes are {', '.join(self.genotypes.chromosomes[:30])}"
        source = ", ".join(self.genotypes.sources[:3])
        raise InputError(f"no variant of {source} is left to test: {reasons}.{advice}")


def _match_block(
    genotypes: Genotypes, definitions: SetDefinitions, block: int
) -> tuple[Indexes, Indexes, MatchCounts]:
    first, size = genotypes.blocks.first_index[block], genotypes.blocks.n_variants[block]
    matches = definitions.match(genotypes.labels(first + np.arange(size)), genotypes.autosomes)
    return matches.rows, first + matches.labels, matches.counts

"""How many of a file's variants are genotyped, and whether that shows another genome build."""

from dataclasses import astuple, dataclass

from rarescan.errors import InputError

_FEW_MATCHES = 5
_LOW_RATE = 0.01
_MISMATCH_SHARE = 0.2


@dataclass(frozen=True)
class MatchCounts:
    """Counts of a file's rows. Add them up over blocks that do not overlap."""

    matched: int = 0
    ref_mismatches: int = 0  # at a genotyped position, but with another REF
    in_range: int = 0  # between the first and last genotyped positions of their chromosome
    genotyped: int = 0  # the variants that they were looked for among

    def __add__(self, other: "MatchCounts") -> "MatchCounts":
        return MatchCounts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def figures(self, n_rows: int) -> dict[str, float]:
        """The counts and match rate of a file with so many rows, to report."""
        matched = min(self.matched, n_rows)
        return {
            "variants": n_rows,
            "matched": matched,
            "match_rate": matched / max(1, n_rows),
            "ref_mismatches": self.ref_mismatches,
        }


def other_build(counts: MatchCounts) -> bool:
    """Whether too many rows have another REF.

    On a wrong build, a row that hits a genotyped position has another REF at least as often as
    it matches by chance, whatever share of the genome the file and the genotypes cover.
    """
    mismatches = counts.ref_mismatches
    return mismatches > max(1, _MISMATCH_SHARE * (counts.matched + mismatches))


def check_build(source: str, counts: MatchCounts) -> None:
    if other_build(counts):
        raise InputError(
            f"{source}: {counts.ref_mismatches:,} variants have another REF allele than the "
            f"genotypes at their position, and {counts.matched:,} match. Is the file on another "
            "genome build?"
        )


def check_matches(
    source: str, counts: MatchCounts, n_rows: int, doubt: str = ""
) -> dict[str, float]:
    """Refuse a file from another genome build, or with next to no matches. Return its figures.

    `doubt` is a likelier cause of too few matches than the build.
    """
    check_build(source, counts)
    matched = min(counts.matched, n_rows)
    if matched == 0 or matched < min(
        _FEW_MATCHES, _LOW_RATE * min(counts.in_range, counts.genotyped)
    ):
        cause = doubt or (
            "Is the file on another genome build, or does it name variants by IDs that the "
            "genotypes lack?"
        )
        raise InputError(
            f"{source}: {matched} of its {n_rows:,} variants are in the genotypes. {cause}"
        )
    return counts.figures(n_rows)

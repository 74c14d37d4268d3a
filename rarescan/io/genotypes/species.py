"""How many autosomes a species has, which decides whether 23 to 26 are X, Y, XY and MT."""

import re
from collections.abc import Iterable, Mapping

from rarescan.errors import InputError
from rarescan.scanner.genome import HUMAN_AUTOSOMES, contig_key

UNCOUNTED = 2**31  # autosomes of a species that is not ours, in which no number stands for X

_CHR_SET = re.compile(rb"##chrSet=<[^\n]*?(?:autosomePairCt|haploidAutosomeCt)=(\d+)")
_LAST_HUMAN_CODE = 26
# Human XY has no site between PAR1 and the region at 88 Mb that X shares with Y.
_NOT_XY = range(3_000_000, 88_000_000)


def declared_autosomes(header: bytes) -> int | None:
    """The number in PLINK 2's ##chrSet line, if there is one."""
    return int(match[1]) if (match := _CHR_SET.search(header)) else None


def count_autosomes(lengths: Mapping[str, int], last_positions: Mapping[str, int]) -> int:
    """For a file with no ##chrSet, from its header's contigs and from those that have records.

    Numbers are human codes unless they cannot be. Then all of them are autosomes.
    """
    used = {contig_key(name, None) for name in last_positions}
    ends = {contig_key(name, None): end for name, end in {**last_positions, **lengths}.items()}
    # PLINK's numbers have two digits. Longer ones are scaffolds.
    highest = max((int(key) for key in ends if key.isdecimal() and len(key) < 3), default=0)
    has_both = used >= {"23", "X"} or used >= {"24", "Y"}
    if highest > _LAST_HUMAN_CODE or has_both or ends.get("25", 0) in _NOT_XY:
        return UNCOUNTED
    return HUMAN_AUTOSOMES


def autosomes_of(declared: Mapping[str, int | None], counted: Iterable[int]) -> int:
    """For files that make one genome: what any declares, by path, or else `count_autosomes`."""
    paths = {count: path for path, count in declared.items() if count}
    if HUMAN_AUTOSOMES not in paths and len(paths) > 1:
        paths.pop(UNCOUNTED, None)
    if len(paths) > 1:
        raise InputError(
            f"{' and '.join(paths.values())} differ in their number of autosomes. Give the files "
            "the same ##chrSet line, and convert them together"
        )
    return next(iter(paths), 0) or max(counted, default=HUMAN_AUTOSOMES)

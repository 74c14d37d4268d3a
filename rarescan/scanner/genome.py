"""Chromosome names and regions."""

import re
from dataclasses import dataclass

from rarescan.errors import InputError

LAST_POSITION = 2**62
HUMAN_AUTOSOMES = 22
PARTS_OF_X = ("XY", "PAR1", "PAR2")  # PLINK's codes for the pseudo-autosomal regions

_AFTER_AUTOSOMES = {1: "X", 2: "Y", 3: "XY", 4: "MT"}  # as PLINK numbers them
_NAMED_ORDER = {"X": 0, "Y": 1, "MT": 2}


def contig_key(name: str, autosomes: int | None = HUMAN_AUTOSOMES) -> str:
    """As `chromosome_key`, except that the `PARTS_OF_X` stay apart from X."""
    bare = name.upper().removeprefix("CHR")
    if autosomes is not None and bare.isdecimal():
        return _AFTER_AUTOSOMES.get(int(bare) - autosomes, bare)
    return "MT" if bare == "M" else bare


def chromosome_key(name: str, autosomes: int | None = HUMAN_AUTOSOMES) -> str:
    """Return the spelling that all of a chromosome's names share.

    The four numbers after the species' `autosomes` stand for X, Y, XY and MT. With None, numbers
    stay as they are, for a later call that knows the species.

    >>> [chromosome_key(name) for name in ("chr1", "chrM", "23", "Chrx", "25", "PAR1")]
    ['1', 'MT', 'X', 'X', 'X', 'X']
    >>> [chromosome_key(name, autosomes=29) for name in ("23", "30")]
    ['23', 'X']
    """
    key = contig_key(name, autosomes)
    return "X" if key in PARTS_OF_X else key


def chromosome_order(name: str, autosomes: int | None = HUMAN_AUTOSOMES) -> tuple[int, int, str]:
    """Sort key for genome order: numbers, then X, Y and MT, then other contigs by name."""
    key = chromosome_key(name, autosomes)
    if key.isdecimal():
        return 0, int(key), ""
    return 1, _NAMED_ORDER.get(key, len(_NAMED_ORDER)), key


@dataclass(frozen=True)
class Region:
    """A stretch of one chromosome, 1-based and inclusive. `chrom` is a `chromosome_key`."""

    chrom: str
    start: int = 0
    end: int = LAST_POSITION

    @classmethod
    def parse(cls, text: str, autosomes: int | None = HUMAN_AUTOSOMES) -> "Region":
        """Read `3` or `chr3:1-5,000,000`."""
        match = re.fullmatch(r"([^:\s]+)(?::(\d+)-(\d+))?", text.strip().replace(",", ""))
        if match is None:
            raise InputError(f"region {text!r} is not of the form 3 or 3:1-5000000")
        chrom = chromosome_key(match[1], autosomes)
        if match[2] is None:
            return cls(chrom)
        if int(match[2]) > int(match[3]):
            raise InputError(f"region {text!r} ends before it starts")
        return cls(chrom, int(match[2]), int(match[3]))

"""Which of a record's ALT alleles each entry of its CSQ or ANN describes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rarescan.scanner.sorting import distinct

FOREIGN, AMBIGUOUS = -1, -2


def minimal(ref: str, alt: str) -> tuple[int, str, str]:
    """VEP's shortest spelling, which trims the left end first, and the bases trimmed there.

    >>> minimal("CTT", "CT")
    (2, 'T', '-')
    """
    left = _n_shared(ref, alt)
    right = _n_shared(ref[left:][::-1], alt[left:][::-1])
    return left, ref[left : len(ref) - right] or "-", alt[left : len(alt) - right] or "-"


def _n_shared(one: str, other: str) -> int:
    length = min(len(one), len(other))
    return next((at for at in range(length) if one[at] != other[at]), length)


def assign_alts(
    refs: pa.Array,
    alts: pa.Array,
    starts: NDArray[np.int64],
    record: NDArray[np.int64],
    allele: pa.Array,
    allele_num: pa.Array,
    *,
    verbatim: bool,
) -> NDArray[np.int64]:
    """Each entry's 0-based ALT, or FOREIGN or AMBIGUOUS.

    Record i has `alts[starts[i]:starts[i + 1]]`. `record` ascends. `verbatim` is for SnpEff,
    which writes alleles as the VCF does.
    """
    # Nearly every record has one ALT, which all its entries spell as it is.
    plain = np.asarray(pc.equal(allele, alts.take(starts[record])))
    hard = np.diff(starts) > 1
    hard[record[~plain]] = True
    entries = np.flatnonzero(hard[record])
    tags = list(
        zip(allele.take(entries).to_pylist(), allele_num.take(entries).to_pylist(), strict=True)
    )
    records = distinct(record[entries])
    bounds = np.searchsorted(record[entries], np.append(records, len(refs))).tolist()
    lists = pa.LargeListArray.from_arrays(starts, alts).take(records).to_pylist()

    chosen = []
    for at, (ref, own) in enumerate(zip(refs.take(records).to_pylist(), lists, strict=True)):
        mine = tags[bounds[at] : bounds[at + 1]]
        kinds = list(dict.fromkeys(mine))
        number_of = dict(zip(kinds, _alts_of(ref, own, kinds, verbatim), strict=True))
        chosen += [number_of[tag] for tag in mine]
    numbers = np.zeros(len(record), np.int64)
    numbers[entries] = chosen
    return numbers


def _alts_of(ref: str, alts: list[str], tags: list[tuple[str, str]], verbatim: bool) -> list[int]:
    """Which ALT each distinct (Allele, ALLELE_NUM) of a record describes."""
    if len(alts) == len(tags) == 1 and (tags[0][0] == alts[0] or len(ref) != len(alts[0])):
        return [0]
    numbers = [int(number) - 1 if number.isdecimal() else FOREIGN for _, number in tags]
    if all(
        0 <= at < len(alts) and (allele in ("", alts[at]) or max(len(ref), len(alts[at])) > 1)
        for at, (allele, _) in zip(numbers, tags, strict=True)
    ):
        return numbers
    if not tags[0][0]:
        return [0 if len(alts) == len(tags) == 1 else AMBIGUOUS] * len(tags)

    # VEP drops the first base if the record has an indel and all its alleles share that base.
    bases = [alt for alt in alts if "*" not in alt]
    cut = any(len(alt) != len(ref) for alt in alts) and all(alt[:1] == ref[:1] for alt in bases)
    as_vep = [(alt[1:] or "-") if cut and "*" not in alt else alt for alt in alts]
    # With --minimal, and for some indels without it, each ALT is trimmed on its own.
    by_vep = [as_vep, [minimal(ref, alt)[2] for alt in alts]]
    named = [allele for allele, _ in tags]
    for spellings in ([alts], by_vep) if verbatim else (by_vep, [alts]):
        if fitting := [spelled for spelled in spellings if set(named) <= set(spelled)]:
            fits = [
                {at for spelled in fitting for at, own in enumerate(spelled) if own == allele}
                for allele in named
            ]
            return [fit.pop() if len(fit) == 1 else AMBIGUOUS for fit in fits]
    # The record was split after it was annotated, and kept the other alleles' entries. Splitting
    # also trims indels again, after which their spellings prove nothing.
    sure = {alt: at for at, alt in enumerate(alts) if len(alt) == len(ref)}
    other = FOREIGN if len(sure) == len(alts) else AMBIGUOUS
    sure |= {alt: AMBIGUOUS for alt in sure if named.count(alt) > 1}  # under two ALLELE_NUMs
    return [sure.get(allele, other) for allele in named]

"""Reads the parts of a bgzipped table that its tabix index (.tbi or .csi) points to."""

import gzip
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarescan.errors import InputError
from rarescan.io.storage.files import PathOrUrl, locate, stamp_of
from rarescan.io.storage.stream import BGZF_END, ByteStream
from rarescan.io.tables.text import BLOCK_BYTES, whole_lines
from rarescan.scanner.sorting import distinct

_TBI_SHIFT, _TBI_DEPTH = 14, 5


class Index(NamedTuple):
    """A chunk is a bin's number and two virtual offsets: block start << 16 | offset within it."""

    position_column: int  # 0-based
    shift: int
    depth: int
    chunks: dict[str, NDArray[np.int64]]  # per chromosome, as the file spells it

    def ranges(self, wanted: Callable[[str], NDArray[np.int64]]) -> list[tuple[int, int]]:
        """The merged stretches of the file that hold rows at the wanted positions."""
        found = []
        for chrom, chunks in self.chunks.items():
            positions = wanted(chrom)
            # An indel may be written one base earlier, and bins count from 0.
            leaves = distinct(np.append(positions - 1, positions - 2).clip(0) >> self.shift)
            bins = [
                (8**level - 1) // 7 + (leaves >> 3 * (self.depth - level))
                for level in range(self.depth + 1)
            ]
            found += chunks[np.isin(chunks[:, 0], np.concatenate(bins)), 1:].tolist()
        merged: list[tuple[int, int]] = []
        for start, stop in sorted(found):
            if merged and start <= merged[-1][1]:
                start, last = merged.pop()
                stop = max(stop, last)
            merged.append((start, stop))
        return merged


def read_index(path: PathOrUrl) -> Index | None:
    """The file's index, or None if it has none that ends where the file does."""
    for suffix in ".tbi", ".csi":
        if (file := locate(f"{path}{suffix}")).is_file():
            try:
                index = _parse(gzip.decompress(file.read_bytes()))
            except (EOFError, gzip.BadGzipFile, ValueError, struct.error, zlib.error):
                raise InputError(f"{path}{suffix}: the index is damaged. Make it again") from None
            ends = [chunks[:, 2].max(initial=0) >> 16 for chunks in index.chunks.values()]
            if stamp_of(locate(path))[0] - max(ends, default=0) in (0, len(BGZF_END)):
                return index
    return None


def read_ranges(path: PathOrUrl, ranges: list[tuple[int, int]]) -> Iterator[bytes]:
    """Yield the text of these stretches in blocks of whole lines."""
    stream = ByteStream.open(str(path))
    places = ((divmod(start, 2**16), divmod(stop, 2**16)) for start, stop in ranges)
    chunks = (text for start, stop in places for text in stream.between(start, stop))
    return whole_lines(path, chunks, BLOCK_BYTES)


def _parse(data: bytes) -> Index:
    is_csi = data.startswith(b"CSI\1")
    if not is_csi and not data.startswith(b"TBI\1"):
        raise ValueError("not an index")
    if is_csi:
        shift, depth, n_extra = struct.unpack_from("<3i", data, 4)
        layout, at = data[16 : 16 + n_extra], 20 + n_extra
        (n_chromosomes,) = struct.unpack_from("<i", data, at - 4)
    else:
        shift, depth = _TBI_SHIFT, _TBI_DEPTH
        n_chromosomes, n_name_bytes = struct.unpack_from("<i24xi", data, 4)
        layout, at = data[8 : 36 + n_name_bytes], 36 + n_name_bytes
    # A BCF's index has no layout: its chromosomes are known by their numbers in the header.
    position_column = int.from_bytes(layout[8:12], "little")
    names = layout[28:].decode().split("\0")[:-1] or list(map(str, range(n_chromosomes)))

    bin_header = struct.Struct("<I8xi" if is_csi else "<Ii")
    n_real_bins = (8 ** (depth + 1) - 1) // 7  # the bin after them holds counts
    chunks = {}
    for name in names:
        (n_bins,) = struct.unpack_from("<i", data, at)
        at += 4
        rows = []
        for _ in range(n_bins):
            number, n_chunks = bin_header.unpack_from(data, at)
            at += bin_header.size + 16 * n_chunks
            if number < n_real_bins:
                offsets = struct.iter_unpack("<qq", data[at - 16 * n_chunks : at])
                rows += [(number, *pair) for pair in offsets]
        chunks[name] = np.array(rows, np.int64).reshape(-1, 3)
        if not is_csi:
            at += 4 + 8 * struct.unpack_from("<i", data, at)[0]
    return Index(position_column - 1, shift, depth, chunks)

"""Text files, plain or gzipped, and workbooks, as blocks of whole lines."""

import codecs
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rarescan.errors import InputError
from rarescan.io.storage.files import PathOrUrl, locate
from rarescan.io.tables.workbook import WORKBOOK_STARTS, workbook_as_text

BLOCK_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 30
_READ_BYTES = 1 << 18
_BYTES_CHECKED = 1 << 12


def read_blocks(path: PathOrUrl, size: int = BLOCK_BYTES) -> Iterator[bytes]:
    """Yield the file in pieces that end at a line end, without its byte-order mark."""
    blocks = whole_lines(path, _chunks(path, size), size)
    if first := next(blocks, b"").removeprefix(codecs.BOM_UTF8):
        yield first
    yield from blocks


def read_text(path: PathOrUrl, size: int = BLOCK_BYTES) -> Iterator[bytes]:
    """As `read_blocks`, but UTF-16 and Windows-1252 come out as UTF-8."""
    blocks = read_blocks(path, size)
    for block in blocks:
        if block.isascii():
            yield block
            continue
        from ftfy import guess_bytes  # slow to import

        try:
            # The padding is for a block that ends halfway through a line end of UTF-16.
            _, encoding = guess_bytes(block + b" " * (len(block) % 2))
            text = codecs.iterdecode(chain([block], blocks), encoding)
            yield from whole_lines(path, map(str.encode, text), size)
        except UnicodeError:
            raise InputError(
                f"{path}: the text is damaged, or mixes encodings. Save the file as UTF-8"
            ) from None


def whole_lines(path: PathOrUrl, chunks: Iterable[bytes], size: int) -> Iterator[bytes]:
    """Regroup chunks into blocks of about this size that end at a line end."""
    parts: list[bytes | memoryview] = []
    held = 0
    for chunk in chunks:
        held += len(chunk)
        if held >= size and (end := chunk.rfind(b"\n") + 1):
            yield b"".join([*parts, memoryview(chunk)[:end]])
            parts, held = [chunk[end:]], len(chunk) - end
        elif held > MAX_LINE_BYTES:
            raise InputError(f"{path}: a line is longer than the limit of 1 GB")
        else:
            parts.append(chunk)
    if held:
        yield b"".join(parts)


def _chunks(path: PathOrUrl, size: int) -> Iterator[bytes]:
    place = locate(path)
    if not place.is_file():  # a pipe will not do, as the header is read before the rows
        problem = "is not a regular file" if place.exists() else "no such file"
        raise InputError(f"{path}: {problem}")
    with place.open("rb") as file:
        start = file.read(4)
        file.seek(0)
        if start.startswith(WORKBOOK_STARTS):
            yield from workbook_as_text(path, file)
        elif start.startswith(b"\x1f\x8b"):
            from rarescan.io.storage.stream import ByteStream  # slow to import

            yield from (chunk for _, chunk in ByteStream.open(str(path)).chunks())
        else:
            yield from iter(partial(file.read, min(size, _READ_BYTES)), b"")


def check_is_text(path: PathOrUrl, start: bytes) -> None:
    if b"\0" in start[:_BYTES_CHECKED]:
        raise InputError(f"{path}: this is neither text nor a workbook. Save it as CSV in UTF-8")


class Lines(NamedTuple):
    """Some lines of a file, without their line ends."""

    text: pa.Array
    numbers: NDArray[np.int64]

    def where(self, keep: pa.Array | NDArray[np.bool_]) -> "Lines":
        keep = np.asarray(keep)
        return self if keep.all() else Lines(self.text.filter(keep), self.numbers[keep])

    def without(self, pattern: str, first_bytes: bytes) -> "Lines":
        """Drop empty lines and those that match. Only lines with these first bytes are tried."""
        starts = pc.binary_slice(self.text.view(pa.binary()), 0, 1)
        suspect = pa.array([b"", *(bytes([byte]) for byte in first_bytes)])
        rows = np.flatnonzero(pc.is_in(starts, suspect))
        keep = np.ones(len(self.numbers), bool)
        keep[rows] = pc.invert(pc.match_substring_regex(self.text.take(rows), f"^$|{pattern}"))
        return self.where(keep)


def read_lines(path: PathOrUrl, size: int = BLOCK_BYTES) -> Iterator[Lines]:
    """Yield, block by block, the lines that hold more than blanks and separators."""
    first = 1
    for block in read_text(path, size):
        check_is_text(path, block)
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        bounds = np.array([0, len(block) - block.endswith(b"\n")], np.int32)
        whole = pa.StringArray.from_buffers(1, pa.py_buffer(bounds), pa.py_buffer(block))
        text = pc.split_pattern(whole, "\n").flatten()
        yield Lines(text, np.arange(first, first + len(text))).without(r'^[\s,;"]*$', b' \t,;"')
        first += len(text)

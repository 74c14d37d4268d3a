"""Named arrays as one compressed object, which is checked whenever it is read."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

import deflate
import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray

from rarescan.errors import DamagedError
from rarescan.io.storage.files import Location, write_whole

_CODEC = Blosc("lz4", 5, Blosc.SHUFFLE)
_ALIGNMENT = 8
_LONGEST_HEADER = 4096


def pack(arrays: Mapping[str, NDArray], *, raw: Collection[str] = ()) -> bytes:
    """A line of JSON that describes the arrays, then each one's bytes, aligned.

    Arrays named in `raw` are not compressed, and so are used where they lie once they are read.
    """
    contents, parts = [], []
    for name, array in arrays.items():
        is_raw = name in raw or not array.size
        part = array.tobytes() if is_raw else _CODEC.encode(np.ascontiguousarray(array))
        contents.append((name, array.dtype.str, array.shape, len(part), is_raw))
        parts += [part, bytes(-len(part) % _ALIGNMENT)]
    header = json.dumps(contents).encode()
    return b"".join([header, b" " * (-(len(header) + 1) % _ALIGNMENT), b"\n", *parts])


def _unpack(packed: NDArray[np.uint8]) -> dict[str, NDArray]:
    header = packed[:_LONGEST_HEADER].tobytes().partition(b"\n")[0]
    arrays, at = {}, len(header) + 1
    for name, dtype, shape, size, is_raw in json.loads(header):
        if is_raw:
            arrays[name] = packed[at : at + size].view(dtype).reshape(shape)
        else:
            arrays[name] = np.empty(shape, dtype)
            _CODEC.decode(packed[at : at + size], out=arrays[name])
        at += size + -size % _ALIGNMENT
    return arrays


def write_object(path: Location, packed: bytes) -> int:
    """Return the checksum that `read_object` will ask for."""
    write_whole(path, packed)
    return deflate.crc32(packed)


def read_object(path: Location, checksum: int) -> dict[str, NDArray]:
    return _unpack(read_checked(path, checksum))


def read_checked(path: Location, checksum: int) -> NDArray[np.uint8]:
    try:  # writable either way, or Numba would compile its kernels twice
        if isinstance(path, Path):
            packed = np.fromfile(path, np.uint8)
        else:
            packed = np.frombuffer(bytearray(path.read_bytes()), np.uint8)
    except FileNotFoundError:
        raise damaged(path, "is missing") from None
    if not len(packed) or deflate.crc32(packed.data) != checksum:
        raise damaged(path, "has changed since it was written")
    return packed


def damaged(path: Location, fault: str) -> DamagedError:
    return DamagedError(f"{path} {fault}, so the store is damaged. Convert the genotypes again")

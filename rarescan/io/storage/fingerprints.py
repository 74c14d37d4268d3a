"""Short stand-ins for a run's inputs, from which no sample's ID or value can be read."""

import hashlib
from collections.abc import Iterable
from typing import Any

import deflate
import numpy as np

from rarescan.io.storage.files import Location, PathOrUrl, locate, stamp_of, stamps_under

_HASHED_BELOW_BYTES = 2**25


def digest(*parts: Any) -> str:
    """A hash of arrays and of other values' `repr`."""
    hashed = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        hashed.update(repr(part.shape if is_array else part).encode())
        if is_array:
            hashed.update(np.ascontiguousarray(part).data)
    return hashed.hexdigest()[:32]


def checksum(files: Iterable[Location]) -> int:
    """The CRC-32 of their contents, one after another."""
    crc = 0
    for path in files:
        with path.open("rb") as file:
            while block := file.read(2**22):
                crc = deflate.crc32(block, crc)
    return crc


def file_fingerprint(place: PathOrUrl) -> dict[str, Any]:
    """The file's SHA-256 or, for a folder or a file too large to read again, its version."""
    file = locate(place)
    if file.is_dir():
        return {"path": str(file), "version": digest(sorted(stamps_under(file).items()))}
    size, version = stamp_of(file)
    fingerprint = {"path": str(file), "bytes": size}
    if size >= _HASHED_BELOW_BYTES or not file.is_file():
        return fingerprint | {"version": version}
    return fingerprint | {"sha256": hashlib.sha256(file.read_bytes()).hexdigest()}

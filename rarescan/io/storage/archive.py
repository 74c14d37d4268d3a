"""Named arrays in one checksummed `.npz` file, written and read one array at a time."""

import errno
import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rarescan.errors import DamagedError
from rarescan.io.storage.files import Location, written_whole
from rarescan.io.storage.values import value_from_array, value_to_array

# What zipfile raises depends on which byte is wrong.
_FAULTS = (zipfile.BadZipFile, KeyError, ValueError, EOFError, RuntimeError, zlib.error)


def write_archive(path: Location, arrays: Iterable[tuple[str, ArrayLike]]) -> None:
    """The file's presence is the record that it is complete."""
    with written_whole(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


@dataclass(frozen=True)
class Archive:
    path: Location
    _file: zipfile.ZipFile

    def __getitem__(self, name: str) -> NDArray:
        with _damage_to(self.path):
            return np.lib.format.read_array(io.BytesIO(self._file.read(f"{name}.npy")))

    def value(self, name: str) -> Any:
        """What was written with `value_to_array`."""
        with _damage_to(self.path):
            return value_from_array(self[name])

    def check(self) -> None:
        with _damage_to(self.path):
            if name := self._file.testzip():
                raise zipfile.BadZipFile(f"{name} fails its checksum")


@contextmanager
def open_archive(path: Location) -> Iterator[Archive]:
    opened = False
    try:
        with path.open("rb") as file:
            with _damage_to(path):
                archive = Archive(path, zipfile.ZipFile(file))
            opened = True
            yield archive
    except FileNotFoundError:
        if opened:
            raise
        raise DamagedError(f"{path} is missing. {_ADVICE}") from None


def read_archive(path: Location, *names: str) -> list[NDArray]:
    with open_archive(path) as archive:
        return [archive[name] for name in names]


def write_value(path: Location, value: Any) -> None:
    write_archive(path, [("value", value_to_array(value))])


def read_value(path: Location) -> Any:
    with open_archive(path) as archive:
        return archive.value("value")


_ADVICE = "Repeat the command that began this run, with --overwrite if it had finished"


@contextmanager
def _damage_to(path: Location) -> Iterator[None]:
    try:
        yield
    except DamagedError:
        raise
    except (*_FAULTS, OSError) as error:
        if isinstance(error, OSError) and error.errno != errno.EINVAL:  # a seek to a bad offset
            raise
        raise DamagedError(f"{path} is damaged ({error}). {_ADVICE}") from None

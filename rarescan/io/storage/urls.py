"""An fsspec URL, with the part of `pathlib.Path` that rarescan uses.

fsspec's own `isfile` and `exists` answer no when the server is down, which would make a finished
run look new. Here only a missing object is missing, and any other fault is an error naming the URL.
"""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, BinaryIO
from urllib.parse import urlsplit

from rarescan.errors import InputError

_DELETED_SINGLY = 4  # for so few objects, a bulk delete and a listing would save nothing
_READ_AHEAD = 2**22
_S3_RETRIES = {"mode": "standard", "total_max_attempts": 10}  # about a minute in all
_TRANSPORTS = ("aiobotocore", "aiohttp", "botocore", "gcsfs", "s3fs")
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "created")


@cache
def _file_system(protocol: str) -> Any:
    import fsspec

    options: dict[str, Any] = {"use_listings_cache": False}  # other machines write there too
    if protocol == "s3" and "AWS_MAX_ATTEMPTS" not in os.environ:
        own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"retries": _S3_RETRIES} | own
    try:
        return fsspec.filesystem(protocol, **options)
    except (ImportError, ValueError) as error:
        advice = "install rarescan's extra `s3`" if protocol == "s3" else error
        raise InputError(f"cannot use {protocol}:// URLs: {advice}") from None


@dataclass(frozen=True, order=True)
class Url:
    """An object, or the objects under a prefix. There are no folders to make or rename."""

    text: str

    @classmethod
    def parse(cls, text: str) -> "Url":
        if re.search(r"[?*\[]|://[^/]*@", text):  # the message must not repeat a secret
            raise InputError(
                f"a {text.partition(':')[0]}:// URL holds a login, a query or a wildcard. Name "
                "each file in full, and give credentials in the environment, where no record "
                "keeps them"
            )
        return cls(text.rstrip("/"))

    def __str__(self) -> str:
        return self.text

    def __truediv__(self, name: object) -> "Url":
        return Url(f"{self.text}/{name}")

    @property
    def fs(self) -> Any:
        return _file_system(urlsplit(self.text).scheme)

    @property
    def name(self) -> str:
        return posixpath.basename(self.text)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.text)[1]

    @property
    def parent(self) -> "Url":
        return Url(posixpath.dirname(self.text))

    def resolve(self) -> "Url":
        return self

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        pass

    def exists(self) -> bool:
        return self._type() is not None

    def is_file(self) -> bool:
        return self._type() == "file"

    def is_dir(self) -> bool:
        return self._type() == "directory"

    def read_bytes(self) -> bytes:
        with self.named_in_errors():
            return self.fs.cat_file(self.text)

    @contextmanager
    def open(self, mode: str, buffering: int = _READ_AHEAD) -> Iterator[BinaryIO]:
        """Open the object for reading."""
        cache_type = "readahead" if buffering else "none"
        with (
            self.named_in_errors(),
            self.fs.open(self.text, mode, block_size=_READ_AHEAD, cache_type=cache_type) as file,
        ):
            yield file

    @contextmanager
    def written_whole(self) -> Iterator[BinaryIO]:
        """fsspec would otherwise publish what was written before an error."""
        with self.named_in_errors():
            file = self.fs.open(self.text, "wb", autocommit=False)
            try:
                with file:
                    yield file
                file.commit()
            except BaseException:
                file.discard()
                raise

    def stamp(self) -> tuple[int, str]:
        with self.named_in_errors():
            return _stamp(self.fs.info(self.text))

    def names(self) -> list[str]:
        """The names of the objects and prefixes directly under this prefix."""
        with self.named_in_errors():
            return list(filter(None, map(self._relative, self.fs.ls(self.text, detail=False))))

    def stamps(self) -> dict[str, tuple[int, str]]:
        """The size and version of every object under this prefix."""
        with self.named_in_errors():
            found = self.fs.find(self.text, detail=True)
        return {self._relative(key): _stamp(info) for key, info in found.items()}

    def remove(self, names: Sequence[str]) -> None:
        """Delete these objects under this prefix, or raise an OSError that names one that stays.

        The name "" is the object at this URL itself. s3fs's bulk delete ignores the server's
        refusals, so whatever outlasts it is deleted singly, which raises them.
        """
        objects = {name: self / name if name else self for name in names}
        if len(objects) > _DELETED_SINGLY:
            with self.named_in_errors():
                self.fs.rm([url.text for url in objects.values()])
            objects = {name: objects[name] for name in self.stamps() if name in objects}
        for url in objects.values():
            with suppress(FileNotFoundError), url.named_in_errors("cannot delete it: "):
                self.fs.rm_file(url.text)

    @contextmanager
    def named_in_errors(self, preface: str = "") -> Iterator[None]:
        try:
            yield
        except Exception as error:
            is_remote = type(error).__module__.partition(".")[0] in _TRANSPORTS
            if "://" in str(error).partition(": ")[0] or not (
                is_remote or isinstance(error, OSError)
            ):
                raise
            if isinstance(error, FileNotFoundError):
                raise FileNotFoundError(f"{self}: no such object or bucket") from None
            raise OSError(f"{self}: {preface}{error}") from None

    def _type(self) -> str | None:
        try:
            with self.named_in_errors():
                return self.fs.info(self.text)["type"]
        except FileNotFoundError:
            return None

    def _relative(self, key: str) -> str:
        return key.removeprefix(self.fs._strip_protocol(self.text)).strip("/")


def _stamp(info: dict[str, Any]) -> tuple[int, str]:
    return info["size"], str(next((info[key] for key in _VERSION_KEYS if key in info), ""))

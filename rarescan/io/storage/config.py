"""Reads a TOML file into a class of options, naming the key of whatever is wrong."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rarescan.errors import InputError
from rarescan.io.storage.files import Location, PathOrUrl, locate
from rarescan.options.base import NOUNS, FileName, Group, Kind, Option, Options, as_items, suggest


@dataclass(frozen=True)
class Config:
    source: str  # for messages
    folder: Location  # where relative paths start
    values: Mapping[str, Any]

    @classmethod
    def read(cls, origin: PathOrUrl | Mapping[str, Any]) -> "Config":
        if isinstance(origin, Mapping):
            return cls("the config", Path.cwd(), origin)
        if not (file := locate(origin)).exists() or file.is_dir():
            raise InputError(f"{origin}: no such file. A TOML file is needed")
        try:
            values = tomllib.loads(file.read_bytes().decode("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{origin} is not TOML in UTF-8: {error}") from None
        return cls(str(origin), file.parent, values)

    def build(self, group: type[Group]) -> Group:
        """Keys are the options' names. An option that is itself a group is a [table]."""
        try:
            return self._table(group, self.values, "")
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from None

    def _table(self, group: type[Group], values: Mapping[str, Any], prefix: str) -> Group:
        declared, given = {each.name: each for each in group.declared()}, {}
        for key, value in values.items():
            name = key.lower().replace("-", "_")
            if name not in declared:
                raise InputError(f"unknown key {prefix}{key}. {suggest(name, list(declared))}")
            if name in given:
                raise InputError(f"{prefix}{name} is given twice")
            given[name] = self._value(declared[name], value, prefix + key)
        try:
            return group.of(given)
        except InputError as error:  # which names options as the command line does
            keys = re.sub(r"--([\w-]+)", lambda m: prefix + m[1].replace("-", "_"), str(error))
            raise InputError(keys) from None

    def _value(self, option: Option, value: Any, key: str) -> Any:
        if isinstance(option.item_type, type) and issubclass(option.item_type, Options):
            if not isinstance(value, Mapping):
                raise InputError(f"{key} must be a table, written [{key}]")
            return self._table(option.item_type, value, f"{key}.")
        if option.kind is Kind.ONE and option.item_type in (int, float) and isinstance(value, str):
            raise InputError(f"{key} must be {NOUNS[option.item_type]}, with no quotes")
        if value is None or option.is_word(value) or option.kind not in (Kind.FILE, Kind.FILES):
            return value
        if not all(isinstance(each, PathOrUrl) for each in as_items(value)):
            raise InputError(f"{key} must be a path in quotes, not {value!r}")
        paths = [FileName(locate(each, self.folder)) for each in as_items(value)]
        return paths[0] if option.kind is Kind.FILE and len(paths) == 1 else paths

"""Tables and rarescan's own data classes as bytes, for work in progress.

The format is pickle, held to arrays and data classes so that whoever can write to a run's folder
cannot run code through it. Nothing in a finished store or run depends on these classes.
"""

import io
import pickle
from dataclasses import is_dataclass
from enum import Enum
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_ALLOWED = {
    ("collections", "Counter"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
    (__name__, "table_from_array"),
}


def table_to_array(table: pa.Table) -> NDArray[np.uint8]:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return np.frombuffer(sink.getvalue(), np.uint8)


def table_from_array(array: NDArray[np.uint8]) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(array)).read_all()


def value_to_array(value: Any) -> NDArray[np.uint8]:
    _Writer(sink := io.BytesIO(), protocol=5).dump(value)
    return np.frombuffer(sink.getbuffer(), np.uint8)


def value_from_array(array: NDArray[np.uint8]) -> Any:
    return _Reader(io.BytesIO(array.data)).load()


class _Writer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, pa.Table):
            return table_from_array, (table_to_array(value),)
        return NotImplemented


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _ALLOWED:
            return super().find_class(module, name)
        if module.startswith("rarescan.") and "__" not in module and name.isidentifier():
            found = super().find_class(module, name)
            is_ours = isinstance(found, type) and found.__module__ == module
            if is_ours and (is_dataclass(found) or issubclass(found, tuple | Enum)):
                return found
        raise ValueError(f"it asks for {module}.{name}, which is not data")

"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba.extending

from rarescan.build import reachable_digest

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first call, release the GIL, and cache the machine code where possible.

    Machine code holds copies of the kernels and constants that it uses, but Numba stamps it with
    its own file alone. The stamp here covers all of the build that the file can reach.
    """
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        compiled: Any = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no writable cache folder
        return cast(Function, numba.njit(**options)(function))
    if hasattr(compiled, "_cache"):  # NUMBA_DISABLE_JIT leaves a plain function
        index, stamp = compiled._cache._cache_file, reachable_digest(function.__module__)
        # Only the version is compared before unpickling, which fails on a type that has moved.
        index._source_stamp, index._version = stamp, f"{index._version} {stamp}"
    return cast(Function, compiled)


def inner_kernel(function: Function) -> Function:
    """A kernel for inner loops, which makes and returns no array.

    It is inlined and counts no references to its arrays, which would cost more than its work.
    """
    return kernel(function, _nrt=False, forceinline=True)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """An operation written in LLVM. Kernels call it without the definition's first argument."""
    return numba.extending.intrinsic(definition)

"""Lets a kernel call a model's own code without knowing which model it has."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from numba import types
from numba.extending import overload_method

from rarescan.scanner.jit import Function


def kernel_method(method: Function) -> Function:
    """Make a method of a `NamedTuple` callable in kernels, with each subclass's own override.

    A kernel is compiled once for each subclass, so the choice costs nothing at run time.
    """

    @wraps(method)  # Numba reads the parameters from it
    def override(self: Any, *arguments: Any) -> Callable[..., Any]:
        return getattr(self.instance_class, method.__name__)

    options: dict[str, Any] = {"jit_options": {"error_model": "numpy", "forceinline": True}}
    overload_method(types.BaseNamedTuple, method.__name__, **options)(override)
    return method

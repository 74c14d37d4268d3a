"""Processor operations for kernels that Numba has no spelling for.

They are portable LLVM, which picks the widest instructions that the machine has. Loads honour
NUMBA_BOUNDSCHECK like ordinary indexing.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from rarescan.scanner.jit import intrinsic

VECTOR_BYTES = 64

_INT64 = ir.IntType(64)


def _load(context: Any, builder: Any, signature: Any, args: Any, kind: Any, size: int) -> Any:
    """Read `size` bytes, unaligned, from the byte array args[0] at offset args[1]."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    if context.enable_boundscheck:
        for offset in (args[1], builder.add(args[1], _INT64(size - 1))):
            cgutils.do_boundscheck(context, builder, offset, array.nitems)
    pointer = builder.bitcast(builder.gep(array.data, [args[1]]), kind.as_pointer())
    return builder.load(pointer, align=1)


def _either_lanes(bits: int) -> Any:
    """Code that compares each lane of a vector with two values, and gives a bit per lane."""
    lane, lanes = ir.IntType(bits), VECTOR_BYTES * 8 // bits
    vector = ir.VectorType(lane, lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = _load(context, builder, signature, args, vector, VECTOR_BYTES)
        matches = []
        for value in args[2:]:
            one = builder.insert_element(vector(None), builder.trunc(value, lane), _INT64(0))
            every = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), lanes)(None))
            matches.append(builder.icmp_unsigned("==", loaded, every))
        return builder.zext(builder.bitcast(builder.or_(*matches), ir.IntType(lanes)), _INT64)

    return generate


@intrinsic
def bytes_equal(typing: Any, text: Any, at: Any, one: Any, other: Any) -> Any:
    """A bit for each of the 64 bytes from `at` that equals either value."""
    return types.int64(text, types.int64, types.int64, types.int64), _either_lanes(8)


@intrinsic
def words_equal(typing: Any, text: Any, at: Any, one: Any, other: Any) -> Any:
    """A bit for each of the 16 four-byte words from `at` that equals either value."""
    return types.int64(text, types.int64, types.int64, types.int64), _either_lanes(32)


@intrinsic
def bytes_differ(typing: Any, text: Any, at: Any, other_at: Any) -> Any:
    """A bit for each of the 64 bytes from `at` that is not as it is from `other_at`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), VECTOR_BYTES)
        one, other = (
            _load(context, builder, signature, (args[0], offset), vector, VECTOR_BYTES)
            for offset in args[1:]
        )
        return builder.bitcast(builder.icmp_unsigned("!=", one, other), _INT64)

    return types.int64(text, types.int64, types.int64), generate


@intrinsic
def word_at(typing: Any, text: Any, at: Any) -> Any:
    """The four bytes from `at` as one little-endian number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(_load(context, builder, signature, args, ir.IntType(32), 4), _INT64)

    return types.int64(text, types.int64), generate


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), generate


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), generate

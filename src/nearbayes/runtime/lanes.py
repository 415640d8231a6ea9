"""SIMD registers as ordinary Numba values, so that kernels stay plain Python.

Everything here is portable LLVM vector code. `bytewise.py` names CPU instructions.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# What Numba compiles for, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can narrow.
TRIPLE, CPU, FEATURES = cpu_target.target_context.codegen().magic_tuple()
BITS = 512 if "+avx512vnni" in FEATURES else 256 if "+avx2" in FEATURES else 128
LANES = BITS // 32
WIDE_LANES = BITS // 64

I32, I64 = ir.IntType(32), ir.IntType(64)


class Lanes(types.Type):
    """One register full of numbers of one type."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, BITS // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def shuffle(builder: Any, left: Any, right: Any, indices: Iterable[int]) -> Any:
    picks = list(indices)
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(I32, len(picks)), picks))


def broadcast(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(ir.Constant(vector, None), value, I32(0))
    return shuffle(builder, first, first, [0] * vector.count)


def address(
    context: Any, builder: Any, kind: Any, array: Any, start: Any, target: Any = None
) -> Any:
    """A pointer to `array.ravel()[start]`, as the LLVM type `target` or else as a register."""
    view = context.make_array(kind)(context, builder, array)
    target = target or context.get_value_type(Lanes(kind.dtype))
    if config.BOUNDSCHECK:
        count = context.get_abi_sizeof(target) * 8 // kind.dtype.bitwidth
        for index in (start, builder.add(start, I64(count - 1))):
            cgutils.do_boundscheck(context, builder, index, view.nitems)
    return builder.bitcast(builder.gep(view.data, [start]), target.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """A register from `array.ravel()[start:]`. The array must be contiguous."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(address(context, builder, array, *args), align=1)

    return Lanes(array.dtype)(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.intp, Lanes(array.dtype)), build


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for `array.ravel()[index]` ahead of its use. Harmless out of bounds."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        pointer = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))

    return types.void(array, types.intp), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    kind = Lanes(value)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return broadcast(builder, args[0], context.get_value_type(kind))

    return kind(value), build


@intrinsic
def as_floats(_: Any, vector: Any) -> Any:
    kind = Lanes(types.float32)
    return kind(vector), lambda c, builder, s, a: builder.sitofp(a[0], c.get_value_type(kind))


def stack_array(dtype: Any, length: int) -> Any:
    """Make a function that gives a kernel an empty, aligned array, which lasts until it returns."""
    kind = types.Array(dtype, 1, "C")

    def build(context: Any, builder: Any, *_: Any) -> Any:
        array, size = context.make_array(kind)(context, builder), I64(dtype.bitwidth // 8)
        data = cgutils.alloca_once(builder, context.get_data_type(dtype), length)
        data.align = 64
        shape = {"shape": [I64(length)], "strides": [size], "itemsize": size}
        context.populate_array(array, data=data, meminfo=None, **shape)
        return array._getvalue()

    return intrinsic(lambda _: (kind(), build))


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, types.intp), lambda c, builder, s, a: builder.extract_element(*a)


@intrinsic
def shift_in(_: Any, before: Any, vector: Any) -> Any:
    """The vector moved up one lane, with the last lane of `before` in front."""
    indices = range(vector.count - 1, 2 * vector.count - 1)
    return vector(before, vector), lambda c, builder, s, a: shuffle(builder, a[0], a[1], indices)


@intrinsic
def at_most(_: Any, left: Any, right: Any) -> Any:
    """A bit mask of the lanes where left <= right. NaN is never at most anything."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *args), ir.IntType(left.count))
        return builder.zext(bits, I64)

    return types.int64(left, left), build


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    return mask(mask), lambda c, builder, s, a: builder.cttz(a[0], cgutils.true_bit)


@intrinsic
def bit_count(_: Any, mask: Any) -> Any:
    return mask(mask), lambda c, builder, s, a: builder.ctpop(a[0])


def _choice(comparison: str) -> Any:
    @intrinsic
    def choose(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, *args), *args)

        return left(left, left), build

    return choose


def _unary(name: str) -> Any:
    @intrinsic
    def apply(_: Any, vector: Any) -> Any:
        full_name = f"llvm.{name}.v{vector.count}f{vector.dtype.bitwidth}"
        return vector(vector), lambda c, builder, s, a: call(builder, full_name, a[0].type, *a)

    return apply


def _arithmetic(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def _(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, Lanes) and left == right else None

    @lower_builtin(function, Lanes, Lanes)
    def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=["contract"])


least, greatest = _choice("<"), _choice(">")  # where either is NaN, both give the second
magnitude, root = _unary("fabs"), _unary("sqrt")
_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")

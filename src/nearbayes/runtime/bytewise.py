"""Sums over bytes: the only code that names CPU instructions, with a portable path beside them."""

import math
from itertools import product
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nearbayes.runtime.lanes import (
    BITS,
    CPU,
    FEATURES,
    I32,
    I64,
    LANES,
    TRIPLE,
    address,
    broadcast,
    call,
    shuffle,
)

_DOT_PRODUCT = """
define i32 @dot(<16 x i8> %a, <16 x i8> %b) {
  %x = sext <16 x i8> %a to <16 x i32>
  %y = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %x, %y
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
"""


def _has_arm_dot() -> bool:
    """On ARM the feature list is partial and the CPU's name implies the rest, so ask LLVM."""
    if not TRIPLE.startswith(("aarch64", "arm64")):
        return False
    machine = binding.Target.from_triple(TRIPLE).create_target_machine(CPU, FEATURES)
    return "sdot" in machine.emit_assembly(binding.parse_assembly(_DOT_PRODUCT))


X86, ARM_DOT = BITS > 128, _has_arm_dot()
VNNI = BITS == 512 or (X86 and "+avxvnni" in FEATURES.split(","))
# x86 multiplies unsigned bytes by signed ones, so there the stored side is shifted up.
STORED_SHIFT = 128 if X86 else 0

# Without VNNI, AVX2 is fastest if the products stay in 16 bits. Each half of a 32-bit lane then
# sums two columns of every four, and is widened after a chunk of words. A pair of products must not
# saturate: 2 x 255 x 64 < 2^15. The sum may wrap around on the way, if it ends within 2^15. By the
# Cauchy-Schwarz inequality it does, while the two norms over a half are within these limits, to
# which rounding adds up to 2.83.
HALF_SUMS = X86 and not VNNI
CHUNK = 16 if HALF_SUMS else 1 << 20
QUERY_LEVELS = 64 if HALF_SUMS else 127
STORED_NORM, QUERY_NORM = (222.0, 142.0) if HALF_SUMS else (math.inf, math.inf)

NARROW_BITS, FIELDS = 4, 2  # of a narrow code, which is unsigned; and how many a byte holds


def _split(builder: Any, vector: Any, bits: int) -> Any:
    return builder.bitcast(vector, ir.VectorType(ir.IntType(bits), BITS // bits))


def _filled(vector: Any, value: int) -> Any:
    return ir.Constant(vector.type, [value] * vector.type.count)


def _halves(builder: Any, vector: Any, bits: int, shift_down: Any) -> tuple[Any, Any]:
    """The low and the high half of each lane of `bits`, each widened to the whole lane."""
    whole = _split(builder, vector, bits)
    half = _filled(whole, bits // 2)
    return shift_down(builder.shl(whole, half), half), shift_down(whole, half)


def _add_products(builder: Any, total: Any, stored: Any, query: Any) -> Any:
    """Each 32-bit lane adds four products of a stored byte and a signed query byte."""
    operands = _split(builder, stored, 8), _split(builder, query, 8)
    if VNNI:
        return call(builder, f"llvm.x86.avx512.vpdpbusd.{BITS}", total.type, total, *operands)
    if ARM_DOT:
        return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", total.type, total, *operands)
    if HALF_SUMS:
        halves = _split(builder, total, 16)
        pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", halves.type, *operands)
        return _split(builder, builder.add(halves, pairs), 32)
    left, right = (_halves(builder, operand, 16, builder.ashr) for operand in operands)
    pairs = builder.add(*map(builder.mul, left, right))
    return builder.add(total, builder.add(*_halves(builder, pairs, 32, builder.ashr)))


def _add_differences(builder: Any, total: Any, stored: Any, query: Any) -> Any:
    """Each 64-bit lane adds eight absolute differences of unsigned bytes."""
    left, right = _split(builder, stored, 8), _split(builder, query, 8)
    if X86:
        name = "llvm.x86.avx512.psad.bw.512" if BITS == 512 else "llvm.x86.avx2.psad.bw"
        return builder.add(total, call(builder, name, total.type, left, right))
    above = builder.icmp_unsigned(">", left, right)
    sums = builder.sub(builder.select(above, left, right), builder.select(above, right, left))
    for bits in (16, 32, 64):
        sums = builder.add(*_halves(builder, sums, bits, builder.lshr))
    return builder.add(total, sums)


def _field(builder: Any, vector: Any, index: int) -> Any:
    """One narrow code from each byte."""
    shifted = builder.lshr(vector, _filled(vector, index * NARROW_BITS))
    return builder.and_(shifted, _filled(vector, (2**NARROW_BITS - 1) * 0x01010101))


def _as_int32(builder: Any, total: Any) -> Any:
    if total.type.element == I64:
        words = _split(builder, total, 32)
        return shuffle(builder, words, words, range(0, LANES, 2))
    if not HALF_SUMS:
        return total
    halves = _split(builder, total, 16)
    return call(builder, "llvm.x86.avx2.pmadd.wd", total.type, halves, _filled(halves, 1))


@intrinsic
def starting_word(_: Any, low: Any, high: Any) -> Any:
    """What a lane starts a chunk with, from what each half of it should start with."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if HALF_SUMS:
            return builder.or_(builder.and_(args[0], I32(0xFFFF)), builder.shl(args[1], I32(16)))
        return builder.add(*args)

    return types.int32(types.int32, types.int32), build


def tile_sums(word_bits: int, queries: int, stride: int) -> Any:
    """Make the innermost loop, `(panel, words, sums, to)`, which holds a tile of sums in registers.

    Words of 32 bits give sums of products, and words of 64 bits sums of absolute differences.
    `panel` has a row of two registers for each word of the stored rows. If it is unsigned, each
    byte holds FIELDS codes, for as many words of a query. `words` has a row for each query, with
    its words and then the starting word of each chunk. Query q's sums go to `to + q * stride`.
    """
    add = _add_products if word_bits == 32 else _add_differences
    word, span, lanes = ir.IntType(word_bits), word_bits // 32, BITS // word_bits
    register, result = ir.VectorType(word, lanes), ir.VectorType(I32, lanes)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def extent(array: int, axis: int) -> Any:
            view = context.make_array(signature.args[array])(context, builder, args[array])
            return builder.extract_value(view.shape, axis)

        def at(array: int, kind: Any, position: Any, scale: int, offset: Any) -> Any:
            index = builder.add(builder.mul(position, I64(scale)), offset)
            return address(context, builder, signature.args[array], args[array], index, kind)

        def query_word(q: int, position: Any) -> Any:
            pointer = at(1, word, position, span, builder.mul(extent(1, 1), I64(q)))
            return broadcast(builder, builder.load(pointer, align=4), register)

        def add_step(step: Any) -> None:
            halves = [at(0, register, step, 2 * LANES, I64(r * LANES)) for r in (0, 1)]
            halves = [builder.load(pointer, align=4) for pointer in halves]
            for field in range(fields):
                stored = halves if fields == 1 else [_field(builder, h, field) for h in halves]
                position = builder.add(builder.mul(step, I64(fields)), I64(field))
                for (q, r), total in tile.items():
                    operands = builder.load(total), stored[r], query_word(q, position)
                    builder.store(add(builder, *operands), total)

        def add_chunk(chunk: Any, accumulates: bool) -> None:
            first = builder.mul(chunk, I64(size))
            stop = builder.add(first, I64(size))
            stop = builder.select(builder.icmp_signed("<", stop, steps), stop, steps)
            position = builder.add(builder.mul(steps, I64(fields)), chunk)
            for (q, _), total in tile.items():
                builder.store(query_word(q, position), total)
            with cgutils.for_range(builder, stop, start=first) as step:
                add_step(step.index)
            for (q, r), total in tile.items():
                target = at(2, result, args[3], 1, I64(q * stride + r * lanes))
                value = _as_int32(builder, builder.load(total))
                if accumulates:
                    value = builder.add(value, builder.load(target, align=4))
                builder.store(value, target, align=4)

        fields = 1 if signature.args[0].dtype.signed else FIELDS
        steps, size = extent(0, 0), CHUNK // fields
        tile = {
            key: cgutils.alloca_once(builder, register) for key in product(range(queries), (0, 1))
        }
        add_chunk(I64(0), accumulates=False)
        if HALF_SUMS:
            chunks = builder.udiv(builder.add(steps, I64(size - 1)), I64(size))
            with cgutils.for_range(builder, chunks, start=I64(1)) as later:
                add_chunk(later.index, accumulates=True)

    @intrinsic
    def sum_tile(_: Any, panel: Any, words: Any, sums: Any, to: Any) -> Any:
        return types.void(panel, words, sums, types.intp), build

    return sum_tile

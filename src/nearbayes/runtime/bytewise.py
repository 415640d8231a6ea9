"""Sums over bytes: the only code that names CPU instructions, with a portable path beside them."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from nearbayes.runtime.lanes import BITS, CPU, FEATURES, I64, LANES, TRIPLE, call, shuffle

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


VNNI, AVX2, ARM_DOT = BITS == 512, BITS == 256, _has_arm_dot()
# x86 multiplies unsigned bytes by signed ones, so there the stored side is shifted up.
STORED_SHIFT = 128 if VNNI or AVX2 else 0
# AVX2 adds pairs of products in 16 bits, which holds 2 x 255 x 64.
QUERY_LEVELS = 64 if AVX2 else 127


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
    operands = _split(builder, stored, 8), _split(builder, query, 8)
    if VNNI:
        return call(builder, "llvm.x86.avx512.vpdpbusd.512", total.type, total, *operands)
    if ARM_DOT:
        return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", total.type, total, *operands)
    if AVX2:
        shorts = ir.VectorType(ir.IntType(16), 2 * LANES)
        pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", shorts, *operands)
        sums = call(builder, "llvm.x86.avx2.pmadd.wd", total.type, pairs, _filled(pairs, 1))
        return builder.add(total, sums)
    left, right = (_halves(builder, operand, 16, builder.ashr) for operand in operands)
    pairs = builder.add(*map(builder.mul, left, right))
    return builder.add(total, builder.add(*_halves(builder, pairs, 32, builder.ashr)))


def _add_differences(builder: Any, total: Any, stored: Any, query: Any) -> Any:
    left, right = _split(builder, stored, 8), _split(builder, query, 8)
    if VNNI or AVX2:
        name = "llvm.x86.avx512.psad.bw.512" if VNNI else "llvm.x86.avx2.psad.bw"
        return builder.add(total, call(builder, name, ir.VectorType(I64, LANES // 2), left, right))
    above = builder.icmp_unsigned(">", left, right)
    sums = builder.sub(builder.select(above, left, right), builder.select(above, right, left))
    for bits in (16, 32, 64):
        sums = builder.add(*_halves(builder, sums, bits, builder.lshr))
    return builder.add(total, sums)


@intrinsic
def accumulate(_: Any, total: Any, stored: Any, query: Any) -> Any:
    """Add to each lane a sum over its bytes.

    32-bit lanes add four products of a stored byte and a signed query byte.
    64-bit lanes add eight absolute differences of unsigned bytes.
    """
    add = _add_products if total.dtype == types.int32 else _add_differences
    return total(total, total, total), lambda c, builder, s, a: add(builder, *a)


@intrinsic
def store_sums(_: Any, array: Any, start: Any, sums: Any) -> Any:
    """Write a register of sums as float32, from `array.ravel()[start]` on."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        words = _split(builder, args[2], 32)
        low = shuffle(builder, words, words, range(0, LANES, LANES // sums.count))
        floats = builder.sitofp(low, ir.VectorType(ir.FloatType(), sums.count))
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), floats.type.as_pointer())
        builder.store(floats, address, align=4)

    return types.void(array, types.intp, sums), build

"""Many strings in one array of UTF-8 bytes, so that none costs a Python object."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nearbayes.runtime.compile import inline, kernel
from nearbayes.runtime.forks import cached_property

END = 0xFF  # follows each string; UTF-8 never holds this byte
PADDING = 8  # zeros after the last string, so that eight bytes can be read from anywhere
_TAIL = b"\xff" + bytes(PADDING)
_MIN_RADIX_STRINGS = 64  # Python sorts fewer strings faster than another round of NumPy calls
_MAX_RADIX_DEPTH = 256  # bytes of common prefix, after which Python's comparison is faster


class Spans(NamedTuple):
    """Pieces `data[begins[i]:ends[i]]` of a padded array of bytes. They may overlap."""

    data: np.ndarray
    begins: np.ndarray
    ends: np.ndarray


def pack(strings: Sequence[str]) -> np.ndarray:
    """The padded bytes of some strings. A lone surrogate, which UTF-8 cannot hold, becomes "?"."""
    try:
        return pack_bytes(list(map(str.encode, strings)))
    except UnicodeEncodeError:
        return pack_bytes([string.encode(errors="replace") for string in strings])


def pack_bytes(strings: Sequence[bytes]) -> np.ndarray:
    packed = bytearray(b"\xff").join(strings)
    packed += _TAIL if strings else bytes(PADDING)
    return np.frombuffer(packed, np.uint8)


def is_lead_byte(data: np.ndarray) -> np.ndarray:
    """Where a character begins in UTF-8. END counts as one."""
    return data & 0xC0 != 0x80


class Strings:
    """An immutable list of strings."""

    def __init__(self, data: np.ndarray) -> None:
        self.data = data

    @classmethod
    def of(cls, strings: Iterable[str]) -> Self:
        return cls(pack(list(strings)))

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each string begins, and where one more would."""
        ends = (self.data == END).nonzero()[0]
        offsets = np.zeros(len(ends) + 1, np.int64)
        np.add(ends, 1, out=offsets[1:])
        return offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> str:
        return self._bytes(range(len(self))[index]).decode(errors="replace")

    def _bytes(self, index: int) -> bytes:
        return self.data[self.offsets[index] : self.offsets[index + 1] - 1].tobytes()

    def encoded(self) -> list[bytes]:
        return self.data.tobytes().split(b"\xff")[:-1]

    def tolist(self) -> list[str]:
        return list(map(bytes.decode, self.encoded()))

    def lengths(self) -> np.ndarray:
        """In bytes."""
        return self.offsets[1:] - self.offsets[:-1] - 1

    def character_counts(self) -> np.ndarray:
        return np.add.reduceat(is_lead_byte(self.data), self.offsets, dtype=np.int64)[:-1] - 1

    def spans(self) -> Spans:
        return Spans(self.data, self.offsets[:-1], self.offsets[1:] - 1)

    def take(self, indices: np.ndarray) -> Self:
        data, offsets = self.join(indices, END, indent=0)
        taken = type(self)(data)
        taken.offsets = offsets
        return taken

    def join(self, indices: np.ndarray, separator: int, indent: int) -> tuple[np.ndarray, ...]:
        """Padded bytes and offsets of these strings, each followed by the separator.

        `indent` more separators come first.
        """
        begins, ends = self.offsets[:-1].take(indices), self.offsets[1:].take(indices)
        data = np.empty(indent + int((ends - begins).sum()) + PADDING, np.uint8)
        offsets = np.empty(len(begins) + 1, np.int64)
        data[:indent], offsets[0] = separator, indent
        _join(self.data, begins, ends, separator, data, offsets)
        return data, offsets

    def order(self) -> np.ndarray:
        """The indices that sort distinct strings by code point, as `sorted` does.

        This is a radix sort. Each round sorts integers made of a tied string's group and its
        next few bytes. Adding one to every byte makes END the least. Distinct strings differ at or
        before an END, so the bytes read beyond it never decide.
        """
        chunks = np.ndarray(len(self.data) - 7, ">u8", self.data + 1, strides=(1,))
        order, tied = np.arange(len(self)), np.arange(len(self))
        groups, depth = np.zeros(len(self), np.uint64), 0
        while len(tied) > _MIN_RADIX_STRINGS and depth < _MAX_RADIX_DEPTH:
            width = (64 - int(groups[-1]).bit_length()) // 8
            indices = order[tied]
            keys = chunks[self.offsets[indices] + depth] >> (64 - 8 * width)
            keys |= groups << (8 * width)
            by_key = keys.argsort()
            order[tied], keys = indices[by_key], keys[by_key]
            is_new = np.r_[True, keys[1:] != keys[:-1], True]
            still_tied = (~(is_new[:-1] & is_new[1:])).nonzero()[0]
            tied, groups = tied[still_tied], is_new[still_tied].cumsum(dtype=np.uint64)
            depth += width
        order[tied] = sorted(order[tied].tolist(), key=self._bytes)
        return order


def _chunk_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), ir.IntType(64).as_pointer())


@intrinsic
def load_chunk(_: Any, data: Any, at: Any) -> Any:
    """The eight bytes from `data[at]` on, as one integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_chunk_pointer(context, builder, signature, arguments), align=1)

    return types.uint64(data, types.int64), generate


@intrinsic
def _store_chunk(_: Any, data: Any, at: Any, chunk: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _chunk_pointer(context, builder, signature, arguments), align=1)

    return types.void(data, types.int64, types.uint64), generate


@inline
def append(
    source: np.ndarray, begin: int, length: int, target: np.ndarray, at: int, separator: int
) -> int:
    """Copy a string and a separator to `target[at]`, and return their end.

    Up to seven more bytes are overwritten.
    """
    done = 0
    while done < length:
        _store_chunk(target, at + done, load_chunk(source, begin + done))
        done += 8
    _store_chunk(target, at + length, np.uint64(separator))
    return at + length + 1


@kernel
def _join(
    source: np.ndarray,
    begins: np.ndarray,
    ends: np.ndarray,
    separator: int,
    target: np.ndarray,
    offsets: np.ndarray,
) -> None:
    at = offsets[0]
    for i in range(len(begins)):
        at = append(source, begins[i], ends[i] - begins[i] - 1, target, at, separator)
        offsets[i + 1] = at
    _store_chunk(target, at, np.uint64(0))

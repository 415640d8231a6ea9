"""Distinct strings, each with an index."""

from collections.abc import Callable, Iterable, Sequence
from threading import get_ident
from typing import Self

import numpy as np

from nearbayes.features.text.interning import Interner
from nearbayes.features.text.ragged import Ragged
from nearbayes.features.text.strings import PADDING, Spans, Strings
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import map_threads
from nearbayes.storage.stored import Stored, require


class Vocabulary(Strings, Stored, tag="vocabulary"):
    """Terms, numbered by column. Only their bytes are saved. The first look-up hashes them.

    >>> Vocabulary.of(["free", "win"]).find(Vocabulary.of(["win", "lose"])).tolist()
    [1, -1]
    """

    _saved = ("data",)

    @classmethod
    def distinct(cls, *lists: Strings) -> tuple[Self, list[np.ndarray]]:
        """Each string once, in order of appearance, and the indices of each list's strings."""
        interner = Interner(sum(map(len, lists)), sum(len(strings.data) for strings in lists))
        indices = [interner.add(strings.spans()) for strings in lists]
        return cls(interner.data()), indices

    @cached_property
    def interner(self) -> Interner:
        interner = Interner(len(self), len(self.data))
        interner.add(self.spans())
        return interner

    def find(self, strings: Strings) -> np.ndarray:
        """The index of each string here, or -1."""
        return self.interner.find(strings.spans())

    def extended(self, strings: Strings) -> tuple[Self, np.ndarray]:
        """This vocabulary with the new strings after its own, and the indices of all `strings`."""
        grown, (_, indices) = self.distinct(self, strings)
        return grown, indices

    def sorted(self) -> tuple[Self, np.ndarray]:
        """The terms in code point order, and the new index of each."""
        order = self.order()
        indices = np.empty(len(order), np.int32)
        indices[order] = np.arange(len(order), dtype=np.int32)
        return self.take(order), indices

    def __getstate__(self) -> bytes:
        return self.data.tobytes()

    def __setstate__(self, state: bytes) -> None:
        self.data = np.frombuffer(bytearray(state), np.uint8)

    def _loaded(self) -> None:
        data = self.data
        require(data.dtype == np.uint8 and data.ndim == 1, "a vocabulary's bytes")
        require(data[-PADDING:].tobytes() == bytes(PADDING), "a vocabulary's end")
        try:
            data.tobytes().replace(b"\xff", b"\n").decode()
        except UnicodeDecodeError:
            require(False, "a vocabulary's text")
        self.data = np.require(data, requirements=["C", "W"])


def intern_blocks(
    spans_of: Callable[..., tuple[np.ndarray, Iterable[Spans]]], blocks: Sequence
) -> tuple[Vocabulary, list[Ragged]]:
    """The distinct strings of all blocks, and each block's rows as indices among them.

    `spans_of(block)` gives the starts of its rows, and their strings in at least one piece. Each
    thread fills its own table, so the vocabulary's order varies from run to run: sort it before it
    is seen.
    """
    interners: dict[int, Interner] = {}

    def add(spans: Spans) -> np.ndarray:
        if (thread := get_ident()) not in interners:
            interners[thread] = Interner(min(len(spans.ends), 16_000), len(spans.data))
        return interners[thread].add(spans)

    def number(block: object) -> tuple[Interner, Ragged]:
        starts, pieces = spans_of(block)
        rows = Ragged.filled(starts, map(add, pieces))
        return interners[get_ident()], rows

    def renumber(block: tuple[Interner, Ragged]) -> None:
        interner, (_, items) = block
        items[:] = indices[interner].take(items)

    numbered = map_threads(number, blocks)
    first, *others = interners.values()
    if others:
        indices = {other: first.add(Strings(other.data()).spans()) for other in others}
        map_threads(renumber, [block for block in numbered if block[0] is not first])
    return Vocabulary(first.data()), [rows for _, rows in numbered]

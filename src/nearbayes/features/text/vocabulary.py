"""Distinct strings, each known by its place."""

from collections.abc import Callable, Sequence
from functools import cached_property
from threading import get_ident
from typing import Self

import numpy as np

from nearbayes.features.text.interning import Interner
from nearbayes.features.text.rows import Rows
from nearbayes.features.text.strings import PADDING, Spans, Strings
from nearbayes.runtime.threads import map_threads
from nearbayes.storage.stored import Stored, require


class Vocabulary(Strings, Stored, tag="vocabulary"):
    """Terms, numbered by column. Only their bytes are saved; the first look-up indexes them.

    >>> Vocabulary.of(["free", "win"]).find(Vocabulary.of(["win", "lose"])).tolist()
    [1, -1]
    """

    _saved = ("data",)

    @classmethod
    def distinct(cls, *lists: Strings) -> tuple[Self, list[np.ndarray]]:
        """Each string once, in order of appearance, and the places of each list's strings."""
        interner = Interner(sum(map(len, lists)), sum(len(strings.data) for strings in lists))
        places = [interner.add(strings.spans()) for strings in lists]
        return cls(interner.data()), places

    @cached_property
    def index(self) -> Interner:
        index = Interner(len(self), len(self.data))
        index.add(self.spans())
        return index

    def find(self, strings: Strings) -> np.ndarray:
        """The place of each string here, or -1."""
        return self.index.find(strings.spans())

    def extended(self, strings: Strings) -> tuple[Self, np.ndarray]:
        """This vocabulary with the new strings after its own, and the places of all `strings`."""
        grown, (_, places) = self.distinct(self, strings)
        return grown, places

    def sorted(self) -> tuple[Self, np.ndarray]:
        """The terms in code point order, and the new place of each."""
        order = self.order()
        places = np.empty(len(order), np.int32)
        places[order] = np.arange(len(order), dtype=np.int32)
        return self.take(order), places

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
    spans_of: Callable[..., tuple[np.ndarray, Spans]], blocks: Sequence
) -> tuple[Vocabulary, list[Rows]]:
    """The distinct strings of all blocks, and each block's rows as places among them.

    `spans_of(block)` gives the starts of its rows and their strings. Each thread fills its own
    table, so the vocabulary's order varies from run to run: sort it before it is seen.
    """
    interners: dict[int, Interner] = {}

    def number(block: object) -> tuple[Interner, Rows]:
        starts, spans = spans_of(block)
        if (thread := get_ident()) not in interners:
            interners[thread] = Interner(min(len(spans.ends), 4000), len(spans.data))
        return interners[thread], Rows(starts, interners[thread].add(spans))

    def renumber(block: tuple[Interner, Rows]) -> None:
        interner, (_, items) = block
        items[:] = places[interner].take(items)

    numbered = map_threads(number, blocks)
    first, *others = interners.values()
    if others:
        places = {other: first.add(Strings(other.data()).spans()) for other in others}
        map_threads(renumber, [block for block in numbered if block[0] is not first])
    return Vocabulary(first.data()), [rows for _, rows in numbered]

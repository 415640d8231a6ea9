"""A pretrained sentence encoder, run by ONNX Runtime."""

import os
from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.encoder.files import RELOCATE, EncoderFiles, parse_location
from nearbayes.features.encoder.network import EncoderNetwork
from nearbayes.features.encoder.settings import EncoderSettings
from nearbayes.progress import announce
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Uncached, require

_CHUNK = 20_000  # texts tokenised and sorted by length at a time
_PROBE = "A saved model checks, with this sentence, that it has the same encoder."
_MIN_PROBE_COSINE = 0.999


class SentenceEncoder(Uncached, tag="sentence_encoder"):
    """Turns texts into the unit vectors that sentence-transformers gives for a model.

    A model file holds the encoder's location and settings, and not its weights. These are opened
    when they are first needed, and must give the vector that they gave for one test sentence.

    Parameters
    ----------
    name : str or path-like
        A folder, or a Hugging Face model as ``owner/model`` or ``owner/model@revision``. It must
        have `tokenizer.json`, and `onnx/model.onnx` or `model.onnx`.

    Attributes
    ----------
    name : str
        The folder's absolute path, or the name on the hub.
    revision : str or None
        The commit on the hub.
    width : int
        The length of a vector.

    Examples
    --------
    >>> encoder = SentenceEncoder("Xenova/all-MiniLM-L6-v2")  # doctest: +SKIP
    >>> encoder.encode(["My card has not arrived"]).shape  # doctest: +SKIP
    (1, 384)
    """

    _saved = ("name", "revision", "settings", "_probe")

    def __init__(self, name: str | os.PathLike[str]) -> None:
        files = EncoderFiles(*parse_location(str(name)))
        files.required("tokenizer.json")  # first, since it fixes the revision
        self.name, self.revision = files.name, files.revision
        try:
            self.settings = EncoderSettings.read(files)
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(
                f"The settings of the encoder {name} are malformed: {error}"
            ) from error
        self._network = EncoderNetwork(files, self.settings)
        self._probe = self._network.encode([_PROBE])[0]

    @property
    def width(self) -> int:
        return len(self._probe)

    @property
    def location(self) -> str:
        """The `name` argument that opens this very encoder, from any working directory."""
        return f"{self.name}@{self.revision}" if self.revision else self.name

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Compute the vector of each text.

        Parameters
        ----------
        texts : sequence of str
            The texts.

        Returns
        -------
        ndarray of shape (n_texts, width)
            Float32 rows of length 1. A blank text is no evidence, and gets zeros.
        """
        if isinstance(texts, str):
            raise InputError("Expected a list of texts, but got one string. Put it in a list.")
        rows_of: dict[str, list[int]] = {}
        for row, text in enumerate(texts):
            if text.strip():
                rows_of.setdefault(text, []).append(row)
        vectors, distinct = np.zeros((len(texts), self.width), np.float32), list(rows_of)
        for first in range(0, len(distinct), _CHUNK):
            announce(f"Embedding texts: {first:,} of {len(distinct):,}")
            chunk = distinct[first : first + _CHUNK]
            for text, vector in zip(chunk, self._network.encode(chunk), strict=True):
                vectors[rows_of[text]] = vector
        return vectors

    def moved_to(self, name: str | os.PathLike[str]) -> Self:
        """Make a copy that finds the same weights elsewhere. They are checked on first use.

        Parameters
        ----------
        name : str or path-like
            The new folder or hub name.

        Returns
        -------
        SentenceEncoder
            The copy.
        """
        moved = copy(self)  # which leaves the open network behind
        moved.name, moved.revision = parse_location(str(name))
        if moved.name == self.name:
            moved.revision = moved.revision or self.revision
        return moved

    def check(self) -> Self:
        """Open the weights now, and raise InputError unless they are those of training.

        Returns
        -------
        self
            The encoder.
        """
        self._network  # noqa: B018 - opening is the check
        return self

    @cached_property
    def _network(self) -> EncoderNetwork:
        files = EncoderFiles(self.name, self.revision)
        network = EncoderNetwork(files, self.settings)
        probe = network.encode([_PROBE])[0]
        if probe.shape != self._probe.shape or not probe @ self._probe >= _MIN_PROBE_COSINE:
            raise InputError(
                f"The encoder at {self.location} is not the one that the model was trained with. "
                f"If that one has moved, {RELOCATE}. Otherwise train again."
            )
        self.revision = files.revision  # a branch becomes its commit
        return network

    def _loaded(self) -> None:
        require(isinstance(self.name, str) and self._probe.ndim == 1, "an encoder")
        require(isinstance(self.revision, str | None), "an encoder's revision")
        require(isinstance(self.settings, EncoderSettings), "an encoder's settings")

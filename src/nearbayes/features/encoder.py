"""A pretrained sentence encoder, run by ONNX Runtime."""

import json
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nearbayes.errors import InputError, import_extra
from nearbayes.progress import announce
from nearbayes.runtime.threads import thread_count
from nearbayes.storage.stored import Uncached, require

_POOLINGS = {"cls_token": "first", "mean_tokens": "mean", "max_tokens": "max", "lasttoken": "last"}
_LONGEST = 512  # tokens, where a model states no usable limit
_BATCH = 2048  # tokens; attention over more than this leaves the cache
_CHUNK = 20_000  # texts tokenised and sorted by length at a time
_PROBE = "A saved model checks, with this sentence, that it has the same encoder."


class SentenceEncoder(Uncached, tag="sentence_encoder"):
    """Turns texts into unit vectors, with a model named by its folder or its Hugging Face name.

    The model needs `tokenizer.json`, and `onnx/model.onnx` or `model.onnx`. A model file holds the
    name and not the weights.
    """

    _saved = ("name", "pooling", "longest", "_probe")

    def __init__(self, name: str | os.PathLike[str]) -> None:
        self.name = str(Path(name).resolve()) if Path(name).is_dir() else str(name)
        self._required("tokenizer.json")
        self.pooling = self._stated_pooling()
        stated = self._settings("sentence_bert_config.json").get("max_seq_length")
        fallback = self._settings("tokenizer_config.json").get("model_max_length", _LONGEST)
        self.longest = int(stated or min(fallback, _LONGEST))
        self._runtime = self._open()
        self._probe = self._encode(self._runtime, [_PROBE])[0]

    @property
    def width(self) -> int:
        return len(self._probe)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """One float32 row of length 1 per text. A blank text is no evidence, and gets zeros."""
        if isinstance(texts, str):
            raise InputError("Expected a list of texts, but got one string. Put it in a list.")
        places: dict[str, list[int]] = {}
        for place, text in enumerate(texts):
            if text.strip():
                places.setdefault(text, []).append(place)
        vectors, distinct = np.zeros((len(texts), self.width), np.float32), list(places)
        for first in range(0, len(distinct), _CHUNK):
            announce(f"Embedding texts: {first:,} of {len(distinct):,}")
            chunk = distinct[first : first + _CHUNK]
            for text, vector in zip(chunk, self._encode(self._runtime, chunk), strict=True):
                vectors[places[text]] = vector
        return vectors

    def _encode(self, runtime: tuple[Any, Any], texts: list[str]) -> np.ndarray:
        """Texts of one length share a batch: nothing is padded, so no work is wasted or masked."""
        tokenizer, session = runtime
        valid = [text.encode(errors="replace").decode() for text in texts]
        tokens = [encoding.ids for encoding in tokenizer.encode_batch(valid)]
        lengths = np.array(list(map(len, tokens)))
        order, parts = lengths.argsort(kind="stable"), []
        for alike in np.split(order, np.diff(lengths[order]).nonzero()[0] + 1):
            size = max(_BATCH // max(lengths[alike[0]], 1), 1)
            for first in range(0, len(alike), size):
                ids = np.array([tokens[place] for place in alike[first : first + size]], np.int64)
                parts.append(self._pooled(session, ids))
        vectors = np.concatenate(parts).astype(np.float32)[order.argsort()]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30)

    def _pooled(self, session: Any, ids: np.ndarray) -> np.ndarray:
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape, np.int64)[1],
        }
        wanted = [node.name for node in session.get_inputs()]
        if strange := set(wanted) - set(known):
            raise InputError(f"{self.name} is not a sentence encoder: it needs {min(strange)}.")
        inputs = {name: known[name] for name in wanted}
        if any(node.name == "sentence_embedding" for node in session.get_outputs()):
            return session.run(["sentence_embedding"], inputs)[0]
        states = session.run(None, inputs)[0]
        if states.ndim != 3 or self.pooling is None:
            raise InputError(
                f"Cannot pool the output of {self.name}. Export it to ONNX with its pooling, as "
                "the output sentence_embedding."
            )
        if self.pooling in ("first", "last"):
            return states[:, 0 if self.pooling == "first" else -1]
        return states.max(axis=1) if self.pooling == "max" else states.mean(axis=1)

    def _stated_pooling(self) -> str | None:
        """None if the model's own layers go beyond one pooling that we know."""
        layers = {module["type"].split(".")[-1] for module in self._settings("modules.json")}
        settings = self._settings("1_Pooling/config.json")
        modes = [
            name.removeprefix("pooling_mode_").replace("_sqrt_len", "")  # the same direction
            for name, chosen in settings.items()
            if name.startswith("pooling_mode_") and chosen
        ] or [settings.get("pooling_mode", "mean")]
        if len(modes) > 1 or layers - {"Transformer", "Pooling", "Normalize"}:
            return None
        return next((ours for name, ours in _POOLINGS.items() if name.startswith(modes[0])), None)

    @cached_property
    def _runtime(self) -> tuple[Any, Any]:
        runtime = self._open()
        probe = self._encode(runtime, [_PROBE])[0]
        if probe.shape != self._probe.shape or probe @ self._probe < 0.999:
            raise InputError(f"The encoder {self.name} has changed since training. Train again.")
        return runtime

    def _open(self) -> tuple[Any, Any]:
        runtime = import_extra("onnxruntime", "embed")
        tokenizers = import_extra("tokenizers", "embed")
        words = self._required("tokenizer.json")
        graph = self._required("onnx/model.onnx", "model.onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = thread_count(), 3
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(words))
            session = runtime.InferenceSession(str(graph), options, ["CPUExecutionProvider"])
        except Exception as error:  # neither library has a narrower base class
            raise InputError(f"Cannot open the encoder {self.name}: {error}") from error
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(self.longest)
        return tokenizer.compile(), session

    def _settings(self, file: str) -> Any:
        path = self._file(file)
        return json.loads(path.read_bytes()) if path else {}

    def _required(self, *files: str) -> Path:
        for file in files:
            if path := self._file(file):
                return path
        raise InputError(
            f"Cannot get {files[0]} of the encoder {self.name}. Check the name and the connection. "
            "It must be a folder or a Hugging Face model with an ONNX export, such as "
            "Xenova/all-MiniLM-L6-v2."
        )

    def _file(self, file: str) -> Path | None:
        if Path(self.name).is_dir():
            return path if (path := Path(self.name, file)).is_file() else None
        hub = import_extra("huggingface_hub", "embed")
        try:  # a file that is here already costs no request
            cached = hub.try_to_load_from_cache(self.name, file)
            return Path(cached if isinstance(cached, str) else hub.hf_hub_download(self.name, file))
        except (OSError, ValueError, hub.errors.EntryNotFoundError):
            return None

    def _loaded(self) -> None:
        require(isinstance(self.name, str) and self._probe.ndim == 1, "an encoder")
        require(self.pooling in (None, *_POOLINGS.values()), "an encoder's pooling")
        require(isinstance(self.longest, int) and self.longest > 0, "an encoder's length")

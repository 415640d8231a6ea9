"""An encoder's tokenizer and ONNX graph, opened and ready to run."""

import json
import mmap
import re
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from nearbayes.errors import InputError, import_extra
from nearbayes.features.encoder.files import EncoderFiles
from nearbayes.features.encoder.settings import POOLINGS, EncoderSettings
from nearbayes.runtime.threads import thread_count

_BATCH_TOKENS = 2048  # attention over more than this leaves the CPU's cache
# A tensor whose values are in another file has the protobuf entry {1: "location", 2: name}. This
# matches the first field, and the tag and the one-byte length of the second.
_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f])")


class EncoderNetwork:
    def __init__(self, files: EncoderFiles, settings: EncoderSettings) -> None:
        self._name, self._settings = files.name, settings
        tokenizers = import_extra("tokenizers", "embed")
        onnxruntime = import_extra("onnxruntime", "embed")
        description = files.settings(files.required("tokenizer.json"))
        graph = files.required("onnx/model.onnx", "model.onnx")
        try:
            self._tokenizer = _tokenizer(tokenizers, description, settings)
            self._session = _session(onnxruntime, files, graph)
        except InputError:
            raise
        except Exception as error:  # neither library has a narrower base class
            raise InputError(f"Cannot open the encoder {files.name}: {error}") from error
        self._first_pooled = 0
        if settings.prompt and not settings.pools_prompt:
            special = {token["id"] for token in description["added_tokens"] if token["special"]}
            ids = self._tokenizer.encode(settings.prompt).ids
            self._first_pooled = len(ids) - (ids[-1] in special)

    def encode(self, texts: list[str]) -> np.ndarray:
        """Unit vectors. Texts of one length share a batch, so that nothing needs padding."""
        prompted = [(self._settings.prompt + t).encode(errors="replace").decode() for t in texts]
        tokens = [encoding.ids for encoding in self._tokenizer.encode_batch(prompted)]
        lengths = np.array(list(map(len, tokens)))
        order, parts = lengths.argsort(kind="stable"), []
        for alike in np.split(order, np.diff(lengths[order]).nonzero()[0] + 1):
            size = max(_BATCH_TOKENS // max(lengths[alike[0]], 1), 1)
            for first in range(0, len(alike), size):
                ids = np.array([tokens[row] for row in alike[first : first + size]], np.int64)
                parts.append(self._pooled(ids)[:, : self._settings.max_features])
        vectors = np.concatenate(parts).astype(np.float32)[order.argsort()]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30)

    def _pooled(self, ids: np.ndarray) -> np.ndarray:
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape, np.int64)[1],
        }
        session, pooling = self._session, self._settings.pooling
        wanted = [node.name for node in session.get_inputs()]
        if unknown := set(wanted) - set(known):
            raise InputError(f"{self._name} is not a sentence encoder: it needs {min(unknown)}.")
        inputs = {name: known[name] for name in wanted}
        graph_pools = any(node.name == "sentence_embedding" for node in session.get_outputs())
        if graph_pools and not (self._first_pooled and pooling):  # a graph cannot skip the prompt
            return session.run(["sentence_embedding"], inputs)[0]
        states = session.run(None, inputs)[0]
        if states.ndim != 3 or pooling is None:
            raise InputError(
                f"Cannot pool the output of {self._name}. Export it to ONNX with its pooling, as "
                "the output sentence_embedding."
            )
        return POOLINGS[pooling](states, min(self._first_pooled, ids.shape[1] - 1))


def _tokenizer(tokenizers: Any, description: dict[str, Any], settings: EncoderSettings) -> Any:
    """Settings go into the JSON, which versions 0.2x and 1.x share. Their methods differ."""
    truncation = {"max_length": settings.max_tokens, "strategy": "LongestFirst", "stride": 0}
    changes: dict[str, Any] = {"padding": None, "truncation": truncation | {"direction": "Right"}}
    if settings.lowercase:
        steps = filter(None, [{"type": "Lowercase"}, description.get("normalizer")])
        changes["normalizer"] = {"type": "Sequence", "normalizers": list(steps)}
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description | changes))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _session(onnxruntime: Any, files: EncoderFiles, graph: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = thread_count(), 3
    # ONNX Runtime would not follow the links by which the hub's cache holds these files.
    if names := _weight_files(files.path(graph)):
        paths = [files.path(str(PurePosixPath(graph).parent / name)) for name in names]
        weights = [np.memmap(path, mode="c") for path in paths]
        sizes = list(map(len, weights))
        options.add_external_initializers_from_files_in_memory(names, weights, sizes)
    return onnxruntime.InferenceSession(str(files.path(graph)), options, ["CPUExecutionProvider"])


def _weight_files(graph: Path) -> list[str]:
    """The files beside a graph that hold its weights. A model of over 2 GB must have some."""
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        spans = [(entry.end(), entry[1][0]) for entry in _LOCATION.finditer(data)]
        return sorted({data[start : start + length].decode() for start, length in spans})

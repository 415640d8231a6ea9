"""How sentence-transformers would run a model, read from the model's configuration files."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearbayes.features.encoder.files import EncoderFiles
from nearbayes.storage.stored import Stored, require

# From the states of (texts, tokens, features) to one vector for each text. Vectors are normalised
# afterwards, so modes that differ by a factor are the same. `first` is the first pooled token.
POOLINGS = {
    "cls": lambda states, first: states[:, first],
    "lasttoken": lambda states, first: states[:, -1],
    "max": lambda states, first: states[:, first:].max(axis=1),
    "mean": lambda states, first: states[:, first:].mean(axis=1),
    "weightedmean": lambda states, first: (
        (np.arange(first, states.shape[1]) + 1) @ states[:, first:]
    ),
}
_FLAG = "pooling_mode_"
_DEFAULT_MAX_TOKENS = 512
_NO_LIMIT = 10**9  # transformers writes 1e30 for a tokenizer that states no limit


@dataclass(frozen=True)
class EncoderSettings(Stored, tag="encoder_settings"):
    pooling: str | None  # a key of POOLINGS, or None if only the ONNX graph can do it
    max_tokens: int
    prompt: str = ""  # put before each text
    pools_prompt: bool = True  # whether the prompt's tokens are pooled with the text's
    lowercase: bool = False
    max_features: int | None = None  # a Matryoshka model's vectors are cut to this length

    @classmethod
    def read(cls, files: EncoderFiles) -> Self:
        modules = {m["type"].split(".")[-1]: m.get("path") for m in files.settings("modules.json")}
        pooling = files.settings(f"{modules.get('Pooling') or '1_Pooling'}/config.json")
        transformer = files.settings("sentence_bert_config.json")
        model = files.settings("config_sentence_transformers.json")
        is_plain = modules.keys() <= {"Transformer", "Pooling", "Normalize"}
        return cls(
            _pooling_mode(pooling) if is_plain else None,
            int(transformer.get("max_seq_length") or _tokenizer_limit(files)),
            (model.get("prompts") or {}).get(model.get("default_prompt_name")) or "",
            bool(pooling.get("include_prompt", True)),
            bool(transformer.get("do_lower_case")),
            model.get("truncate_dim"),
        )

    def _loaded(self) -> None:
        require(self.pooling in (None, *POOLINGS), "an encoder's pooling")
        require(isinstance(self.max_tokens, int) and self.max_tokens > 0, "an encoder's length")
        require(isinstance(self.prompt, str), "an encoder's prompt")
        require(isinstance(self.max_features, int | None), "an encoder's width")


def _pooling_mode(settings: dict[str, Any]) -> str | None:
    """Newer files name one or more modes. Older ones have flags, such as pooling_mode_cls_token."""
    flags = [
        key.removeprefix(_FLAG) for key, on in settings.items() if key.startswith(_FLAG) and on
    ]
    modes = np.atleast_1d(settings.get("pooling_mode") or flags or "mean")
    mode = str(modes[0]).partition("_")[0]
    return mode if len(modes) == 1 and mode in POOLINGS else None


def _tokenizer_limit(files: EncoderFiles) -> int:
    stated = files.settings("tokenizer_config.json").get("model_max_length") or _NO_LIMIT
    limit = stated if stated < _NO_LIMIT else _DEFAULT_MAX_TOKENS
    positions = files.settings("config.json").get("max_position_embeddings") or -1
    return min(limit, positions) if positions > 0 else limit

"""The sentence encoder, with a real model. Skipped where that cannot be downloaded."""

import json
import pickle

import numpy as np
import pytest

from nearbayes import InputError, load
from nearbayes.features.encoder import SentenceEncoder
from nearbayes.features.encoder.files import EncoderFiles

TEXTS = [
    "My card has not arrived",
    "The weather is lovely today, is it not?",
    "Still waiting for the card",
]


MODEL, POOLING = "config_sentence_transformers.json", "1_Pooling/config.json"
TRANSFORMER = "sentence_bert_config.json"
PROMPT = {MODEL: {"prompts": {"query": "query: "}, "default_prompt_name": "query"}}


@pytest.fixture
def folder(encoder, tmp_path):
    files = EncoderFiles(encoder.name, encoder.revision)
    (tmp_path / "tokenizer.json").write_bytes(files.path("tokenizer.json").read_bytes())
    (tmp_path / "model.onnx").symlink_to(files.path("onnx/model.onnx"))
    (tmp_path / "1_Pooling").mkdir()
    return tmp_path


def after_prompt(mode):
    return PROMPT | {POOLING: {"include_prompt": False, "pooling_mode": mode}}


def test_like_meanings_lie_close(encoder):
    vectors = encoder.encode(TEXTS)
    assert (vectors.dtype, vectors.shape) == (np.float32, (3, 384))
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)
    assert vectors[0] @ vectors[2] > vectors[0] @ vectors[1] + 0.4


def test_a_vector_does_not_depend_on_its_batch(encoder):
    texts = [*TEXTS, "word " * 2000, " ", TEXTS[0], "\ud800", "My cat has not eaten"]
    alone = np.concatenate([encoder.encode([text]) for text in texts])
    np.testing.assert_allclose(encoder.encode(texts), alone, atol=1e-5)
    assert not alone[4].any()
    assert encoder.encode([]).shape == (0, 384)


@pytest.mark.parametrize(
    ("settings", "cased", "expected"),
    [
        ({}, False, [-0.04067, 0.01603, -0.00558]),
        (PROMPT, False, [-0.01009, 0.02883, -0.00598]),
        (after_prompt("mean"), False, [-0.0212, 0.01965, 0.00455]),
        (after_prompt("cls"), False, [0.0243, -0.01478, -0.00214]),
        (after_prompt("weightedmean"), False, [-0.02979, 0.01886, 0.00557]),
        ({POOLING: {"pooling_mode": "max"}}, False, [0.0075, 0.04284, 0.0227]),
        ({POOLING: {"pooling_mode": ["lasttoken"]}}, False, [-0.07127, 0.03916, -0.04667]),
        ({POOLING: {"pooling_mode_cls_token": True}}, False, [-0.01898, 0.03047, -0.0241]),
        ({TRANSFORMER: {"max_seq_length": 5}}, False, [-0.03514, -0.0093, -0.0172]),
        ({MODEL: {"truncate_dim": 64}}, False, [-0.11228, 0.04425, -0.01541]),
        ({}, True, [0.02166, -0.03604, 0.07107]),
        ({TRANSFORMER: {"do_lower_case": True}}, True, [-0.04067, 0.01603, -0.00558]),
    ],
)
def test_vectors_are_those_of_sentence_transformers(folder, settings, cased, expected):
    """Each vector's first numbers, from sentence-transformers 6.3 and all-MiniLM-L6-v2."""
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokenizer["normalizer"]["lowercase"] = not cased
    for file, content in (settings | {"tokenizer.json": tokenizer}).items():
        (folder / file).write_text(json.dumps(content))
    vector = SentenceEncoder(folder).encode(["My Card has not ARRIVED yet"])[0]
    np.testing.assert_allclose(vector[:3], expected, atol=3e-5)


def test_a_saved_encoder_is_the_same_or_says_that_it_has_changed(encoder, folder):
    SentenceEncoder(folder).save(folder / "encoder.nbm")
    for copy in load(folder / "encoder.nbm"), pickle.loads(pickle.dumps(encoder)):
        np.testing.assert_allclose(copy.encode(TEXTS), encoder.encode(TEXTS), atol=1e-6)

    words = json.loads((folder / "tokenizer.json").read_bytes())
    numbers = words["model"]["vocab"]
    numbers["model"], numbers["banana"] = numbers["banana"], numbers["model"]
    (folder / "tokenizer.json").write_text(json.dumps(words))
    with pytest.raises(InputError, match="is not the one"):
        load(folder / "encoder.nbm").encode(TEXTS)


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(InputError, match=r"tokenizer\.json"):
        SentenceEncoder(tmp_path)

"""The sentence encoder, with a real model. Skipped where that cannot be downloaded."""

import json
import pickle

import numpy as np
import pytest

from nearbayes import InputError, load
from nearbayes.features.encoder import SentenceEncoder

TEXTS = [
    "My card has not arrived",
    "The weather is lovely today, is it not?",
    "Still waiting for the card",
]


@pytest.fixture
def folder(encoder, tmp_path):
    for name, file in ("tokenizer.json", "tokenizer.json"), ("model.onnx", "onnx/model.onnx"):
        (tmp_path / name).write_bytes(encoder._required(file).read_bytes())
    (tmp_path / "1_Pooling").mkdir()
    return tmp_path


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


def test_a_folders_own_pooling_is_used(encoder, folder):
    (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    tokenizer, session = encoder._runtime
    ids = np.array([tokenizer.encode(TEXTS[0]).ids])
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    states = session.run(None, inputs)[0][0]
    for model, expected in (SentenceEncoder(folder), states[0]), (encoder, states.mean(axis=0)):
        unit = expected / np.linalg.norm(expected)
        np.testing.assert_allclose(model.encode(TEXTS[:1])[0], unit, atol=1e-5)

    (folder / "modules.json").write_text(json.dumps([{"type": "models.Dense"}]))
    with pytest.raises(InputError, match="Cannot pool"):
        SentenceEncoder(folder)


def test_a_saved_encoder_is_the_same_or_says_that_it_has_changed(encoder, folder):
    SentenceEncoder(folder).save(folder / "encoder.nbm")
    for copy in load(folder / "encoder.nbm"), pickle.loads(pickle.dumps(encoder)):
        np.testing.assert_allclose(copy.encode(TEXTS), encoder.encode(TEXTS), atol=1e-6)

    words = json.loads((folder / "tokenizer.json").read_bytes())
    numbers = words["model"]["vocab"]
    numbers["model"], numbers["banana"] = numbers["banana"], numbers["model"]
    (folder / "tokenizer.json").write_text(json.dumps(words))
    with pytest.raises(InputError, match="has changed"):
        load(folder / "encoder.nbm").encode(TEXTS)


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(InputError, match=r"tokenizer\.json"):
        SentenceEncoder(tmp_path)

"""Where an encoder's files come from: a mock hub on loopback, or a folder that may move."""

import shutil
import subprocess
import sys
import time
from threading import Thread

import numpy as np
import pytest
from features.mock_hub import NAME, MockHub, tiny_model, word_vectors, write_folder

from nearbayes import AutoClassifier, InputError, load
from nearbayes.features.encoder import SentenceEncoder

constants = pytest.importorskip("huggingface_hub.constants")

POOLING = "1_Pooling/config.json"
CLS = {POOLING: {"pooling_mode_cls_token": True}}
TEXTS, LABELS = ["red", "red green", "blue", "blue green", "red red", "blue blue"], list("aabbab")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with MockHub() as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(time, "sleep", lambda seconds: None)  # between the client's retries
        yield server
        server.shutdown()


def assert_encodes(encoder, text, expected):
    np.testing.assert_allclose(
        encoder.encode([text])[0], expected / np.linalg.norm(expected), atol=1e-6
    )


def trained(embed, path):
    model = AutoClassifier("knn", calibration="none", k=1, kinds="text", embed=embed)
    model.fit(TEXTS, LABELS).save(path)
    return model.predict_proba(TEXTS)


@pytest.mark.parametrize("listing_fails", [False, True])
@pytest.mark.parametrize("status", [403, 429, 503])
@pytest.mark.parametrize("file", [POOLING, "tokenizer.json", "onnx/model.onnx"])
def test_a_failed_download_is_not_taken_for_an_absent_file(hub, file, status, listing_fails):
    hub.publish(tiny_model(settings=CLS))
    hub.failures = dict.fromkeys([file, *["list"] * listing_fails], status)
    with pytest.raises(InputError, match=f"Cannot get {file}.*{status}"):
        SentenceEncoder(NAME)
    hub.failures = {}
    assert_encodes(SentenceEncoder(NAME), "red green", word_vectors(0)[1])


@pytest.mark.parametrize("failures", [{}, {POOLING: 403}], ids=["404", "mirror"])
def test_a_model_without_settings_is_averaged(hub, failures):
    hub.publish(tiny_model())
    hub.failures = failures
    assert_encodes(SentenceEncoder(NAME), "red green", word_vectors(0)[1:3].mean(axis=0))


def test_a_cached_model_needs_no_request(hub):
    hub.publish(tiny_model())
    SentenceEncoder(NAME)
    hub.requests.clear()
    SentenceEncoder(NAME)
    assert hub.requests == []


@pytest.mark.parametrize("weights_file", ["model.onnx_data", "parts/Constant_7"])
def test_weights_in_a_file_of_their_own_are_fetched(hub, weights_file, tmp_path):
    hub.publish(files := tiny_model(weights_file=weights_file))
    for name in NAME, write_folder(tmp_path / "folder", files):
        assert_encodes(SentenceEncoder(name), "blue", word_vectors(0)[3])


def test_weights_outside_the_folder_are_refused(tmp_path):
    write_folder(tmp_path / "folder", tiny_model(weights_file="../../weights"))
    with pytest.raises(InputError, match="outside"):
        SentenceEncoder(tmp_path / "folder")


def test_a_model_keeps_its_revision_when_main_moves(hub, tmp_path):
    first = hub.publish(tiny_model(0))
    before = trained(NAME, tmp_path / "m.nbm")
    hub.publish(tiny_model(1))
    shutil.rmtree(tmp_path / "cache")
    model = load(tmp_path / "m.nbm")
    np.testing.assert_allclose(model.predict_proba(TEXTS), before)
    hub.requests.clear()
    model.update(["green"], ["a"])
    assert hub.requests == [path for path in hub.requests if "/main/" not in path]
    assert_encodes(SentenceEncoder(NAME), "red", word_vectors(1)[1])
    assert_encodes(SentenceEncoder(f"{NAME}@{first}"), "red", word_vectors(0)[1])


def test_a_lost_revision_can_be_replaced_by_one_with_the_same_weights(hub, tmp_path):
    first = hub.publish(tiny_model())
    before = trained(NAME, tmp_path / "m.nbm")
    hub.publish(tiny_model() | {"README.md": b"New"})
    del hub.commits[first]
    shutil.rmtree(tmp_path / "cache")
    model = load(tmp_path / "m.nbm")
    with pytest.raises(InputError, match=f"no revision {first}"):
        model.predict(TEXTS)
    np.testing.assert_allclose(model.set_params(embed=f"{NAME}@main").predict_proba(TEXTS), before)


def test_a_wrong_name_and_a_model_without_an_export_are_told_apart(hub):
    hub.publish({"tokenizer.json": tiny_model()["tokenizer.json"]})
    with pytest.raises(InputError, match="neither a folder nor a model"):
        SentenceEncoder("makers/absent")
    with pytest.raises(InputError, match=r"has no onnx/model\.onnx"):
        SentenceEncoder(NAME)


def test_a_moved_folder_can_be_given_its_new_path(tmp_path):
    before = trained(write_folder(tmp_path / "old", tiny_model(0)), tmp_path / "m.nbm")
    (tmp_path / "old").rename(tmp_path / "new")
    model = load(tmp_path / "m.nbm")
    with pytest.raises(InputError, match=r"no encoder's folder.*set_params\(embed"):
        model.predict(TEXTS)
    model.set_params(embed=write_folder(tmp_path / "other", tiny_model(1)))
    with pytest.raises(InputError, match="not the one that the model was trained with"):
        model.predict(TEXTS)
    model.set_params(embed=tmp_path / "new").save(tmp_path / "m.nbm")
    np.testing.assert_allclose(load(tmp_path / "m.nbm").predict_proba(TEXTS), before)


def test_a_command_is_told_where_the_folder_has_moved(tmp_path):
    trained(write_folder(tmp_path / "old", tiny_model()), path := str(tmp_path / "m.nbm"))
    (tmp_path / "old").rename(tmp_path / "new")
    command = [sys.executable, "-m", "nearbayes", "predict", path, "--text", TEXTS[0]]
    assert "--embed" in subprocess.run(command, capture_output=True, text=True, check=False).stderr
    found = subprocess.check_output([*command, "--embed", str(tmp_path / "new")], text=True)
    assert found.startswith("prediction,confidence")


def test_a_relative_folder_is_found_from_another_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(write_folder(tmp_path / "encoder", tiny_model()).parent)
    trained("./encoder", tmp_path / "m.nbm")
    monkeypatch.chdir(tmp_path / "encoder")
    model = load(tmp_path / "m.nbm")
    model.update(["green"], ["c"])
    assert model.predict(["green"]) == ["c"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"modules.json": b'[{"type": "models.Dense"}]'}, "Cannot pool"),
        ({POOLING: b'{"pooling_mode": ["cls", "mean"]}'}, "Cannot pool"),
        ({POOLING: b"{"}, f"Cannot read {POOLING}"),
        ({POOLING: b"[1]"}, "malformed"),
        ({"onnx/model.onnx": b""}, "Cannot open"),
    ],
)
def test_a_folder_that_cannot_be_run_is_refused(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        SentenceEncoder(write_folder(tmp_path, tiny_model() | changes))

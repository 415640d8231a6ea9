"""A tiny encoder, and a Hugging Face hub on loopback that serves it."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
from onnx import TensorProto, helper, numpy_helper

NAME = "makers/tiny"
WORDS = ["[UNK]", "red", "green", "blue", "query"]


def word_vectors(seed):
    return np.random.default_rng(seed).normal(size=(len(WORDS), 8)).astype(np.float32)


def tiny_model(seed=0, weights_file=None, settings=None):
    """The files of an encoder that looks up each word in `word_vectors(seed)`."""
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: index for index, word in enumerate(WORDS)},
        },
    }
    settings = {"tokenizer.json": tokenizer, **(settings or {})}
    files = {name: json.dumps(content).encode() for name, content in settings.items()}
    table = numpy_helper.from_array(word_vectors(seed), "table")
    if weights_file:
        files[f"onnx/{weights_file}"], table.data_location = table.raw_data, TensorProto.EXTERNAL
        table.external_data.add(key="location", value=weights_file)
        table.ClearField("raw_data")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "tiny",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, ["texts", "tokens", 8])],
        [table],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])
    return files | {"onnx/model.onnx": model.SerializeToString()}


def write_folder(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commits, self.requests = {}, []
        self.failures = {}  # the status to answer with for a file, or for "list"

    def publish(self, files):
        """Make these files the main branch, and return the commit."""
        self.main = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[self.main] = files
        return self.main

    def answer(self, path):
        """The status, headers and body."""
        self.requests.append(path)
        if NAME not in path:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        action, revision, *parts = path.partition(NAME)[2].strip("/").split("/")
        commit, file = self.main if revision == "main" else revision, "/".join(parts) or "list"
        if file in self.failures:
            return self.failures[file], {}, b""
        if commit not in self.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        files = self.commits[commit]
        if action == "tree":
            listed = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in files]
            return 200, {}, json.dumps(listed).encode()
        if file not in files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha1(files[file]).hexdigest()}
        return 200, headers, files[file]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.answer(unquote(urlsplit(self.path).path))
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass

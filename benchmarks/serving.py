"""One-text requests a second from `nearbayes serve`, beside FastAPI around scikit-learn.

    python benchmarks/serving.py DATA_FOLDER [SET ...] [--seconds N]

The folder is that of accuracy.py, and `wrk` must be on the path. Each request holds the next test
text. Every server is one uvicorn process with one thread for scoring, and only one runs at a time.

The peer is a linear SVM on tf-idf words and letter groups, with all that makes it faster: no
validation, no threads, no middleware, and weights laid out so that no call copies them. The second
peer also scores waiting requests as one batch, which takes code that few such services have.
"""

import argparse
import asyncio
import json
import os
import pickle
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import numpy as np
import sklearn
from accuracy import load, text_peers
from fastapi import FastAPI, Request, Response
from scipy.special import softmax
from sklearn.svm import LinearSVC
from timing import describe_machine, show_seconds, table_row

from nearbayes import AutoClassifier
from nearbayes.server.listening import TOKEN_VARIABLE, listen, run

SETS = "sms-spam", "banking77"
CONNECTIONS = 1, 32
GOAL = 2
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("NUMBA", "OMP", "OPENBLAS")}
WRK_SCRIPT = """
local requests, sent = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(failed, summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e6)
end
"""


def fit_peer(X, y):
    terms = text_peers(X)["SVM"][0]
    svm = LinearSVC().fit(terms.fit_transform(X), y)
    svm.coef_ = np.asfortranarray(svm.coef_)
    return terms, svm


def serve_peer(path, batched):
    terms, svm = pickle.loads(Path(path).read_bytes())
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    app, waiting = FastAPI(), []

    def score(texts):
        scores = svm.decision_function(terms.transform(texts))
        shares = softmax(scores if scores.ndim == 2 else np.c_[-scores, scores], axis=1)
        return svm.classes_[shares.argmax(axis=1)].tolist(), shares.max(axis=1).tolist()

    def score_waiting():
        labels, confidence = score([text for texts, _ in waiting for text in texts])
        stop = 0
        for texts, future in waiting:
            rows = slice(stop, stop := stop + len(texts))
            future.set_result((labels[rows], confidence[rows]))
        waiting.clear()

    async def score_later(texts):
        loop = asyncio.get_running_loop()
        if not waiting:
            loop.call_soon(score_waiting)
        waiting.append((texts, future := loop.create_future()))
        return await future

    @app.post("/predict")
    async def predict(request: Request):
        texts = json.loads(await request.body())["rows"]
        labels, confidence = await score_later(texts) if batched else score(texts)
        answer = json.dumps({"predictions": labels, "confidence": confidence})
        return Response(answer, media_type="application/json")

    with listen("127.0.0.1", 0) as listener:
        run(app, listener, lambda url: print(url, file=sys.stderr, flush=True))


@contextmanager
def started(arguments):
    """The address of a server that runs for the length of the block."""
    environment = os.environ | ONE_THREAD | {TOKEN_VARIABLE: ""}
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            yield next(m[0] for line in server.stderr if (m := re.search(r"http://\S+", line)))
        finally:
            server.terminate()


def load_test(url, folder, connections, seconds):
    """Requests a second, and the 99th percentile of their time in seconds."""
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "-s", folder / "requests.lua"]
    command = ["wrk", *options, f"{url}predict", "--", folder / "bodies.jsonl"]
    failed, rate, slowest = map(float, subprocess.check_output(command).split()[-3:])
    if failed:
        raise RuntimeError(f"{failed:.0f} requests failed")
    return rate, slowest


def compare(data, name, folder, seconds):
    X, y, texts, truth = load(data, name)
    AutoClassifier().fit(X, y).save(folder / "model.nbm")
    (folder / "peer.pickle").write_bytes(pickle.dumps(fit_peer(X, y)))
    (folder / "requests.lua").write_text(WRK_SCRIPT)
    (folder / "bodies.jsonl").write_text("\n".join(json.dumps({"rows": [t]}) for t in texts))
    peer = [__file__, folder / "peer.pickle", "--serve-peer"]
    servers = {
        "nearbayes": ["-m", "nearbayes", "serve", folder / "model.nbm", "--port", "0"],
        "scikit-learn": [*peer, "plain"],
        "scikit-learn, batched": [*peer, "batched"],
    }
    ours = {}
    for server, arguments in servers.items():
        with started(arguments) as url:
            with urlopen(f"{url}predict", json.dumps({"rows": texts}).encode()) as answer:
                accuracy = np.mean(np.array(json.load(answer)["predictions"]) == truth)
            load_test(url, folder, max(CONNECTIONS), 1)
            for count in CONNECTIONS:
                rate, slowest = load_test(url, folder, count, seconds)
                ratio = ours.setdefault(count, rate) / rate
                shown = f"{ratio:.1f}x" if ratio >= GOAL else f"**{ratio:.1f}x**"
                figures = f"{accuracy:.1%}", str(count), f"{rate:,.0f}", show_seconds(slowest)
                print(
                    table_row(name, server, *figures, shown * (server != "nearbayes")), flush=True
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--serve-peer", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve_peer:
        serve_peer(arguments.folder, batched=arguments.serve_peer == "batched")
        return
    headings = "Set", "Server", "Accuracy", "Connections", "A second", "99th percentile", "Ratio"
    print(table_row(*headings), table_row(*["---"] * len(headings)), sep="\n")
    for name in arguments.sets:
        with TemporaryDirectory() as folder:
            compare(arguments.folder, name, Path(folder), arguments.seconds)
    print(f"\n{describe_machine()}")


if __name__ == "__main__":
    main()

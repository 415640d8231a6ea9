import asyncio
import json
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest

from nearbayes import load
from nearbayes.server.service import bodies
from nearbayes.server.service.batching import Batcher
from nearbayes.server.service.model_file import ModelFile
from nearbayes.server.service.predictor import Predictor

ODD_ROWS = {
    "texts": ["", None, 12, "unheard-of", "refund \ud83d"],
    "counts": ["", "refund"],
    "table": [{"mass": None, "island": None}, {"mass": "35", "island": " n", "extra": {"a": [1]}}],
    "unnamed": [[None, "W"], ["41.5", None]],
    "vectors": [[0] * 40],
    "tags": ["", "refund password"],
}


def post(service, path, rows, **options):
    return service.client.post(path, content=json.dumps({"rows": rows, **options})).json()


@pytest.mark.parametrize("kind", ODD_ROWS)
def test_answers_are_the_librarys_alone_and_in_a_batch(serve, kind):
    service = serve(kind)
    rows = ODD_ROWS[kind] + service.rows * 2
    expected, probabilities = list(service.model.predict(rows)), service.model.predict_proba(rows)
    expected = [label.item() if isinstance(label, np.generic) else label for label in expected]
    service.file.served.predictor.block_rows = 50
    whole = post(service, "predict", rows)
    assert repr(whole["predictions"]) == repr(expected)
    assert list(whole) == ["predictions", "confidence"]
    assert (None in expected) == (kind == "table")
    if kind != "tags":
        assert whole["confidence"] == pytest.approx(probabilities.max(axis=1))
    for at, row in enumerate(rows[:7]):
        alone = post(service, "predict", [row], probabilities=True)
        bodies.Predictions.model_validate(alone)
        assert alone["predictions"] == [expected[at]]
        assert alone["confidence"] == pytest.approx([whole["confidence"][at]], abs=1e-12)
        assert alone["probabilities"][0] == pytest.approx(probabilities[at], abs=1e-12)
    explained = post(service, "explain", rows[:6], neighbours=2)
    bodies.Explanations.model_validate(explained)
    for got, own in zip(explained["explanations"], service.model.explain(rows[:6], 2), strict=True):
        assert got.items() >= own.to_dict().items()
    assert post(service, "predict", []) == {"predictions": [], "confidence": []}


def test_a_rows_spelling_of_a_column_does_not_depend_on_the_other_rows(serve):
    rows = [{"mass": 50, "island": "S"}, {"Mass": 50, "ISLAND": "S"}]
    first, second = post(serve("table"), "predict", rows)["confidence"]
    assert first == second


def test_unnamed_fields_must_keep_their_order(serve):
    service, row = serve("unnamed"), {"a": 50, "b": "S"}
    assert post(service, "predict", [row]) == post(service, "predict", [[50, "S"]])
    assert "same order" in post(service, "predict", [row, {"b": "S", "a": 50}])["error"]


def test_bad_rows_are_refused_with_their_cause(serve):
    service, good = serve("table"), {"mass": 30, "island": "N"}
    for path, rows, options, words in [
        ("predict", "a text", {}, '"rows" must be a list'),
        ("predict", [good], {"probabilities": "yes"}, '"probabilities" must be true'),
        ("predict", [{"island": "N"}], {}, "request has no column 'mass'"),
        ("predict", [good, good | {"mass": "heavy"}], {}, "rows[1], column 'mass': 'heavy'"),
        ("predict", [good | {"mass": 1e999}], {}, "infinity"),
        ("predict", [good | {"island": {"a": 1}}], {}, "an object is no category"),
        ("predict", [good | {"island": json.loads("[" * 700 + "]" * 700)}], {}, "too deeply"),
        ("predict", [good, "a text"], {}, "rows[1] is no object"),
        ("predict", ["a text"], {}, "Each row has 1 cell(s), but the model takes"),
        ("predict", [1, 2], {}, "bare number"),
        ("predict", [0] * 100_001, {}, "up to 100,000 rows"),
        ("predict", [{"a": {f"k{n}": 1}} for n in range(5000)], {}, "5,001 different fields"),
        ("explain", [good] * 101, {}, "up to 100 rows"),
        ("explain", [good], {"neighbours": 21}, "from 0 to 20"),
    ]:
        assert words in post(service, path, rows, **options)["error"]
    for body in "", "[]", '{"row": []}':
        answer = service.client.post("predict", content=body)
        assert answer.status_code == 400
        assert 'no "rows"' in answer.json()["error"]


def test_waiting_requests_are_one_batch_and_a_bad_one_fails_alone(trained):
    model, texts = trained("texts")
    sizes = []

    class Failing(Predictor):
        def answer(self, batch):
            sizes.append(len(batch))
            if "bad" in batch.texts["text"]:
                raise ZeroDivisionError
            return super().answer(batch)

    async def ask(*requests):
        predictor, batcher = Failing(model), Batcher()
        waiting = [batcher.answer(predictor, predictor.read(rows)) for rows in requests]
        return await asyncio.gather(*waiting, return_exceptions=True)

    answers = asyncio.run(ask(texts[:1], texts[1:4], texts[4:6]))
    assert sizes == [6]
    assert [len(one.predictions) for one in answers] == [1, 3, 2]
    confidence = [share for one in answers for share in one.confidence]
    assert confidence == model.decide(texts[:6]).confidence.tolist()
    good, bad = asyncio.run(ask(texts[:1], ["bad"]))
    assert (good.predictions, type(bad)) == (["billing"], ZeroDivisionError)


def test_large_requests_hold_up_no_small_one(serve, monkeypatch):
    service, begun, release = serve("texts"), threading.Event(), threading.Event()
    predict = Predictor.predict

    def held(self, **body):
        begun.set()
        release.wait(30)
        return predict(self, **body)

    monkeypatch.setattr(Predictor, "predict", held)
    with ThreadPoolExecutor(6) as clients:
        large = [clients.submit(post, service, "predict", ["a " * 110_000]) for _ in range(6)]
        assert begun.wait(30)
        assert service.client.get("health").json()["status"] == "ok"
        assert post(service, "predict", ["refund"])["predictions"] == ["billing"]
        assert post(service, "explain", ["refund"])["explanations"]
        assert not any(one.done() for one in large)
        release.set()
    assert all(one.result()["predictions"] for one in large)


def test_a_warning_is_noted_once(serve):
    service = serve("table")
    for _ in range(3):
        post(service, "predict", [{"mass": 30, "island": "Atlantis"}] * 20)
    (note,) = service.log
    assert "'island' has values that training never saw" in note


def test_without_the_token_nothing_tells_of_the_model(serve):
    client = serve("table", "a-token-for-the-tests").client
    assert client.get("health").json() == {"status": "ok", "stale": False}
    assert {client.get(path).status_code for path in ("", "model", "openapi.json")} == {401}
    assert "model.nbm" not in client.get("").text
    client.headers["authorization"] = "Bearer a-token-for-the-tests"
    mass, island = client.get("model").json()["columns"]
    assert (sorted(island["values"]), len(mass["range"])) == (["N", "S"], 2)
    description = client.get("openapi.json").json()
    assert list(description["paths"]) == ["/predict", "/explain", "/model", "/health"]
    assert list(description["paths"]["/predict"]["post"]["responses"]) == ["200", "4XX"]
    assert description["security"] == [{"token": []}]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["1/auto-table", "2/auto-time", "2/auto-sparse", "2/tagger-table"])
def test_released_formats_are_served(name):
    path = Path(__file__).parents[2] / f"storage/version_{name}.nbm"
    served = ModelFile(str(path), load, print).served
    blank = dict.fromkeys(column.name for column in served.description.columns)
    rows = [blank, *served.description.examples]
    found = served.predictor.predict(rows, probabilities=True)["probabilities"]
    assert found == load(path).predict_proba(rows).tolist()


WARMING = """
import json, sys
from numba.core.dispatcher import Dispatcher
from nearbayes.cli.paths import open_model
from nearbayes.server.service.model_file import ModelFile

for path, rows in json.load(sys.stdin):
    predictor = ModelFile(path, open_model, print).served.predictor
    compile, Dispatcher.compile = Dispatcher.compile, None
    before = set(sys.modules), set(vars(predictor.model._fitted()))
    for some in rows[:1], rows[-1:], rows, rows * 30:
        predictor.predict(some), predictor.explain(some[:5])
    assert (set(sys.modules), set(vars(predictor.model._fitted()))) == before
    Dispatcher.compile = compile
"""


def test_warming_leaves_no_kernel_import_or_curve_for_a_request(trained, tmp_path):
    """In a new process, since this one has loaded the kernels."""
    cases = []
    for kind in "counts", "texts", "table", "vectors":
        model, rows = trained(kind)
        model.save(path := str(tmp_path / f"{kind}.nbm"))
        cases.append((path, ODD_ROWS[kind] + rows))
    subprocess.run([sys.executable, "-c", WARMING], input=json.dumps(cases), text=True, check=True)


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_the_command_finishes_a_request_before_it_stops(trained, tmp_path, ending, status):
    trained("tags" if status else "counts")[0].save(tmp_path / "model.nbm")
    command = [sys.executable, "-m", "nearbayes", "serve", tmp_path / "model.nbm", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stderr if line.startswith("Serving"))
            address, body = re.search(r"http://(\S+)/", line)[1], b'{"rows": ["refund"]}'
            slow, quick = HTTPConnection(address, timeout=30), HTTPConnection(address, timeout=30)
            slow.request("POST", "/predict", body[:5], {"Content-Length": str(len(body))})
            quick.request("GET", "/health")
            quick.getresponse().read()
            server.send_signal(ending)
            assert quick.sock.recv(1) == b""  # idle connections are closed first
            slow.send(body[5:])
            assert json.load(slow.getresponse())["predictions"] in ([True], [["billing", "x"]])
            assert (server.wait(30), server.stderr.read()) == (status, "")
        finally:
            server.kill()

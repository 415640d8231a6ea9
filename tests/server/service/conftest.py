import warnings
from functools import cache
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from nearbayes import AutoClassifier, AutoTagger, load
from nearbayes.server.service import routes
from nearbayes.server.service.model_file import ModelFile

WORDS = {
    "billing": "invoice charged refund payment",
    "<b>login</b>": "password locked account <img/src=x>",
    "شحن": "طرد توصيل عنوان بريد",
}


@cache
def train(kind):
    """A model and its training rows."""
    random, codes = np.random.default_rng(0), np.arange(60) % 3
    labels = np.array(list(WORDS))[codes]
    texts = [
        " ".join([*random.choice(WORDS[y].split(), 3), f"n{at}"]) for at, y in enumerate(labels)
    ]
    table = [
        {"mass": round(random.normal(30 + 10 * code, 4), 1), "island": "NS"[(code + at % 2) > 1]}
        for at, code in enumerate(codes.tolist())
    ]
    vectors = (random.normal(size=(60, 40)) + np.eye(40)[codes] * 4).tolist()
    model, X, y = {
        "texts": (AutoClassifier(), texts, labels),
        "counts": (AutoClassifier("bayes"), texts, codes == 0),
        "table": (AutoClassifier(min_confidence=0.7), table, codes),
        "unnamed": (AutoClassifier("knn"), [list(row.values()) for row in table], labels),
        "vectors": (AutoClassifier("knn", kinds="vector"), vectors, labels),
        "tags": (AutoTagger(), texts, [[y, "x"][: 1 + (y == "billing")] for y in labels.tolist()]),
    }[kind]
    return model.fit(X, y), X


@pytest.fixture
def trained():
    return train


@pytest.fixture
def serve(live, tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "POLL_SECONDS", 0.02)

    def start(kind, token=None):
        (model, rows), path, log = train(kind), tmp_path / "model.nbm", []
        model.save(path)
        with warnings.catch_warnings(action="ignore"):
            file = ModelFile(str(path), load, log.append)
        url = live(routes.make_service(file, token))
        client = httpx.Client(base_url=url, timeout=30, verify=False)  # plain HTTP
        return SimpleNamespace(
            model=model, rows=rows, path=path, log=log, file=file, url=url, client=client
        )

    return start

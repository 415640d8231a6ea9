import os
import re
from copy import deepcopy
from html.parser import HTMLParser

import matplotlib
import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import confusion_matrix

from nearbayes import AutoClassifier, load
from nearbayes.insight import diagnose, write_report
from nearbayes.insight.report.embedding_plot import embed_rows
from nearbayes.insight.scored_data import ScoredData

LABELS = ["<script>document.title='run'</script>", r"$\frac{$ & {{ 7 * 7 }}", "سياسة (1)!"]
COLUMN = '"><img src=x> $x^$ \x1b[31m'
TEXT = "<b>bold</b> [red] 我喜欢猫 \x1b]0;title\x07"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.ids, self.text = set(), [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]
        self.ids |= {value for key, value in attributes if key == "id"}

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def awkward_model():
    """A model of rows that are full of markup, with those rows."""
    random, classes = np.random.default_rng(0), np.arange(120) % 3
    trees = ["ash", "elm", "fir"]
    texts = [f"{TEXT} {trees[c]} {'x' * 150} n{random.integers(999)}" for c in classes]
    X = pl.DataFrame({"text": texts, COLUMN: 1000 * random.random(120), "b": random.random(120)})
    y = np.array(LABELS)[np.where(np.arange(120) < 4, (classes + 1) % 3, classes)]
    return AutoClassifier().fit(X, y), X, y


@pytest.fixture(scope="module")
def awkward(awkward_model, tmp_path_factory):
    """That model's page and diagnosis."""
    (model, X, y), path = awkward_model, tmp_path_factory.mktemp("report") / "page.html"
    with matplotlib.rc_context({"text.usetex": True}):  # the user's settings must not matter
        write_report(path, model, X, y)
    return path, diagnose(X, y, model=model)


def test_markup_stays_text(awkward):
    page = Page(awkward[0].read_text(encoding="utf-8"))
    for text in (*LABELS, COLUMN, TEXT):
        assert text.replace("\x1b", r"\x1b").replace("\x07", r"\x07") in page.text
    assert "script" not in page.tags
    assert not re.search("[\x07\x1b]", page.text)


def test_a_notebook_shows_markup_as_text(awkward):
    shown = Page(awkward[1]._repr_html_())
    assert LABELS[0] in shown.text
    assert not shown.tags & {"script", "img", "b"}


def test_the_page_is_whole_and_needs_nothing_else(awkward):
    html = awkward[0].read_text(encoding="utf-8")
    page = Page(html)
    sections = {"models", "findings", "classes", "confidence", "tuning", "map", "words", "mistakes"}
    assert sections <= page.ids
    assert {link[1:] for link in page.links if not link.startswith("data:image/")} == page.ids
    assert "url(" not in html
    assert os.name != "posix" or awkward[0].stat().st_mode & 0o077 == 0


def test_a_loaded_model_is_reported_on_test_rows(tmp_path):
    X, y = make_blobs(500, 2, centers=3, cluster_std=2, random_state=0)
    AutoClassifier().fit(X[:300], y[:300]).save(tmp_path / "model.nbm")
    model, X, y = load(tmp_path / "model.nbm"), X[300:], y[300:]
    y[0] = 7  # a label that training never saw
    write_report(tmp_path / "page.html", model, test=(X, y))
    text = " ".join(Page((tmp_path / "page.html").read_text(encoding="utf-8")).text.split())
    assert f"Accuracy{model.score(X, y):.1%}" in text
    for label, counts in enumerate(confusion_matrix(y, model.predict(X), labels=[0, 1, 2])):
        assert " ".join(map(str, [label, *counts])) in text
    for phrase in ("Decision regions", "Naive Bayes, uncalibrated", "never saw", "classes overlap"):
        assert phrase in text
    assert "error against k" in text and "error against alpha" in text
    *_, size = re.findall(r"([\d.]+) kB", text)
    assert 1000 * float(size) == pytest.approx((tmp_path / "model.nbm").stat().st_size, rel=0.25)


def test_the_table_shows_textbook_models_beside_the_tuned_ones(awkward_model, awkward):
    html = awkward[0].read_text(encoding="utf-8")
    table = html[html.index('<table class="comparison">') : html.index('id="findings"')]
    shown = [" ".join(Page("<tr" + row).text.split()) for row in table.split("<tr")[2:]]
    lines = awkward_model[0].summary_.comparison
    assert {"Textbook KNN", "Textbook Naive Bayes"} <= {line.title for line in lines}
    for text, line in zip(shown, lines, strict=True):
        assert text.startswith(line.title)
        assert f"{line.log_loss:.3f}" in text
        assert ("scored on 120 left-out rows" in text) == line.title.startswith("Textbook")


def test_the_margin_view_is_called_a_linear_classifier(awkward_model, tmp_path):
    model, X, y = deepcopy(awkward_model)
    (line,) = (line for line in model.summary_.head_to_head if line.family == "bayes")
    line.settings["variant"] = "margin"
    write_report(tmp_path / "page.html", model, X, y)
    text = Page((tmp_path / "page.html").read_text(encoding="utf-8")).text
    assert "Linear classifier, uncalibrated" in text
    assert "Tuned Naive Bayes" not in text


def test_decision_regions_lie_under_their_rows():
    X, y = make_blobs(150, centers=[[0, 0], [20, 0], [20, 9]], random_state=0)
    rows = embed_rows(ScoredData.of_training(AutoClassifier().fit(X, y), X, y))
    left, right, bottom, top = rows.regions.extent
    shares = (rows.positions - [left, bottom]) / [right - left, top - bottom]
    across, up = (shares * len(rows.regions.predictions)).astype(int).T
    assert (rows.regions.predictions[up, across] == rows.labels).all()


@pytest.fixture
def browser(chromium):
    chromium.get_log("browser")  # discard what earlier tests left
    return chromium


def test_in_a_browser(awkward, browser):
    for width in (1280, 360):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get(awkward[0].as_uri())
        run = browser.execute_script
        run("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        assert run("return document.documentElement.scrollWidth") <= width
    assert browser.title == "nearbayes report"
    assert LABELS[0] in run("return document.body.innerText")
    widths = run("return [...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 4
    assert all(widths)
    assert run("return document.querySelector('bdi:dir(rtl)').textContent") == LABELS[2]
    assert run("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []

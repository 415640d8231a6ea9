import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from auto.tasks import candidates, task_of
from auto.views.parts import parts_of
from scipy.special import rel_entr, softmax
from sklearn import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer

from nearbayes import AutoClassifier, load
from nearbayes.auto.options import Options
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.views.margin import tuning as margin_tuning
from nearbayes.auto.views.sources import bags, embeddings
from nearbayes.auto.views.sources.information import information_gains
from nearbayes.errors import InputError
from nearbayes.features.encoder import SentenceEncoder


def corpus(rows, classes=3, length=8, seed=0):
    """Words with Zipf's frequencies, of which each class prefers its own."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    words = random.zipf(1.3, (rows, length)) % 500
    words += (random.random(words.shape) < 0.25) * 1000 * (1 + labels[:, None])
    return [" ".join(f"w{word}" for word in row) for row in words], labels


def accuracy(evidence, labels):
    return np.mean(evidence.argmax(axis=1) == labels)


@pytest.mark.parametrize("model", ["auto", "bayes", "knn"])
def test_each_views_left_out_accuracy_holds_on_new_texts(model):
    task, (texts, labels) = task_of(*corpus(900), model=model), corpus(1500, seed=1)
    reading = FeatureCache(task.schema.read(texts))
    for candidate in candidates(task):
        fresh = accuracy(candidate.build().evidence(reading), labels)
        assert fresh > 0.55
        assert accuracy(candidate.evidence, task.labels) == pytest.approx(fresh, abs=0.05)


def test_no_view_learns_random_labels_from_the_other_texts_of_a_group():
    texts, _ = corpus(900)
    groups = np.arange(900) // 3
    texts = [f"{text} thread{group}" for text, group in zip(texts, groups, strict=True)]
    labels = np.random.default_rng(1).permutation(300)[groups] % 2
    by_row, by_group = (candidates(task_of(texts, labels, given)) for given in (None, groups))
    assert max(accuracy(candidate.evidence, labels) for candidate in by_row) > 0.9
    assert max(accuracy(candidate.evidence, labels) for candidate in by_group) < 0.6


def test_the_order_of_rows_within_groups_does_not_matter():
    (texts, labels), groups = corpus(300), np.arange(300) // 10
    forward = AutoClassifier().fit(texts, labels, groups=groups)
    backward = AutoClassifier().fit(texts[::-1], labels[::-1], groups=groups[::-1])
    new, _ = corpus(50, seed=1)
    np.testing.assert_allclose(forward.predict_proba(new), backward.predict_proba(new), atol=1e-4)


def test_each_words_shares_add_up_to_a_views_evidence():
    task = task_of(*corpus(200), stop_words=["w3"])
    reading = FeatureCache(task.schema.read(["W1001, w1 w3 w2001  w1 w1 w100x"]))
    for view in (c.build() for c in candidates(task) if c.family == "bayes"):
        parts, evidence = parts_of(view, reading, 1, 0), view.evidence(reading)[0]
        assert {word for _, word in parts} <= {"W1001", ",", "w1", "w2001", "w100x"}
        assert sum(parts.values()) == pytest.approx(evidence[1] - evidence[0], abs=1e-5)


@pytest.mark.parametrize("variant", ["multinomial", "bernoulli", "complement"])
def test_a_fixed_variant_without_calibration_is_scikit_learns(variant):
    (texts, labels), (new, _) = corpus(200), corpus(30, seed=1)
    counter = CountVectorizer().fit(texts)
    peer = getattr(naive_bayes, f"{variant.title()}NB")(alpha=0.5)
    expected = peer.fit(counter.transform(texts), labels).predict_proba(counter.transform(new))
    model = AutoClassifier("bayes", calibration="none", variant=variant, alpha=0.5)
    np.testing.assert_allclose(model.fit(texts, labels).predict_proba(new), expected, atol=1e-9)


@pytest.mark.parametrize("variant", ["multinomial", "bernoulli", "complement"])
def test_counting_in_batches_equals_one_fit(variant):
    (texts, labels), (new, _) = corpus(300), corpus(30, seed=1)
    early = np.flatnonzero(labels[:150] != 1)
    late = np.setdiff1d(np.arange(300), early)
    options = {"calibration": "none", "variant": variant, "alpha": 1}
    grown = AutoClassifier("bayes", **options).fit([texts[i] for i in early], labels[early])
    grown.predict(new)
    grown.update([texts[i] for i in late], labels[late])
    whole = AutoClassifier("bayes", **options).fit(texts, labels)
    np.testing.assert_allclose(grown.predict_proba(new), whole.predict_proba(new), atol=1e-9)
    assert grown.overview(1).classes[1].parts[0].name == "w2001"


def test_a_crowded_vocabulary_keeps_its_common_terms_and_stops_growing(monkeypatch, tmp_path):
    monkeypatch.setattr(bags, "_MIN_TERMS", 100)
    monkeypatch.setattr(bags, "_MAX_TERMS", 300)
    monkeypatch.setattr(margin_tuning, "_MAX_WEIGHTS", 600)
    assert AutoClassifier().fit(*corpus(600)).score(*corpus(500, seed=1)) > 0.8
    model, sizes = AutoClassifier("bayes").fit(*corpus(600)), []
    for seed in range(1, 7):
        model.update(*corpus(2000, seed=seed))
        sizes += [len(view.source.bags[0].vocabulary) for view in model._model.pool.views]
    assert 250 < max(sizes) <= 300
    model.save(tmp_path / "model.nbm")
    assert load(tmp_path / "model.nbm").score(*corpus(500, seed=9)) > 0.8


def test_a_terms_gain_is_a_power_of_its_information():
    texts, labels = corpus(300, classes=30)
    task, held = task_of(texts, labels), CountVectorizer(binary=True).fit_transform(texts)
    counts = held.T @ np.eye(task.n_classes)[labels] + 2 * task.prior
    information = rel_entr(counts / counts.sum(axis=1, keepdims=True), task.prior).sum(axis=1)
    gains = information_gains(task, held, task.weights, 0.3)
    np.testing.assert_allclose(gains, (information + 0.02) ** 0.3, rtol=1e-5)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
@pytest.mark.parametrize("weights", [None, "counts", "presence", "bm25"])
def test_the_nearest_of_two_sentences_wins(metric, weights):
    model = AutoClassifier("knn", k=1, metric=metric, term_weights=weights, stop_words=True)
    model.fit(["I love this movie.", "I hate this phone."], ["Positive", "Negative"])
    asked = ["I love this game.", "I loved this game.", "I hated this game."]
    assert model.predict(asked).tolist() == ["Positive", "Positive", "Negative"]


def test_texts_with_the_same_words_vote_under_their_own_labels():
    model = AutoClassifier("knn", k=2).fit(["Red wine", "red WINE", "green tea"], ["a", "b", "c"])
    neighbours = model.explain(["red wines"])[0].neighbours
    assert [(voter.row, voter.label) for voter in neighbours] == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("text", ["", " \n", "\0 w1\0", "\ud800 w1 \ud800", "w1 " + "é" * 5000])
def test_odd_texts_train_and_are_explained(text):
    texts, labels = corpus(40)
    model = AutoClassifier().fit([text, *texts[1:]], labels)
    (explanation,) = model.explain([text])
    assert explanation.probability == pytest.approx(model.predict_proba([text, "w1"])[0].max())


def test_the_language_decides_which_spellings_are_one_word():
    def evidence(language):
        model = AutoClassifier("bayes", calibration="none", language=language)
        return model.fit(["die Häuser", "die Bäume"], [1, 0]).predict_proba(["Haus"])[0, 1]

    assert evidence("german") == pytest.approx(2 / 3)
    assert evidence("none") == evidence(None) == pytest.approx(1 / 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "klingon"}, "no stemmer for 'klingon'"),
        ({"language": "tamil", "stop_words": True}, "'tamil' is not built in"),
        ({"variant": "gaussian"}, "does not suit text"),
    ],
)
def test_settings_that_do_not_suit_text_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        AutoClassifier(**options).fit(*corpus(20))


def test_several_columns_each_add_what_they_know_even_where_some_are_blank():
    def export(rows, seed):
        (subject, first), (body, second) = corpus(rows, 2, 14, seed), corpus(rows, 2, 14, seed + 1)
        remark = ["" if row % 5 else text for row, text in enumerate(corpus(rows, seed=9)[0])]
        frame = pd.DataFrame({"subject": subject, "body": body, "remark": remark})
        return frame, 2 * first + second

    model, (new, labels) = AutoClassifier(kinds="text").fit(*export(800, 0)), export(400, 2)
    assert model.score(new, labels) > 0.85
    assert {part.column for part in model.explain(new[1:2])[0].parts} == {"", "subject", "body"}
    task = task_of(new, labels, kinds="text")
    every_column = next(iter(candidates(task)))
    markers = {(part.column, part.value) for part in every_column.build().top_features(2)[1]}
    assert markers == {("subject", "w1001"), ("body", "w2001")}


def test_one_known_word_does_not_speak_for_a_foreign_text():
    texts, labels = corpus(600)
    model = AutoClassifier().fit(texts, labels)
    alone, among = model.predict_proba(["w1001", "bonjour maman nous arrivons demain vers w1001"])
    assert alone[0] > 0.95
    assert among[0] < 0.75


def test_near_copies_of_long_texts_are_noticed():
    texts, labels = corpus(200, length=120)
    assert AutoClassifier().fit(texts, labels).summary_.near_copies < 0.05
    replies = [f"{text} thanks" for text in texts]
    assert AutoClassifier().fit(texts + replies, np.tile(labels, 2)).summary_.near_copies > 0.7


class Synonyms(SentenceEncoder):
    """Knows that every word with the same first letter means the same."""

    width = 16

    def __init__(self, name):
        self.name = name

    def encode(self, texts):
        seeds = [[ord(text[0]), zlib.crc32(text.encode())] for text in texts]
        noise = [[np.random.default_rng(seed).normal(size=16) for seed in two] for two in seeds]
        return np.array([3 * meaning + own for meaning, own in noise], np.float32)


def test_an_encoder_classifies_words_that_training_never_saw(monkeypatch):
    monkeypatch.setattr(embeddings, "SentenceEncoder", Synonyms)
    texts = [f"{'ab'[row % 2]}{row}" for row in range(100)]
    task = task_of(texts, np.arange(100) % 2, embed="synonyms", kinds="text")
    meaning = next(c for c in candidates(task) if c.name == "nearest by meaning").build()
    evidence = meaning.evidence(FeatureCache(task.schema.read(["apple", "banana"])))
    assert softmax(evidence, axis=1).diagonal().min() > 0.9
    textbook = replace(task, options=Options("knn", "none", embed="synonyms"))
    assert [c.name for c in candidates(textbook)] == ["nearest by meaning"]

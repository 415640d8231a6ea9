"""A model's answers for the words that it knows outlast a change of the stemmer."""

import json
import pickle

import numpy as np
import pytest
import Stemmer
from auto.tasks import task_of
from sklearn.base import clone
from storage import make_fixtures

from nearbayes import AutoClassifier, TextVectorizer, load
from nearbayes.auto.views.sources import text_column
from nearbayes.auto.views.sources.bags import TrainingBag, count_words
from nearbayes.features.text import StemTable, Vocabulary

PLACES = ["parcel", "flights", "calls", "payments", "roaming", "orders"]
TEXTS = [f"{kind} {place}" for place in PLACES for kind in ("international", "domestic")]
LABELS = ["abroad", "home"] * len(PLACES)


@pytest.fixture
def release(monkeypatch):
    """`release(n)` installs a stemmer that keeps the first n letters."""

    def install(letters):
        class Truncating:
            def __init__(self, language, cache_size):
                pass

            def stemWords(self, words):
                return [word[:letters] for word in words]

        monkeypatch.setattr(Stemmer, "Stemmer", Truncating)

    install(6)
    return install


def reloaded(model, folder):
    model.save(folder / "model.nbm")
    return load(folder / "model.nbm")


def stems_of(table):
    return dict(zip(table.words.tolist(), table.stems.take(table.stem_of).tolist(), strict=True))


def explained(model, text):
    return [(part.name, part.log_odds) for part in model.explain([text])[0].parts]


def test_only_unknown_words_go_to_the_library(release):
    table = StemTable("english").extended(Vocabulary.of(["international"]))
    release(8)
    stems, indices = table.stem(Vocabulary.of(["internally", "international"]))
    assert stems.take(indices).tolist() == ["internal", "intern"]


@pytest.mark.parametrize(
    "options", [{}, {"model": "knn"}, {"model": "bayes", "calibration": "none"}]
)
def test_predictions_and_explanations_stay(release, options, tmp_path):
    model = AutoClassifier(kinds="text", **options).fit(TEXTS, LABELS)
    before, parts = model.predict_proba(TEXTS), explained(model, "INTERNATIONAL calls")
    assert before[0, 0] > 0.6
    release(8)
    for copy in reloaded(model, tmp_path), pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(copy.predict_proba(TEXTS), before)
        assert explained(copy, "INTERNATIONAL calls") == parts


def test_words_of_an_update_stay_and_join_their_old_stems(release, tmp_path):
    more, labels = ["overseas international", "neighbourhood"] * 3, LABELS[:6]
    model, same = (
        AutoClassifier("bayes", calibration="none", kinds="text").fit(TEXTS, LABELS) for _ in "12"
    )
    same.update(more, labels)
    release(8)
    model.update(more, labels)
    release(4)
    np.testing.assert_allclose(
        reloaded(model, tmp_path).predict_proba(more), same.predict_proba(more)
    )
    assert model.predict_proba(["overseas"])[0, 0] > 0.6


def test_a_full_table_takes_only_the_commonest_words(release, monkeypatch):
    monkeypatch.setattr(text_column, "_MAX_WORDS_WITH_SINGLETONS", 9)
    monkeypatch.setattr(text_column, "_MAX_WORDS", 10)
    model = AutoClassifier("bayes", calibration="none", kinds="text").fit(TEXTS, LABELS)

    def added(texts):
        model.update(texts, LABELS[:2])
        table = model._model.pool.views[0].source.bags[0].column.stemmer
        return set(stems_of(table)) - set(" ".join(TEXTS).split())

    assert added(["once twice", "twice"]) == {"twice"}
    assert added(["two three three", "two three"]) == {"twice", "three"}
    assert added(["full full", "full"]) == {"twice", "three"}


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"ngram_range": (2, 2), "max_features": 5},
        {"analyzer": "char_wb", "ngram_range": (3, 3), "min_df": 2},
        {"vocabulary": ["intern", "domest"]},
    ],
    ids="-".join,
)
def test_a_vectorizers_rows_stay_however_it_was_fitted(release, parameters, tmp_path):
    whole = TextVectorizer(stem="english", **parameters).fit(TEXTS)
    halves = [clone(whole).partial_fit(TEXTS[:1]) for _ in "12"]
    merged = halves[0].merge(clone(whole).partial_fit(TEXTS[1:]))
    fitted = whole, merged, halves[1].partial_fit(TEXTS[1:])
    before = [vectorizer.transform(TEXTS).toarray() for vectorizer in fitted]
    listed = whole.build_analyzer()("domestic calls")
    release(8)
    for vectorizer, rows in zip(fitted, before, strict=True):
        assert rows.any()
        np.testing.assert_array_equal(
            reloaded(vectorizer, tmp_path).transform(TEXTS).toarray(), rows
        )
    assert whole.build_analyzer()("domestic calls") == listed


def test_the_words_of_discarded_terms_are_not_saved(tmp_path):
    TextVectorizer(stem="english", min_df=2).fit([*TEXTS, "secrets"]).save(tmp_path / "v.nbm")
    saved = (tmp_path / "v.nbm").read_bytes()
    assert b"payments" in saved
    assert b"secret" not in saved


def word_bag(texts, max_terms=None):
    task = task_of(texts, np.arange(len(texts)) % 2, kinds="text")
    column, _, counts = count_words(task, task.schema.texts[0].name, punctuation=False)
    return TrainingBag.fit(task, column, "word", counts, "tfidf", max_terms).bag


@pytest.mark.parametrize(("then", "now"), [(6, 6), (6, 8), (8, 6)])
def test_stems_are_matched_to_the_training_words_again(release, then, now):
    texts = [*TEXTS, "intern", "inter"]
    release(then)
    bag = word_bag(texts)
    release(now)
    assert stems_of(bag.matched_stems(texts)) == stems_of(bag.column.stemmer)


def test_without_the_texts_the_top_words_are_matched(release):
    bag = word_bag(TEXTS)
    release(8)
    assert stems_of(bag.matched_stems(None)) == {"international": "intern", "domestic": "domest"}


def test_a_word_that_was_too_rare_to_keep_is_not_matched_to_its_prefix(release):
    texts = [*TEXTS, "callsign"]
    bag = word_bag(texts, max_terms=8)
    release(8)
    assert set(stems_of(bag.matched_stems(texts))) == set(" ".join(TEXTS).split())


@pytest.mark.parametrize("name", ["auto-texts", "auto-knn-texts", "auto-table"])
def test_a_file_of_format_1_answers_as_it_did_under_another_stemmer(release, name):
    release(100)  # "purring", "hives" and "buzzing" now stay whole
    folder, X = make_fixtures.FOLDERS[1], make_fixtures.kinds()[name][1]
    answers = make_fixtures.answers(load(folder / f"{name}.nbm"), X)
    expected = json.loads((folder / "answers.json").read_text())[name]
    np.testing.assert_allclose(answers, expected, atol=1e-5)

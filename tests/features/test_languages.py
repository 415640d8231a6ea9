"""Stop words and spelling rules of each language, on every path that reads texts."""

import tomllib
from importlib.resources import files

import pytest

from nearbayes import AutoClassifier, InputError, MixedNB, TextVectorizer, load

LANGUAGES = tomllib.loads(
    files("nearbayes.features.text").joinpath("kept_words.toml").read_text("utf-8")
)


def terms(text, **parameters):
    return TextVectorizer(**parameters).build_analyzer()(text)


@pytest.mark.parametrize(
    ("language", "text", "kept"),
    [
        ("german", "Das ist nicht gut und kein Spaß", "nicht gut kein spass"),
        ("DE", "Das ist ohne Zucker", "ohne zucker"),
        ("french", "Ce n'est pas un film sans musique", "pas film sans musique"),
        ("spanish", "La película no es buena", "película no buena"),
        ("italian", "Il film non è mai noioso", "film non mai noioso"),
        ("portuguese", "O filme não é bom", "filme não bom"),
        ("dutch", "De film is niet leuk", "film niet leuk"),
        ("russian", "Это не фильм и без музыки", "не фильм без музыки"),
        ("turkish", "Bu film güzel değil", "film güzel değil"),
        ("ukrainian", "Це чай без цукру", "чай без цукру"),
        ("porter", "It is not tasty", "not tasty"),
    ],
)
def test_stop_words_go_and_negations_stay(language, text, kept):
    assert terms(text, stop_words=language) == kept.split()


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_language_on_offer_has_a_list(language):
    words = TextVectorizer(stop_words=language).get_stop_words()
    assert len(words) > 20
    assert not words & set(LANGUAGES[language]["keep"].split())


def test_a_language_without_a_list_is_told_of_the_others():
    with pytest.raises(InputError, match=r"'tamil' is not built in.*german"):
        AutoClassifier(language="tamil", stop_words=True).fit(["a b", "c d"], [0, 1])


@pytest.mark.parametrize(
    "options",
    [{"stop_words": "german"}, {"stop_words": True, "language": "German"}],
)
def test_the_default_model_keeps_a_german_negation(options):
    texts = [f"Das {thing} ist {no} gut" for thing in ("Essen", "Hotel") for no in ("", "nicht")]
    model = AutoClassifier("bayes", kinds="text", **options).fit(texts * 5, ["ja", "nein"] * 10)
    assert model.predict(["Der Wein ist nicht gut", "Der Wein ist gut"]).tolist() == ["nein", "ja"]
    assert "ist" not in [part.name for part in model.explain(texts[1:2])[0].parts]


@pytest.mark.parametrize(
    ("language", "spellings"),
    [
        ("turkish", "kapılar KAPILAR Kapılar"),
        ("tr", "Ankara Ankara'nın ANKARA’YA"),
        ("turkish", "istanbul İSTANBUL İstanbul'da"),
        ("dutch", "auto auto's"),
        ("danish", "pc PC'en"),
        ("finnish", "show show'n"),
        ("irish", "athair nAthair"),
        ("catalan", "col·lecció COL·LECCIONS"),
        ("persian", "روم می\u200cروم"),
        ("french", "homme l'homme"),
        ("english", "John John's"),
    ],
)
def test_forms_of_a_word_have_one_stem(language, spellings):
    base, *_ = words = spellings.split()
    assert terms(spellings, stem=language) == terms(base, stem=language) * len(words)


def test_dotted_and_dotless_i_stay_apart_in_turkish_only():
    assert terms("SIK SİK", stem="turkish") == ["sık", "sik"]
    assert terms("SIK SİK") == ["sik", "sik"]


def test_a_saved_model_reads_and_explains_by_its_language(tmp_path):
    texts, labels = ["kapılar açık", "ankara soğuk", "kapı kırık", "ankara uzak"], list("abab")
    AutoClassifier("bayes", language="turkish", kinds="text").fit(texts, labels).save(
        tmp_path / "m"
    )
    model = load(tmp_path / "m")
    upper, lower = model.predict_proba(["KAPILAR", "kapılar"])
    assert upper == pytest.approx(lower)
    (explanation,) = model.explain(["Ankara'nın"])
    assert "Ankara'nın" in [part.name for part in explanation.parts]
    assert model.predict(["Ankara'nın"]) == ["b"]


def test_mixed_naive_bayes_keeps_a_ukrainian_word_whole():
    model = MixedNB(kinds={0: "text"}).fit([["м'ясо"], ["м'яч"]], ["meat", "ball"])
    assert model.predict([["МʼЯСО"]]) == ["meat"]
    assert model.predict_proba([["ясо"]])[0] == pytest.approx([0.5, 0.5])

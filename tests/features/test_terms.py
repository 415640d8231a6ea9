"""The compiled tokeniser and counter against plain Python."""

import re
import sys
import threading
import unicodedata
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
import Stemmer
from hypothesis import given
from hypothesis import strategies as st

from nearbayes.features.text import (
    StemTable,
    Terms,
    Vocabulary,
    characters,
    folding,
    interning,
    ngrams,
    tokenise,
)
from nearbayes.features.text.characters import role
from nearbayes.features.text.folding import Folding
from nearbayes.features.text.ragged import Ragged
from nearbayes.features.text.strings import Strings, pack_bytes
from nearbayes.runtime.threads import using_threads

PIECES = [
    *"aAbnNtTs1_'’ .!\n\x00\u00ad\u200b\u200d\u0301\u0323éßİΣςｆ™…´ﬁ",
    *"猫狗のコーｶﾞหมาี่ำक़ि한ᄀ👍🏽🇫🇷\ufe0f\ud800",
    *["  ", "the ", "cats ", "Running ", "can't", "internationalisation"],
    *["м", "Я", "м'", "ʼ", "l", "L·", "·", "I"],
]
texts_in_any_script = st.lists(
    st.lists(st.sampled_from(PIECES), max_size=25).map("".join), max_size=6
)
kinds_of_terms = st.builds(
    lambda unit, sizes, *rest: Terms(unit, *sorted(sizes), *rest),
    st.sampled_from(["word", "char", "char_wb"]),
    st.tuples(st.integers(1, 5), st.integers(1, 5)),
    st.sampled_from([None, StemTable("english")]),
    st.sampled_from([(), ("the", "a")]),
)

# Each character is replaced by a letter for its role, and a pattern finds the tokens in those.
ROLE_LETTERS = {
    characters.LETTER: "L",
    characters.KATAKANA: "K",
    characters.MARK: "m",
    characters.SPACE: " ",
    characters.SINGLE: "S",
    characters.EMOJI: "E",
    characters.FLAG: "F",
    characters.SYLLABLE: "Y",
}
TOKEN = re.compile(r"L[Lmj]*|K[Kmj]*|S[mj]*|E([mj]*jE)*[mj]*|(F[mj]*){1,2}|(Y[mj]*)+")


def naive_spellings(text, split, orthography="general"):
    text = text.encode(errors="replace").decode()
    roles = "".join("j" if c == "\u200d" else ROLE_LETTERS[role(c, split)] for c in text)
    inner = {
        "general": "(?<=[Ѐ-ӿ])['’](?=[Ѐ-ӿ])|(?<=[lL])·(?=[lL])",
        "suffixed": "['’]|(?<=[lL])·(?=[lL])",
    }
    for mark in re.finditer(inner[orthography], text) if orthography in inner else ():
        at = mark.start()
        if re.search("L[mj]*$", roles[:at]) and roles[at + 1 :].startswith("L"):
            roles = f"{roles[:at]}L{roles[at + 1 :]}"
    at = 0
    while token := TOKEN.search(roles, at):
        begin, at = token.span()
        if roles[begin] == "L" and re.match("[nN]['’][tT](?![a-zA-Z])", text[at - 1 :]):
            at += 2
        if roles[begin] == "Y":
            cuts = [index for index in range(begin, at) if roles[index] == "Y"] + [at]
            yield from [text[a:b] for a, b in zip(cuts, cuts[2:], strict=False)] or [text[begin:at]]
        else:
            yield text[begin:at]


def naive_terms(text, terms, split="punctuation"):
    words = [Folding()(spelling) for spelling in naive_spellings(text, split)]
    words = [word for word in words if word and word not in terms.stop_words]
    if terms.stemmer:
        words = Stemmer.Stemmer(terms.stemmer.language).stemWords(words)

    def runs(units):
        sizes = range(terms.shortest, terms.longest + 1)
        return [units[at : at + size] for size in sizes for at in range(len(units) - size + 1)]

    if terms.unit == "word":
        return Counter(map(" ".join, runs(words)))
    if terms.unit == "char":
        return Counter(runs(" ".join(words)))
    return Counter(gram for word in words for gram in runs(f" {word} ") or [f" {word} "])


def as_counters(counts):
    names, matrix = counts.vocabulary.tolist(), counts.matrix.copy()
    matrix.check_format()
    assert matrix.has_canonical_format  # the copy has forgotten our claim, and looks for itself
    return [{names[c]: n for c, n in zip(row.indices, row.data, strict=True)} for row in matrix]


def made_up_texts(rows, seed):
    rng = np.random.default_rng(seed)
    alphabets = ["abcde", "किताब", "абвГД", "猫狗我他"]
    words = ["".join(rng.choice(list(alphabets[i % 4]), rng.integers(1, 12))) for i in range(9000)]
    return [
        " ".join(words[i] for i in rng.integers(0, 9000, rng.integers(30))) for _ in range(rows)
    ]


@given(texts_in_any_script, kinds_of_terms, st.booleans())
def test_counts_equal_the_naive_ones(texts, terms, punctuation):
    split = "punctuation" if punctuation else "words"
    counts = terms.count(tokenise(texts, split))
    expected = [naive_terms(text, terms, split) for text in texts]
    assert as_counters(counts) == expected
    assert counts.vocabulary.tolist() == sorted(set().union(*expected))


@given(texts_in_any_script, st.sampled_from(["basic", "general", "suffixed"]))
def test_each_orthography_splits_as_the_naive_rules_do(texts, orthography):
    texts = [*texts, "'a' a''b м'ясо м'a a'я м'1 can't've col·lecció a·l l·"]
    tokens = tokenise(texts, "punctuation", Folding(orthography=orthography))
    expected = [s for text in texts for s in naive_spellings(text, "punctuation", orthography)]
    assert tokens.spellings.take(tokens.rows.items).tolist() == expected


@given(texts_in_any_script, texts_in_any_script, kinds_of_terms)
def test_terms_outside_a_vocabulary_are_counted_apart(training, texts, terms):
    vocabulary = terms.count(tokenise(training, "punctuation")).vocabulary
    known = set(vocabulary.tolist())
    counts = terms.count(tokenise(texts, "punctuation"), vocabulary)
    wide = terms.count(tokenise(texts, "punctuation"), vocabulary, unknown=True).matrix
    assert (wide[:, : len(known)] != counts.matrix).nnz == 0
    for text, row, unknown in zip(texts, as_counters(counts), wide[:, len(known) :], strict=True):
        expected = naive_terms(text, terms)
        assert row == {term: n for term, n in expected.items() if term in known}
        assert sorted(unknown.data) == sorted(n for t, n in expected.items() if t not in known)
        tokens = tokenise([text], "punctuation")
        assert Counter(terms.listed(tokens)) == expected


@pytest.mark.parametrize(
    "terms", [Terms(), Terms("word", 1, 2), Terms("char", 2, 3), Terms("char_wb", 2, 4)]
)
def test_many_blocks_give_one_result_for_any_order_and_threads(terms):
    texts = made_up_texts(3000, seed=0)
    order = np.random.default_rng(1).permutation(len(texts))
    with using_threads(1):
        alone = terms.count(tokenise(texts))
    with using_threads(3):
        shared = terms.count(tokenise([texts[i] for i in order]))
        again = terms.count(tokenise(texts), alone.vocabulary)
    names = alone.vocabulary.tolist()
    assert names == shared.vocabulary.tolist() == sorted(set(names))
    assert (alone.matrix[order] != shared.matrix).nnz == (alone.matrix != again.matrix).nnz == 0
    assert as_counters(alone)[::50] == [naive_terms(text, terms) for text in texts[::50]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("किताब बहुत अच्छी है", "किताब बहुत अच्छी है"),
        ("Café cafe\u0301 CAFÉ ｃａｆé", "café café café café"),
        ("STRASSE Straße ΟΔΟΣ οδος İzmir", "strasse strasse οδοσ οδοσ izmir"),
        ("hy\u00adphen \u200fשלום a\u200bb", "hyphen שלום a b"),
        ("I can’t, l'homme, John's n'toto", "i can't l homme john s n toto"),
        ("我用iPhone15拍照", "我 用 iphone15 拍 照"),
        ("コーヒーを飲む ｺｰﾋｰ", "コーヒー を 飲 む コーヒー"),
        ("เกลียด ก", "เก กลี ลีย ยด ก"),
        ("ok👍🏽❤\ufe0f👨\u200d👩\u200d👧🇫🇷🇩🇪", "ok 👍🏽 ❤ 👨\u200d👩\u200d👧 🇫🇷 🇩🇪"),
        ("м'ясо М’ЯСО мʼясо 'так' col·lecció", "м'ясо м'ясо м'ясо так col·lecció"),
        # Kawi letters and ideographs of Unicode 15, which Python 3.11 does not know.
        ("\U00011f12\U00011f13 \U00031350\U00031351", "\U00011f12\U00011f13 \U00031350 \U00031351"),
        ("한국 \u1112\u1161\u11ab\u1100\u116e\u11a8", "한국 한국"),
    ],
)
def test_words_in_many_scripts(text, words):
    assert tokenise([text]).tolist() == words.split()


def test_every_code_point_is_read_as_python_reads_it():
    text = " ".join(map(chr, range(1, sys.maxunicode, 997)))
    assert as_counters(Terms().count(tokenise([text], "punctuation"))) == [
        naive_terms(text, Terms())
    ]


@pytest.mark.parametrize(
    "folding",
    [Folding(), Folding(False), Folding(True, "unicode"), Folding(orthography="turkish")],
    ids=str,
)
def test_the_table_folds_as_the_definition_does(folding):
    everything = map(chr, range(0x12000))
    composed = [c for c in everything if unicodedata.decomposition(c)[:1] not in ("", "<")]
    spellings = set(map(chr, range(0x2200)))
    for character in [*composed, "한", "𐐀"]:
        parts = unicodedata.normalize("NFD", character)
        half = unicodedata.normalize("NFC", parts[:-1]) + parts[-1]
        spellings |= {character, parts, half, parts[::-1], parts[0] + "\u0e48" + parts[1:]}
        spellings |= {character + mark for mark in "\u0655\u093c\u094d\u0316"}
    words, word_of = folding.words(Vocabulary.of(spellings))
    assert words.take(word_of).tolist() == list(map(folding, spellings))


def test_a_stem_is_shown_in_its_commonest_spelling():
    tokens = tokenise(["movies Movie movies", "the loving loved"])
    terms = Terms(stemmer=StemTable("english"), stop_words=("the",))
    assert terms.words(tokens).commonest_spellings() == {"movi": "movies", "love": "loving"}


def test_small_count_types_saturate():
    assert Terms().count(tokenise(["a " * 300]), dtype=np.uint8).matrix[0, 0] == 255


def test_strings_with_one_hash_stay_apart():
    def mix(value):
        return (value ^ value >> 32) * int(interning._MIXER) % 2**64

    # Of sixteen bytes, the last eight can cancel what the first eight did to the hash.
    colliding = (n.to_bytes(8, "little") + mix(mix(16) ^ n).to_bytes(8, "little") for n in count())
    colliding = [
        string for string, _ in zip(colliding, range(40), strict=False) if b"\xff" not in string
    ]
    index = interning.Interner(1, 1)
    assert index.add(Strings(pack_bytes(colliding[1:] * 2)).spans()).tolist() == 2 * [
        *range(len(colliding) - 1)
    ]
    assert index.find(Strings(pack_bytes(colliding[:2])).spans()).tolist() == [-1, 0]
    slots = index._slots.reshape(-1, 2)
    assert len(set(slots[slots[:, 1] > 0, 0])) == 1


@pytest.mark.parametrize("prefix", ["", "sevenby", "x" * 300])
def test_sorting_follows_code_points_whatever_the_common_prefix(prefix):
    rng = np.random.default_rng(0)
    letters = ["\x00", "a", "é", "\uffff", "👍"]
    words = {prefix + "".join(letters[i] for i in rng.integers(0, 5, n % 14)) for n in range(4000)}
    assert Vocabulary.of(words).sorted()[0].tolist() == sorted(words)


def test_threads_that_meet_on_first_use_share_one_table_of_foldings(monkeypatch):
    both, zeros = threading.Barrier(2), np.zeros

    def slow_zeros(*arguments):
        both.wait(5)
        return zeros(*arguments)

    monkeypatch.setattr(folding, "_tables", {})
    monkeypatch.setattr(np, "zeros", slow_zeros)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(folding.fold_table, [Folding(), Folding()])
    assert first is second


@pytest.mark.parametrize("unit", ["word", "char", "char_wb"])
@pytest.mark.parametrize("piece", [1, 7])
def test_ngrams_in_pieces_are_those_in_one(monkeypatch, unit, piece):
    tokens, terms = tokenise(["", "a ñandú ran far away", "b", "éé " * 9]), Terms(unit, 2, 5)
    listed, whole = terms.listed(tokens), terms.count(tokens)
    monkeypatch.setattr(ngrams, "_PIECE", piece)
    assert terms.listed(tokens) == listed
    assert terms.count(tokens).vocabulary.tolist() == whole.vocabulary.tolist()
    assert (terms.count(tokens).matrix != whole.matrix).nnz == 0


def test_the_spans_of_a_long_word_are_not_all_held_at_once():
    tokens = tokenise(["ab" * 500_000])
    rows = Ragged.singletons(np.zeros(1, np.int32))
    sizes = [len(piece.ends) for piece in ngrams.ngrams(tokens.words, rows, "char_wb", 2, 5)[1]]
    assert sum(sizes) == sum(1_000_002 - size + 1 for size in range(2, 6))
    assert max(sizes) <= 500_000

"""Find the stems that words had in training, when only the vocabulary of stems was kept."""

import numpy as np

from nearbayes.features.text.stemming import StemTable, snowball
from nearbayes.features.text.strings import Strings
from nearbayes.features.text.vocabulary import Vocabulary


def match_stems(
    language: str, words: Vocabulary, counted: np.ndarray, vocabulary: Vocabulary, *, complete: bool
) -> StemTable:
    """A table of those training words that have a stem in the vocabulary.

    A word keeps the installed library's stem unless there is proof that the library has changed:

    - The mask `counted` says that the word's stem was in the vocabulary, yet the library's is not.
      The word gets its longest prefix that is.
    - The words are `complete`, yet none of them gives some stem of the vocabulary. That stem takes
      the words of which it is a longer prefix than their present stem is.
    """
    spelled, known = words.tolist(), set(vocabulary.tolist())
    stems = snowball(spelled, language)
    orphans = known.difference(stems) if complete else set()
    for index, (word, stem) in enumerate(zip(spelled, stems, strict=True)):
        if stem not in known and counted[index]:
            stems[index] = _longest_prefix(known, 1, word, stem) or stem
        elif orphans:
            stems[index] = _longest_prefix(orphans, len(stem), word) or stem
    matched = np.flatnonzero([stem in known for stem in stems])
    distinct, (stem_of,) = Vocabulary.distinct(Strings.of(stems).take(matched))
    return StemTable(language, words.take(matched), distinct, stem_of)


def _longest_prefix(among: set[str], longer_than: int, *forms: str) -> str | None:
    """Stemmers also change letters, such as ä to a, so a word may be given in several forms."""
    prefixes = (form[:end] for form in forms for end in range(longer_than + 1, len(form) + 1))
    return max((prefix for prefix in prefixes if prefix in among), key=len, default=None)

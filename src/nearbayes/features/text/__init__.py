"""From texts to counts of terms.

`tokenise` reads the texts once. Any number of `Terms` then count words, stems and n-grams in those
tokens. `TextVectorizer` is the two steps with scikit-learn's interface.
"""

from nearbayes.features.text.terms import Counts, Terms
from nearbayes.features.text.tokens import Tokens, stem, tokenise, words_of
from nearbayes.features.text.vocabulary import Vocabulary

__all__ = [
    "Counts",
    "Terms",
    "Tokens",
    "Vocabulary",
    "stem",
    "tokenise",
    "words_of",
]

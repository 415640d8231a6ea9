"""From texts to counts of terms.

`tokenise` reads the texts once. Any number of `Terms` then count words, stems and n-grams in those
tokens. `TextVectorizer` is the two steps with scikit-learn's interface.
"""

from nearbayes.features.text.stemming import StemTable
from nearbayes.features.text.terms import TermMatrix, Terms
from nearbayes.features.text.tokens import Tokens, tokenise
from nearbayes.features.text.vocabulary import Vocabulary

__all__ = [
    "StemTable",
    "TermMatrix",
    "Terms",
    "Tokens",
    "Vocabulary",
    "tokenise",
]

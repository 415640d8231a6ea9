"""The spelling rules that differ by language, so that each stemmer gets words as it expects them.

A model stores the name of its rules. To change what a name means would change saved models.

basic      An apostrophe ends a word, except in a final n't.
general    Also, a word goes on past an apostrophe between Cyrillic letters (Ukrainian м'ясо) and
           past the dot of Catalan l·l. The modifier letter ʼ is an apostrophe.
suffixed   As general, and any apostrophe between letters is part of the word (Dutch auto's),
           because the stemmer removes the suffix that follows it.
turkish    As suffixed (Ankara'nın), and the lower case of I is ı.
irish      As general, and nAthair and tUisce are n-athair and t-uisce in lower case.
persian    As general, and the zero-width non-joiner stays, since it marks a verb's prefix.
"""

from typing import Literal

Orthography = Literal["basic", "general", "suffixed", "turkish", "irish", "persian"]

# Snowball knows a language by its name and by its ISO 639 codes.
_LANGUAGES: dict[Orthography, str] = {
    "suffixed": "danish da dan dutch nl dut nld estonian et est finnish fi fin german de ger deu "
    "lithuanian lt lit norwegian no nor polish pl pol",
    "turkish": "turkish tr tur",
    "irish": "irish ga gle",
    "persian": "persian fa fas",
}


def orthography_of(language: str | None) -> Orthography:
    """The rules for a stemmer's language, or for no stemmer."""
    return next((key for key, names in _LANGUAGES.items() if language in names.split()), "general")

"""From a vectorizer's parameters to its weighting: counts, presence or tf-idf."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.text.analysis import choose
from nearbayes.features.text.frequencies import TermFrequencies
from nearbayes.features.text.term_weights import NORMS, inverse_frequency, tfidf


class Weighting:
    """weight = (count, 1, or 1 + ln count) x idf, and then each row is scaled to length 1."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        weighting = choose(parameters, "weighting", "counts", "presence", "tfidf")
        use_idf = choose(parameters, "use_idf", None, True, False)
        self._norm = choose(parameters, "norm", "auto", *NORMS)
        self.binary = bool(parameters["binary"]) or weighting == "presence"
        self.uses_idf = weighting == "tfidf" if use_idf is None else bool(use_idf)
        if self._norm == "auto":
            self._norm = "l2" if self.uses_idf or weighting == "tfidf" else None
        self._smooth = bool(parameters["smooth_idf"])
        self._sublinear = bool(parameters["sublinear_tf"])
        self._fractional = bool(self.uses_idf or self._norm or self._sublinear)
        default = np.float64 if self._fractional else np.int64
        self._dtype = np.dtype(default if parameters["dtype"] is None else parameters["dtype"])
        if self._dtype.kind not in ("f" if self._fractional else "biuf") or self._dtype == "f2":
            raise InputError(f"dtype={self._dtype} cannot hold these weights. Use float32 or 64.")
        self.count_type = np.dtype(float) if self._fractional else self._dtype

    def idf(self, terms: TermFrequencies) -> np.ndarray:
        """Each term's idf, or 1 if idf is off, and the last entry that `tfidf` asks for."""
        idf = np.ones(len(terms.vocabulary) + 1)
        if self.uses_idf:
            idf[:-1] = inverse_frequency(terms.document_frequency, terms.texts, smooth=self._smooth)
        return idf

    def apply(self, counts: Any, idf: np.ndarray) -> Any:
        """The weights of a CSR matrix of `count_type`, which is overwritten."""
        if self.binary:
            counts.data.fill(1)
        if self._fractional:
            counts = tfidf(counts, idf, sublinear=self._sublinear, norm=self._norm).matrix
            counts.data = counts.data.astype(self._dtype, copy=False)
        return counts

"""AutoTagger as a scikit-learn estimator. Its methods are in `base.py`."""

from typing import Any

from sklearn.utils import ClassifierTags

from nearbayes.auto.sklearn_base import SklearnEstimator
from nearbayes.tagging.base import BaseAutoTagger
from nearbayes.tagging.tag_sets import MATRIX_FORMS


class AutoTagger(SklearnEstimator, BaseAutoTagger, tag="auto_tagger"):
    """Several tags a row, for texts, tables and embeddings.

    Each tag gets a calibrated probability, from a linear classifier and the votes of the nearest
    rows, and a threshold that is tuned for the sum of micro and macro F1.

    Parameters
    ----------
    stop_words : bool, str or list of str, optional
        The words to drop: those of `language` if True, those of a named language, or a list.
    language : str, optional
        The language for stemming and stop words, such as "german", or "none". English by default.
    kinds : dict or str, optional
        The kind of some columns, or one kind for all, as in `AutoClassifier`.
    use : list, optional
        The names or positions of the only columns to read.
    ignore : list, optional
        The names or positions of columns to skip.
    embed : str, optional
        The hub name or folder of a sentence encoder, as in `AutoClassifier`.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    classes_ : ndarray of shape (n_tags,)
        The tags: sorted, or the names or numbers of an indicator matrix's columns.
    thresholds_ : ndarray of shape (n_tags,)
        The probability from which each tag is predicted.
    schema_ : Schema
        How each column is read.
    summary_ : TagSummary
        The left-out estimate, and notes.
    holds_rows_ : bool
        True, since a tagger contains its training rows.
    id_column_ : str or None
        The column that holds the rows' ids, if one does.
    n_features_in_ : int
        The number of columns in training.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> texts = ["late parcel", "broken lid", "late and broken", "thank you"]
    >>> tagger = AutoTagger().fit(texts, [["delay"], ["damage"], ["delay", "damage"], []])
    >>> tagger.classes_.tolist()
    ['damage', 'delay']
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        # Cross-validation refuses lists of tags from anything that it takes for a classifier, and
        # scorers of probabilities take nothing else.
        if self.__sklearn_is_fitted__() and self._model.tag_sets.form in MATRIX_FORMS:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_label=True)
        return tags

"""AutoClassifier as a scikit-learn estimator. Its methods are in `base.py`."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.rows.reading import read_labelled
from nearbayes.auto.sklearn_base import SklearnEstimator
from nearbayes.errors import InputError
from nearbayes.features.inputs import check_weights


class AutoClassifier(ClassifierMixin, SklearnEstimator, BaseAutoClassifier, tag="auto_classifier"):
    """A tuned and calibrated pool of KNN and Naive Bayes, for texts, tables and embeddings.

    A parameter that is left at None is chosen by left-out log loss. One that does not apply to a
    kind of column leaves that column alone, and one that belongs to an excluded family is refused.

    Parameters
    ----------
    model : {"auto", "knn", "bayes"}, default="auto"
        Pool both families, or use only one. A "bayes" model holds counts instead of rows.
    calibration : {"auto", "temperature", "platt", "isotonic", "none"}, default="auto"
        How scores become probabilities. With one family, "none" gives the textbook formula.
    balanced : bool, default=False
        Predict as if all classes were equally common. The probabilities stay calibrated.
    min_confidence : float, optional
        `predict` gives None where the confidence is below this. It can be set after fitting, and
        then takes the place of the confidence that `max_error` saved.
    positive : label, optional
        The class that `precision` applies to. With two classes, ROC AUC, average precision and F1
        are for it too, or else for the rarer class.
    precision : float, optional
        Predict `positive` from the lowest probability at which it has this left-out precision.
    costs : dict, optional
        What missing a row of a class costs, such as ``{"fraud": 20}``; other classes cost 1. The
        prediction is the class with the least expected cost. The probabilities stay calibrated.
    max_error : float, optional
        Save the lowest confidence at which the error among answered rows is under this, with 95%
        confidence. `predict` gives None below it. Not with `costs`, `precision` or `balanced`.
    k : int, optional
        How many neighbours vote.
    votes : {"uniform", "distance", "exponential"}, optional
        How a vote weakens with distance.
    metric : {"euclidean", "manhattan", "cosine"}, optional
        The distance between rows.
    scale : {"standard", "minmax", "rank", "none"}, optional
        How numeric columns are scaled for KNN.
    variant : {"multinomial", "bernoulli", "complement", "gaussian", "categorical"}, optional
        The likelihood of Naive Bayes.
    alpha : float, optional
        The additive smoothing of Naive Bayes.
    term_weights : {"counts", "presence", "tfidf", "bm25"}, optional
        How the terms of a text are weighted.
    stop_words : bool, str or list of str, optional
        The words to drop: those of `language` if True, those of a named language, or a list.
    language : str, optional
        The language for stemming and stop words, such as "german", or "none". English by default.
    kinds : dict or str, optional
        The kind of some columns, such as ``{"zip": "category"}``, or one kind for all, in place of
        the guess. The kinds are "number", "category", "text", "vector" and "date".
    use : list, optional
        The names or positions of the only columns to read.
    ignore : list, optional
        The names or positions of columns to skip.
    recall : float, optional
        Allow an approximate search that finds this share of the true neighbours.
    embed : str, optional
        The hub name or folder of a sentence encoder, whose vectors give one more view of each text
        column. It needs the `embed` extra.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels. A class whose rows all have weight 0 is dropped.
    schema_ : Schema
        How each column is read. `schema_.kinds` gives the kinds by column name.
    summary_ : Summary
        The estimate of accuracy, the views that were tried, and notes.
    left_out_ : LeftOut
        The left-out probabilities of the training rows. Model files do not keep them.
    holds_rows_ : bool
        Whether the model contains the rows that it was given.
    id_column_ : str or None
        The column that holds the rows' ids, if one does.
    feature_importances_ : ndarray of shape (n_features_in_,)
        How much each column counts in the predictions. The shares add up to 1.
    n_features_in_ : int
        The number of columns in training.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> texts = ["I love this movie.", "I hate this phone."]
    >>> model = AutoClassifier().fit(texts, ["Positive", "Negative"])
    >>> model.predict(["I loved this game."]).tolist()
    ['Positive']
    """

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy. A withheld prediction counts as wrong.

        Parameters
        ----------
        X : rows
            As in `predict`.
        y : array-like of shape (n_rows,)
            The true labels.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row.

        Returns
        -------
        float
            The weighted share of right predictions.
        """
        read = read_labelled(self.schema_, self.classes_, X, y)
        if not len(read.rows):
            raise InputError("There are no labelled rows to score. Give at least one.")
        hits, weights = self.predict(read.batch) == read.classes[read.labels], None
        if (given := check_weights(sample_weight, read.n_given)) is not None:
            weights = given[read.rows]
        return float(np.average(hits, weights=weights))

"""From the tags in a model file to their classes."""

from importlib import import_module
from typing import Any

from nearbayes.storage.archive import require

CLASSES: dict[str, Any] = {}

# The module that defines each tag, so that loading a file imports only what the file needs.
MODULES = {
    "auto_classifier": "auto.classifier",
    "auto_tagger": "tagging.tagger",
    "bernoulli_likelihood": "bayes.likelihoods.bernoulli",
    "bernoulli_nb": "bayes.term_estimators",
    "binned_view": "auto.views.binned.view",
    "calibrated": "calibration.calibrated",
    "categorical_likelihood": "bayes.likelihoods.categorical",
    "categorical_nb": "bayes.column_estimators",
    "cell_screen": "auto.rows.screening",
    "class_labels": "auto.rows.labels",
    "class_moments": "auto.views.gaussian.densities",
    "column": "features.columns.column",
    "column_shares": "auto.drift.reference",
    "complement_likelihood": "bayes.likelihoods.complement",
    "complement_nb": "bayes.term_estimators",
    "confused_pair": "auto.results.evaluation",
    "count_smoothing": "auto.views.binned.view",
    "count_table": "auto.views.binned.view",
    "count_vectorizer": "features.text.drop_ins",
    "counted_rows": "auto.rows.counted",
    "covariance_shrinkage": "auto.views.gaussian.densities",
    "coverage": "auto.results.evaluation",
    "drift_reference": "auto.drift.reference",
    "duplicate_votes": "auto.pooling.duplicate_votes",
    "duplicates": "neighbors.duplicates",
    "embeddings": "auto.views.sources.embeddings",
    "encoder_settings": "features.encoder.settings",
    "equal_length_shrinkage": "auto.views.gaussian.equal_lengths",
    "evidence_space": "auto.views.groups.evidence_space",
    "forward": "auto.results.forward",
    "gaussian_likelihood": "bayes.likelihoods.gaussian",
    "gaussian_nb": "bayes.column_estimators",
    "gaussian_view": "auto.views.gaussian.view",
    "groups_view": "auto.views.groups.view",
    "guarantee": "auto.results.summary",
    "hash_sketch": "auto.rows.sketch",
    "held_cells": "auto.rows.held_cells",
    "held_rows": "auto.rows.held",
    "indexed_rows": "neighbors.fitted",
    "isotonic_map": "calibration.isotonic",
    "joined_column": "auto.views.sources.text_column",
    "kept_scores": "auto.pooling.scores",
    "knn_classifier": "neighbors.classifier",
    "knn_regressor": "neighbors.regressor",
    "knn_transformer": "neighbors.transformer",
    "label_counts": "neighbors.label_counts",
    "labelled_index": "neighbors.labelled_index",
    "labelled_rows": "neighbors.fitted",
    "levels": "auto.views.sources.levels",
    "likelihood_view": "auto.views.likelihood.view",
    "linear_metric": "auto.views.neighbours.metrics",
    "linkage": "auto.rows.near_duplicates",
    "margin_view": "auto.views.margin.view",
    "mixed_layout": "bayes.layout",
    "mixed_likelihood": "bayes.likelihoods.mixed",
    "mixed_nb": "bayes.column_estimators",
    "model": "auto.model",
    "model_score": "auto.results.summary",
    "multinomial_likelihood": "bayes.likelihoods.multinomial",
    "multinomial_nb": "bayes.term_estimators",
    "nearest_neighbors": "neighbors.nearest",
    "neighbours_view": "auto.views.neighbours.view",
    "ngrams": "features.text.terms",
    "output_labels": "neighbors.fitted",
    "period": "auto.results.forward",
    "platt_map": "calibration.platt",
    "pool": "auto.pooling.pool",
    "posterior": "bayes.posterior",
    "projection": "search.projection",
    "row_metadata": "auto.rows.metadata",
    "scaling": "features.scaling",
    "schema": "features.columns.schema",
    "score_shares": "auto.drift.reference",
    "searcher": "search.searcher",
    "sentence_encoder": "features.encoder.sentence_encoder",
    "stem_table": "features.text.stemming",
    "summary": "auto.results.summary",
    "table_columns": "auto.views.sources.table_columns",
    "table_space": "auto.views.sources.table_space",
    "tag_evaluation": "tagging.results",
    "tag_model": "tagging.model",
    "tag_neighbours": "tagging.neighbours",
    "tag_score": "tagging.results",
    "tag_sets": "tagging.tag_sets",
    "tag_views": "tagging.model",
    "tag_weights": "tagging.linear",
    "target_rows": "neighbors.regressor",
    "temperature_map": "calibration.temperature",
    "term_bag": "auto.views.sources.bags",
    "term_frequencies": "features.text.frequencies",
    "term_gains": "auto.views.neighbours.metrics",
    "term_source": "auto.views.sources.terms",
    "term_weights": "features.text.term_weights",
    "text_column": "auto.views.sources.text_column",
    "text_vectorizer": "features.text.vectorizer",
    "tfidf_vectorizer": "features.text.drop_ins",
    "threshold": "auto.results.summary",
    "time_columns": "features.columns.times",
    "training_rows": "neighbors.training",
    "tuning_curve": "auto.results.summary",
    "vector_column": "auto.views.sources.vectors",
    "vector_space": "auto.views.sources.vectors",
    "vocabulary": "features.text.vocabulary",
    "voting_grid": "neighbors.curves",
    "voting_rule": "neighbors.voting",
    "words_likelihood": "bayes.likelihoods.words",
}


def register(cls: type, tag: str | None) -> str | None:
    """The tag that `cls` is saved under. Our own classes have none unless they declare one."""
    if tag is None:
        if cls.__module__.startswith("nearbayes."):
            return None
        CLASSES.setdefault(cls.__name__, cls)  # a user's subclass of an estimator
        return cls.__name__
    holder = CLASSES.get(tag, cls)
    home = f"nearbayes.{MODULES[tag]}" if tag in MODULES else holder.__module__
    # The same class may be defined again, as when a notebook's cell is run twice.
    if (home, holder.__qualname__) != (cls.__module__, cls.__qualname__):
        raise TypeError(f"The tag {tag!r} is taken by a class in {home}. Choose another.")
    CLASSES[tag] = cls
    return tag


def class_of(tag: str) -> Any:
    if tag in MODULES:
        import_module(f"nearbayes.{MODULES[tag]}")
    require(tag in CLASSES, f"it holds a {tag!r:.60}, unknown to this nearbayes")
    return CLASSES[tag]

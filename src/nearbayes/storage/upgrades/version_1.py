"""From format 1, which stored the names of classes, to format 2."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

Fields = dict[str, Any]
Build = Callable[..., Any]

# Version 1 stored class names. Each maps to its tag, and old field names to new ones (None drops).
_RENAMED_IN_2: dict[str, tuple[str, dict[str, str | None]]] = {
    "AutoClassifier": ("auto_classifier", {"n_features_in_": None, "feature_names_in_": None}),
    "Bag": ("term_bag", {"most": "max_terms", "roomy": "max_terms_with_singletons"}),
    "Ballots": ("label_counts", {"copies": "duplicates"}),
    "Batch": ("batch", {}),
    "Bernoulli": ("bernoulli_likelihood", {}),
    "BernoulliNB": ("bernoulli_nb", {}),
    "BinnedBayes": ("binned_view", {"levels": "source", "likelihoods": "tables"}),
    "Calibrated": ("calibrated", {}),
    "Categorical": ("categorical_likelihood", {}),
    "CategoricalNB": ("categorical_nb", {}),
    "ClassMoments": ("class_moments", {"mass": "counts"}),
    "Column": ("column", {}),
    "Complement": ("complement_likelihood", {}),
    "ComplementNB": ("complement_nb", {}),
    "Contender": ("model_score", {}),
    "Copies": ("duplicates", {"heads": "originals"}),
    "CountedTerms": ("likelihood_view", {"alpha": "smoothing", "prior_free": "cancels_prior"}),
    "Curve": ("tuning_curve", {}),
    "Curves": ("voting_grid", {}),
    "Electorate": ("labelled_index", {"ballots": "label_counts"}),
    "Examples": ("examples", {"places": "batch_rows", "origins": "row_numbers"}),
    "Gaussian": ("gaussian_likelihood", {}),
    "GaussianBayes": ("gaussian_view", {"space": "source"}),
    "GaussianNB": ("gaussian_nb", {}),
    "IndexedRows": ("indexed_rows", {"copies": "duplicates"}),
    "Isotonic": ("isotonic_map", {"reach": "linear_limit"}),
    "KNeighborsClassifier": ("knn_classifier", {}),
    "LabelledRows": ("labelled_rows", {"copies": "duplicates"}),
    "Layout": ("mixed_layout", {}),
    "LevelCounts": ("count_table", {"source": "feature"}),
    "Levels": ("levels", {"by_code": "category_levels"}),
    "Matrix": ("vector_column", {"width": "n_columns", "weights": "term_weights"}),
    "MatrixBayes": ("likelihood_view", {"matrix": "source", "variant": None}),
    "Mixed": ("mixed_likelihood", {}),
    "MixedNB": ("mixed_nb", {}),
    "Model": ("model", {"leaders": "best_by_family", "memory": "training"}),
    "Multinomial": ("multinomial_likelihood", {}),
    "MultinomialNB": ("multinomial_nb", {}),
    "NearestMeanings": ("neighbours_view", {"electorate": "index"}),
    "NearestNeighbors": ("nearest_neighbors", {}),
    "NearestRows": (
        "neighbours_view",
        {"space": "source", "stretch": "metric", "electorate": "index", "reach": "radius"},
    ),
    "NearestTexts": ("neighbours_view", {"electorate": "index"}),
    "OutputLabels": ("output_labels", {"ballots": "label_counts"}),
    "PlainBayes": ("likelihood_view", {"columns": "indices"}),
    "Platt": ("platt_map", {"reach": "linear_limit"}),
    "Pool": ("pool", {"wary": "uses_familiarity", "twins": "duplicate_votes"}),
    "Posterior": ("posterior", {"vetoes": "zero_limit"}),
    "ReweightedTerms": ("margin_view", {"tables": "weights"}),
    "Scaling": ("scaling", {}),
    "Schema": ("schema", {}),
    "Searcher": ("searcher", {"stretch": "max_ratio"}),
    "SentenceEncoder": ("sentence_encoder", {}),
    "Shrinkage": ("covariance_shrinkage", {"own": "class_share", "round": "spherical"}),
    "Sketch": ("hash_sketch", {"share": "coverage"}),
    "Smoothing": ("count_smoothing", {"rows": "prior_rows", "width": "bandwidth"}),
    "Stretch": ("linear_metric", {"kept": "columns"}),
    "Summary": ("summary", {}),
    "TableSpace": ("table_space", {}),
    "Temperature": ("temperature_map", {"reach": "linear_limit"}),
    "TermFrequencies": ("term_frequencies", {"holders": "document_frequency"}),
    "TermWeights": ("term_weights", {"rows": "n_texts", "usual_length": "mean_length"}),
    "Terms": ("ngrams", {}),
    "TextColumn": ("text_column", {"markers": "top_words"}),
    "TextVectorizer": ("text_vectorizer", {}),
    "Threshold": ("threshold", {}),
    "TrainingRows": ("training_rows", {}),
    "Twins": ("duplicate_votes", {"doubt": "pool_weight"}),
    "VectorSpace": ("vector_space", {}),
    "Vocabulary": ("vocabulary", {}),
    "Voting": ("voting_rule", {}),
    "Words": ("words_likelihood", {}),
}
_PLAIN_LIKELIHOOD = {"scale": 1.0, "cancels_prior": False}
# Fields that version 1 lacked, with the values that its code used.
_ADDED_IN_2: dict[str, Fields] = {
    "Column": {"decimal": ".", "file_decimal": ".", "trimmed": False},
    "Contender": dict.fromkeys(("roc_auc", "average_precision", "f1", "threshold")),
    "Examples": {"times": None, "half_life": None},
    "MatrixBayes": _PLAIN_LIKELIHOOD,
    "NearestMeanings": {"metric": None, "radius": float("inf")},
    "NearestTexts": {"metric": None, "radius": float("inf")},
    "PlainBayes": _PLAIN_LIKELIHOOD,
    "Pool": {"fading": None, "uniform_share": 0.0},
    "Schema": {"optional": (), "time": None},
    "Summary": {"forward": None},
    "Shrinkage": {"min_variance": 0.05, "degrees_of_freedom": 10.0},
    "TableSpace": {"clip": 8.0},
    "TermWeights": {"k1": 1.2, "b": 0.75},
    "TextColumn": {"orthography": "basic"},
    "TextVectorizer": {"_orthography": "basic"},
    "VectorSpace": {"log_length": None},
    "Words": {"orthography": "basic"},
    "TrainingRows": {"targets": None},
}
# Version 1 stored these as the words that were shown to people.
_BAG_KINDS_IN_1 = {"words": "word", "word pairs": "bigram", "letter groups": "char"}
_POOLINGS_IN_1 = {"first": "cls", "last": "lasttoken"}
_REASONS_IN_1 = {
    "not asked for": "unwanted",
    "empty": "empty",
    "the same in every row": "constant",
    "an identifier, which says nothing of new rows": "identifier",
    "a row number": "row_number",
    "a date or time, and new rows will lie beyond it": "timestamp",
}


def upgrade(name: str, old: Fields, build: Build) -> Any:
    tag, renamed = _RENAMED_IN_2.get(name, (name, {}))
    fields = {new: value for key, value in old.items() if (new := renamed.get(key, key))}
    fields |= _ADDED_IN_2.get(name, {})
    take = fields.pop
    if "bags" in fields:
        fields["source"] = build("term_source", bags=take("bags"), full_coverage=take("enough"))
    match name:
        case "Bag":
            fields["kind"] = _BAG_KINDS_IN_1[fields["kind"]]
        case "Column":
            fields["reason"] = _REASONS_IN_1.get(take("detail"), "")
            fields["unit"] = "s" if fields["kind"].startswith("date") else ""
        case "Contender" if fields["settings"].get("variant") == "reweighted":
            fields |= {"name": "margin-trained on all terms", "settings": {"variant": "margin"}}
        case "Model":
            _match_stems(fields)
            fields |= {"screen": _screen_of_version_1(fields, build), "update_digests": []}
            fields["reference"] = fields["unlabelled"] = None
        case "Layout":
            return fields  # completed with its likelihood, which holds the categories
        case "Mixed":
            fields["layout"] = _mixed_layout(take("layout"), fields["parts"], build)
        case "MixedNB" if "feature_names_in_" in fields and "_posterior" in fields:
            fields["_posterior"] = _with_names(fields["_posterior"], fields["feature_names_in_"])
        case "NearestMeanings":
            fields["source"] = build("embeddings", column=take("column"), encoder=take("encoder"))
        case "NearestTexts":
            if (gains := take("gains")) is not None:
                fields["metric"] = build("term_gains", gains=gains, min_share=0.1)
        case "PlainBayes":
            parts = {key: take(key) for key in ("levels", "indices", "variant")}
            fields["source"] = build("table_columns", **parts)
        case "SentenceEncoder":
            pooling, max_tokens = take("pooling"), take("longest")
            fields["revision"], fields["settings"] = (
                None,
                build(
                    "encoder_settings",
                    pooling=_POOLINGS_IN_1.get(pooling, pooling),
                    max_tokens=max_tokens,
                    prompt="",
                    pools_prompt=True,
                    lowercase=False,
                    max_features=None,
                ),
            )
        case "Summary":
            fields["textbook"] = []
            # A balanced pool of version 1 changes the probabilities, so the decision must not.
            fields |= {"costs": {}, "balanced": False, "coverage": [], "confused": []}
            fields |= dict.fromkeys(
                ("guarantee", "roc_auc", "average_precision", "f1", "mean_cost")
            )
            rows, classes = fields["class_rows"], fields["classes"]
            rarer = classes[int(rows[1] <= rows[0])] if len(rows) == 2 else None
            fields["positive"] = fields["threshold"].positive if fields["threshold"] else rarer
        case "Terms" | "TextColumn":
            language, empty = take("language"), build("vocabulary", data=np.zeros(8, np.uint8))
            table = {"words": empty, "stems": empty, "stem_of": np.zeros(0, np.int32)}
            fields["stemmer"] = language and build("stem_table", language=language, **table)
    return build(tag, **fields)


def _screen_of_version_1(model: Fields, build: Build) -> Any:
    """The ranges come from the bins. Wherever training had blanks, they stay evidence."""
    pool, rows = model["pool"], getattr(model["training"], "batch", None)
    sources = [getattr(view.source, "levels", view.source) for view in pool.views]
    levels = next((source for source in sources if hasattr(source, "edges")), None)
    if levels is None or not pool.uses_familiarity:
        return None
    deciles = np.empty((3, len(levels.edges)))
    for column, (low, high) in enumerate(levels.limits.T):
        edges = np.r_[low, levels.edges[column][np.isfinite(levels.edges[column])], high]
        ranks, middles = levels.ranks[column, 1 : len(edges)], edges[1:] / 2 + edges[:-1] / 2
        deciles[:, column] = np.interp([0.1, 0.5, 0.9], ranks, middles)
    blanks: Any = np.zeros(len(levels.edges) + len(levels.category_levels), bool)
    if rows is not None:
        blanks = np.hstack([np.isnan(rows.numbers), rows.categories < 0]).any(axis=0)
    for table in (table for view in pool.views for table in getattr(view, "tables", ())):
        if isinstance(table.feature, int):
            blanks[table.feature] |= table.counts[:, 0].any()
    ranges = {"limits": levels.limits, "deciles": deciles, "max_deviation": 1.4}
    return build("cell_screen", **ranges, informative_blanks=blanks)


def _mixed_layout(layout: Fields, parts: Fields, build: Build) -> Any:
    """Version 1 had no schema for MixedNB, and kept each category's values with its counts."""
    categories = iter(parts["categorical"].values if "categorical" in parts else ())
    columns = []
    for j, kind in enumerate(layout["kinds"]):
        kind = {"categorical": "category", "text": "text"}.get(kind, "number")
        values = next(categories, ()) if kind == "category" else ()
        spelt = [v if isinstance(v, str) else str(v).removesuffix(".0") for v in values]
        old = {"name": f"x{j}", "kind": kind, "detail": "", "values": spelt}
        columns.append(upgrade("Column", old | {"width": 0, "sparse": False}, build))
    if part := parts.get("categorical"):
        parts["categorical"] = replace(part, values=[np.arange(len(v)) for v in part.values])
    schema = {"columns": tuple(columns), "named": False, "notes": []}
    return build("mixed_layout", schema=upgrade("Schema", schema, build), **layout)


def _with_names(posterior: Any, names: Any) -> Any:
    """A MixedNB's posterior, with the estimator's column names in its schema."""
    layout = posterior.likelihood.layout
    columns = tuple(replace(c, name=n) for c, n in zip(layout.schema.columns, names, strict=True))
    layout = replace(layout, schema=replace(layout.schema, columns=columns, named=True))
    return replace(posterior, likelihood=replace(posterior.likelihood, layout=layout))


def _match_stems(model: Fields) -> None:
    """Version 1 kept the stems of training, but not the word that each came from."""
    pools, rows = [model["pool"], *model["best_by_family"].values()], model["training"]
    bags = {bag for p in pools for view in p.views for bag in getattr(view.source, "bags", ())}
    for bag in bags:
        if bag.kind == "word":
            texts = rows.batch.texts[bag.column.name] if hasattr(rows, "batch") else None
            object.__setattr__(bag.column, "stemmer", bag.matched_stems(texts))

"""Train again on the rows that a model holds, once some have been added, changed or removed."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nearbayes.auto.active.estimates import with_corrected_estimate
from nearbayes.auto.fit import fit_examples, with_history, with_present_classes
from nearbayes.auto.history import History
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.decisions import find_class
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.reading import LabelledBatch
from nearbayes.auto.unlabelled.rows import UnlabelledRows
from nearbayes.auto.updating.hidden_gains import with_hidden_gains
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Schema


def refit(
    options: Options,
    schema: Schema,
    classes: np.ndarray,
    examples: Examples,
    unlabelled: UnlabelledRows | None,
    history: History,
) -> tuple[Model, LeftOut]:
    """The examples are unmerged. A class that has none is dropped."""
    present, examples = with_present_classes(classes, examples)
    check_classes_left(len(present))
    options = replace(options, **without_classes(vars(options), classes, present))
    options, rows = replace(options, refuses_few_rows=False), np.arange(len(examples))
    model, left_out = fit_examples(options, schema, present, examples, rows, unlabelled)
    return with_history(model, history, examples, left_out, rows), left_out


def with_fair_estimate(
    model: Model, options: Options, left_out: LeftOut, unlabelled: UnlabelledRows | None
) -> Model:
    """A refitted model, with its estimate corrected for rows that were picked for being hard:
    those of updates, and those of training if the unlabelled rows show it."""
    model = with_hidden_gains(model, options, left_out)
    if unlabelled is None or not isinstance(model.training, Examples):
        return model
    held = model.training.unmerged()
    batch = Batch.join([held.batch, unlabelled.batch])
    read = LabelledBatch(held.batch, model.classes, held.labels, np.arange(len(held)), len(batch))
    supervised = partial(refit, options, model.schema, model.classes, held, None, model.history)
    return with_corrected_estimate((model, left_out), batch, read, supervised)[0]


def check_classes_left(count: int) -> None:
    if count < 2:
        raise InputError(
            f"That would leave {'only one class' if count else 'no rows'}, and a model needs two "
            "classes. It is unchanged: delete it instead, or add other rows first."
        )


def without_classes(parameters: dict[str, Any], old: np.ndarray, new: np.ndarray) -> dict[str, Any]:
    """New values for those of a model's parameters that name a class which is gone."""
    if not (gone := ~np.isin(old, new)).any():
        return {}
    changes: dict[str, Any] = {}

    def is_gone(label: Any) -> bool:
        return bool(gone[find_class(old, label, "positive or costs")])

    if parameters["positive"] is not None and is_gone(parameters["positive"]):
        changes |= {"positive": None, "precision": None}
    if any(map(is_gone, costs := parameters["costs"] or {})):
        changes["costs"] = {label: c for label, c in costs.items() if not is_gone(label)} or None
    return changes

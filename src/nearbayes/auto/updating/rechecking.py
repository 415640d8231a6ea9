"""Keep `max_error` true while counts are added.

More counts make the evidence sharper, so the old confidence would answer more rows than it may.
The model holds no rows, so the new ones are the evidence: a copy of the model counts most of them,
and scores the others.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.auto.model import Model
from nearbayes.auto.pooling.decisions import threshold_between
from nearbayes.auto.pooling.guarantees import pick_guarantee, refutes
from nearbayes.auto.results.summary import Guarantee
from nearbayes.auto.results.update import Update
from nearbayes.auto.rows.hashes import hash_groups, hash_rows
from nearbayes.auto.rows.reading import read_labelled
from nearbayes.auto.streaming.sample import take_rows
from nearbayes.auto.updating import updates
from nearbayes.auto.validation.scoring import Targets
from nearbayes.auto.validation.task import MAX_VALIDATION_ROWS

_HELD_BACK_SHARE = 0.3
_UNCHECKED = (
    "The new rows are too few to vouch for an error under {:g} again, and do not contradict it. "
    "The guarantee still rests on the earlier rows."
)
_PICKED = (
    "The new rows were taken to be picked for being hard, so they can neither vouch for the "
    "guarantee nor contradict it. It still rests on the earlier rows."
)


def add_batches(
    old: Model,
    guarantee: Guarantee,
    batches: Iterable[Sequence[Any]],
    repeat: bool,
    picked: bool | None,
) -> tuple[Model, Update]:
    trial = _Trial(old)
    model, update = updates.add_batches(old, trial.watch(batches), repeat, picked)
    if model is old:
        return model, update
    notes = [_UNCHECKED.format(guarantee.max_error)]
    if trial.held:
        guarantee, checked = trial.renewed(guarantee, old, update.picked > 0)
        notes = [_PICKED] if update.picked else [] if checked else notes
    summary = replace(model.summary, guarantee=guarantee)
    return replace(model, summary=summary), replace(update, notes=update.notes + notes)


class _Trial:
    """A copy of the model that counts all but some new rows, which are `held` for scoring."""

    def __init__(self, model: Model) -> None:
        self.old = self.model = model
        self.held: list[tuple[Any, np.ndarray, np.ndarray]] = []  # X, y and the units' hashes

    def watch(self, batches: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
        """Pass the batches on. Whole groups, or rows with their duplicates, are held back."""
        room = MAX_VALIDATION_ROWS
        for X, y, *groups in batches:
            yield X, y, *groups
            new = updates.read_update(self.model, X, y)
            units = hash_groups(groups[0] if groups else None, len(y))
            units = hash_rows(new.schema, new.batch) if units is None else units[new.rows]
            chosen = units < _HELD_BACK_SHARE * 2.0**64
            unseen = (self.model.sketch.find(new.hashes) < 0) | self.model.expects_repeats
            relabelled = updates.find_relabelled(self.old, self.model, new)
            chosen[relabelled[0]] = False  # the model has seen these, so they test nothing
            if len(rows := np.flatnonzero(chosen & unseen)[:room]):
                labels = new.classes[new.labels[rows]]
                self.held.append((take_rows(X, new.rows[rows]), labels, units[rows]))
                room -= len(rows)
            relabelled[0] = (~chosen).cumsum()[relabelled[0]] - 1
            self.model = updates.add_corrected(self.model, new.repeated(~chosen), relabelled)

    def renewed(self, guarantee: Guarantee, old: Model, picked: bool) -> tuple[Guarantee, bool]:
        """The new guarantee, and whether the held rows were enough to decide it."""
        confidence, hits = self._outcomes(self.model)
        hashes = np.concatenate([units for *_, units in self.held])
        units = np.unique(hashes, return_inverse=True)[1]
        if old.expects_repeats and old.summary.left_out_by != "group":
            units = np.arange(len(hashes))
        # The bounds need only the rows' weights and units.
        targets = Targets(0 * units, np.ones(len(units)), units, hashes, np.zeros(1))
        found = pick_guarantee(guarantee.max_error, confidence, hits, targets, False)
        if found.coverage and not picked:
            return found, True
        answered = np.count_nonzero(self._outcomes(old)[0] >= guarantee.min_confidence)
        ranked = np.sort(confidence)[::-1]
        if answered < np.count_nonzero(ranked >= guarantee.min_confidence):
            # Answer as many as before. A few rows may mislead, so the log of the doubt grows no
            # more than the counts did.
            growth = (self.model.summary.rows + len(hashes)) / old.summary.rows
            limit = 1 - (1 - guarantee.min_confidence) ** growth
            lowest = min(threshold_between(np.append(1.0, ranked), int(answered)), limit)
            guarantee = replace(guarantee, min_confidence=lowest)
        refuted = not picked and refutes(guarantee, confidence, hits, targets)
        return found if refuted else guarantee, refuted

    def _outcomes(self, model: Model) -> tuple[np.ndarray, np.ndarray]:
        """The confidence of each held row's prediction, and whether it is right."""
        confidence, hits = [], []
        for X, y, _ in self.held:
            read = read_labelled(model.schema, model.classes, X, y)
            probabilities = np.exp(model.log_probabilities(read.batch))
            chosen = model.choose_classes(probabilities)
            confidence.append(probabilities[np.arange(len(chosen)), chosen])
            hits.append(model.classes[chosen] == read.classes[read.labels])
        return np.concatenate(confidence), np.concatenate(hits)

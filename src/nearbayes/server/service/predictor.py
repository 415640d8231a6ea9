"""A classifier or a tagger, as the service uses it."""

import re
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from nearbayes.cells.spellings import loose_key
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch
from nearbayes.server.service.bodies import ClassProbability
from nearbayes.tagging.base import BaseAutoTagger

MAX_ROWS, MAX_EXPLAINED_ROWS = 100_000, 100
_MAX_CELLS = 20_000_000  # rows times columns; a small body can stand for many blank cells
_MAX_SCORES = 1_000_000  # rows times classes, in memory at once or in an answer
_MAX_SIZE = 1_000_000  # letters of one text, and letters and numbers of all the rows to explain
_LISTED_CLASSES = 10
_REWORDED = {  # the library's messages speak to a Python caller, of X
    r"^X\[": "rows[",
    r"^X has shape.*": "A row is a bare number. Send each row as a list or an object.",
    r"^X has (\d+) features, but \w+ is expecting (\d+) features as input": (
        r"Each row has \1 cell(s), but the model takes \2"
    ),
    r"(?<=': )X has": "it has",
    r"^X has": "The request has",
    r"^The rows of X": "The rows",
}


class Answers(NamedTuple):
    """Each has one item for each row."""

    predictions: list[Any]
    confidence: list[float]
    probabilities: np.ndarray

    def take(self, rows: slice) -> "Answers":
        return Answers(self.predictions[rows], self.confidence[rows], self.probabilities[rows])


class Predictor:
    def __init__(self, model: Any) -> None:
        self.model, self.schema, self.classes = model, model.schema_, model.classes_.tolist()
        self.is_tagger = isinstance(model, BaseAutoTagger)
        width = sum(column.width or 1 for column in self.schema.used)
        self.max_rows = min(MAX_ROWS, max(_MAX_CELLS // width, 1))
        self.block_rows = max(_MAX_SCORES // len(self.classes), 1)
        self._names = {loose_key(name): name for name in self.schema.inputs.kinds}

    def read(self, rows: list[Any]) -> Batch:
        """One request's rows. Whatever is wrong with them is found here, before any scoring."""
        _check_count(rows, self.max_rows, "One request")
        if any(type(row) is dict for row in rows):
            rows = self._checked_objects(rows)
        try:
            batch = self.schema.read(rows)
        except InputError as error:
            message = str(error)
            for pattern, words in _REWORDED.items():
                message = re.sub(pattern, words, message)
            raise InputError(message) from error
        except (RecursionError, OverflowError) as error:
            raise InputError("A cell is nested too deeply, or is too large a number.") from error
        for name, texts in batch.texts.items():
            if max(map(len, texts), default=0) > _MAX_SIZE:
                raise InputError(f"A text in {name!r} has over {_MAX_SIZE:,} letters. Shorten it.")
        return batch

    def _checked_objects(self, rows: list[Any]) -> list[dict[str, Any]]:
        """Rows that spell a column in different ways get the model's spelling, as each would if
        it came alone."""
        kinds = self.schema.inputs.kinds
        for index, row in enumerate(rows):
            if type(row) is not dict:
                raise InputError(f"rows[{index}] is no object, and others are. Send all alike.")
            for name in (name for name, cell in row.items() if type(cell) is dict):
                if name in kinds:
                    raise InputError(
                        f"rows[{index}], column {name!r}: an object is no {kinds[name]}. "
                        "Send the value alone."
                    )
        if (fields := _count_fields(rows)) * len(rows) > _MAX_CELLS:
            raise InputError(
                f"These {len(rows):,} rows have {fields:,} different fields. Send only the model's "
                "columns."
            )
        by_position = not (self.schema.named or kinds.keys() <= rows[0].keys())
        if by_position and len(set(map(tuple, rows))) > 1:
            raise InputError(
                "The model's columns have no names, so it reads fields by position. Give every row "
                "the same fields in the same order."
            )
        if all(row.keys() == rows[0].keys() for row in rows):
            return rows
        others = set(chain.from_iterable(rows)) - kinds.keys()
        names = {key: self._names.get(loose_key(key), key) for key in others}
        return [{names[key]: row[key] for key in row if key in names} | row for row in rows]

    def answer(self, batch: Batch) -> Answers:
        found = self.model.decide(batch)
        return Answers(found.predictions.tolist(), found.confidence.tolist(), found.probabilities)

    def predict(self, rows: list[Any], probabilities: bool = False) -> dict[str, Any]:
        if probabilities:
            _check_count(rows, self.block_rows, "A request for probabilities")
            return self.written(self.answer(self.read(rows)), probabilities)
        batch, predictions, confidence = self.read(rows), [], []
        for start in range(0, len(batch), self.block_rows):
            block = self.answer(batch.take(slice(start, start + self.block_rows)))
            predictions += block.predictions
            confidence += block.confidence
        return {"predictions": predictions, "confidence": confidence}

    def written(self, answers: Answers, probabilities: bool) -> dict[str, Any]:
        found = {"predictions": answers.predictions, "confidence": answers.confidence}
        if probabilities:
            found |= {"classes": self.classes, "probabilities": answers.probabilities.tolist()}
        return found

    def explain(self, rows: list[Any], neighbours: int = 5) -> dict[str, Any]:
        _check_count(rows, MAX_EXPLAINED_ROWS, "A request to explain")
        batch, found = self.read(rows), []
        if batch.size > _MAX_SIZE:
            raise InputError(
                f"A request to explain takes up to {_MAX_SIZE:,} letters and numbers. "
                "Send fewer or shorter rows."
            )
        for explanation, prediction, _, probabilities in zip(
            self.model.explain(batch, neighbours), *self.answer(batch), strict=True
        ):
            likeliest = np.argsort(-probabilities, kind="stable")[:_LISTED_CLASSES]
            listed = [ClassProbability(self.classes[at], probabilities[at]) for at in likeliest]
            withheld = {} if self.is_tagger else {"withheld": prediction is None}
            found.append(explanation.to_dict() | {"probabilities": listed} | withheld)
        return {"explanations": found}


def _count_fields(rows: list[dict[str, Any]]) -> int:
    """Nested ones too. Each is read as a column, with a cell for every row."""
    fields: dict[tuple[int, str], int] = {}
    waiting = [(-1, row) for row in rows]
    while waiting:
        parent, row = waiting.pop()
        for name, cell in row.items():
            number = fields.setdefault((parent, name), len(fields))
            if type(cell) is dict:
                waiting.append((number, cell))
    return len(fields)


def _check_count(rows: list[Any], most: int, what: str) -> None:
    if len(rows) > most:
        raise InputError(
            f"{what} takes up to {most:,} rows, and this has {len(rows):,}. Send them in parts."
        )

"""The rows that an estimator was given, which `partial_fit` and `remove` edit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.features.labels import encode_labels, grow_classes
from nearbayes.features.matrices import stack
from nearbayes.storage.stored import Stored, require


@dataclass(frozen=True, eq=False)
class TrainingRows(Stored, tag="training_rows"):
    """`classes` and `labels` (int32 indices into them) have one item for each output, if any.

    `targets` are a regressor's y, as float64.
    """

    rows: Any
    weights: np.ndarray | None = None
    classes: list[np.ndarray] = field(default_factory=list)
    labels: list[np.ndarray] = field(default_factory=list)
    targets: np.ndarray | None = None

    @classmethod
    def labelled(cls, rows: Any, y: Any, weights: np.ndarray | None) -> "TrainingRows":
        """y is one label for each row, or a matrix with a column for each output."""
        if sparse.issparse(y):
            y = y.toarray()
        nested = isinstance(y, list | tuple) and len(y) and np.ndim(y[0])
        shape = np.asarray(y, dtype=object).shape if nested else getattr(y, "shape", ())
        outputs = np.asarray(y).T if len(shape) == 2 and shape[1] > 1 else [y]
        encoded = [encode_labels(output, rows.shape[0]) for output in outputs]
        labels = [codes.astype(np.int32) for _, codes in encoded]
        return cls(rows, weights, [classes for classes, _ in encoded], labels)

    def __len__(self) -> int:
        return self.rows.shape[0]

    def under(self, classes: list[np.ndarray]) -> "TrainingRows":
        """The same rows, labelled by their indices in longer lists of classes."""
        positions = [grow_classes(*pair)[2] for pair in zip(classes, self.classes, strict=True)]
        labels = [
            new.astype(np.int32)[old] for new, old in zip(positions, self.labels, strict=True)
        ]
        return replace(self, classes=classes, labels=labels)

    def take(self, kept: np.ndarray) -> "TrainingRows":
        """Some rows, and the classes that they still have."""
        used = [np.unique(labels[kept], return_inverse=True) for labels in self.labels]
        return TrainingRows(
            self.rows[kept],
            None if self.weights is None else self.weights[kept],
            [
                classes[positions]
                for classes, (positions, _) in zip(self.classes, used, strict=True)
            ],
            [labels.astype(np.int32) for _, labels in used],
            None if self.targets is None else self.targets[kept],
        )

    @classmethod
    def join(cls, parts: Sequence["TrainingRows"]) -> "TrainingRows":
        """All the rows, under the classes of the last part, which must hold every class."""
        classes = parts[-1].classes
        parts = [part.under(classes) for part in parts]
        weights = None
        if any(part.weights is not None for part in parts):
            each = [np.ones(len(part)) if part.weights is None else part.weights for part in parts]
            weights = np.concatenate(each)
        labels = [np.concatenate(output) for output in zip(*(p.labels for p in parts), strict=True)]
        given = [part.targets for part in parts if part.targets is not None]
        targets = np.concatenate(given) if given else None
        return cls(stack([part.rows for part in parts]), weights, classes, labels, targets)

    def _loaded(self) -> None:
        require(self.rows.ndim == 2 and len(self.classes) == len(self.labels), "training rows")
        require(self.weights is None or self.weights.shape == (len(self),), "weights")
        require(all(classes.ndim == 1 for classes in self.classes), "classes")
        require(all(labels.shape == (len(self),) for labels in self.labels), "labels")

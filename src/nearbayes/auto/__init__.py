"""The default model: tuned views of both families, pooled by their left-out scores."""

from nearbayes.auto.classifier import AutoClassifier

__all__ = ["AutoClassifier"]

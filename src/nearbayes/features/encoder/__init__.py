"""Pretrained sentence encoders: their files, their settings, and the network that they make."""

from nearbayes.features.encoder.sentence_encoder import SentenceEncoder

__all__ = ["SentenceEncoder"]

"""Naive Bayes on rows that come in parts, too many to hold at once."""

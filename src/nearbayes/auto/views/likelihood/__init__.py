"""Naive Bayes as a view: one likelihood over one source of features."""

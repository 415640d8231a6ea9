"""KNN as a view, and the tuning of its votes and metrics."""

"""Several tags a row: a calibrated probability and a threshold for each. See docs/tags.md."""

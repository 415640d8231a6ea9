"""The HTTP service and the labelling page, which need the `serve` extra."""

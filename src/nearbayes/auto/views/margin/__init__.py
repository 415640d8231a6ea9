"""A margin-trained linear classifier of texts, with log-count-ratio weights."""

"""Learning from rows that have no label. docs/unlabelled-rows.md describes it."""

"""Forward validation: score rows from earlier rows only. docs/time.md describes it."""

"""The features that views read: terms, levels, points and vectors."""

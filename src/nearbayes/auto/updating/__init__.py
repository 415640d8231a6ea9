"""Add rows to a model: updates, and training on more rows than memory holds."""

"""Add rows to a model, correct them and forget them."""

"""Training on more rows than memory holds."""

"""An additive model of count tables over binned columns and their interactions."""

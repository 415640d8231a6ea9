"""What a fitted model can tell: explanations, similar rows, drift and rows to label."""

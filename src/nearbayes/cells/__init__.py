"""What one cell means: a blank, a number, a quantity, a date or a known value."""

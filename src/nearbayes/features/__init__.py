"""From raw columns to the numbers that the classifiers read."""

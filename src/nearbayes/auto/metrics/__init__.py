"""Figures of predictions against true labels."""

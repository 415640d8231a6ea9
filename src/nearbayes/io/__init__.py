"""Tables in, predictions out."""

"""Which rows are left out, how left-out scores are judged, and what they say of new rows."""

"""The steps of a classifier's fit: tuning the views, and scoring rows with them."""

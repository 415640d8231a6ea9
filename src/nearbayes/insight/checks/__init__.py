"""Each check takes the scored data and yields its results, or nothing if it does not apply."""

from nearbayes.insight.checks import counts, distances, neighbours, rows

ON_ROWS = rows.leaking_columns, rows.identifiers, rows.copies, rows.conflicts, rows.near_copies
EXPERIMENTS = (
    distances.scales,
    distances.concentration,
    distances.irrelevant_columns,
    neighbours.neighbourhoods,
    counts.zero_counts,
    counts.correlated_columns,
    counts.correlated_words,
)

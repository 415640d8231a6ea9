"""Each check takes a study and yields its verdicts. Those that do not apply yield none."""

from nearbayes.insight.checks import counts, distances, rows, votes

ON_ROWS = rows.give_aways, rows.identifiers, rows.copies, rows.conflicts, rows.near_copies
EXPERIMENTS = (
    distances.scales,
    distances.concentration,
    distances.irrelevant_columns,
    votes.neighbourhoods,
    counts.zero_counts,
    counts.correlated_columns,
    counts.correlated_words,
)

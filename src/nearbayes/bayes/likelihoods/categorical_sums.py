"""The loops of the categorical likelihood. Codes may be of any numeric type."""

import numpy as np

from nearbayes.bayes.smoothing import subtract_count
from nearbayes.runtime.compile import inline, kernel


@inline
def _is_code(value: float, size: int) -> bool:
    return (value >= 0) & (value < size) & (np.floor(value) == value)


@kernel
def add_codes(
    X: np.ndarray,
    start: int,
    stop: int,
    starts: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
) -> None:
    for i in range(stop - start):
        row, label = np.uint64(start + i), np.uint64(labels[i])
        weight = weights[i] if len(weights) else 1.0
        for j in range(X.shape[1]):
            if _is_code(X[row, j], starts[j + 1] - starts[j]):
                table[np.uint64(starts[j] + np.int64(X[row, j])), label] += weight


@kernel
def sum_codes(
    X: np.ndarray,
    start: int,
    stop: int,
    starts: np.ndarray,
    table: np.ndarray,
    found: np.ndarray,
    out: np.ndarray,
) -> None:
    n_classes = out.shape[1]
    for i in range(stop - start):
        row, known = np.uint64(start + i), np.uint64(0)
        for j in range(X.shape[1]):
            if _is_code(X[row, j], starts[j + 1] - starts[j]):
                found[known] = starts[j] + np.int64(X[row, j])
                known += np.uint64(1)
        if n_classes < 8:  # too few to fill a vector: keep each sum in a register instead
            for c in range(n_classes):
                total = 0.0
                for k in range(known):
                    total += table[found[k], c]
                out[i, c] = total
        else:
            for c in range(n_classes):
                out[i, c] = 0.0
            for k in range(known):
                value = found[k]
                for c in range(n_classes):
                    out[i, c] += table[value, c]


@inline
def _is_unknown(v: int, first_undeclared: int, totals: np.ndarray, removed: np.ndarray) -> bool:
    return v >= first_undeclared and subtract_count(totals[v], removed[v]) == 0


@kernel
def leave_codes_out(
    members: tuple,
    groups: tuple,
    queries: np.ndarray,
    tables: tuple,
    columns: tuple,
    scratch: tuple,
    out: np.ndarray,
) -> None:
    """Add each column's left-out log-likelihoods to its own slice of `out`, or to the only one."""
    member_values, weights, member_starts = members
    part_starts, part_classes, group_queries, group_query_starts = groups
    counts, log_table, class_totals, value_totals = tables
    alphas, n_known, first_undeclared = columns
    removed, value_removed, class_removed = scratch
    for group in range(len(part_starts) - 1):
        for j in range(len(alphas)):
            lost = 0  # the number of values that only this group has
            for part in range(part_starts[group], part_starts[group + 1]):
                for member in range(member_starts[part], member_starts[part + 1]):
                    v = member_values[j, member]
                    if v >= 0:
                        lost -= _is_unknown(v, first_undeclared[j], value_totals, value_removed)
                        removed[v, part_classes[part]] += weights[member]
                        value_removed[v] += weights[member]
                        class_removed[part_classes[part]] += weights[member]
                        lost += _is_unknown(v, first_undeclared[j], value_totals, value_removed)
            alpha, column = alphas[j], min(j, out.shape[1] - 1)
            for query in range(group_query_starts[group], group_query_starts[group + 1]):
                row = group_queries[query]
                v = queries[j, row]
                if v < 0 or _is_unknown(v, first_undeclared[j], value_totals, value_removed):
                    continue
                for c in range(out.shape[2]):
                    if lost or class_removed[c] > 0:
                        total = subtract_count(class_totals[j, c], class_removed[c])
                        count = subtract_count(counts[v, c], removed[v, c])
                        share = (count + alpha) / (total + alpha * (n_known[j] - lost))
                        out[row, column, c] += np.log(share)
                    else:
                        out[row, column, c] += log_table[v, c]
            for part in range(part_starts[group], part_starts[group + 1]):
                class_removed[part_classes[part]] = 0.0
                for member in range(member_starts[part], member_starts[part + 1]):
                    if member_values[j, member] >= 0:
                        removed[member_values[j, member], part_classes[part]] = 0.0
                        value_removed[member_values[j, member]] = 0.0

"""The loops of the categorical likelihood. Codes may be of any numeric type."""

import numpy as np

from nearbayes.bayes.smoothing import count_left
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


@kernel
def leave_codes_out(
    leavers: tuple,
    groups: tuple,
    queries: np.ndarray,
    tables: tuple,
    columns: tuple,
    scratch: tuple,
    out: np.ndarray,
) -> None:
    """Add each column's left-out log-likelihoods to its own slice of `out`, or to the only one."""
    cells, weights, member_starts = leavers
    part_starts, part_classes, askers, asker_starts = groups
    counts, log_table, class_totals, value_totals = tables
    alphas, choices, undeclared = columns
    gone, value_gone, class_gone = scratch
    for group in range(len(part_starts) - 1):
        for j in range(len(alphas)):
            lost = 0
            for part in range(part_starts[group], part_starts[group + 1]):
                for member in range(member_starts[part], member_starts[part + 1]):
                    v = cells[j, member]
                    if v >= 0:
                        lost -= (
                            count_left(value_totals[v], value_gone[v]) == 0 and v >= undeclared[j]
                        )
                        gone[v, part_classes[part]] += weights[member]
                        value_gone[v] += weights[member]
                        class_gone[part_classes[part]] += weights[member]
                        lost += (
                            count_left(value_totals[v], value_gone[v]) == 0 and v >= undeclared[j]
                        )
            alpha, place = alphas[j], min(j, out.shape[1] - 1)
            for asker in range(asker_starts[group], asker_starts[group + 1]):
                row = askers[asker]
                v = queries[j, row]
                if v < 0 or (
                    v >= undeclared[j] and count_left(value_totals[v], value_gone[v]) == 0
                ):
                    continue
                for c in range(out.shape[2]):
                    if lost or class_gone[c] > 0:
                        total = count_left(class_totals[j, c], class_gone[c])
                        count = count_left(counts[v, c], gone[v, c])
                        share = (count + alpha) / (total + alpha * (choices[j] - lost))
                        out[row, place, c] += np.log(share)
                    else:
                        out[row, place, c] += log_table[v, c]
            for part in range(part_starts[group], part_starts[group + 1]):
                class_gone[part_classes[part]] = 0.0
                for member in range(member_starts[part], member_starts[part + 1]):
                    if cells[j, member] >= 0:
                        gone[cells[j, member], part_classes[part]] = 0.0
                        value_gone[cells[j, member]] = 0.0

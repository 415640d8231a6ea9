"""A query sees the model before an edit or after it, and no edit is lost."""

import sys
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import numpy as np
import pytest

from nearbayes import InputError, KNeighborsClassifier

ROWS, LABELS, QUERIES = [[0], [10]], ["m", "z"], [[1], [9]]
EDITS = {
    "fit": lambda model: model.fit([[1], [9]], ["a", "b"]),
    "fit wider": lambda model: model.fit([[1, 1], [9, 9]], ["a", "b"]),
    "partial_fit": lambda model: model.partial_fit([[1]], ["a"]),
    "remove": lambda model: model.remove([0]),
}


def fitted():
    return KNeighborsClassifier(1).fit(ROWS[:1], LABELS[:1]).partial_fit(ROWS[1:], LABELS[1:])


def answer(model):
    try:
        return model.predict(QUERIES).tolist()
    except InputError:
        return "refused"


def interrupted(action, step, interruption):
    """Run `action`, with `interruption` at its step-th call of a function, as a thread might."""
    calls = 0

    def trace(*_):
        nonlocal calls
        calls += 1
        if calls == step:
            interruption()

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        return action(), calls >= step
    finally:
        sys.settrace(before)


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_query_and_an_edit_may_interrupt_each_other_anywhere(edit):
    old, new = answer(fitted()), answer(edit(fitted()))

    def interleave(step):
        first, second, seen = fitted(), fitted(), []
        during, query_goes_on = interrupted(lambda: answer(first), step, lambda: edit(first))
        assert during in (old, new)
        assert answer(first) == (new if query_goes_on else old)
        _, edit_goes_on = interrupted(
            lambda: edit(second), step, lambda: seen.append(answer(second))
        )
        assert seen in ([], [old], [new])
        assert answer(second) == new
        return query_goes_on or edit_goes_on

    step = 1
    while interleave(step):
        step += 1 if step < 40 else 5
    assert step > 40


def test_rows_added_by_several_threads_are_all_kept():
    model = fitted()

    def add_and_query(number):
        return model.partial_fit([[100 + number]], [str(number)]).predict([[100 + number]])[0]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(add_and_query, range(60))) == list(map(str, range(60)))
    assert model.n_samples_fit_ == 62


def test_a_failed_fit_or_an_edited_copy_leaves_the_model_as_it_was():
    model = fitted()
    with pytest.raises(InputError, match="infinity"):
        model.fit([[np.inf, 0]], ["a"])
    copy(model).partial_fit([[1]], ["a"])
    assert answer(model) == LABELS

"""A model that is learning answers with its old state or its new one, and loses no rows."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from nearbayes import Calibrated, InputError, load
from nearbayes.naive_bayes import CategoricalNB, GaussianNB, MixedNB, MultinomialNB

X, Y = np.array([[9, 0], [8, 1], [0, 9], [1, 8]] * 3), ["y", "y", "z", "z"] * 3
MODELS = [MultinomialNB(), GaussianNB(), CategoricalNB(), MixedNB(kinds="categorical")]
each = pytest.mark.parametrize("model", MODELS, ids=repr)


def interleaved(first, second, step):
    """Call `first`, and call `second` whole at its `step`-th line, as another thread could.

    Returns the result of `first`, and whether it ran that far.
    """
    lines = 0

    def trace(frame, event, _):
        nonlocal lines
        if frame.f_code.co_filename.endswith(("estimator.py", "calibrated.py")):
            lines += 1
            if lines == step:
                second()
            return trace
        return None

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        return first(), lines >= step
    finally:
        sys.settrace(previous)


@pytest.mark.parametrize("model", [*MODELS, Calibrated(GaussianNB())], ids=repr)
@pytest.mark.parametrize("interrupted", ["reader", "writer"])
def test_a_new_class_that_sorts_first_never_shifts_the_labels(model, interrupted):
    more = np.vstack([X, [[4, 4], [5, 5]] * 3]), [*Y, *"aaaaaa"]
    for method in {"fit", "partial_fit"} & set(dir(model)):
        step, reached = 0, True
        while reached:
            step, shared, answers = step + 1, clone(model).fit(X, Y), []

            def read(shared=shared, answers=answers):
                answers.append(shared.predict(X).tolist())

            def write(shared=shared, method=method):
                getattr(shared, method)(*more)

            order = (read, write) if interrupted == "reader" else (write, read)
            reached = interleaved(*order, step)[1]
            assert all(answer == Y for answer in answers)
        assert step > 5


@each
def test_batches_from_several_threads_are_all_counted(model):
    shared, go = clone(model), Event()

    def learn(_):
        go.wait()
        for _ in range(25):
            shared.partial_fit(X, Y)

    with ThreadPoolExecutor(4) as pool:
        done = pool.map(learn, range(4))
        go.set()
        list(done)
    assert shared.class_count_.tolist() == [600, 600]


@each
def test_a_refused_fit_leaves_the_old_model(model, tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = clone(model).fit(frame, Y)
    with pytest.raises(InputError):
        model.fit(np.ones((5, 3)), Y)
    model.save(tmp_path / "model.nbm")
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert_array_equal(load(tmp_path / "model.nbm").predict(frame), Y)

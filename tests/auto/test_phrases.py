import numpy as np

from nearbayes.auto.results.reasons import Reasons


def test_many_floats_are_written_as_python_writes_one():
    random = np.random.default_rng(0)
    floats = random.normal(size=6000) * 10.0 ** random.integers(-9, 20, 6000)
    cells = [*floats.tolist(), *floats.round(2).tolist(), 1e-4, 0.1 + 0.2, 7, "missing"]
    values = np.array(cells, object)[:, None]
    classes, columns = np.zeros(len(cells)), np.full(values.shape, "x", object)
    reasons = Reasons(classes, classes, columns, values, np.ones(values.shape), [], True)
    assert reasons.phrases()[:, 0].tolist() == [f"x = {cell}" for cell in cells]
    assert reasons.values[0, 0] == floats[0]

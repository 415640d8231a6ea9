"""What every view must do. A new view joins by appearing among some case's candidates."""

import pkgutil
import zlib
from functools import cache
from importlib import import_module

import numpy as np
import polars as pl
import pytest
from auto.tasks import candidates, task_of
from auto.views.parts import parts_of
from scipy import sparse

import nearbayes.auto.views
from nearbayes import InputError, load
from nearbayes.auto.model import Model
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.results.summary import Summary
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.counted import CountedRows
from nearbayes.auto.rows.sketch import HashSketch
from nearbayes.auto.streaming.counts import add_counts, read_update
from nearbayes.auto.views.attribution import Contrast
from nearbayes.auto.views.groups.view import GroupsView
from nearbayes.auto.views.margin.view import MarginView
from nearbayes.auto.views.protocol import View
from nearbayes.auto.views.sources.protocol import FeatureSource
from nearbayes.storage.tags import CLASSES

random = np.random.default_rng(0)
Y = np.arange(240) % 3
COUNTS = random.poisson(random.gamma(0.5, size=(3, 40))[Y]).astype(float)
TABLE = pl.DataFrame(
    {
        "size": random.gamma(2 + Y),
        "age": random.integers(0, 9, 240) + Y,
        "left": (left := random.random(240)),
        "right": (left + Y / 3) % 1,
        "town": [f"town {n}" for n in random.integers(0, 4, 240) + Y],
    }
)
TEXTS = [" ".join(f"w{n}" for n in random.integers(0, 30, 6) + 5 * label) + "!" for label in Y]
VECTORS = random.normal(size=(240, 20)) + Y[:, None]
CASES = {
    "table": (TABLE, {}),
    "fixed": (TABLE, {"scale": "rank", "metric": "cosine", "k": 3, "alpha": 0.0}),
    "wide": (random.normal(size=(240, 140)) + Y[:, None] / 4, {}),
    "vectors": (VECTORS, {"kinds": "vector"}),
    "dense counts": (COUNTS, {"kinds": "vector", "model": "bayes", "variant": "multinomial"}),
    "sparse": (sparse.csr_array(COUNTS), {}),
    "signed sparse": (sparse.csr_array(COUNTS * random.choice([-1, 1], 40)), {}),
    "texts": (TEXTS, {}),
    "two texts": (pl.DataFrame({"a": TEXTS, "b": TEXTS[3:] + TEXTS[:3]}), {"kinds": "text"}),
    "encoder": (TEXTS, {"model": "knn", "calibration": "none", "embed": "Xenova/all-MiniLM-L6-v2"}),
    "encoder, tuned": (TEXTS, {"embed": "Xenova/all-MiniLM-L6-v2"}),
    **{
        f"{variant} columns": (TABLE, {"variant": variant, "model": "bayes"})
        for variant in ("gaussian", "categorical", "multinomial", "bernoulli", "complement")
    },
    **{
        f"textbook {variant}": (
            TEXTS,
            {"model": "bayes", "calibration": "none", "variant": variant},
        )
        for variant in ("multinomial", "bernoulli", "complement")
    },
}
each_case = pytest.mark.parametrize("case", CASES)


@pytest.fixture(autouse=True)
def _skip_without_the_encoder(request):
    if "encoder" in request.node.name:
        request.getfixturevalue("encoder")


@cache
def fitted(case):
    X, options = CASES[case]
    task = task_of(X, Y, **options)
    return task, {candidate: candidate.build() for candidate in candidates(task)}


def centred(evidence):
    return evidence - evidence.mean(axis=-1, keepdims=True)


def with_unknown_cells(task, rows):
    """The rows, in which a third of the table's cells are unknown."""
    batch = task.batch.take(rows)
    if task.screen is None:
        return FeatureCache(batch)
    count = batch.numbers.shape[1]
    width = count + batch.categories.shape[1]
    draws = [np.random.default_rng(zlib.crc32(bytes(row))).random(width) for row in rows]
    unknown = np.array(draws) < 0.3
    batch.numbers[unknown[:, :count]], batch.categories[unknown[:, count:]] = np.nan, -2
    return task.screen.apply(batch)


def test_the_cases_cover_every_view_and_source(encoder):
    for module in pkgutil.walk_packages(nearbayes.auto.views.__path__, "nearbayes.auto.views."):
        import_module(module.name)
    views = [view for case in CASES for view in fitted(case)[1].values()]
    covered = {type(part) for view in views for part in (view, getattr(view, "source", view))}
    ours = (cls for cls in CLASSES.values() if cls.__module__.startswith("nearbayes."))
    assert {cls for cls in ours if issubclass(cls, View | FeatureSource)} == covered


@each_case
def test_left_out_evidence_is_finite_and_beats_guessing(case):
    task, views = fitted(case)
    for candidate in views:
        assert (candidate.evidence.dtype, candidate.evidence.shape) == (np.float32, (240, 3))
        assert np.isfinite(candidate.evidence).all()
    assert max(np.mean(one.evidence.argmax(axis=1) == task.labels) for one in views) > 0.42


@each_case
def test_the_answer_is_the_same_in_any_size_of_batch(case):
    task, views = fitted(case)
    for view in views.values():
        whole = with_unknown_cells(task, range(240))
        evidence, familiarity = view.evidence(whole), view.familiarity(whole)
        for rows in range(1), range(5, 15), range(20, 37), range(200):
            part = with_unknown_cells(task, rows)
            np.testing.assert_allclose(view.evidence(part), evidence[rows], atol=1e-6)
            if familiarity is not None:
                np.testing.assert_allclose(view.familiarity(part), familiarity[rows], atol=1e-6)


@each_case
def test_the_parts_add_up_and_an_unknown_cell_has_none(case):
    task, views = fitted(case)
    names = np.array([column.name for column in task.schema.numbers + task.schema.categories])
    for view in views.values():
        for row in (
            FeatureCache(task.batch.take([0])),
            *(with_unknown_cells(task, [n]) for n in (1, 7)),
        ):
            if view.family == "knn":
                assert view.voters(row).votes.sum() == pytest.approx(1)
                continue
            evidence = view.evidence(row)[0]
            # Bernoulli's absent terms and the complement rule's prior belong to no column.
            likelihood = type(getattr(view, "likelihood", None)).__name__
            is_whole = likelihood != "Bernoulli" and not getattr(view, "cancels_prior", False)
            for pair in (0, 1), (2, 0), (1, 2):
                parts = parts_of(view, row, *pair)
                if row.unknown is not None:
                    assert not {column for column, _ in parts} & set(names[row.unknown[0]])
                    continue
                odds = evidence[pair[0]] - evidence[pair[1]]
                assert parts or odds == pytest.approx(0, abs=1e-5)
                assert not is_whole or sum(parts.values()) == pytest.approx(odds, abs=1e-5)


@each_case
def test_a_row_has_the_same_parts_alone_as_among_others(case):
    task, views = fitted(case)
    contrast = Contrast(np.arange(60) % 3, (np.arange(60) + 1 + np.arange(60) // 3 % 2) % 3)
    for view in views.values():
        together = view.attributions(with_unknown_cells(task, range(60)), contrast)
        for row in 0, 31, 59:
            alone = view.attributions(with_unknown_cells(task, [row]), contrast.take([row]))
            for whole, one in zip(together, alone, strict=True):
                found = whole.log_odds[slice(*whole.items.starts[row : row + 2])]
                np.testing.assert_allclose(found, one.log_odds, atol=1e-5)


@each_case
def test_it_saves_and_loads(case, tmp_path):
    task, views = fitted(case)
    for view in views.values():
        view.save(tmp_path / "view.nbm")
        loaded = load(tmp_path / "view.nbm")
        loaded.check(task.schema, 3, len(task.labels))
        before, after = (one.evidence(FeatureCache(task.batch)) for one in (view, loaded))
        np.testing.assert_array_equal(after, before)


def with_rows(view, schema, classes, X, y):
    """The view once it has counted these rows, as the only view of a model."""
    count, sketch = len(classes), HashSketch.of(np.zeros(1, np.uint64))
    pool = Pool([view], np.ones(1), np.zeros(count), np.ones(count), uses_familiarity=False)
    facts = {"left_out_by": "row", "copies": 0, "near_copies": 0, "give_aways": {}, "curves": []}
    facts |= {"head_to_head": [], "textbook": [], "views": [], "class_recall": [None] * count}
    model = Model(
        schema=schema,
        screen=None,
        training=CountedRows(sketch, 1.0, []),
        expects_repeats=False,
        reference=None,
        classes=classes,
        summary=Summary(rows=count, classes=list(classes), class_rows=[1] * count, **facts),
        pool=pool,
        best_by_family={"bayes": pool},
        indexed_rows=None,
    )
    model = add_counts(model, read_update(model, X, y))
    return model.pool.views[0], model.schema, model.classes


@each_case
def test_it_learns_a_new_class_and_stays_unchanged_or_says_why_not(case):
    (task, views), X = fitted(case), CASES[case][0]

    def updated(view, cuts):
        classes = np.arange(3)
        for cut in cuts:
            labels = np.where(Y[cut] == 0, -1, Y[cut])
            view, _, classes = with_rows(view, task.schema, classes, X[cut], labels)
        view.check(task.schema, 4, len(task.labels))
        return view.evidence(FeatureCache(task.batch))

    for candidate, view in views.items():
        before = view.evidence(FeatureCache(task.batch)).copy()
        if candidate.family == "knn" or isinstance(view, MarginView | GroupsView):
            with pytest.raises(InputError, match="cannot be added"):
                updated(view, [slice(0, 120)])
            continue
        whole = updated(view, [slice(0, 120)])
        np.testing.assert_allclose(updated(view, [slice(0, 50), slice(50, 120)]), whole, atol=0.01)
        assert centred(whole)[Y == 0, 0].mean() > centred(whole)[Y != 0, 0].mean()
        np.testing.assert_array_equal(view.evidence(FeatureCache(task.batch)), before)


@pytest.mark.parametrize("case", [case for case, (X, _) in CASES.items() if X is TABLE])
def test_it_follows_the_categories_when_a_new_one_renumbers_them(case):
    task, views = fitted(case)

    def evidence(view, town):
        rows = TABLE[:3].with_columns(town=pl.lit(town))
        view, schema, _ = with_rows(view, task.schema, np.arange(3), rows, Y[:3])
        return centred(view.evidence(FeatureCache(schema.read(TABLE))))

    for candidate, view in views.items():
        if candidate.family != "knn" and not isinstance(view, GroupsView):
            first, last = evidence(view, "a village"), evidence(view, "village")
            np.testing.assert_allclose(first, last, atol=1e-3)

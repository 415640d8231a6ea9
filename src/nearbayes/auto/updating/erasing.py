"""Remove from a model of counts the words, values and classes that no row has any longer."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import cache
from itertools import compress, count
from typing import Any

import numpy as np

from nearbayes.auto.drift import measures
from nearbayes.auto.model import Model
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.updating.columns import with_columns, without_strays
from nearbayes.auto.views.binned.view import BinnedView
from nearbayes.auto.views.gaussian.densities import ClassMoments
from nearbayes.auto.views.gaussian.view import GaussianView
from nearbayes.auto.views.likelihood.view import LikelihoodView
from nearbayes.auto.views.sources.bags import TermBag
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.auto.views.sources.table_columns import TableColumns
from nearbayes.auto.views.sources.terms import TermSource
from nearbayes.auto.views.sources.text_column import JoinedColumn, TextColumn
from nearbayes.bayes import Categorical, Gaussian
from nearbayes.features.columns import Batch, Column
from nearbayes.features.text import StemTable, Vocabulary

_SPELLING_RATIO = 3  # a stem with so much more weight left than went has other common spellings


def erase_names(old: Model, model: Model, gone: Batch, copies: np.ndarray) -> Model:
    """`model` is `old` minus the counts of so many copies of each of the rows that are `gone`."""
    history, changed = without_strays(model.schema, replace(model.history, strays={}), gone)
    common = _still_common(old, gone, copies)
    for at, column in enumerate(model.schema.categories):
        changed[column.name] = _without_values(model, at, column, gone, common[at])
    schema = with_columns(model.schema, changed)
    model = replace(model, schema=schema, history=history if changed else model.history)
    if (screen := model.screen) is not None:
        model = replace(model, screen=replace(screen, limits=_rounded_out(screen.limits, gone)))
    model = _with_reference_names(_without_terms(old, model, gone), common)
    return replace(model, summary=replace(model.summary, notes=schema.notes))


def erase_classes(model: Model, kept: np.ndarray) -> Model:
    """The model with only the classes of a mask. The calibration curve was for all of them."""
    summary, classes = model.summary, model.classes[kept]
    names = classes.tolist()

    def column(one: TextColumn) -> TextColumn:
        return replace(one, top_words=list(compress(one.top_words, kept)))

    source_of = _source_changer(lambda bag: bag, column, lambda levels: levels)
    model = _with_views(
        model, lambda view: replace(_of_classes(view, kept), source=source_of(view.source))
    )

    def narrowed(pool: Pool) -> Pool:
        weights = pool.class_weights[kept]
        return replace(pool, bias=pool.bias[kept], class_weights=weights, calibration=None)

    def ruled(scored: Any) -> Any:
        return scored.threshold if scored.threshold and scored.threshold.positive in names else None

    forward = summary.forward and replace(
        summary.forward,
        class_rows={c: n for c, n in summary.forward.class_rows.items() if c in names},
    )
    summary = replace(
        summary,
        classes=names,
        class_rows=list(compress(summary.class_rows, kept)),
        class_recall=list(compress(summary.class_recall, kept)),
        confused=[p for p in summary.confused if p.label in names and p.prediction in names],
        costs={label: cost for label, cost in summary.costs.items() if label in names},
        positive=summary.positive if summary.positive in names else None,
        threshold=ruled(summary),
        head_to_head=[
            replace(
                line,
                threshold=ruled(line),
                settings={} if line.family == "majority" else line.settings,
            )
            for line in summary.head_to_head
        ],
        textbook=[replace(line, threshold=ruled(line)) for line in summary.textbook],
        calibration="temperature" if model.pool.calibration else summary.calibration,
        forward=forward,
    )
    if len(names) == 2 and summary.positive is None:
        summary = replace(summary, positive=names[int(np.argmin(summary.class_rows))])
    best = {"bayes": narrowed(model.best_by_family["bayes"])}
    pool = narrowed(model.pool)
    return replace(model, classes=classes, summary=summary, pool=pool, best_by_family=best)


def _of_classes(view: Any, kept: np.ndarray) -> Any:
    if isinstance(view, BinnedView):
        tables = [replace(table, counts=table.counts[kept]) for table in view.tables]
        return replace(view, tables=tables, bias=view.bias[kept])
    if isinstance(view, GaussianView):
        old = view.moments
        products = old.products[kept] if view.shrinkage.class_share else old.products
        return replace(view, moments=ClassMoments(old.counts[kept], old.sums[kept], products))
    known, rows = view.likelihood, np.flatnonzero(kept)
    arrays = {
        field.name: table[rows] if isinstance(known, Gaussian) else table[:, rows].copy()
        for field in fields(known)
        if getattr(table := getattr(known, field.name), "ndim", 0) == 2
    }
    return replace(view, likelihood=replace(known, class_count=known.class_count[kept], **arrays))


def _with_views(model: Model, change: Callable[[Any], Any]) -> Model:
    return model.with_views({view: change(view) for view in model.pool.views})


def _source_changer(
    change_bag: Callable[[TermBag], TermBag],
    change_column: Callable[[Any], Any],
    change_levels: Callable[[Levels], Levels],
) -> Callable[[Any], Any]:
    """A function that rebuilds a source. What views shared before, they share afterwards."""

    @cache
    def changed(part: Any) -> Any:
        match part:
            case TermSource():
                return replace(part, bags=list(map(changed, part.bags)))
            case TermBag():
                return replace(change_bag(part), column=changed(part.column))
            case JoinedColumn():
                return replace(change_column(part), members=list(map(changed, part.members)))
            case TextColumn():
                return change_column(part)
            case Levels():
                return change_levels(part)
        return replace(part, levels=changed(part.levels)) if hasattr(part, "levels") else part

    return changed


def _term_views(model: Model) -> dict[TermBag, Any]:
    """Each bag with the counts of its terms."""
    return {
        view.source.bags[0]: view.likelihood
        for view in model.pool.views
        if isinstance(view, LikelihoodView) and isinstance(view.source, TermSource)
    }


def _without_terms(old: Model, model: Model, gone: Batch) -> Model:
    before, after = _term_views(old), _term_views(model)
    kept = {bag: np.flatnonzero(counts.term_totals > 0) for bag, counts in after.items()}
    n_gone = old.summary.rows - model.summary.rows

    def bag_without(bag: TermBag) -> TermBag:
        n_texts = max(bag.weights.n_texts - n_gone, 1)
        weights = replace(bag.weights, idf=bag.weights.idf[kept[bag]], n_texts=n_texts)
        return replace(bag, vocabulary=bag.vocabulary.take(kept[bag]), weights=weights)

    def column_without(column: TextColumn) -> TextColumn:
        """Only stems are counted, so a spelling of these rows stays only if its stem is common."""
        words = column.words(column.texts(gone)).words
        common = Vocabulary.of([])
        for bag in (bag for bag in after if bag.column is column and bag.kind == "word"):
            left, total = after[bag].term_totals, before[bag].term_totals
            common = bag.vocabulary.take(np.flatnonzero(left > _SPELLING_RATIO * (total - left)))

        def may_stay(word: str) -> bool:
            own = column.tokenise([word])
            return words.find(own.words.words).max(initial=-1) < 0 or (
                common.find(own.stems.words).min() >= 0
            )

        stays = cache(may_stay)
        top_words = ["\n".join(filter(stays, line.split("\n"))) for line in column.top_words]
        stemmer = column.stemmer and _without_words(column.stemmer, words, common)
        return replace(column, top_words=top_words, stemmer=stemmer)

    def levels_without(levels: Levels) -> Levels:
        return replace(levels, schema=model.schema, limits=_rounded_out(levels.limits, gone))

    source_of = _source_changer(bag_without, column_without, levels_without)

    def view_without(view: Any) -> Any:
        if isinstance(view.source, TermSource):
            known, terms = view.likelihood, kept[view.source.bags[0]]
            names = {"counts", "missing"} & {field.name for field in fields(known)}
            tables = {name: getattr(known, name)[terms] for name in names}
            view = replace(view, likelihood=replace(known, **tables))
        return replace(view, source=source_of(view.source))

    return _with_views(model, view_without)


def _rounded_out(limits: np.ndarray, gone: Batch) -> np.ndarray:
    """The columns' ranges, with each end that these rows had rounded outward.

    No other row's number is known. The step is at most a tenth of the range, so that placeholders
    stay outside it.
    """
    had = np.array([(gone.numbers == end).any(axis=0) for end in limits])
    outward = np.array([[-1], [1]])
    with np.errstate(all="ignore"):
        step = 10 ** np.floor(np.log10(limits[1] - limits[0]) - 1)
        rounded = np.maximum(np.ceil(outward * limits / step) * step, outward * limits) * outward
    return np.where(had & np.isfinite(rounded), rounded, limits)


def _without_words(table: StemTable, words: Vocabulary, common: Vocabulary) -> StemTable:
    """The library stems the dropped words. One of a common stem stays if the library would not
    give it that stem."""
    rows = table.words.find(words)
    rows, empty = rows[rows >= 0], StemTable(table.language)
    stems, stem_of = empty.stem(table.words.take(rows))
    own, kept = table.stem_of[rows], np.ones(len(table.words), bool)
    kept[rows] = (table.stems.find(stems)[stem_of] != own) & (common.find(table.stems)[own] >= 0)
    return empty.extended(table.words.take(np.flatnonzero(kept)), table)


def _still_common(old: Model, gone: Batch, copies: np.ndarray) -> list[dict[str, bool]]:
    """For each category and text column: the drift reference's names, and whether other rows have
    them. Its shares are of a sample, so those rows must outnumber the ones that are gone."""
    found = measures.find_occurrences(old.schema, gone.take(np.arange(len(gone)).repeat(copies)))
    if old.reference is None:
        return [{} for _ in found]
    columns, common = old.reference.columns, []
    for one, names, shares in zip(found, columns.names, columns.name_shares, strict=True):
        lost = dict(zip(one.names, one.counts().tolist(), strict=True))
        margin = 1.01 if columns.size >= old.summary.rows else 2
        rows = (shares * old.summary.rows).tolist()
        common.append({n: r > margin * lost.get(n, 0) for n, r in zip(names, rows, strict=False)})
    return common


def _with_reference_names(model: Model, common: list[dict[str, bool]]) -> Model:
    if model.reference is None:
        return model
    columns, masks = model.reference.columns, [list(one.values()) for one in common]
    for at, column in enumerate(model.schema.categories):
        masks[at] = [column.code(name) >= 0 for name in common[at]]
    names = [list(compress(*pair)) for pair in zip(columns.names, masks, strict=True)]
    shares = [one[[*mask, True]] for one, mask in zip(columns.name_shares, masks, strict=True)]
    columns = replace(columns, names=names, name_shares=shares)
    return replace(model, reference=replace(model.reference, columns=columns))


def _without_values(
    model: Model, at: int, column: Column, gone: Batch, common: dict[str, bool]
) -> Column:
    """A value that no row has any longer keeps its code, under a name that no cell will have."""
    totals, values = _value_totals(model, at), list(column.values)
    spare = (name for n in count(1) if (name := f"(forgotten value {n})") not in column.codes)
    for code in np.unique(gone.categories[:, at]).tolist():
        if code >= 0 and values[code]:
            stays = common.get(values[code], False) if totals is None else totals[code] > 0
            values[code] = values[code] if stays else next(spare)
    return replace(column, values=values)


def _value_totals(model: Model, at: int) -> np.ndarray | None:
    """The weight of each value of a category column, if a view counts them."""
    for view in model.pool.views:
        if isinstance(view, BinnedView):
            for table in view.tables:
                if table.feature == view.source.n_numbers + at:
                    return table.counts.sum(axis=0)[view.source.category_levels[at]]
        elif (
            isinstance(view, LikelihoodView)
            and isinstance(source := view.source, TableColumns)
            and isinstance(known := view.likelihood, Categorical)
        ):
            for index in np.flatnonzero(source.indices == source.levels.n_numbers + at):
                totals = known.counts[slice(*known.starts[index : index + 2])].sum(axis=1)
                return np.append(0, totals)[source.levels.category_levels[at]]
    return None

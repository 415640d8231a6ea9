"""Which views are offered to the pool: the tuned recipe, or the textbook's."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from nearbayes.auto.options import Options
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.protocol import Candidate
from nearbayes.bayes import TERM_VARIANTS
from nearbayes.errors import InputError


@dataclass(frozen=True)
class Recipe:
    for_texts: Callable[[Task], Iterable[Candidate]]
    for_tables: Callable[[Task], Iterable[Candidate]]  # numbers, categories and vectors
    normalises_rows: bool  # see `make_task`
    averages_views: bool  # see `select_views`

    def candidates(self, task: Task) -> list[list[Candidate]]:
        """The candidates for the texts, and those for the other columns."""
        options, schema = task.options, task.schema
        only_texts = len(schema.texts) == len(schema.used)
        if options.embed and not schema.texts:
            raise InputError("embed needs a text column, and there is none. Drop the option.")
        if only_texts and options.variant not in (None, *TERM_VARIANTS):
            raise InputError(
                f"The {options.variant} variant does not suit text. "
                f"Choose from {', '.join(TERM_VARIANTS)}."
            )
        groups = [
            list(self.for_texts(task)) if schema.texts else [],
            [] if only_texts else list(self.for_tables(task)),
        ]
        if not any(groups):
            raise InputError(
                "The columns are empty, or no view of them suits these settings. "
                "Check the data and the columns' kinds, or fix fewer settings."
            )
        return groups


def recipe_for(options: Options) -> Recipe:
    # Imported here, because predicting needs none of the code that tunes views.
    from nearbayes.auto.views.recipes import tables, textbook, texts

    if options.is_textbook:
        return Recipe(textbook.for_texts, textbook.for_tables, False, False)
    return Recipe(texts.candidates, tables.candidates, True, True)

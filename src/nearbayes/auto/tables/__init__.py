"""Views of numbers, categories and vectors. docs/table-views.md has the recipe."""

from collections.abc import Iterable

from nearbayes.auto.view import Candidate, Task


def candidates(task: Task) -> Iterable[Candidate]:
    from nearbayes.auto.tables import recipe  # a loaded model needs only its own views' modules

    return recipe.candidates(task)

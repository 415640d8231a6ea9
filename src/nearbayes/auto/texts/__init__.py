"""Views of text columns: Naive Bayes and KNN on words, word pairs and letter groups."""

from collections.abc import Iterable

from nearbayes.auto.view import Candidate, Task


def candidates(task: Task) -> Iterable[Candidate]:
    from nearbayes.auto.texts import recipe  # a loaded model needs only its own views' modules

    return recipe.candidates(task)

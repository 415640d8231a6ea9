"""With many classes, the arrays of rows x classes take more memory than the rows do."""

from collections.abc import Callable, Sequence

from nearbayes.auto.rows.sampling import MANY_CLASSES
from nearbayes.auto.validation.task import Task
from nearbayes.runtime.threads import Item, Result, map_threads


def map_by_classes(
    task: Task, work: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Map work that holds such arrays, in parallel only if the classes are few."""
    return map_threads(work, items) if task.n_classes <= MANY_CLASSES else list(map(work, items))

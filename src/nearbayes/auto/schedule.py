"""Which views are tuned at the same time."""

from collections.abc import Callable, Iterable, Sequence

from nearbayes.auto.fingerprints import total_size
from nearbayes.auto.view import Candidate, Task
from nearbayes.simd.threads import Item, Result, map_threads

_MODEST = 5_000_000  # letters and numbers


def each(task: Task, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map work that copies the rows. On large data one item at a time fills the threads well
    enough, and several would take several times the memory."""
    modest = total_size(task.batch) < _MODEST
    return map_threads(work, items) if modest else list(map(work, items))


def side_by_side(task: Task, *sources: Iterable[Candidate]) -> list[Candidate]:
    """The candidates of some generators, in order."""
    return [candidate for found in each(task, list, sources) for candidate in found]

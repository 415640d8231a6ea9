"""Score the small requests that wait together as one batch. None waits for others to arrive.

Most of the time of one prediction is Python's, and is the same for one row as for twenty.
"""

import asyncio
from collections import deque
from dataclasses import dataclass
from time import perf_counter

from nearbayes.features.columns import Batch
from nearbayes.server.service.predictor import Answers, Predictor

MAX_ROWS = 64  # of a batch
# Handing work to a thread costs a third of a quick prediction. So the event loop scores a batch
# itself, unless that would keep other connections waiting for this long.
_MAX_BLOCKING_SECONDS = 0.02


@dataclass(frozen=True, slots=True)
class _Job:
    predictor: Predictor
    batch: Batch
    result: asyncio.Future[Answers]


class Batcher:
    def __init__(self) -> None:
        self._jobs: deque[_Job] = deque()
        self._task: asyncio.Task[None] | None = None
        self._timed: Predictor | None = None
        self._quick_size = 0.0  # of a batch that the timed predictor is known to score in time

    def answer(self, predictor: Predictor, batch: Batch) -> asyncio.Future[Answers]:
        job = _Job(predictor, batch, asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())
        return job.result

    async def _work(self) -> None:
        while self._jobs:
            jobs = self._next_jobs()
            predictor, size = jobs[0].predictor, sum(job.batch.size for job in jobs)
            is_quick = predictor is self._timed and size <= self._quick_size
            start = perf_counter()
            outcomes = _score(jobs) if is_quick else await asyncio.to_thread(_score, jobs)
            # A larger batch takes at most proportionally longer. A smaller one may be no quicker.
            margin = _MAX_BLOCKING_SECONDS / (perf_counter() - start)
            self._timed, self._quick_size = predictor, size * margin if margin > 1 else 0.0
            for job, outcome in zip(jobs, outcomes, strict=True):
                if job.result.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    job.result.set_exception(outcome)
                else:
                    job.result.set_result(outcome)
            if self._jobs:
                await asyncio.sleep(0)  # send these answers first

    def _next_jobs(self) -> list[_Job]:
        jobs = [self._jobs.popleft()]
        rows = len(jobs[0].batch)
        while self._jobs and self._jobs[0].predictor is jobs[0].predictor:
            if (rows := rows + len(self._jobs[0].batch)) > MAX_ROWS:
                break
            jobs.append(self._jobs.popleft())
        return jobs


def _score(jobs: list[_Job]) -> list[Answers | Exception]:
    """If a batch fails, each request is scored alone, so that only the one at fault fails."""
    try:
        if len(jobs) == 1:
            return [jobs[0].predictor.answer(jobs[0].batch)]
        answers = jobs[0].predictor.answer(Batch.join([job.batch for job in jobs]))
    except Exception as error:
        return [error] if len(jobs) == 1 else [_score([job])[0] for job in jobs]
    stop = 0
    return [answers.take(slice(stop, stop := stop + len(job.batch))) for job in jobs]

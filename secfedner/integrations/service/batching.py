"""Requests that wait at the same time go to the model together, which is several times faster."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from secfedner._abandoning import abandoned_when, stop_if_abandoned
from secfedner._processes import WorkerDied
from secfedner.errors import RunError
from secfedner.redact.finder import is_full
from secfedner.redact.workers import SearchStep, Spread


class _Waiting(NamedTuple):
    """One client's request, until its result is there."""

    step: SearchStep
    group: list[Any]
    characters: int
    result: asyncio.Future[Any]


class Batcher:
    """Nothing waits for a batch to fill: a free worker takes what is there."""

    def __init__(self, spread: Spread, workers: int, on_failure: Callable[[], None]) -> None:
        self._spread, self._workers, self._on_failure = spread, workers, on_failure
        self._threads = ThreadPoolExecutor(workers)
        self._waiting: deque[_Waiting] = deque()
        self._running: set[asyncio.Task[None]] = set()
        self.failure: RunError | None = None

    async def ask(self, step: SearchStep, group: list[Any], characters: int) -> Any:
        """The step's result for this group alone. Cancelling this drops the work."""
        job = _Waiting(step, group, characters, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if len(self._running) < self._workers:
            self._running.add(asyncio.create_task(self._work()))
        try:
            return await job.result
        except asyncio.CancelledError:
            self._waiting = deque(each for each in self._waiting if each is not job)
            raise

    async def _work(self) -> None:
        try:
            while self._waiting:
                await self._answer(self._next_batch())
        finally:
            self._running.remove(asyncio.current_task())  # type: ignore[arg-type]

    def _next_batch(self) -> list[_Waiting]:
        batch = [self._waiting.popleft()]
        characters, texts = batch[0].characters, len(batch[0].group)
        for job in [job for job in self._waiting if job.step == batch[0].step]:
            characters, texts = characters + job.characters, texts + len(job.group)
            if is_full(characters, texts):
                break
            batch.append(job)
        taken = {job.result for job in batch}
        self._waiting = deque(job for job in self._waiting if job.result not in taken)
        return batch

    async def _answer(self, batch: list[_Waiting]) -> None:
        def compute() -> Any:
            with abandoned_when(lambda: all(job.result.cancelled() for job in batch)):
                stop_if_abandoned()
                return next(self._spread(batch[0].step, [[job.group for job in batch]]))

        try:
            results = await asyncio.get_running_loop().run_in_executor(self._threads, compute)
        except Exception as error:
            if isinstance(error, WorkerDied):
                self.failure = error
                self._on_failure()
            elif len(batch) > 1:
                # One client's bad text must not fail another's request.
                for job in batch:
                    await self._answer([job])
                return
            results = [error] * len(batch)
        for job, result in zip(batch, results, strict=True):
            if job.result.done():
                continue
            if isinstance(result, Exception):
                job.result.set_exception(result)
            else:
                job.result.set_result(result)

"""Finding spans on several cores: this process, and a worker process for each of the others.

A worker gets texts and answers with offsets, as msgpack. It has no key, and writes no file.
"""

import queue
import socket
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from secfedner._deid.finder import Batch, Finder
from secfedner._deid.profile import Profile
from secfedner._deid.spans import Findings, Found
from secfedner._inference.pipeline import Pipeline
from secfedner._processes import error_from, packed_error, receive, send, worker_process
from secfedner._progress import Progress
from secfedner.errors import RunError

Find = Callable[[Batch], list[Findings]]


class ModelPaths(NamedTuple):
    model: Path
    vectors: Path | None
    encoder: str | None


def findings_from(packed: Any) -> list[Findings]:
    return [Findings(list(map(Found._make, spans)), *rest) for spans, *rest in packed]


class Workers:
    def __init__(
        self, own: Finder, paths: ModelPaths, profile: Profile, recall: float | None, count: int
    ) -> None:
        self._own, self._count = own, count
        # The lists are not the finder's, and they may hold names.
        settings = profile.model_dump(include={"locale", "nets", "patterns"})
        self._setup = [*(each and str(each) for each in paths), settings, recall]

    def find_all(self, batches: Iterable[Batch]) -> Iterator[list[Findings]]:
        """In order. A worker takes batches once it has loaded the model."""
        if self._count == 1:
            yield from map(self._own.find, batches)
            return
        idle: queue.SimpleQueue[Find] = queue.SimpleQueue()
        idle.put(self._own.find)

        def find(batch: Batch) -> list[Findings]:
            finder = idle.get()
            try:
                return finder(batch)
            finally:
                idle.put(finder)

        waiting: deque[Future[list[Findings]]] = deque()
        with ThreadPoolExecutor(2 * self._count) as threads, ExitStack() as stack:
            stack.callback(threads.shutdown, wait=False, cancel_futures=True)
            starts = [
                threads.submit(self._start, stack.enter_context(worker_process(__name__)), idle)
                for _ in range(self._count - 1)
            ]
            for batch in batches:
                waiting.append(threads.submit(find, batch))
                if len(waiting) > 2 * self._count:
                    yield waiting.popleft().result()
                for start in filter(Future.done, starts):
                    start.result()
            while waiting:
                yield waiting.popleft().result()

    def _start(self, pipe: socket.socket, idle: queue.SimpleQueue[Find]) -> None:
        _ask(pipe, self._setup)
        idle.put(lambda batch: findings_from(_ask(pipe, batch)))


def _ask(pipe: socket.socket, request: object) -> Any:
    try:
        send(pipe, request)
        is_answer, answer = receive(pipe)
    except (EOFError, OSError):
        raise RunError(
            "A worker process died, perhaps for lack of memory. Use fewer --workers."
        ) from None
    if not is_answer:
        raise error_from(answer)
    return answer


def _work(pipe: socket.socket) -> None:
    try:
        model, vectors, encoder, settings, recall = receive(pipe)
        pipeline = Pipeline.load(Path(model), vectors and Path(vectors), encoder, Progress())
        finder = Finder(pipeline, Profile(**settings), recall)
        send(pipe, (True, None))
        while True:
            send(pipe, (True, finder.find(receive(pipe))))
    except (EOFError, ConnectionError):
        raise
    except Exception as error:
        send(pipe, (False, packed_error(error)))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _work(socket.socket(fileno=int(sys.argv[1])))

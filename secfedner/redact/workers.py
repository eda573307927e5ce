"""The search for spans, in this process or in a worker process on each core.

A worker gets texts and answers with offsets, as msgpack. It has no key, and writes no file.
"""

import itertools
import queue
import socket
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from secfedner._processes import error_from, packed_error, receive, send, worker_process
from secfedner._progress import Progress
from secfedner.data.document import Document
from secfedner.data.formats.writers import entity_fields
from secfedner.errors import RunError
from secfedner.models.tagging import Pipeline
from secfedner.redact.finder import Finder, PlacedTexts
from secfedner.redact.profile import Profile
from secfedner.redact.recognisers import Recognisers, with_scans
from secfedner.redact.spans import Detection, Record, Scan

# What was learnt of the records' subjects; and each record's fields, with its scans.
Unsettled = tuple[dict[str, bytes], list[tuple[dict[str, Any], Any]]]
# The fields of records that share their subjects' names with each other, and with no other record.
Group = Sequence[dict[str, Any]]
SearchStep = Literal["find", "settle", "search_groups", "tag"]


class WorkerDied(RunError):
    """Unlike an error in one batch, this fails all later ones too."""


class ModelPaths(NamedTuple):
    model: Path
    vectors: Path | None
    encoder: str | None


def scans_from(packed: Any) -> list[Scan]:
    return [Scan(list(map(Detection._make, spans)), *rest) for spans, *rest in packed]


class Search:
    """The steps that take the time. Between `find` and `settle`, the subjects' names are learnt."""

    def __init__(self, pipeline: Pipeline, profile: Profile, recall: float | None) -> None:
        self._finder, self._recognisers = Finder(pipeline, profile, recall), Recognisers(profile)
        self._pipeline, self._recall = pipeline, recall

    def tag(self, groups: Sequence[Sequence[str]]) -> list[list[tuple[list[Any], bool]]]:
        """For each text, its entities, and whether the model cannot read its letter case."""
        documents = (Document(text=text) for texts in groups for text in texts)
        found = [
            (list(map(entity_fields, each.entities)), self._pipeline.cannot_read_case(each.text))
            for each in self._pipeline.pipe(documents, self._recall)
        ]
        rest = iter(found)
        return [list(itertools.islice(rest, len(texts))) for texts in groups]

    def search_groups(self, groups: Sequence[Group]) -> list[list[list[Scan]]]:
        """Both steps, for groups that are whole. Nothing of them is remembered."""
        records = (Record(**fields) for group in groups for fields in group)
        found, settled = with_scans(records, partial(map, self.find)), []
        for group in groups:
            own = list(itertools.islice(found, len(group)))
            try:
                for each in own:
                    self._recognisers.learn(*each)
                settled.append(list(itertools.starmap(self._settled, own)))
            finally:
                self._recognisers.forget()
        return settled

    def find(self, batch: PlacedTexts) -> list[Scan]:
        return self._finder.find(batch)

    def settle(self, batch: Unsettled) -> list[list[Scan]]:
        """For each record, its scans with the spans that are to be replaced."""
        learnt, rows = batch
        self._recognisers.use(learnt)
        return [self._settled(Record(**fields), scans_from(found)) for fields, found in rows]

    def _settled(self, record: Record, scans: list[Scan]) -> list[Scan]:
        spans = self._recognisers.spans(record, scans)
        return [own._replace(spans=new) for own, new in zip(scans, spans, strict=True)]


# Takes a step for each batch, in order. What comes from a worker is in plain lists.
Spread = Callable[[SearchStep, Iterable[Any]], Iterator[Any]]


def in_this_process(search: Search) -> Spread:
    return lambda step, batches: map(getattr(search, step), batches)


@contextmanager
def in_workers(
    count: int, paths: ModelPaths, profile: Profile, recall: float | None
) -> Iterator[Spread]:
    setup = [*(each and str(each) for each in paths), profile.model_dump(), recall]
    idle: queue.SimpleQueue[socket.socket] = queue.SimpleQueue()
    with ThreadPoolExecutor(count) as threads, ExitStack() as stack:
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        pipes = [stack.enter_context(worker_process(__name__)) for _ in range(count)]
        list(threads.map(partial(_ask, request=setup), pipes))
        for pipe in pipes:
            idle.put(pipe)

        def ask(step: SearchStep, batch: object) -> Any:
            pipe = idle.get()
            try:
                return _ask(pipe, (step, batch))
            finally:
                idle.put(pipe)

        def spread(step: SearchStep, batches: Iterable[Any]) -> Iterator[Any]:
            waiting: deque[Future[Any]] = deque()
            for batch in batches:
                waiting.append(threads.submit(ask, step, batch))
                if len(waiting) > 2 * count:
                    yield waiting.popleft().result()
            yield from map(Future.result, waiting)

        yield spread


def _ask(pipe: socket.socket, request: object) -> Any:
    try:
        send(pipe, request)
        is_answer, answer = receive(pipe)
    except (EOFError, OSError):
        raise WorkerDied(
            "A worker process died, perhaps for lack of memory. Use fewer --workers."
        ) from None
    if not is_answer:
        raise error_from(answer)
    return answer


def _outcome(step: Callable[[Any], Any], batch: object) -> tuple[bool, Any]:
    """A worker outlives a bad batch, since a service's next one is another client's."""
    try:
        return True, step(batch)
    except Exception as error:
        return False, packed_error(error)


def _work(pipe: socket.socket) -> None:
    try:
        model, vectors, encoder, settings, recall = receive(pipe)
        pipeline = Pipeline.load(Path(model), vectors and Path(vectors), encoder, Progress())
        search = Search(pipeline, Profile(**settings), recall)
        send(pipe, (True, None))
        while True:
            step, batch = receive(pipe)
            send(pipe, _outcome(getattr(search, step), batch))
    except (EOFError, ConnectionError):
        raise
    except Exception as error:
        send(pipe, (False, packed_error(error)))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _work(socket.socket(fileno=int(sys.argv[1])))

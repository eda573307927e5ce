"""Simulated sites, spread over worker processes. A site stays in one process for good.

The driver names a method of the site's class, so its calls are type-checked. They cross to a
worker as msgpack, never as a pickle. A worker writes no file, so one that outlives a killed run
can do no harm.
"""

import pkgutil
import select
import socket
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, fields, replace
from inspect import signature
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, get_args

import msgpack
import numpy as np

from secfedner import errors
from secfedner._processes import error_from, packed_error, receive, send, worker_process
from secfedner._progress import Progress
from secfedner.data.document import Sentence, Span
from secfedner.plan.resolved import ResolvedPlan
from secfedner.runs.state import GlobalModel, SharedState
from secfedner.train.schedule import RunStep
from secfedner.train.site import FederatedSite, Reply, SiteSetup
from secfedner.vocab.vectors import Vectors, find_vectors

SiteKind = TypeVar("SiteKind", bound=FederatedSite)
Answer = TypeVar("Answer")
P = ParamSpec("P")


@dataclass(frozen=True)
class Call(Generic[Answer]):
    """One method at several sites, so that a broadcast crosses to a worker once."""

    method: str
    names: Sequence[str]
    arguments: Sequence[Any]


def call(
    method: Callable[Concatenate[SiteKind, P], Answer],
    names: Sequence[str],
    *arguments: P.args,
    **named: P.kwargs,
) -> Call[Answer]:
    return Call(method.__name__, names, signature(method).bind(None, *arguments, **named).args[1:])


class SiteWorker:
    """The sites of one process."""

    def __init__(self, kind: type[FederatedSite]) -> None:
        self._kind = kind
        self._sites: dict[str, FederatedSite] = {}
        self._vectors: Vectors | None = None

    def serve(self, work: Sequence[Call[Any] | SiteSetup]) -> Iterator[tuple[str, Any]]:
        """Yield each site's answer as soon as it is ready."""
        for item in work:
            if isinstance(item, SiteSetup):
                # One mapping serves all of this process's sites.
                if item.plan.vectors_digest and self._vectors is None:
                    self._vectors = find_vectors(item.plan.vectors_digest, None, None, Progress())
                self._sites[item.name] = self._kind(item, self._vectors)
                yield item.name, None
            else:
                for name in item.names:
                    yield name, getattr(self._sites[name], item.method)(*item.arguments)


class SitePool:
    """With one worker, the sites live in this process."""

    def __init__(
        self, setups: Sequence[SiteSetup], workers: int, kind: type[FederatedSite] = FederatedSite
    ) -> None:
        self._setups, self._kind, self._count = setups, kind, min(workers, len(setups))
        self._local = SiteWorker(kind) if self._count == 1 else None
        self._pipes: list[socket.socket] = []
        # The largest sites are placed first, each with the worker that has the least to do.
        loads, self._homes = [0] * self._count, {}
        for setup in sorted(setups, key=lambda setup: -len(setup.holding[0])):
            self._homes[setup.name] = loads.index(min(loads))
            loads[self._homes[setup.name]] += len(setup.holding[0]) + 1

    @contextmanager
    def running(self) -> Iterator[Self]:
        kind = f"{self._kind.__module__}:{self._kind.__name__}"
        with ExitStack() as stack:
            for _ in range(0 if self._local else self._count):
                self._pipes.append(stack.enter_context(worker_process(__name__, kind)))
            for setup in self._setups:
                if self._local:
                    list(self._local.serve([setup]))
                else:
                    list(_answers_to({self._pipes[self._homes[setup.name]]: ([setup], 1)}))
            yield self

    def run(self, *calls: Call[Answer]) -> Iterator[tuple[str, Answer]]:
        """Set the workers going. Take all the answers, in any order, before the next call."""
        if self._local:
            return self._local.serve(calls)
        shares: dict[socket.socket, tuple[Sequence[object], int]] = {}
        for worker, pipe in enumerate(self._pipes):
            own = [
                replace(each, names=names)
                for each in calls
                if (names := [name for name in each.names if self._homes[name] == worker])
            ]
            if own:
                shares[pipe] = own, sum(len(each.names) for each in own)
        return _answers_to(shares)

    def ask(self, method: Callable[[SiteKind], Answer], name: str) -> Answer:
        return dict(self.run(call(method, [name])))[name]


def _answers_to(
    shares: Mapping[socket.socket, tuple[Sequence[object], int]],
) -> Iterator[tuple[str, Any]]:
    """Each pipe has its work, which is sent at once, and the number of answers that it owes."""
    owed = {pipe: count for pipe, (_, count) in shares.items()}
    with _alive():
        for pipe, (work, _) in shares.items():
            _send(pipe, work)

    def answers() -> Iterator[tuple[str, Any]]:
        while waiting := [pipe for pipe, count in owed.items() if count]:
            for pipe in select.select(waiting, [], [])[0]:
                with _alive():
                    name, answer = _receive(pipe)
                if name is None:
                    raise error_from(answer)
                owed[pipe] -= 1
                yield name, answer

    return answers()


@contextmanager
def _alive() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError):
        raise errors.RunError(
            "A worker process died, perhaps for lack of memory. Go on with --resume."
        ) from None


# An object crosses as a list: an extension type with its class's name, and then its fields.
_DATACLASSES = (Call, SiteSetup, Reply, SharedState, GlobalModel, *get_args(RunStep))
_MAKERS: dict[str, Callable[..., object]] = {kind.__name__: kind for kind in _DATACLASSES} | {
    "Sentence": lambda words, spans, *rest: Sentence(words, tuple(map(Span._make, spans)), *rest),
    "ResolvedPlan": ResolvedPlan,
    "ndarray": lambda kind, content: np.frombuffer(content, kind).copy(),
}


def _taken_apart(value: Any) -> list[Any]:
    name = msgpack.ExtType(0, type(value).__name__.encode())
    if isinstance(value, np.ndarray):
        return [name, value.dtype.str, value.data]
    if isinstance(value, ResolvedPlan):
        return [name, value.stored()]
    return [name, *(getattr(value, each.name) for each in fields(value))]


def _put_together(items: tuple[Any, ...]) -> object:
    if items and isinstance(items[0], msgpack.ExtType):
        return _MAKERS[items[0].data.decode()](*items[1:])
    return items


def _send(pipe: socket.socket, value: object) -> None:
    send(pipe, value, _taken_apart)


def _receive(pipe: socket.socket) -> Any:
    return receive(pipe, use_list=False, list_hook=_put_together)


def _work(pipe: socket.socket, sites: SiteWorker) -> None:
    while True:
        work = _receive(pipe)
        try:
            for answer in sites.serve(work):
                _send(pipe, answer)
        except Exception as error:
            _send(pipe, (None, packed_error(error)))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _work(socket.socket(fileno=int(sys.argv[2])), SiteWorker(pkgutil.resolve_name(sys.argv[1])))

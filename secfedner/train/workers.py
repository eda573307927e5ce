"""Simulated sites, spread over worker processes. A site stays in one process for good.

The driver names a method of the site's class, so its calls are type-checked. They cross to a
worker as msgpack, never as a pickle. A worker writes no file, so one that outlives a killed run
can do no harm.
"""

import pkgutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, replace
from inspect import signature
from typing import Any, ClassVar, Concatenate, Generic, ParamSpec, Self, TypeVar, get_args

import msgpack
import numpy as np

from secfedner._processes import Host, Pool, worker_pool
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


class SiteWorker(Host):
    """The sites of one process. `kind` names their class, as `module:name`."""

    advice = "Go on with --resume."
    packing: ClassVar = {"default": _taken_apart}
    unpacking: ClassVar = {"use_list": False, "list_hook": _put_together}

    def __init__(self, kind: str) -> None:
        self._kind: type[FederatedSite] = pkgutil.resolve_name(kind)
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
        self._setups, self._count = setups, min(workers, len(setups))
        self._kind = f"{kind.__module__}:{kind.__name__}"
        self._workers: SiteWorker | Pool = SiteWorker(self._kind)
        # The largest sites are placed first, each with the worker that has the least to do.
        loads, self._homes = [0] * self._count, {}
        for setup in sorted(setups, key=lambda setup: -len(setup.holding[0])):
            self._homes[setup.name] = loads.index(min(loads))
            loads[self._homes[setup.name]] += len(setup.holding[0]) + 1

    @contextmanager
    def running(self) -> Iterator[Self]:
        with ExitStack() as stack:
            if self._count > 1:
                pool = worker_pool(SiteWorker, self._count, kind=self._kind)
                self._workers = stack.enter_context(pool)
            for setup in self._setups:
                home = self._homes[setup.name]
                list(self._serve({home: [setup]}, Counter([home])))
            yield self

    def run(self, *calls: Call[Answer]) -> Iterator[tuple[str, Answer]]:
        """Set the workers going. Take all the answers, in any order, before the next call."""
        work, owed = defaultdict[int, list[Call[Answer]]](list), Counter[int]()
        for each in calls:
            for home in {self._homes[name] for name in each.names}:
                names = [name for name in each.names if self._homes[name] == home]
                work[home].append(replace(each, names=names))
                owed[home] += len(names)
        return self._serve(work, owed)

    def _serve(self, work: Mapping[int, Sequence[Any]], owed: Counter[int]) -> Iterator[Any]:
        if isinstance(self._workers, SiteWorker):
            return self._workers.serve(work.get(0, ()))
        return self._workers.at("serve", work, owed)

    def ask(self, method: Callable[[SiteKind], Answer], name: str) -> Answer:
        return dict(self.run(call(method, [name])))[name]

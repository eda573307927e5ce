"""Spread a simulation's sites over worker processes. A site stays in one process for good."""

import os
import select
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any, Self

import safetensors.numpy

from secfedner import errors
from secfedner.federation import _pipe
from secfedner.federation._host import Call, Host
from secfedner.federation._shared_state import SharedState

Answers = Iterator[tuple[str, Any]]

_WORKER = "secfedner.federation._worker"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Pool:
    """With one worker, the sites live in this process."""

    def __init__(self, sizes: dict[str, int], workers: int, host: type[Host] = Host) -> None:
        workers = min(workers, len(sizes))
        self._local = host() if workers == 1 else None
        self._host = f"{host.__module__}:{host.__name__}"
        self._count = 0 if self._local else workers
        self._processes: list[subprocess.Popen[bytes]] = []
        self._pipes: list[socket.socket] = []
        # The largest sites are placed first, each with the worker that has the least to do.
        loads, self._homes = [0] * workers, {}
        for name in sorted(sizes, key=lambda name: -sizes[name]):
            self._homes[name] = loads.index(min(loads))
            loads[self._homes[name]] += sizes[name]

    def __enter__(self) -> Self:
        environment = os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)}
        for _ in range(self._count):
            ours, theirs = socket.socketpair()
            self._pipes.append(ours)
            with theirs:
                # A session of its own keeps Ctrl-C from a worker; this process ends it instead.
                process = subprocess.Popen(
                    [sys.executable, "-Pm", _WORKER, self._host, str(theirs.fileno())],
                    pass_fds=[theirs.fileno()],
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,
                )
            self._processes.append(process)
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()
            process.wait()
        for pipe in self._pipes:
            pipe.close()

    def ask(self, name: str, action: str, *arguments: Any) -> Any:
        return dict(self.call([(action, [name], arguments)]))[name]

    def state_of(self, name: str) -> SharedState:
        return SharedState.from_arrays(safetensors.numpy.load(self.ask(name, "state")))

    def call(self, calls: Sequence[Call]) -> Answers:
        """Set the workers going. Take all the answers, in any order, before the next call."""
        if self._local:
            return self._local.serve(calls)
        owed = {}
        for worker, pipe in enumerate(self._pipes):
            share = [
                (action, here, arguments)
                for action, names, arguments in calls
                if (here := [name for name in names if self._homes[name] == worker])
            ]
            if share:
                owed[pipe] = sum(len(names) for _, names, _ in share)
                try:
                    _pipe.send(pipe, share)
                except ConnectionError:
                    raise _worker_died() from None
        return _answers(owed)


def _answers(owed: dict[socket.socket, int]) -> Answers:
    while waiting := [pipe for pipe, count in owed.items() if count]:
        for pipe in select.select(waiting, [], [])[0]:
            try:
                name, answer = _pipe.receive(pipe)
            except (EOFError, ConnectionError):
                raise _worker_died() from None
            if name is None:
                kind, arguments = answer
                raise getattr(errors, kind)(*arguments)
            owed[pipe] -= 1
            yield name, answer


def _worker_died() -> errors.RunError:
    return errors.RunError(
        "A worker process died, perhaps for lack of memory. Go on with --resume."
    )

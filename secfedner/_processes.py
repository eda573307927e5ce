"""A pool of worker processes. What crosses to them is msgpack, never a pickle."""

import os
import pkgutil
import queue
import select
import socket
import subprocess
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, ClassVar

import msgpack

from secfedner import errors
from secfedner._abandoning import IsAbandoned, abandoned_when, current_test
from secfedner._progress import describe_bug

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# A message of length 0 tells a worker that its answer is no longer wanted.
_ABANDON = bytes(8)
_SECONDS_BETWEEN_TESTS = 0.05


class WorkerDied(errors.RunError):
    """Unlike an error in one request, this fails all later ones too."""


class Host:
    """The object that a worker holds. A method that returns an iterator answers once an item."""

    advice: ClassVar[str] = "Use fewer --workers."  # for the user, when a worker dies
    packing: ClassVar[dict[str, Any]] = {}  # msgpack's options, at both ends
    unpacking: ClassVar[dict[str, Any]] = {}


class _Pipe:
    """One end of the connection to a worker."""

    def __init__(self, own_end: socket.socket, host: type[Host]) -> None:
        self._socket, self._host = own_end, host

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, *message: object) -> None:
        options = self._host.packing
        packer = msgpack.Packer(autoreset=False, unicode_errors="surrogatepass", **options)
        packer.pack(message)
        with packer.getbuffer() as content:
            try:
                self._socket.sendall(len(content).to_bytes(8, "big"))
                self._socket.sendall(content)
            except OSError:
                raise self._died() from None

    def receive(self) -> Any:
        length = self._exactly(8)
        if length == _ABANDON:
            # It was about the last request, which has been answered.
            length = self._exactly(8)
        content = self._exactly(int.from_bytes(length, "big"))
        return msgpack.unpackb(content, unicode_errors="surrogatepass", **self._host.unpacking)

    def answer(self) -> Any:
        """The worker's next answer. Its error is raised here."""
        error, content = self.receive()
        if error:
            raise getattr(errors, error)(*content)
        return content

    def await_or_abandon(self, is_abandoned: IsAbandoned) -> None:
        """Either way, the worker owes its one answer, which may then be an error."""
        while not select.select([self], [], [], _SECONDS_BETWEEN_TESTS)[0]:
            if is_abandoned():
                with suppress(OSError):
                    self._socket.sendall(_ABANDON)
                return

    def is_abandoned(self) -> bool:
        """At the worker's end: whether the parent has said so, or has gone."""
        try:
            return self._socket.recv(8, socket.MSG_PEEK | socket.MSG_DONTWAIT) in (_ABANDON, b"")
        except OSError:
            return False

    def _exactly(self, count: int) -> bytes:
        parts = []
        while count:
            try:
                parts.append(self._socket.recv(count, socket.MSG_WAITALL))
            except OSError:
                raise self._died() from None
            if not parts[-1]:
                raise self._died()
            count -= len(parts[-1])
        return b"".join(parts)

    def _died(self) -> WorkerDied:
        return WorkerDied(f"A worker process died, perhaps for lack of memory. {self._host.advice}")


class Pool:
    """Calls a method of the workers' hosts: at the workers that are named, or at any."""

    def __init__(self, pipes: Sequence[_Pipe], threads: ThreadPoolExecutor) -> None:
        self._pipes, self._threads = pipes, threads
        self._idle: queue.SimpleQueue[_Pipe] = queue.SimpleQueue()
        for pipe in pipes:
            self._idle.put(pipe)

    def at(self, method: str, work: Mapping[int, object], owed: Counter[int]) -> Iterator[Any]:
        """Set these workers going at once. Take all the answers that they owe, as they come."""
        for worker, share in work.items():
            self._pipes[worker].send(method, share)
        return _answers(Counter({self._pipes[worker]: count for worker, count in owed.items()}))

    def map(self, method: str, batches: Iterable[object]) -> Iterator[Any]:
        """An answer for each batch, in order, from whichever worker is free. Threads may call."""
        waiting: deque[Future[Any]] = deque()
        for batch in batches:
            waiting.append(self._threads.submit(self._ask_any, method, batch, current_test()))
            if len(waiting) > 2 * len(self._pipes):
                yield waiting.popleft().result()
        yield from map(Future.result, waiting)

    def _ask_any(self, method: str, batch: object, is_abandoned: IsAbandoned | None) -> Any:
        pipe = self._idle.get()
        try:
            pipe.send(method, batch)
            if is_abandoned:
                pipe.await_or_abandon(is_abandoned)
            return pipe.answer()
        finally:
            self._idle.put(pipe)


def _answers(owed: Counter[_Pipe]) -> Iterator[Any]:
    while owed.total():
        waiting = [pipe for pipe, count in owed.items() if count]
        for pipe in select.select(waiting, [], [])[0]:
            owed[pipe] -= 1
            yield pipe.answer()


@contextmanager
def worker_pool(host: type[Host], count: int, **setup: object) -> Iterator[Pool]:
    """Each of `count` processes makes its own `host(**setup)`."""
    with ThreadPoolExecutor(count) as threads, ExitStack() as stack:
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        pipes = [stack.enter_context(_worker(host)) for _ in range(count)]
        for pipe in pipes:
            pipe.send(setup)
        for pipe in pipes:
            pipe.answer()
        yield Pool(pipes, threads)


@contextmanager
def _worker(host: type[Host]) -> Iterator[_Pipe]:
    ours, theirs = socket.socketpair()
    arguments = [f"{host.__module__}:{host.__name__}", str(theirs.fileno())]
    with ours:
        with theirs:
            # A session of its own keeps Ctrl-C from a worker; this process ends it instead.
            process = subprocess.Popen(
                [sys.executable, "-Pm", __name__, *arguments],
                pass_fds=[theirs.fileno()],
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        try:
            yield _Pipe(ours, host)
        finally:
            process.kill()
            process.wait()


def _work(kind: type[Host], own_end: socket.socket) -> None:
    pipe = _Pipe(own_end, kind)
    with _passing_errors_to(pipe):
        host = kind(**pipe.receive()[0])
        pipe.send(None, None)
        while True:
            method, argument = pipe.receive()
            # A worker outlives a bad request, since a service's next one is another client's.
            with _passing_errors_to(pipe), abandoned_when(pipe.is_abandoned):
                result = getattr(host, method)(argument)
                for answer in result if isinstance(result, Iterator) else [result]:
                    pipe.send(None, answer)


@contextmanager
def _passing_errors_to(pipe: _Pipe) -> Iterator[None]:
    try:
        yield
    except errors.SecfednerError as error:
        public = next(kind for kind in type(error).mro() if kind.__name__ in errors.__all__)
        pipe.send(public.__name__, error.args)
    except Exception as error:
        pipe.send("RunError", [describe_bug(error)])


if __name__ == "__main__":
    # Here it is the parent that has gone.
    with suppress(WorkerDied):
        _work(pkgutil.resolve_name(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))

"""Worker processes, and the messages that cross to them: msgpack, never a pickle."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgpack

from secfedner import errors
from secfedner._progress import describe_bug

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@contextmanager
def worker_process(module: str, *arguments: str) -> Iterator[socket.socket]:
    """Run the module with these arguments, and then the number of its end of the pipe."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            # A session of its own keeps Ctrl-C from a worker; this process ends it instead.
            process = subprocess.Popen(
                [sys.executable, "-Pm", module, *arguments, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        try:
            yield ours
        finally:
            process.kill()
            process.wait()


def send(
    pipe: socket.socket, value: object, default: Callable[[Any], object] | None = None
) -> None:
    packer = msgpack.Packer(default=default, autoreset=False, unicode_errors="surrogatepass")
    packer.pack(value)
    with packer.getbuffer() as content:
        pipe.sendall(len(content).to_bytes(8, "big"))
        pipe.sendall(content)


def receive(pipe: socket.socket, **options: Any) -> Any:
    """Raises EOFError if the other end is gone."""
    content = _exactly(pipe, int.from_bytes(_exactly(pipe, 8), "big"))
    return msgpack.unpackb(content, unicode_errors="surrogatepass", **options)


def packed_error(error: Exception) -> tuple[str, tuple[object, ...]]:
    if isinstance(error, errors.SecfednerError):
        return type(error).__name__, error.args
    return "RunError", (describe_bug(error),)


def error_from(packed: Any) -> Exception:
    error: Exception = getattr(errors, packed[0])(*packed[1])
    return error


def _exactly(pipe: socket.socket, count: int) -> bytes:
    parts = []
    while count:
        parts.append(pipe.recv(count, socket.MSG_WAITALL))
        if not parts[-1]:
            raise EOFError
        count -= len(parts[-1])
    return b"".join(parts)

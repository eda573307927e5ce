"""A worker process. It writes no file, so one that outlives a killed run can do no harm."""

import contextlib
import pkgutil
import socket
import sys

from secfedner import errors
from secfedner._progress import describe_bug
from secfedner.federation import _pipe
from secfedner.federation._host import Host


def serve(pipe: socket.socket, host: Host) -> None:
    while True:
        calls = _pipe.receive(pipe)
        try:
            for name, answer in host.serve(calls):
                _pipe.send(pipe, (name, answer))
        except errors.SecfednerError as error:
            _pipe.send(pipe, (None, (type(error).__name__, error.args)))
        except Exception as error:
            _pipe.send(pipe, (None, ("RunError", [describe_bug(error)])))


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        serve(socket.socket(fileno=int(sys.argv[2])), pkgutil.resolve_name(sys.argv[1])())

"""SIGTERM and SIGHUP end a command as Ctrl-C does. The Python API leaves signals alone."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def interrupted_by_signals() -> Iterator[None]:
    """Either signal raises KeyboardInterrupt, and the exit status is 128 plus its number."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        # `timeout` and a closing terminal signal twice, and the second would stop the cleaning up.
        if not received:
            received.append(number)
            raise KeyboardInterrupt

    taken = []
    if threading.current_thread() is threading.main_thread():
        # One that is ignored, as under nohup, stays so.
        endings = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
        taken = [each for each in endings if signal.getsignal(each) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, interrupt)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        # Whatever else was raised on the way, such as by printing to a terminal that has closed.
        if received:
            # Python flushes stdout as it exits, and would wait for a reader that has stalled.
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(128 + received[0])

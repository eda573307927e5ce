"""Long work stops when nobody waits for its result any more.

It stops only where it asks, between two steps, so that the model is left fit for the next caller.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from secfedner.errors import RunError

IsAbandoned = Callable[[], bool]
_TEST: ContextVar[IsAbandoned | None] = ContextVar("is_abandoned", default=None)


@contextmanager
def abandoned_when(test: IsAbandoned) -> Iterator[None]:
    """It holds for this thread's work, and for what that hands to a pool's `map`."""
    token = _TEST.set(test)
    try:
        yield
    finally:
        _TEST.reset(token)


def current_test() -> IsAbandoned | None:
    return _TEST.get()


def stop_if_abandoned() -> None:
    test = _TEST.get()
    if test and test():
        raise RunError("The work was stopped, since nobody waits for its result.")

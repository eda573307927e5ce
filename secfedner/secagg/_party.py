"""What a site and the coordinator have in common: a failed check is final."""

from collections.abc import Iterator
from contextlib import contextmanager

from secfedner.errors import ProtocolError


class Party:
    """A state machine whose every public call is a `_turn`."""

    _failure: ProtocolError | None = None

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if self._failure:
            raise ProtocolError(*self._failure.args)
        try:
            yield
        except ProtocolError as error:
            self._failure = error
            raise

"""A stored text with its markup and escapes decoded, and the way back to what was stored."""

from secfedner.data.tokenise import Offsets
from secfedner.data.view import View


class Decoded(View):
    """`text` is what a reader is shown. Offsets that methods take are in the stored text."""

    def __init__(self, stored: str) -> None:
        super().__init__(stored)
        self._stored = stored
        # What no reader is shown and no recogniser can read, so that it is always removed.
        self.unreadable: list[Offsets] = []

    @property
    def is_plain(self) -> bool:
        """Whether every offset is the same in both texts."""
        return self.text == self._stored

    def shown(self, start: int, end: int) -> str:
        start, end = self.place(start, end)
        return self.text[start:end]

    def written(self, start: int, end: int, new: str) -> str:
        """What is stored in place of that stretch, so that a reader is shown `new`."""
        return new


def decoded(text: str) -> Decoded:
    return Decoded(text)

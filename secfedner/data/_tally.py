"""Whatever reading left out, moved or had to assume is counted here, and becomes a warning."""

from collections import Counter


class Tally:
    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._firsts: dict[str, object] = {}

    def add(self, what: str, place: object, count: int = 1) -> None:
        """`what` is a plural, and never quotes the text."""
        if count:
            self._counts[what] += count
            self._firsts.setdefault(what, place)

    def warnings(self) -> list[str]:
        return [
            f"{what}: {count:,} ({'first ' * (count > 1)}in {self._firsts[what]})."
            for what, count in self._counts.items()
        ]

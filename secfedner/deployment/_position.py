"""How far the coordinator has come. It follows from the log, and is stored to save reading it."""

from dataclasses import asdict, dataclass
from pathlib import Path

from secfedner._features.hashing import HASH_BYTES
from secfedner._files import stored_json, write_json
from secfedner.deployment._records import Entry
from secfedner.deployment._steps import CENSUS
from secfedner.secagg._messages import Announcement, Skip
from secfedner.secagg._wire import decode

_VERSION = 1


@dataclass
class Position:
    log: int = 0  # where the last outcome ends
    step: int = 0  # the last that has an outcome
    census_words: int = 0
    skipped_rounds: int = 0
    is_over: bool = False  # every site has its model

    @classmethod
    def load(cls, path: Path) -> "Position":
        if not path.exists():
            return cls()
        with stored_json(path, _VERSION, "Delete it: the log has the same.") as stored:
            return cls(**{name: kind(stored[name]) for name, kind in cls.__annotations__.items()})

    def save(self, path: Path) -> None:
        write_json(path, {"version": _VERSION, **asdict(self)})

    def pass_over(self, outcome: Entry, end: int) -> None:
        body = decode(outcome.messages[0]).body
        self.log, self.step = end, outcome.step
        self.skipped_rounds += isinstance(body, Skip)
        if outcome.step == CENSUS and isinstance(body, Announcement):
            self.census_words = len(body.content) // HASH_BYTES

"""How far the coordinator has come, and how much of the log it may delete."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from secfedner._files import stored_json, write_json
from secfedner.deploy.records import Entry, Tally
from secfedner.errors import ProtocolError
from secfedner.migrations.deployments import POSITION_VERSION, upgrade_position
from secfedner.plan.resolved import ResolvedPlan
from secfedner.secagg import announced_in, is_skip
from secfedner.train.schedule import Census, rounds_done
from secfedner.vocab.census import word_count


@dataclass(frozen=True)
class Served:
    """How a run ended for the coordinator. The sites have signed the model."""

    skipped_rounds: int
    lacking: tuple[str, ...] = ()  # the sites that were not there to fetch the model


@dataclass
class Position:
    """The run's progress. It follows from the log's last outcome, and is stored to save reading."""

    plan: str = ""
    log: int = 0  # where the last outcome ends
    step: int = 0  # the last that has an outcome
    round: int = 0  # the last of the chain that is closed
    census_words: int = 0
    skipped_rounds: int = 0
    has_asked_counts: bool = False  # of the sites' held-out data
    is_over: bool = False  # every site has its model
    checkpoints: dict[str, int] = field(default_factory=dict)  # each site's, as a place in the log

    @classmethod
    def load(cls, path: Path, plan: ResolvedPlan) -> Self:
        """That of an earlier plan counts as none."""
        if path.exists():
            with stored_json(path, POSITION_VERSION, "Delete it: the log has the same.") as stored:
                upgraded = upgrade_position(stored, plan.first_digest, plan.rounds)
                position = TypeAdapter(cls).validate_python(upgraded)
            if position.plan == plan.digest.hex():
                return position
        return cls(plan.digest.hex(), round=plan.continues.round if plan.continues else 0)

    def save(self, path: Path) -> None:
        write_json(path, {"version": POSITION_VERSION, **asdict(self)})

    def tally_after(self, outcome: Entry, plan: ResolvedPlan) -> Tally:
        number, first = outcome.step, outcome.messages[0]
        is_round = 0 < rounds_done(number) <= plan.rounds
        is_census = number == Census.number and plan.census
        return Tally(
            round=rounds_done(number) if is_round else self.round,
            census_words=word_count(announced_in(first)) if is_census else self.census_words,
            skipped_rounds=self.skipped_rounds + int(is_round and is_skip(first)),
        )

    def pass_over(self, outcome: Entry, end: int) -> None:
        if outcome.tally is None:
            raise ProtocolError("format", "an outcome in the log lacks its tally")
        self.round, self.census_words, self.skipped_rounds = outcome.tally
        self.log, self.step = end, outcome.step


def first_needed(checkpoints: Iterable[int], outcome_before_last: int) -> int:
    """The first piece of the log to keep, given every site's checkpoint.

    A site looks for its checkpoint's own piece, and a coordinator for the whole last outcome.
    """
    return min(*checkpoints, outcome_before_last)

"""The coordinator's driver. After any restart it opens a key epoch, and redoes the open step."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from secfedner._progress import Progress
from secfedner.deployment import _streams
from secfedner.deployment._link import Link
from secfedner.deployment._position import Position
from secfedner.deployment._presence import Presence
from secfedner.deployment._records import Answer, Entry
from secfedner.deployment._steps import CENSUS, Steps, weights_for
from secfedner.deployment._subjects import Subjects
from secfedner.errors import ProtocolError, RunError
from secfedner.federation import _schedule
from secfedner.plan import Plan
from secfedner.secagg import Coordinator
from secfedner.secagg._wire import sender_of

_SECONDS_BEFORE_NAMING = 3


class _Restarted(Exception):
    """The exchange cannot end: it needs a site that has restarted or is spent, or lost mail."""


class Conductor:
    def __init__(
        self,
        plan: Plan,
        link: Link,
        presence: Presence,
        path: Path,
        copies: int,
        progress: Progress,
    ) -> None:
        self._plan, self._link, self._presence, self._progress = plan, link, presence, progress
        self._names, self._steps, self._subjects = (
            sorted(plan.roster or ()),
            Steps(plan),
            Subjects(plan),
        )
        self._path, self._position = path, Position.load(path)
        self._copies = copies
        self._lives: dict[str, bytes] = {}
        # For each site that has no budget left, where the log stood when it spent the last.
        self._spent: dict[str, int] = {}
        self._is_closing = False
        self._done: set[str] = set()
        self._open_streams()

    def run(self) -> Position:
        while not self._position.is_over:
            try:
                self._go_on()
            except _Restarted:
                self._lives = {}
        return self._position

    def _go_on(self) -> None:
        if self._position.step == self._steps.signing:
            self._wait(lambda: set(self._names) - self._done, "to store the model")
            self._position.is_over = True
        else:
            # A key epoch needs every site, so one that is back may have to wait for another.
            may_wait = self._plan.max_dropouts and not self._presence.are_all_fresh()
            if not self._lives or (self._lives != self._presence.lives and not may_wait):
                self._open_epoch()
            self._take_step()
        self._position.save(self._path)

    def _open_streams(self) -> None:
        link, subjects = self._link, self._subjects
        self._connected_since = link.connected_since
        self._end = _streams.open_stream(link, subjects.log, self._copies).last_seq
        first = _streams.open_stream(link, subjects.mail, self._copies).first_seq
        self._mail = _streams.Reader(link, subjects.mail, max(first - 1, 0))
        self._read_log()

    def _read_log(self) -> None:
        if self._end < self._position.log:
            raise _lost_log()
        log = _streams.Reader(self._link, self._subjects.log, self._position.log)
        is_empty = not self._position.log
        deadline = time.monotonic() + (self._plan.silence_seconds or 0)
        while log.position < self._end:
            if (item := log.next()) is None:
                # A cluster's copy may lag. A piece that stays away is lost.
                if time.monotonic() > deadline and log.position < self._end:
                    raise _lost_log()
                time.sleep(0.05)
            else:
                deadline = time.monotonic() + (self._plan.silence_seconds or 0)
                is_empty, entry = False, Entry.unpack(item.content)
                self._is_closing |= entry.step >= self._steps.scores
                if entry.kind == "outcome":
                    self._position.pass_over(entry, item.position)
        if is_empty:
            self._write(Entry(kind="plan", messages=(self._plan._digest(),)))

    def _open_epoch(self) -> None:
        self._wait(self._presence.away, "to connect")
        self._lives = dict(self._presence.lives)
        self._coordinator = Coordinator(_schedule.terms_for(self._plan))
        self._exchange(Entry(kind="epoch", lives=self._lives))

    def _take_step(self) -> None:
        plan, position = self._plan, self._position
        is_spent = self._is_closing or len(self._spent) > plan.max_dropouts
        step = self._steps.after(position.step, is_spent)
        self._is_closing = step >= self._steps.scores
        if step == self._steps.signing:
            self._coordinator.confirm()
        else:
            announce = partial(_schedule.announce_census, plan) if step == CENSUS else None
            round = self._steps.round(step, weights_for(plan, position.census_words))
            self._coordinator.begin(round, announce)
        self._exchange(Entry(kind="begin", step=step))
        self._report("")

    def _exchange(self, opening: Entry) -> None:
        step, earlier = opening.step, tuple[bytes, ...]()
        self._write(opening)
        begun = self._end if step in self._steps.training else 0
        while self._coordinator.waiting_for:
            self._gather(begun)
            replies = self._coordinator.close()
            places = {reply: place for place, reply in enumerate(dict.fromkeys(replies.values()))}
            if step and not self._coordinator.waiting_for:
                # A census's list is of no use without the signatures that follow it.
                outcome = Entry(kind="outcome", step=step, messages=(*earlier, *places))
                self._write(outcome)
                self._position.pass_over(outcome, self._end)
            else:
                recipients = {name: places[reply] for name, reply in replies.items()}
                self._write(Entry(kind="relay", messages=tuple(places), recipients=recipients))
                earlier = tuple(places) if step == CENSUS else ()
            if opening.step != self._steps.signing:
                _streams.forget(self._link, self._subjects.mail, self._mail.position)

    def _gather(self, begun: int) -> None:
        """Until all have answered, or the stage can do without those that will not."""
        for seconds in self._listening():
            waiting = set(self._coordinator.waiting_for)
            idle = {name for name, position in self._spent.items() if position < begun}
            restarted = {
                name for name in waiting if self._presence.lives[name] != self._lives[name]
            }
            is_overdue = seconds > (self._plan.stage_seconds or 0)
            given_up = waiting if is_overdue else restarted | idle | self._presence.away()
            if waiting <= given_up and len(waiting) <= self._coordinator._spare:
                return
            if len(restarted | (idle & waiting)) > self._coordinator._spare:
                raise _Restarted
            self._name_laggards(waiting, seconds, "to answer" + ", past the deadline" * is_overdue)

    def _wait(self, missing: Callable[[], set[str]], purpose: str) -> None:
        for seconds in self._listening():
            if not (waiting := missing()):
                return
            self._name_laggards(waiting, seconds, purpose)

    def _listening(self) -> Iterator[float]:
        """Read the mail, yield the seconds so far, and wait for a pulse."""
        began = time.monotonic()
        while True:
            self._presence.stirred.clear()
            if self._link.connected_since != self._connected_since:
                # A server that was killed may have lost mail that it had taken.
                self._open_streams()
                raise _Restarted
            while item := self._mail.next():
                self._take(item.subject.rpartition(".")[2], item.content)
            self._presence.announce_changes()
            yield time.monotonic() - began
            self._presence.stirred.wait(0.5)

    def _take(self, site: str, content: bytes) -> None:
        try:
            answer = Answer.unpack(content)
            if answer.message and sender_of(answer.message) != self._names.index(site):
                raise ProtocolError("signature", "it is in the name of another site")
        except (ProtocolError, ValueError) as error:
            self._progress.warn(f"Refused a message from {site}: {error}.")
            return
        if answer.is_done:
            self._done.add(site)
        elif self._lives and answer.position == self._end and site in self._coordinator.waiting_for:
            self._coordinator.receive(answer.message)
        if answer.is_spent:
            self._spent.setdefault(site, answer.position)
        elif answer.position == self._end:
            self._spent.pop(site, None)

    def _write(self, entry: Entry) -> None:
        self._end = _streams.append(self._link, self._subjects.log, self._end, entry.pack())
        self._link.tell(self._subjects.news)

    def _name_laggards(self, waiting: set[str], seconds: float, purpose: str) -> None:
        if seconds > _SECONDS_BEFORE_NAMING:
            self._report(f"waiting for {', '.join(sorted(waiting))} {purpose}")

    def _report(self, detail: str) -> None:
        done = min(max(self._position.step - CENSUS, 0), self._plan.rounds)
        self._progress.advance("Round", done, self._plan.rounds, detail)


def _lost_log() -> RunError:
    return RunError(
        "The server's log lacks sums that it had. Restore its store, or start a new federation."
    )

"""The coordinator's driver. After any restart it opens a key epoch, and redoes the open step."""

import time
from collections import Counter
from collections.abc import Callable, Iterator

from secfedner._progress import Progress
from secfedner.deploy.heartbeats import HeartbeatMonitor
from secfedner.deploy.nats import streams
from secfedner.deploy.nats.configuration import Subjects
from secfedner.deploy.nats.connection import NatsConnection
from secfedner.deploy.position import Position, Served, first_needed
from secfedner.deploy.records import Answer, Entry
from secfedner.deploy.status import Monitor
from secfedner.errors import ProtocolError, RunError
from secfedner.plan.resolved import ResolvedPlan
from secfedner.secagg import Coordinator, sender_of
from secfedner.train.schedule import (
    Census,
    PoolScores,
    Preparation,
    RunStep,
    Schedule,
    Signing,
    Training,
)

_SECONDS_BEFORE_NAMING = 3
_STEPS_BETWEEN_PRUNINGS, _STEPS_LEFT_OUT = 4, 10
# Under differential privacy each try is a spend, and a site stops after four.
_MOST_TRIES = 3
_SECONDS_TO_CATCH_UP = 10


class Paused(Exception):
    """`coordinator amend` has asked for the folder. The position is on disk."""


class _Restarted(Exception):
    """The exchange cannot end in this key epoch: it lacks a site, or mail was lost."""


class CoordinatorDriver:
    """Takes the schedule's steps, writes them to the log, and reads the sites' answers."""

    def __init__(
        self,
        plan: ResolvedPlan,
        nats: NatsConnection,
        heartbeats: HeartbeatMonitor,
        monitor: Monitor,
        copies: int,
        progress: Progress,
    ) -> None:
        self._plan, self._nats, self._heartbeats, self._progress = plan, nats, heartbeats, progress
        self._names, self._schedule, self._subjects = (plan.names, Schedule(plan), Subjects(plan))
        self._monitor, self._path = monitor, monitor.folder.position_path
        self._position, self._copies = Position.load(self._path, plan), copies
        self._connection_ids: dict[str, bytes] = {}  # of the key epoch's sites
        # For each site that has no budget left, where the log stood when it spent the last.
        self._spent: dict[str, int] = {}
        self._is_closing = False
        self._done: set[str] = set()
        self._failed: set[str] = set()  # whose answer to the open stage was refused
        self._left_out: dict[str, int] = {}  # of key epochs, each until this step
        self._faults, self._tries = Counter[str](), 0
        self._pause_asked_at: float | None = None
        self._open_streams()
        self._position.save(self._path)

    def run(self, seconds: float) -> Served:
        """If the model was signed before, the sites that lack it have `seconds` to come."""
        is_signed = self._position.step == self._schedule.signing.number
        deadline = time.monotonic() + (seconds if is_signed else 0)
        while True:
            try:
                self._pause_if_asked(0)
                if self._position.step == self._schedule.signing.number:
                    self._wait(lambda: self._fetching(deadline), "to store the model")
                    lacking = tuple(name for name in self._names if name not in self._done)
                    self._position.is_over = not lacking
                    return Served(self._position.skipped_rounds, lacking)
                self._go_on()
            except _Restarted:
                self._connection_ids = {}
            finally:
                self._position.save(self._path)

    def _fetching(self, deadline: float) -> set[str]:
        missing = set(self._names) - self._done
        may_end = len(self._done) >= self._plan.terms.threshold and time.monotonic() > deadline
        return set() if may_end and missing <= self._heartbeats.gone() else missing

    def _go_on(self) -> None:
        if self._needs_epoch():
            self._wait(lambda: set() if self._present() else self._heartbeats.away(), "to connect")
            self._open_epoch()
        absent = set(self._names) - self._connection_ids.keys()
        lacks_sites = len(absent | self._spent.keys()) > self._plan.max_dropouts
        # The last few rounds are not worth a wait that may have no end.
        is_nearly_over = 10 * self._position.round >= 9 * self._plan.rounds
        is_spent = len(self._spent) > self._plan.max_dropouts or (lacks_sites and is_nearly_over)
        step = self._schedule.after(self._position.step, self._is_closing or is_spent)
        if isinstance(step, Training) and lacks_sites:
            self._left_out = {}
            self._wait(lambda: set() if self._needs_epoch() else absent, "to connect")
            return
        self._is_closing = isinstance(step, PoolScores | Signing)
        self._position.has_asked_counts |= isinstance(step, PoolScores)
        self._schedule.open(self._coordinator, step, self._position.census_words)
        self._exchange(Entry(kind="begin", step=step.number), step)
        self._report(set(), "")

    # Key epochs

    def _present(self) -> dict[str, bytes]:
        """The sites that a key epoch could be opened for now. Empty if they are too few."""
        away, step, terms = self._heartbeats.away(), self._position.step, self._plan.terms
        here = {n: own for n, own in self._heartbeats.connection_ids.items() if n not in away}
        # Once a step has ended, every site holds the group secret.
        is_under_way = step and not isinstance(self._schedule.after(step), Preparation)
        fewest = terms.threshold if is_under_way else terms.size
        if away and not self._heartbeats.may_judge():
            return {}
        sound = {n: own for n, own in here.items() if self._left_out.get(n, 0) <= step}
        return next((sites for sites in (sound, here) if len(sites) >= fewest), {})

    def _needs_epoch(self) -> bool:
        if not self._connection_ids:
            return True
        if self._plan.max_dropouts:
            return bool(self._present().items() - self._connection_ids.items())
        return self._connection_ids != self._heartbeats.connection_ids

    def _open_epoch(self) -> None:
        present = self._present()
        if not present:
            raise _Restarted
        self._connection_ids = present
        self._coordinator = Coordinator(self._plan.terms, present)
        self._exchange(Entry(kind="epoch", lives=present), None)

    # An exchange

    def _exchange(self, opening: Entry, step: RunStep | None) -> None:
        """With no step, it is the set-up of a key epoch."""
        earlier = tuple[bytes, ...]()
        self._write(opening)
        begun = self._end if isinstance(step, Training) else 0
        while self._coordinator.waiting_for:
            self._gather(begun, step is None)
            replies = self._close_stage()
            places = {reply: place for place, reply in enumerate(dict.fromkeys(replies.values()))}
            if step and not self._coordinator.waiting_for:
                # A census's list is of no use without the signatures that follow it.
                self._conclude(
                    Entry(kind="outcome", step=step.number, messages=(*earlier, *places))
                )
            else:
                recipients = {name: places[reply] for name, reply in replies.items()}
                self._write(Entry(kind="relay", messages=tuple(places), recipients=recipients))
                earlier = tuple(places) if isinstance(step, Census) else ()
            if not isinstance(step, Signing):
                streams.forget(self._nats, self._subjects.mail, self._mail.position)

    def _gather(self, begun: int, is_set_up: bool) -> None:
        """Until all have answered, or the stage can do without those that will not."""
        for seconds in self._listening():
            waiting, spare = set(self._coordinator.waiting_for), self._coordinator.spare
            idle = {name for name, position in self._spent.items() if position < begun}
            restarted = {
                name
                for name in waiting
                if self._heartbeats.connection_ids[name] != self._connection_ids[name]
            }
            lost = waiting & (restarted | idle | self._failed)
            is_overdue = seconds > self._plan.deployed.stage_seconds
            given_up = waiting if is_overdue else lost | (waiting & self._heartbeats.away())
            if waiting <= given_up and len(waiting) <= spare:
                return
            if len(lost) > spare:
                raise self._another_try() if self._failed & waiting else _Restarted
            if is_overdue and is_set_up:
                self._leave_out(*waiting)
            if len(given_up) > spare and self._present() not in ({}, self._connection_ids):
                raise _Restarted
            # Under differential privacy, a round that is broken off has been paid for.
            self._pause_if_asked(self._plan.deployed.silence_seconds if waiting - given_up else 0)
            purpose = "to answer, past the deadline" if is_overdue else "to answer"
            self._name_laggards(waiting, seconds, purpose)

    def _close_stage(self) -> dict[str, bytes]:
        try:
            replies = self._coordinator.close()
        except ProtocolError as error:
            self._blame(error.sender, error)
            raise self._another_try() from None
        for refusal in self._coordinator.refusals():
            self._blame(refusal.sender, refusal)
        return replies

    def _conclude(self, outcome: Entry) -> None:
        position, before = self._position, self._position.log
        outcome = outcome.model_copy(update={"tally": position.tally_after(outcome, self._plan)})
        self._write(outcome)
        position.pass_over(outcome, self._end)
        # What this process has heard, and no stored figure: a site may have gone back to a backup.
        checkpoints, self._tries = dict(self._heartbeats.checkpoints), 0
        position.checkpoints |= {name: place for name, place in checkpoints.items() if place}
        first = first_needed(checkpoints.values(), before)
        if first > 1 and not outcome.step % _STEPS_BETWEEN_PRUNINGS:
            streams.forget(self._nats, self._subjects.log, first - 1)

    # Faults

    def _take(self, site: str, content: bytes) -> None:
        is_awaited = bool(self._connection_ids) and site in self._coordinator.waiting_for
        try:
            answer = Answer.unpack(content)
            if answer.message and sender_of(answer.message) != self._names.index(site):
                raise ProtocolError("signature", "it is in the name of another site")
        except (ProtocolError, ValueError) as error:
            self._blame(site, error)
            self._failed.add(site)
            return
        if answer.is_spent:
            self._spent.setdefault(site, answer.position)
        elif answer.position == self._end:
            self._spent.pop(site, None)
        if answer.is_done:
            self._done.add(site)
        elif is_awaited and answer.position == self._end:
            try:
                self._coordinator.receive(answer.message)
            except ProtocolError as error:
                self._blame(site, error)
                self._leave_out(site)
                raise self._another_try() from None
            for refusal in self._coordinator.refusals():
                self._blame(site, refusal)
                self._failed.add(site)

    def _blame(self, site: str | None, error: Exception) -> None:
        """The error says if a signature proves the fault. A connection only suggests it."""
        if site in self._names:
            self._faults[str(site)] += 1
        self._last_fault = f"a message from {site}: {error}" if site else f"an answer: {error}"
        self._progress.warn(f"Refused {self._last_fault}.")

    def _leave_out(self, *sites: str) -> None:
        self._left_out |= dict.fromkeys(sites, self._position.step + _STEPS_LEFT_OUT)

    def _another_try(self) -> Exception:
        self._tries += 1
        if self._tries < _MOST_TRIES:
            return _Restarted()
        return RunError(
            f"One step has failed {_MOST_TRIES} times, last for {self._last_fault}. Serve again "
            "when that is mended, or go on in a successor run: secfedner coordinator amend, with "
            "--remove for a site that keeps failing."
        )

    # The streams

    def _open_streams(self) -> None:
        nats, subjects = self._nats, self._subjects
        self._connected_since = nats.connected_since
        log = streams.open_stream(nats, subjects.log, self._copies)
        self._end = log.last_seq
        first = streams.open_stream(nats, subjects.mail, self._copies).first_seq
        self._mail = streams.Reader(nats, subjects.mail, max(first - 1, 0))
        self._read_log(max(self._position.log, log.first_seq - 1))

    def _read_log(self, start: int) -> None:
        if self._end < self._position.log:
            raise _lost_log()
        log, is_empty = streams.Reader(self._nats, self._subjects.log, start), not start
        deadline = time.monotonic() + self._plan.deployed.silence_seconds
        while log.position < self._end:
            item = log.next()
            if item is None:
                # A cluster's copy may lag. A piece that stays away is lost.
                if time.monotonic() > deadline and log.position < self._end:
                    raise _lost_log()
                time.sleep(0.05)
            else:
                deadline = time.monotonic() + self._plan.deployed.silence_seconds
                is_empty, entry = False, Entry.unpack(item.content)
                self._is_closing |= entry.step >= self._schedule.scores.number
                if entry.kind == "outcome":
                    self._position.pass_over(entry, item.position)
        if is_empty:
            self._write(Entry(kind="plan", messages=(self._plan.digest,)))

    def _write(self, entry: Entry) -> None:
        self._end = streams.append(self._nats, self._subjects.log, self._end, entry.pack())
        self._failed = set()
        self._nats.tell(self._subjects.news)

    def _wait(self, missing: Callable[[], set[str]], purpose: str) -> None:
        for seconds in self._listening():
            waiting = missing()
            if not waiting:
                return
            self._pause_if_asked(0)
            self._name_laggards(waiting, seconds, purpose)

    def _pause_if_asked(self, grace: float) -> None:
        """Once the request is `grace` seconds old."""
        if not self._monitor.folder.is_asked_to_pause():
            self._pause_asked_at = None
            return
        self._pause_asked_at = self._pause_asked_at or time.monotonic()
        if time.monotonic() < self._pause_asked_at + grace:
            return
        # The sites are about to lose the log, and the giver should have its last sum.
        position, checkpoints = self._position, self._heartbeats.checkpoints
        here = set(self._names) - self._heartbeats.away()
        deadline = time.monotonic() + _SECONDS_TO_CATCH_UP
        while any(checkpoints[name] < position.log for name in here):
            if time.monotonic() > deadline:
                break
            time.sleep(0.05)
        position.checkpoints |= {name: place for name, place in checkpoints.items() if place}
        raise Paused

    def _listening(self) -> Iterator[float]:
        """Read the mail, yield the seconds so far, and wait for a heartbeat."""
        began = time.monotonic()
        while True:
            self._heartbeats.stirred.clear()
            if self._nats.connected_since != self._connected_since:
                # A server that was killed may have lost mail that it had taken.
                self._open_streams()
                raise _Restarted
            while item := self._mail.next():
                self._take(item.subject.rpartition(".")[2], item.content)
            self._heartbeats.announce_changes()
            yield time.monotonic() - began
            self._heartbeats.stirred.wait(0.5)

    def _name_laggards(self, waiting: set[str], seconds: float, purpose: str) -> None:
        # A site's time grows with its text, so the status names it only after a long wait.
        stalling = waiting if seconds > self._plan.deployed.silence_seconds else set()
        if seconds > _SECONDS_BEFORE_NAMING:
            self._report(stalling, f"waiting for {', '.join(sorted(waiting))} {purpose}")

    def _report(self, stalling: set[str], detail: str) -> None:
        self._progress.advance("Round", self._position.round, self._plan.rounds, detail)
        self._monitor.note(set(self._names) - self._heartbeats.away(), stalling, self._faults)


def _lost_log() -> RunError:
    return RunError(
        "The server's log lacks sums that it had. Restore its store, or go on in a successor run: "
        "secfedner coordinator amend"
    )

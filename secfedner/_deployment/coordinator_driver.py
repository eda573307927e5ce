"""`coordinator serve`. After any restart it opens a key epoch, and redoes the open step."""

import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path

from rich.filesize import decimal

from secfedner._config.resolve import ResolvedPlan
from secfedner._deployment.enrolment.coordinator_dir import CoordinatorDir, disk_use, log_bytes
from secfedner._deployment.nats import streams
from secfedner._deployment.nats.configuration import COORDINATOR, Address, Subjects
from secfedner._deployment.nats.connection import Credentials, NatsConnection
from secfedner._deployment.nats.server import Server
from secfedner._deployment.records import CONNECTION_ID_BYTES, Answer, Entry
from secfedner._features.census import word_count
from secfedner._federated.run_folder import locked_folder
from secfedner._federated.schedule import (
    Census,
    PoolScores,
    Schedule,
    Signing,
    Step,
    Training,
    rounds_done,
)
from secfedner._files import stored_json, write_json
from secfedner._progress import Progress
from secfedner.errors import ProtocolError, RunError
from secfedner.secagg import Coordinator, announced_in, is_skip, sender_of

_VERSION = 1
_SECONDS_BEFORE_NAMING = 3
_MOST_COPIES = 3


@dataclass
class Position:
    """How far the coordinator has come. It follows from the log, and is stored to save reading."""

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
        self.log, self.step = end, outcome.step
        self.skipped_rounds += is_skip(outcome.messages[0])
        if outcome.step == Census.number:
            self.census_words = word_count(announced_in(outcome.messages[0]))


def serve(
    folder: CoordinatorDir, servers: Sequence[Address], seconds: float, progress: Progress
) -> Position:
    """With no `servers`, it runs its own. It waits `seconds` for the first connection."""
    invitation, listen = folder.open()
    plan, subjects = invitation.plan, Subjects(invitation.plan)
    with locked_folder(folder.path, ".secfedner-coordinator"):
        if (position := Position.load(folder.position_path)).is_over:
            return position
        progress.notice(f"Plan {plan.digest.hex()}. {disk_use(plan)}")
        if not servers:
            _require_room(folder, plan, position)
        credentials = Credentials(invitation.authority, folder.certificate_path, folder.key_path)
        inbox, silence = subjects.inbox_of(COORDINATOR), plan.deployed.silence_seconds
        with (
            nullcontext() if servers else Server(folder.configuration_path, progress) as own,
            NatsConnection(
                servers or [listen.from_here], credentials, inbox, silence, progress
            ) as nats,
        ):
            if own:
                own.on_full_disk = nats.fail
            heartbeats = HeartbeatMonitor(plan.names, nats, silence, progress)
            nats.listen(subjects.heartbeat_of("*"), heartbeats.hear)
            nats.connect(seconds)
            copies = min(len(servers) or 1, _MOST_COPIES)
            driver = CoordinatorDriver(
                plan, nats, heartbeats, folder.position_path, copies, progress
            )
            progress.notice(f"Serving. The sites dial {' or '.join(map(str, invitation.servers))}.")
            return driver.run()


def _require_room(folder: CoordinatorDir, plan: ResolvedPlan, position: Position) -> None:
    needed = int(log_bytes(plan) * max(1 - position.step / (plan.rounds + 2), 0))
    if (free := shutil.disk_usage(folder.path).free) < needed:
        raise RunError(
            f"The disk of {folder.path} has {decimal(free)} free, and the rest of the log needs "
            f"up to {decimal(needed)}. Free some space, or move the folder."
        )


class HeartbeatMonitor:
    """Which sites are there. A slow site still has a heartbeat."""

    def __init__(
        self, sites: Iterable[str], nats: NatsConnection, silence: float, progress: Progress
    ) -> None:
        self._nats, self._silence, self._progress = nats, silence, progress
        self._heard = dict.fromkeys(sites, 0.0)
        self._announced: dict[str, bytes] = {}
        # A site draws a new id whenever it starts or goes back to its checkpoint.
        self.connection_ids = dict.fromkeys(self._heard, b"")
        self._last_change = 0.0
        self.stirred = threading.Event()

    def hear(self, subject: str, connection_id: bytes) -> None:
        site = subject.rpartition(".")[2]
        if site in self._heard and len(connection_id) == CONNECTION_ID_BYTES:
            now = time.monotonic()
            self._last_change = (
                self._last_change if connection_id == self.connection_ids[site] else now
            )
            self._heard[site], self.connection_ids[site] = now, connection_id
            self.stirred.set()

    def away(self) -> set[str]:
        """Time in which this end could not hear counts against nobody."""
        since = time.monotonic() - self._silence
        may_judge = self._nats.is_connected and self._nats.connected_since < since
        silent = {site for site, heard in self._heard.items() if may_judge and heard < since}
        return silent | {
            site for site, connection_id in self.connection_ids.items() if not connection_id
        }

    def are_all_fresh(self) -> bool:
        """Whether every site has been heard since the last restart, and is still there."""
        return min(self._heard.values()) > self._last_change and not self.away()

    def announce_changes(self) -> None:
        away, total = self.away(), len(self.connection_ids)
        for site, connection_id in self.connection_ids.items():
            now, before = b"" if site in away else connection_id, self._announced.get(site, b"")
            if now != before:
                change = "is silent" if not now else "has restarted" if before else "is connected"
                self._progress.notice(f"{site} {change} ({total - len(away)} of {total} here).")
                self._announced[site] = now


class _Restarted(Exception):
    """The exchange cannot end: it needs a site that has restarted or is spent, or lost mail."""


class CoordinatorDriver:
    def __init__(
        self,
        plan: ResolvedPlan,
        nats: NatsConnection,
        heartbeats: HeartbeatMonitor,
        path: Path,
        copies: int,
        progress: Progress,
    ) -> None:
        self._plan, self._nats, self._heartbeats, self._progress = plan, nats, heartbeats, progress
        self._names, self._schedule, self._subjects = (plan.names, Schedule(plan), Subjects(plan))
        self._path, self._position = path, Position.load(path)
        self._copies = copies
        self._connection_ids: dict[str, bytes] = {}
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
                self._connection_ids = {}
        return self._position

    def _go_on(self) -> None:
        if self._position.step == self._schedule.signing.number:
            self._wait(lambda: set(self._names) - self._done, "to store the model")
            self._position.is_over = True
        else:
            # A key epoch needs every site, so one that is back may have to wait for another.
            may_wait = self._plan.max_dropouts and not self._heartbeats.are_all_fresh()
            if not self._connection_ids or (
                self._connection_ids != self._heartbeats.connection_ids and not may_wait
            ):
                self._open_epoch()
            self._take_step()
        self._position.save(self._path)

    def _open_streams(self) -> None:
        nats, subjects = self._nats, self._subjects
        self._connected_since = nats.connected_since
        self._end = streams.open_stream(nats, subjects.log, self._copies).last_seq
        first = streams.open_stream(nats, subjects.mail, self._copies).first_seq
        self._mail = streams.Reader(nats, subjects.mail, max(first - 1, 0))
        self._read_log()

    def _read_log(self) -> None:
        if self._end < self._position.log:
            raise _lost_log()
        log = streams.Reader(self._nats, self._subjects.log, self._position.log)
        is_empty = not self._position.log
        deadline = time.monotonic() + self._plan.deployed.silence_seconds
        while log.position < self._end:
            if (item := log.next()) is None:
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

    def _open_epoch(self) -> None:
        self._wait(self._heartbeats.away, "to connect")
        self._connection_ids = dict(self._heartbeats.connection_ids)
        self._coordinator = Coordinator(self._plan.terms)
        self._exchange(Entry(kind="epoch", lives=self._connection_ids), None)

    def _take_step(self) -> None:
        is_spent = self._is_closing or len(self._spent) > self._plan.max_dropouts
        step = self._schedule.after(self._position.step, is_spent)
        self._is_closing = isinstance(step, PoolScores | Signing)
        self._schedule.open(self._coordinator, step, self._position.census_words)
        self._exchange(Entry(kind="begin", step=step.number), step)
        self._report("")

    def _exchange(self, opening: Entry, step: Step | None) -> None:
        """With no step, it is the set-up of a key epoch."""
        earlier = tuple[bytes, ...]()
        self._write(opening)
        begun = self._end if isinstance(step, Training) else 0
        while self._coordinator.waiting_for:
            self._gather(begun)
            replies = self._coordinator.close()
            places = {reply: place for place, reply in enumerate(dict.fromkeys(replies.values()))}
            if step and not self._coordinator.waiting_for:
                # A census's list is of no use without the signatures that follow it.
                outcome = Entry(kind="outcome", step=step.number, messages=(*earlier, *places))
                self._write(outcome)
                self._position.pass_over(outcome, self._end)
            else:
                recipients = {name: places[reply] for name, reply in replies.items()}
                self._write(Entry(kind="relay", messages=tuple(places), recipients=recipients))
                earlier = tuple(places) if isinstance(step, Census) else ()
            if not isinstance(step, Signing):
                streams.forget(self._nats, self._subjects.mail, self._mail.position)

    def _gather(self, begun: int) -> None:
        """Until all have answered, or the stage can do without those that will not."""
        for seconds in self._listening():
            waiting = set(self._coordinator.waiting_for)
            idle = {name for name, position in self._spent.items() if position < begun}
            restarted = {
                name
                for name in waiting
                if self._heartbeats.connection_ids[name] != self._connection_ids[name]
            }
            is_overdue = seconds > self._plan.deployed.stage_seconds
            given_up = waiting if is_overdue else restarted | idle | self._heartbeats.away()
            if waiting <= given_up and len(waiting) <= self._coordinator.spare:
                return
            if len(restarted | (idle & waiting)) > self._coordinator.spare:
                raise _Restarted
            self._name_laggards(waiting, seconds, "to answer" + ", past the deadline" * is_overdue)

    def _wait(self, missing: Callable[[], set[str]], purpose: str) -> None:
        for seconds in self._listening():
            if not (waiting := missing()):
                return
            self._name_laggards(waiting, seconds, purpose)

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
        elif (
            self._connection_ids
            and answer.position == self._end
            and site in self._coordinator.waiting_for
        ):
            self._coordinator.receive(answer.message)
        if answer.is_spent:
            self._spent.setdefault(site, answer.position)
        elif answer.position == self._end:
            self._spent.pop(site, None)

    def _write(self, entry: Entry) -> None:
        self._end = streams.append(self._nats, self._subjects.log, self._end, entry.pack())
        self._nats.tell(self._subjects.news)

    def _name_laggards(self, waiting: set[str], seconds: float, purpose: str) -> None:
        if seconds > _SECONDS_BEFORE_NAMING:
            self._report(f"waiting for {', '.join(sorted(waiting))} {purpose}")

    def _report(self, detail: str) -> None:
        done = min(rounds_done(self._position.step), self._plan.rounds)
        self._progress.advance("Round", done, self._plan.rounds, detail)


def _lost_log() -> RunError:
    return RunError(
        "The server's log lacks sums that it had. Restore its store, or start a new federation."
    )

"""A site's driver. It follows the log, and speaks only in a key epoch that was opened for it.

So a restart, a lost link and a first start are one case: read on from the checkpoint.
"""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event

from secfedner._progress import Progress
from secfedner.deploy.nats import streams
from secfedner.deploy.nats.configuration import Stream, Subjects
from secfedner.deploy.nats.connection import NatsConnection
from secfedner.deploy.records import CATCHING_UP, CONNECTION_ID_BYTES, Answer, Entry, heartbeat
from secfedner.deploy.signed_record import SignedRecord
from secfedner.errors import InputError, ProtocolError, RunError
from secfedner.plan.resolved import ResolvedPlan
from secfedner.secagg._wire import label_of
from secfedner.train.checkpoint import Checkpointer
from secfedner.train.schedule import PoolScores, Preparation, RunStep, Schedule, Training
from secfedner.train.site import FederatedSite, Reply

_HEARTBEATS_A_SILENCE, _SLOWEST_HEARTBEAT = 6, 2.0
_MOST_SPENDS_ON_A_STEP = 4


class SiteDriver:
    """Reads the log, lets the site answer, and stores what must be stored before it does."""

    def __init__(
        self,
        site: FederatedSite,
        book: Checkpointer,
        record: SignedRecord,
        nats: NatsConnection,
        news: Event,
        progress: Progress,
    ) -> None:
        self._plan, self._name, self._site = site.setup.plan, site.setup.name, site
        self._book, self._nats, self._news, self._progress = book, nats, news, progress
        self._schedule, self._subjects = Schedule(self._plan), Subjects(self._plan)
        self._record, self._acknowledged = record, book.run.log_position
        self._is_up_to_date, self._spends_on_this_step = False, 0
        self._open: RunStep | None = None  # the step whose exchange this process is in
        self._rewind()

    def run(self, after_checkpoint: Callable[[], None] = lambda: None) -> None:
        """Until the sites have signed the model."""
        silence = self._plan.deployed.silence_seconds
        pause = min(silence / _HEARTBEATS_A_SILENCE, _SLOWEST_HEARTBEAT)
        self._nats.keep_telling(self._subjects.heartbeat_of(self._name), self._heartbeat, pause)
        # A crash may have come between a checkpoint and what follows it.
        self._forget()
        after_checkpoint()
        while self._book.run.step != self._schedule.signing.number:
            item = self._next_item()
            entry = Entry.unpack(item.content)
            if entry.kind == "epoch":
                self._is_in_epoch = entry.lives.get(self._name) == self._connection_id
                self._open, self._is_setting_up = None, self._is_in_epoch
                if self._is_in_epoch:
                    self._answer(item.position, self._site.open_epoch())
            elif entry.kind == "begin" and self._is_in_epoch:
                self._begin(item.position, entry.step)
            elif entry.kind == "relay" and self._is_in_exchange and self._name in entry.recipients:
                self._relay(item.position, _message(entry, entry.recipients[self._name]))
            elif entry.kind == "outcome":
                self._conclude(entry)
                after_checkpoint()

    def _rewind(self) -> None:
        """Go back to the checkpoint, with a new id: an old key epoch's entries may come again."""
        self._connection_id = secrets.token_bytes(CONNECTION_ID_BYTES)
        run, log = self._book.run, self._subjects.log
        self._connected_since = self._nats.connected_since
        self._log = streams.Reader(self._nats, log, run.log_position, run.log_mark)
        self._is_in_epoch = self._is_setting_up = False
        self._open = None
        if not self._log.is_intact():
            self._refuse_if_pruned()
            raise RunError(
                "The server's log lacks sums that this site has already taken. The coordinator "
                "must restore its store, or go on in a successor run, with `coordinator amend`."
            )

    def _refuse_if_pruned(self) -> None:
        if self._log.is_overtaken():
            raise ProtocolError(
                "pruned",
                "the log no longer goes back to this site's checkpoint, which may be from a "
                "backup. A successor run, from `coordinator amend`, hands it the model",
            )

    def _next_item(self) -> streams.Item:
        while True:
            self._news.clear()
            since = self._nats.connected_since
            if self._connected_since != since:
                # A server that lost power may have lost the end of its log.
                self._connected_since = since
                if not self._log.is_intact():
                    self._rewind()
            if item := self._log.next():
                return item
            if not self._is_up_to_date:
                # Only a site that has caught up should hold the others up for a key epoch.
                self._refuse_if_pruned()
                self._is_up_to_date = True
                self._nats.tell(self._subjects.heartbeat_of(self._name), self._heartbeat())
                self._progress.notice("Connected and up to date. Training needs the other sites.")
            if not self._news.wait(1):
                self._refuse_if_pruned()

    def _heartbeat(self) -> bytes:
        own = self._connection_id if self._is_up_to_date else CATCHING_UP
        return heartbeat(own, self._acknowledged)

    def _begin(self, position: int, number: int) -> None:
        step = self._next_step(number, not self._is_in_exchange)
        is_over = streams.piece_at(self._nats, self._subjects.log, position + 1) is not None
        is_idle = is_over or (isinstance(step, Training) and self._is_spent)
        if isinstance(step, Training | PoolScores) and is_idle and self._schedule.may_drop(step):
            reply = self._site.sit_out(step)
        elif is_over:
            # Only a new key epoch can follow, or the others' signatures.
            self._is_in_epoch = False
            return
        else:
            if isinstance(step, Training):
                self._count_attempt()
            elif isinstance(step, PoolScores):
                # Counts for several models would be so many exact questions about held-out text.
                self._book.run.has_given_counts = True
                self._book.checkpoint(self._site.state, None, False)
            reply = self._site.begin(step)
        self._open = step
        self._answer(position, reply)

    def _count_attempt(self) -> None:
        if self._plan.privacy:
            self._spends_on_this_step += 1
        if self._spends_on_this_step > _MOST_SPENDS_ON_A_STEP:
            raise InputError(
                f"One round has been begun {_MOST_SPENDS_ON_A_STEP} times, and each time spends ε. "
                "Another party keeps failing. When it is mended, give this command again."
            )
        self._book.count_epochs([0])

    def _relay(self, position: int, message: bytes) -> None:
        reply = self._site.receive(message)
        if reply.send is None:
            if not self._is_setting_up:
                raise ProtocolError("order", "a step ended with no outcome in the log")
            self._is_setting_up = False
        self._answer(position, reply)

    def _conclude(self, entry: Entry) -> None:
        site, run = self._site, self._book.run
        is_free = self._open.number == entry.step if self._open else not self._is_setting_up
        step = self._next_step(entry.step, is_free)
        if self._open is None:
            reply = site.replay(step, entry.messages)
        else:
            reply = site.receive(_message(entry, -1))
        if reply.send is not None:
            raise ProtocolError("order", "an outcome in the log does not end its step")
        self._release(reply)
        self._open, self._spends_on_this_step = None, 0
        run.step, run.log_position, run.log_mark = step.number, self._log.position, self._log.mark
        run.pooled_counts = site.pooled_counts or run.pooled_counts
        run.pooled_sites = site.pooled_sites or run.pooled_sites
        # The checkpoint is on disk before this site says anything more.
        spec = None if isinstance(step, Preparation) else site.spec()
        self._book.checkpoint(site.state, spec, step.number >= self._schedule.last_round.number)
        self._acknowledged = run.log_position
        self._forget()

    def _forget(self) -> None:
        # The signing has no key of its own, and a finished site deletes them all.
        if self._book.run.step != self._schedule.signing.number:
            self._release(self._site.forget(self._book.run.step))

    def _release(self, reply: Reply) -> bytes | None:
        if reply.warning:
            self._record.add("warned", self._plan.digest, warning=reply.warning)
        if message := self._book.release(self._name, reply):
            kind, step, signature = label_of(message)
            facts = {"kind": kind, "step": step, "bytes": len(message), "message": signature.hex()}
            if reply.spends:
                facts["steps_spent"] = self._book.steps_spent(self._name)
            self._record.add("sent", self._plan.digest, **facts)
        return message

    def _answer(self, position: int, reply: Reply) -> None:
        if message := self._release(reply):
            self._book.run.bytes_sent += len(message)
            answer = Answer(position=position, message=message, is_spent=self._is_spent)
            streams.send(self._nats, self._subjects.mail_from(self._name), answer.pack())
            self._nats.tell(self._subjects.heartbeat_of(self._name), self._heartbeat())

    @property
    def _is_spent(self) -> bool:
        return self._book.run.has_given_counts or self._book.is_spent()

    @property
    def _is_in_exchange(self) -> bool:
        return self._is_setting_up or self._open is not None

    def _next_step(self, number: int, is_free: bool) -> RunStep:
        """The step that the log names, if the schedule allows it now."""
        step = self._schedule.following(self._book.run.step, number)
        is_too_late = self._book.run.has_given_counts and isinstance(step, Training)
        if step is None or is_too_late or not is_free:
            raise ProtocolError("order", "the log repeats or leaves out a step of the plan")
        return step


def check_plan(nats: NatsConnection, plan: ResolvedPlan, seconds: float) -> None:
    """Until it is pruned, the log opens with the digest of the plan that the coordinator runs."""
    log, deadline = Subjects(plan).log, time.monotonic() + seconds
    while not (item := _first_item(nats, log)):
        if _is_pruned(nats, log):
            return
        if time.monotonic() > deadline:
            raise RunError("The server has no log for this plan. Ask the coordinator to serve it.")
        time.sleep(0.25)
    theirs = _message(Entry.unpack(item.content), 0)
    if theirs != plan.digest:
        raise InputError(
            f"The coordinator runs a different plan, whose digest is {theirs[:32].hex()}. Get its "
            "invitation, and confirm the digest with the other sites again."
        )


def _first_item(nats: NatsConnection, log: Stream) -> streams.Item | None:
    with suppress(TimeoutError):
        if streams.piece_at(nats, log, 1, seconds=2):
            return streams.Reader(nats, log, 0).next()
    return None


def _is_pruned(nats: NatsConnection, log: Stream) -> bool:
    with suppress(TimeoutError):
        return (streams.first_after(nats, log, 0, seconds=2) or 0) > 1
    return False


def _message(entry: Entry, place: int) -> bytes:
    if not -len(entry.messages) <= place < len(entry.messages):
        raise ProtocolError("format", "an entry of the log lacks a message")
    return entry.messages[place]

"""A site's driver. It follows the log, and speaks only in a key epoch that was opened for it.

So a restart, a lost link and a first start are one case: read on from the checkpoint.
"""

import secrets
import threading
import time
from contextlib import suppress

from secfedner._privacy.budget import Budget
from secfedner._progress import Progress
from secfedner.deployment import _streams
from secfedner.deployment._link import Link
from secfedner.deployment._member import Member
from secfedner.deployment._presence import LIFE_BYTES
from secfedner.deployment._records import Answer, Entry
from secfedner.deployment._steps import CENSUS, SIZES, Steps
from secfedner.deployment._subjects import Stream, Subjects
from secfedner.errors import InputError, ProtocolError, RunError
from secfedner.federation._exchange import released
from secfedner.federation._folder import RunFolder
from secfedner.federation._logbook import Logbook
from secfedner.federation._site import Reply
from secfedner.plan import Plan

_PULSES_A_SILENCE, _SLOWEST_PULSE = 6, 2.0
_MOST_SPENDS_ON_A_STEP = 4
_KEYS = 0  # in place of a step: the key set-up


class Follower:
    _open: int | None  # the step whose exchange this process is in

    def __init__(
        self,
        plan: Plan,
        name: str,
        site: Member,
        book: Logbook,
        folder: RunFolder,
        budget: Budget | None,
        link: Link,
        news: threading.Event,
        progress: Progress,
    ) -> None:
        self._plan, self._name, self._site, self._book = plan, name, site, book
        self._folder, self._budget, self._progress = folder, budget, progress
        self._link, self._news = link, news
        self._steps, self._subjects = Steps(plan), Subjects(plan)
        self._is_pulsing, self._spends_on_this_step = False, 0
        self._rewind()

    def run(self) -> None:
        """Until every site has signed the model."""
        while self._book.record.step != self._steps.signing:
            item = self._next_item()
            entry = Entry.unpack(item.content)
            if entry.kind == "epoch":
                self._is_in_epoch = entry.lives.get(self._name) == self._life
                self._open = _KEYS if self._is_in_epoch else None
                if self._is_in_epoch:
                    self._answer(item.position, self._site.open_epoch())
            elif entry.kind == "begin" and self._is_in_epoch:
                self._begin(item.position, entry.step)
            elif (
                entry.kind == "relay" and self._open is not None and self._name in entry.recipients
            ):
                self._relay(item.position, _message(entry, entry.recipients[self._name]))
            elif entry.kind == "outcome":
                self._conclude(entry)

    def _rewind(self) -> None:
        """Go back to the checkpoint, as a new life: an old key epoch's entries may come again."""
        self._life = secrets.token_bytes(LIFE_BYTES)
        record, log = self._book.record, self._subjects.log
        self._connected_since = self._link.connected_since
        self._log = _streams.Reader(self._link, log, record.log_position, record.log_mark)
        self._is_in_epoch = False
        self._open = None
        if not self._log.is_intact():
            raise RunError(
                "The server's log lacks sums that this site has already taken. The coordinator "
                "must restore its store, or start a new federation."
            )

    def _next_item(self) -> _streams.Item:
        while True:
            self._news.clear()
            if self._connected_since != (since := self._link.connected_since):
                # A server that lost power may have lost the end of its log.
                self._connected_since = since
                if not self._log.is_intact():
                    self._rewind()
            if item := self._log.next():
                return item
            if not self._is_pulsing:
                # Only a site that has caught up should hold the others up for a key epoch.
                pause = min((self._plan.silence_seconds or 0) / _PULSES_A_SILENCE, _SLOWEST_PULSE)
                self._link.keep_telling(
                    self._subjects.pulse_of(self._name), lambda: self._life, pause
                )
                self._is_pulsing = True
                self._progress.notice("Connected and up to date. Training needs the other sites.")
            self._news.wait(1)

    def _begin(self, position: int, step: int) -> None:
        site, steps = self._site, self._steps
        self._require_in_order(step, self._open is None)
        is_over = _streams.piece_at(self._link, self._subjects.log, position + 1) is not None
        if step in steps.training and self._plan.max_dropouts and (is_over or self._is_spent):
            reply = site.sit_out()
        elif is_over:
            # It needed every site, so only a new key epoch can follow.
            self._is_in_epoch = False
            return
        elif step in steps.training:
            reply = self._train()
        elif step == steps.scores:
            # Counts for several models would be so many exact questions about the held-out text.
            self._book.record.has_given_counts = True
            self._book.take_stock(site.state, None, False)
            reply = site.give_counts(self._book.held_out_counts(site.state, site.spec()))
        else:
            reply = {SIZES: site.give_size, CENSUS: site.give_words}.get(step, site.sign_model)()
        self._open = step
        self._answer(position, reply)

    def _train(self) -> Reply:
        self._spends_on_this_step += self._budget is not None
        if self._spends_on_this_step > _MOST_SPENDS_ON_A_STEP:
            raise InputError(
                f"One round has been begun {_MOST_SPENDS_ON_A_STEP} times, and each time spends ε. "
                "Another party keeps failing. When it is mended, give this command again."
            )
        self._book.count_reading([0])
        return self._site.train()

    def _relay(self, position: int, message: bytes) -> None:
        reply = self._site.receive(message)
        if reply.send is None:
            if self._open != _KEYS:
                raise ProtocolError("order", "a step ended with no outcome in the log")
            self._open = None
        self._answer(position, reply)

    def _conclude(self, entry: Entry) -> None:
        site, record = self._site, self._book.record
        self._require_in_order(entry.step, self._open in (None, entry.step))
        if self._open is None:
            site.replay(entry.step, entry.messages)
        elif site.receive(_message(entry, -1)).send is not None:
            raise ProtocolError("order", "an outcome in the log does not end its step")
        self._open, self._spends_on_this_step = None, 0
        record.step, record.log_position, record.log_mark = (
            entry.step,
            self._log.position,
            self._log.mark,
        )
        record.pooled_counts = site.pooled_counts or record.pooled_counts
        # The checkpoint is on disk before this site says anything more.
        spec = site.spec() if entry.step > CENSUS else None
        self._book.take_stock(site.state, spec, entry.step >= self._steps.training[-1])

    def _answer(self, position: int, reply: Reply) -> None:
        charge = self._budget.charge if self._budget else None
        if message := released(self._name, reply, self._folder.save_memory, charge, self._progress):
            self._book.record.bytes_sent += len(message)
            answer = Answer(position=position, message=message, is_spent=self._is_spent)
            _streams.send(self._link, self._subjects.mail_from(self._name), answer.pack())
            self._link.tell(self._subjects.pulse_of(self._name), self._life)

    @property
    def _is_spent(self) -> bool:
        return self._book.record.has_given_counts or bool(self._budget and self._budget.is_spent)

    def _require_in_order(self, step: int, is_free: bool) -> None:
        record = self._book.record
        is_too_late = record.has_given_counts and step < self._steps.scores
        if not is_free or is_too_late or not self._steps.may_follow(record.step, step):
            raise ProtocolError("order", "the log repeats or leaves out a step of the plan")


def check_plan(link: Link, plan: Plan, seconds: float) -> None:
    """The log opens with the digest of the plan that the coordinator runs."""
    log, deadline = Subjects(plan).log, time.monotonic() + seconds
    while not (item := _first_item(link, log)):
        if time.monotonic() > deadline:
            raise RunError("The server has no log for this plan. Ask the coordinator to serve it.")
        time.sleep(0.25)
    if (theirs := _message(Entry.unpack(item.content), 0)) != plan._digest():
        raise InputError(
            f"The coordinator runs a different plan, whose digest is {theirs[:32].hex()}. Get its "
            "invitation, and confirm the digest with the other sites again."
        )


def _first_item(link: Link, log: Stream) -> _streams.Item | None:
    with suppress(TimeoutError):
        if _streams.piece_at(link, log, 1, seconds=2):
            return _streams.Reader(link, log, 0).next()
    return None


def _message(entry: Entry, place: int) -> bytes:
    if not -len(entry.messages) <= place < len(entry.messages):
        raise ProtocolError("format", "an entry of the log lacks a message")
    return entry.messages[place]

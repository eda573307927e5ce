"""Real site drivers, under a coordinator that writes each of them a log of its own choosing."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import pytest
from consortium import Consortium

from secfedner import InputError, ProtocolError
from secfedner._progress import Progress
from secfedner.data.options import ReadOptions
from secfedner.deploy.enrolment.site_dir import SiteDir
from secfedner.deploy.membership import Membership
from secfedner.deploy.nats import streams
from secfedner.deploy.nats.streams import cut_message
from secfedner.deploy.records import Answer, Entry
from secfedner.deploy.site_driver import SiteDriver
from secfedner.privacy.account import Account
from secfedner.secagg import Coordinator
from secfedner.train.assets import Assets
from secfedner.train.checkpoint import Checkpointer
from secfedner.train.corpus import partition
from secfedner.train.dataset import read_own_dataset
from secfedner.train.job import Job
from secfedner.train.schedule import Census, Schedule, Sizes, Training
from secfedner.train.site import FederatedSite
from secfedner.train.sources import DataPaths

PRIVATE = {"epsilon": 3.0, "dp_units": 100, "rounds": 6}


class OwnLog:
    """It stands where a site's link to NATS would."""

    connected_since = 0

    def __init__(self):
        self.pieces, self.answers, self.news = [], queue.Queue(), threading.Event()
        self.is_closed = False

    def write(self, **fields):
        self.pieces += [piece for _, piece in cut_message(Entry(**fields).pack(), 2**20)]
        self.news.set()

    def piece_at(self, _, position):
        if self.is_closed:
            raise EOFError
        is_there = position <= len(self.pieces)
        return streams.api.RawStreamMsg(data=self.pieces[position - 1]) if is_there else None

    def first_after(self, _, position):
        return None

    def tell(self, *_):
        pass

    keep_telling = tell


class Script:
    def __init__(self, federation, stack):
        self.federation, self.plan, self.steps = (
            federation,
            federation.plan,
            Schedule(federation.plan),
        )
        self.logs, self.followers, self.ends = {}, {}, {}
        pool = stack.enter_context(ThreadPoolExecutor(3))
        for name in federation.names:
            self.followers[name] = self._follower(name, stack)
            self.ends[name] = pool.submit(self.followers[name].run)
            stack.callback(setattr, self.logs[name], "is_closed", True)

    def _follower(self, name, stack):
        plan, root, quiet = self.plan, self.federation.folder, Progress()
        sources = DataPaths(root / f"{name}.conll", test=root / f"{name}.test")
        account = Account(f"{root.name}-{name}"[-60:].strip("_-") if plan.privacy else None)
        dataset = read_own_dataset(sources, name, ReadOptions())
        dataset = dataset.tokenised(plan.data.tokeniser, bool(plan.data.variation))
        job = Job(plan, partition(dataset, plan.data), Assets(), account)
        budget = stack.enter_context(job.budget([name]))
        job.set_up(folder := self.federation.run_folder(name), sources, {}, budget)
        book, identity = Checkpointer(job, folder, budget, quiet), SiteDir(root / name).open()[1]
        setup = book.site_setup(name, identity.export(), job.corpus.holdings[0], "cpu")
        log = self.logs[name] = OwnLog()
        site = FederatedSite(replace(setup, held_out=job.corpus.test), None)
        return SiteDriver(site, book, SiteDir(root / name).record(), log, log.news, quiet)

    def tell_all(self, **fields):
        for log in self.logs.values():
            log.write(**fields)

    def exchange(self, **opening):
        """The messages of its stages. The last has not been passed on."""
        self.tell_all(**opening)
        said = []
        while True:
            for log in self.logs.values():
                self.hub.receive(log.answers.get(timeout=60))
            replies = self.hub.close()
            said.append(replies[self.federation.names[0]])
            if not self.hub.waiting_for:
                return tuple(said)
            for name, reply in replies.items():
                self.logs[name].write(kind="relay", messages=(reply,), recipients={name: 0})

    def relay(self, message):
        self.tell_all(kind="relay", messages=(message,), recipients=dict.fromkeys(self.logs, 0))

    def epoch(self, ends=True):
        self.hub = Coordinator(self.plan.terms)
        lives = {name: follower._connection_id for name, follower in self.followers.items()}
        last = self.exchange(kind="epoch", lives=lives)[-1]
        return self.relay(last) if ends else last

    def step(self, step, ends=True, census=None, words=0):
        if step == self.steps.signing:
            self.hub.confirm()
        else:
            announce = census and (lambda _: census)
            self.hub.begin(self.steps.secure_sum(step, words), announce)
        said = self.exchange(kind="begin", step=step.number)
        if ends:
            self.tell_all(kind="outcome", step=step.number, messages=said)
        return said

    def all_raise(self, kind, cause):
        for end in self.ends.values():
            with pytest.raises(kind, match=cause):
                end.result(60)


@pytest.fixture
def script(tmp_path, monkeypatch):
    def send(log, _, content):
        log.answers.put(Answer.unpack(content).message)

    monkeypatch.setenv("SECFEDNER_LEDGERS", str(tmp_path / "ledgers"))
    monkeypatch.setattr(streams, "piece_at", OwnLog.piece_at)
    monkeypatch.setattr(streams, "first_after", OwnLog.first_after)
    monkeypatch.setattr(streams, "send", send)
    with ExitStack() as stack:

        def begin(**settings):
            made = Script(Consortium(tmp_path, **{"rounds": 1} | settings), stack)
            made.epoch()
            if not made.plan.privacy:
                made.step(Sizes())
            return made

        yield begin


def test_an_honest_script_ends_well(script):
    honest = script()
    honest.step(Training(1))
    honest.step(honest.steps.signing)
    assert [end.result(60) for end in honest.ends.values()] == [None] * 3


def test_the_signatures_of_a_key_epoch_do_not_pass_for_those_on_the_model(script):
    hostile = script()
    hostile.step(Training(1))
    signatures = hostile.epoch(ends=False)
    hostile.tell_all(kind="outcome", step=hostile.steps.signing.number, messages=(signatures,))
    hostile.all_raise(ProtocolError, "order")


def test_a_sum_outside_an_outcome_does_not_buy_another_round(script):
    hostile = script()
    hostile.relay(hostile.step(Training(1), ends=False)[-1])
    hostile.all_raise(ProtocolError, "no outcome")


def test_sites_that_were_given_different_censuses_get_no_sum(script):
    hostile, lists = script(vocab="census", census_max_words=3000), []
    for byte in (b"a", b"b"):
        lists.append(hostile.step(Census(3, 3000), ends=False, census=byte * 16))
        hostile.epoch()
    for number, log in enumerate(hostile.logs.values()):
        log.write(kind="outcome", step=Census.number, messages=lists[number > 0])
    with pytest.raises(ProtocolError, match="same model"):
        hostile.step(Training(1), words=1)


def test_a_site_gives_its_held_out_counts_for_one_model_alone(script):
    hostile = script(**PRIVATE, pool_scores=True)
    hostile.step(hostile.steps.scores, ends=False)
    hostile.epoch()
    hostile.tell_all(kind="begin", step=3)
    hostile.all_raise(ProtocolError, "order")
    folder = hostile.federation.run_folder(hostile.federation.names[0])
    assert folder.checkpoint()[1]["has_given_counts"]


def test_a_round_that_keeps_failing_does_not_use_up_a_sites_budget(script):
    failing = script(**PRIVATE)
    for _ in range(4):
        failing.step(Training(1), ends=False)
        failing.epoch()
    failing.tell_all(kind="begin", step=3)
    failing.all_raise(InputError, "keeps failing")


def test_a_site_notices_that_the_log_has_lost_a_sum(script):
    forgetful = script()
    forgetful.step(Training(1), ends=False)
    for log in forgetful.logs.values():
        del log.pieces[-2:]
        log.connected_since += 1
    forgetful.all_raise(Exception, "lacks sums")


def test_a_site_goes_on_when_the_log_loses_only_what_followed_its_checkpoint(script):
    forgetful = script(**PRIVATE)
    lives = {name: follower._connection_id for name, follower in forgetful.followers.items()}
    forgetful.step(Training(1), ends=False)
    for log in forgetful.logs.values():
        del log.pieces[-1:]
        log.connected_since += 1
    while any(each._connection_id == lives[name] for name, each in forgetful.followers.items()):
        assert not any(end.done() for end in forgetful.ends.values())
        time.sleep(0.05)
    forgetful.epoch()
    forgetful.step(Training(1))
    forgetful.step(forgetful.steps.signing)
    assert [end.result(60) for end in forgetful.ends.values()] == [None] * 3


def test_a_refusal_outlasts_a_restart(tmp_path):
    federation = Consortium(tmp_path)
    home, invitation = SiteDir(tmp_path / federation.names[0]), federation.hub.invitation()
    with pytest.raises(ProtocolError), Membership(home, invitation).refusal_is_final():
        raise ProtocolError("seal", "altered")
    with pytest.raises(InputError, match="has refused a message"):
        Membership(home, invitation).check()

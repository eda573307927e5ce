"""Spin searches the models in spec/, and their traces are replayed on the real code."""

import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from parties import Federation, body, refused

from secfedner import ProtocolError, RunError
from secfedner.deploy.nats import streams
from secfedner.deploy.position import first_needed
from secfedner.deploy.site_driver import SiteDriver
from secfedner.secagg import Coordinator, Round, Site
from secfedner.secagg import _messages as m
from secfedner.secagg._outcomes import confirmation
from secfedner.secagg._wire import Channel
from secfedner.train.checkpoint import Checkpointer
from secfedner.train.site import Reply

SITES, COLLUDER = range(4), 3


@pytest.fixture
def spin(tmp_path):
    if not (shutil.which("spin") and shutil.which("cc")):
        pytest.skip("spin or a C compiler is not installed")
    shutil.copytree(Path(__file__).parents[2] / "spec", tmp_path, dirs_exist_ok=True)
    return Spin(tmp_path)


class Spin:
    def __init__(self, folder):
        self.folder = folder

    def run(self, *words):
        return subprocess.run(
            words, cwd=self.folder, capture_output=True, text=True, check=True
        ).stdout

    def search(self, model, defines=(), compiling=("-DSAFETY",), searching=()):
        self.run("spin", *defines, "-a", f"{model}.pml")
        self.run("cc", "-w", *compiling, "-o", "pan", "pan.c")
        return self.run("./pan", *searching)

    def trace(self, *words):
        lines = re.findall(r"> (\S+)(.*)", self.run("spin", *words))
        return [(event.replace("-", "_"), *map(int, rest.split())) for event, rest in lines]

    def counterexample(self, model, guard, number):
        defines = f"-DWITHOUT={guard.replace('-', '_')}", f"-DONLY={number}"
        assert "errors: 1" in self.search(model, defines)
        *events, last = self.trace(*defines, "-t", f"{model}.pml")
        assert last == ("violated", number)
        return events


def sites_in(bits):
    return [site for site in SITES if bits >> site & 1]


class Player:
    """Real sites, under a coordinator and a colluder that do what a trace says."""

    def __init__(self):
        self.federation = Federation(4, max_dropouts=1)
        self.names, self.releases = self.federation.names, []

    def play(self, events):
        for event, *numbers in events:
            getattr(self, event)(*numbers)
        return self

    def site(self, site):
        return self.federation.sites[self.names[site]]

    def sent(self, site, step):
        return self.federation.sent({self.names[site]: step}).get(self.names[site])

    def tell(self, site, content):
        return self.sent(site, self.site(site).receive(self.channel.relay(content)))

    def forged(self, content):
        identity = self.federation.identities[self.names[COLLUDER]]
        return self.channel.sign(content, COLLUDER, identity)

    def epoch(self, members):
        federation, self.members = self.federation.crash(), sites_in(members)
        names = [self.names[site] for site in self.members]
        federation.coordinator = Coordinator(federation.terms, names)
        hellos = federation.gather(federation.sent({n: federation.sites[n].hello() for n in names}))
        federation.finish(federation.deliver(hellos))
        self.restarted = set()
        self.hellos, self.offers, self.signatures = hellos[names[0]], {}, {}
        self.channel = Channel(federation.terms, federation.coordinator._channel.epoch)

    def round(self, number):
        for site in list(self.offers):
            self.skip(site)
        self.channel = Channel(self.channel.terms, self.channel.epoch, number)
        self.offers, self.pledged = {}, {}
        if COLLUDER in self.members:
            self.begin(COLLUDER, number)

    def begin(self, site, number):
        if site in self.restarted:
            self.site(site).receive(self.hellos)
        self.offers[site] = body(self.sent(site, self.site(site).begin(Round(number, 1), [site])))

    def skip(self, site):
        if self.names[site] in self.federation.sites:
            self.tell(site, m.Skip())
        del self.offers[site]

    def crash(self, site):
        del self.federation.sites[self.names[site]]

    def restart(self, site):
        """It is given the old epoch's Hellos when it is next asked to begin."""
        self.federation.sites[self.names[site]] = self.site(site).rekeyed()
        self.site(site).hello()
        self.restarted.add(site)
        del self.offers[site]

    def cohort(self, site, members):
        offers = [self.offers[each] for each in sites_in(members)]
        boxes = tuple(offer.boxes[site] for offer in offers)
        self.tell(site, m.Cohort(tuple(offer.round_key for offer in offers), boxes))

    def survivors(self, site, members):
        self.pledged[site] = self.tell(site, m.Survivors(m.pack_sites(sites_in(members), 4)))

    def pledges(self, site, signers):
        signed = self.pledged | {COLLUDER: self.forged(body(self.pledged[site]))}
        release = self.tell(site, m.Pledges(tuple(signed[each] for each in sites_in(signers))))
        self.releases.append((body(release).shares, self.site(site)._recovery._shares))

    def sign(self, site, model):
        self.signatures[site] = self.sent(site, self.site(site).confirm(bytes([model])))

    def finish(self, site, model, signers):
        federation, name, value = self.federation, self.names[site], bytes([model])
        log = Site(
            federation.terms, name, federation.identities[name], federation.memories[name]
        ).replay()
        own = confirmation(log._group, self.channel, "value", value)
        signed = self.signatures | {COLLUDER: self.forged(own)}
        relayed = m.Confirmations(tuple(signed[each] for each in sites_in(signers)))
        log.confirmed(self.channel.relay(relayed), value)


@pytest.mark.parametrize("model", ["hostile", "honest"])
def test_all_eight_properties_hold(spin, model):
    # With no label for progress, any cycle is an error, so a run that cannot stall ends.
    how = (("-O2", "-DNP"), ("-l",)) if model == "honest" else (("-O2", "-DSAFETY"), ())
    said = spin.search(model, (), *how)
    assert "errors: 0" in said and "Search not completed" not in said and "too small" not in said
    assert int(re.search(r"(\d+) states, stored", said)[1]) > 10**6


@pytest.mark.parametrize(
    ("guard", "number", "checks"),
    [
        *((guard, 1, [guard]) for guard in ("mask-reuse", "own-key")),
        *((guard, 2, [guard]) for guard in ("second-list", "old-round", "survivors", "threshold")),
        ("store-first", 2, ["second-list", "old-round"]),
        ("threshold", 4, ["threshold"]),
        *((guard, 6, [guard]) for guard in ("second-model", "confirmation", "threshold")),
    ],
)
def test_a_hostile_counterexample_is_refused_by_the_real_sites(spin, guard, number, checks):
    events = spin.counterexample("hostile", guard, number)
    with pytest.raises(ProtocolError, check=lambda error: error.check in checks):
        Player().play(events)


def test_the_real_sites_accept_what_the_model_allows(spin):
    traces = [spin.trace(f"-n{seed}", "hostile.pml") for seed in range(1, 301)]
    for events in traces:
        Player().play(events)
    assert {"pledges", "finish", "crash"} <= {event[0] for events in traces for event in events}


def test_a_real_site_releases_one_share_of_each_member_where_the_counterexample_has_both(spin):
    releases = Player().play(spin.counterexample("hostile", "one-kind", 3)).releases
    assert len(releases) >= 2
    for shares, held in releases:
        assert all(
            one in (both[:33], both[33:]) for one, both in zip(shares, held.values(), strict=True)
        )


def test_no_real_upload_leaves_where_the_counterexample_has_no_charge(spin):
    assert spin.counterexample("hostile", "charge-first", 5)[-1][0] == "cohort"

    def charge(_):
        raise RunError("the ledger cannot be written")

    book = SimpleNamespace(_budget=SimpleNamespace(charge=charge))
    with pytest.raises(RunError, match="ledger"):
        Checkpointer.release(book, "a", Reply(b"an offer", None, spends=True))


def test_the_real_coordinator_keeps_what_the_counterexample_prunes(spin, monkeypatch):
    checkpoints, cut, kept = [0] * 4, 0, []
    for event, *numbers in spin.counterexample("honest", "pruned", 7):
        if event == "checkpoint":
            checkpoints[numbers[0]] = numbers[1]
        elif event == "prune":
            (cut,) = numbers
            kept.append(first_needed(checkpoints, 3) <= cut)
    assert event == "take" and any(kept)

    # Had it pruned, that site would say so, and not wait for ever.
    monkeypatch.setattr(streams, "first_after", lambda *_: cut + 1)
    monkeypatch.setattr(streams, "stored_piece", lambda *_: None)
    site = SimpleNamespace(_log=streams.Reader(None, None, checkpoints[numbers[0]]))
    with refused("pruned"):
        SiteDriver._refuse_if_pruned(site)


def test_a_real_site_cannot_open_a_sum_whose_key_went_before_the_checkpoint(spin):
    events = spin.counterexample("honest", "old-key", 7)
    federation = Federation(4, max_dropouts=1).set_up()
    sums = {}
    for number in (1, 2, 3):
        replies = federation.until(m.Sum, federation.begin(number))
        sums[number] = federation.round, replies["s000"]
        federation.deliver(replies)
    with refused("old-key"):
        for event, site, step in (each for each in events if each[0] in ("take", "forget")):
            name = federation.names[site]
            restarted = federation.crash().sites[name]
            if event == "take":
                assert restarted.replay().sum(*sums[step]).total is not None
            else:
                federation.sent({name: restarted.forget(step)})


def test_real_sites_go_on_where_the_counterexample_stalls_for_lack_of_a_smaller_epoch(spin):
    event, here = spin.counterexample("honest", "threshold", 8)[-1]
    assert event == "stop" and len(sites_in(here)) < len(SITES)
    federation = Player().play([("epoch", 15), ("epoch", here)]).federation
    present = [federation.names[site] for site in sites_in(here)]
    federation.sites = {name: federation.sites[name] for name in present}
    assert federation.finish(federation.begin())[present[0]].sites == tuple(present)

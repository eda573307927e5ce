"""What a driver needs beyond one exchange: new key epochs, and sums that a site missed."""

import dataclasses

import pytest
from parties import Federation, is_unsealed, refused

from secfedner.secagg import Coordinator, ProtocolError, announced_in, is_skip, sender_of
from secfedner.secagg import _messages as m


def test_a_rekeyed_site_keeps_the_shared_key_and_the_old_one_is_silent():
    federation = Federation(3).set_up()
    federation.finish(federation.begin(1))
    old, key = federation.sites["s000"], federation.sites["s000"].shared_key("x")
    federation.sites = {name: site.rekeyed() for name, site in federation.sites.items()}
    federation.coordinator = Coordinator(federation.terms)
    steps = federation.set_up().finish(federation.begin(1))
    assert steps["s000"].total.tolist() == federation.plain_sum(federation.names).tolist()
    assert federation.sites["s001"].shared_key("x") == key
    with refused("epoch"):
        old.begin(dataclasses.replace(federation.round, number=2), [0] * 5)


def test_a_restarted_site_opens_a_logged_sum_only_with_the_state_that_it_was_begun_with():
    federation = Federation(3)
    assert federation.sites["s000"].replay() is None
    uploads = federation.set_up().begin(1, states=dict.fromkeys(federation.names, b"model"))
    assert list(map(sender_of, uploads.values())) == [0, 1, 2]
    logged = federation.until(m.Sum, uploads)["s000"]
    assert not is_skip(logged) and announced_in(logged) is None
    log = federation.crash().sites["s000"].replay()
    total = log.sum(federation.round, logged, b"model").total
    assert total.tolist() == federation.plain_sum(federation.names).tolist()
    assert is_unsealed(log.sum(federation.round, logged, b"another"))


def test_a_site_that_its_caller_aborted_can_neither_rekey_nor_replay():
    site = Federation(3).set_up().sites["s000"]
    site.abort(ProtocolError("weight", "the caller's own check"))
    for action in (site.rekeyed, site.replay, lambda: site.confirm(b"")):
        with refused("weight"):
            action()


def test_terms_cannot_part_from_their_digest():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Federation(3).terms.masked = False

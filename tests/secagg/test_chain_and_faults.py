"""The chain key, key epochs without every site, and the faults that a run outlasts."""

import hmac
import json
from dataclasses import replace

import numpy as np
import pytest
from parties import Federation, body, refused, rewritten

from secfedner import InputError, RunError
from secfedner.secagg import Coordinator, Round
from secfedner.secagg import _messages as m
from secfedner.secagg._keys import agreed_secret, derive, frame
from secfedner.secagg._wire import Channel, decode, encode

ABSENT = "s001"


def federation_of(size=4, max_dropouts=1):
    return Federation(size, max_dropouts=max_dropouts).set_up()


def without(federation, absent=ABSENT):
    """A restart of every party, with one site away."""
    del federation.crash().sites[absent]
    federation.coordinator = Coordinator(federation.terms, federation.sites)
    return federation


def flipped(message, place=-1):
    changed = bytearray(message)
    changed[place] ^= 1
    return bytes(changed)


def test_the_chain_follows_the_specification():
    group = derive(b"contributions", "group secret", b"epoch")
    ratchet, key = agreed_secret([b"contri", b"butions"], b"epoch"), derive(group, "chain")
    assert ratchet.shared_key("vocabulary") == derive(
        derive(group, "root"), "shared key", "vocabulary"
    )
    keys = [key, *(key := derive(key, "next") for _ in range(6))]
    for number in (7, 1, 3):
        own = ratchet.of_round(number)
        assert own.pad_key == derive(keys[number - 1], "pad key")
        assert own.tag("x") == hmac.digest(
            derive(keys[number - 1], "tag key"), frame("x"), "sha256"
        )
    with pytest.raises(InputError, match="may rise by"):
        ratchet.of_round(2**31)


def test_a_forgotten_round_opens_no_more():
    federation, sums = federation_of(3, 0), {}
    for number in (1, 2):
        replies = federation.until(m.Sum, federation.begin(number))
        sums[number] = federation.round, replies["s000"]
        federation.deliver(replies)
    before = json.loads(federation.memories["s000"])
    key = federation.sites["s000"].shared_key("vocabulary")
    federation.sent({"s000": federation.sites["s000"].forget(1)})
    assert before["chain_key"].encode() not in federation.memories["s000"]
    log = federation.crash().sites["s000"].replay()
    assert log.shared_key("vocabulary") == key
    assert np.array_equal(log.sum(*sums[2]).total, federation.plain_sum(federation.names))
    with refused("old-key"):
        log.sum(*sums[1])
    with refused("old-key"):
        federation.set_up().begin(1)


@pytest.mark.parametrize("field", ["chain_key", "chain_round", "confirmed", "broken_seals"])
def test_a_damaged_memory_is_refused(field):
    federation = federation_of()
    stored = json.loads(federation.memories["s000"])
    stored[field] = stored[field] + (1 if type(stored[field]) is int else "00")
    federation.memories["s000"] = json.dumps(stored).encode()
    with pytest.raises(InputError, match="damaged"):
        federation.crash()


def test_a_later_epoch_opens_with_a_threshold_of_sites():
    federation = federation_of(6, 2)
    away = federation.sites[ABSENT].replay()
    without(federation).set_up()
    replies = federation.until(m.Sum, federation.begin(), {"s004": 1})
    survivors = ("s000", "s002", "s003", "s005")
    for step in (
        federation.sites["s000"].receive(replies["s000"]),
        away.sum(federation.round, replies["s000"]),
    ):
        assert step.sites == survivors and np.array_equal(
            step.total, federation.plain_sum(survivors)
        )
    with pytest.raises(InputError, match="needs 4 sites"):
        Coordinator(federation.terms, survivors[:3])


def test_a_group_secret_and_a_round_for_everyone_need_every_site():
    fresh = without(Federation(4, max_dropouts=1))
    hellos = fresh.hellos()
    with refused("absent"):
        fresh.sites["s000"].receive(Channel(fresh.terms).relay(m.Hellos(tuple(hellos.values()))))
    with refused("absent"):
        fresh.gather(hellos)
    later = without(federation_of()).set_up()
    with refused("absent"):
        later.sites["s000"].begin(Round(1, 1, everyone=True), [1])


def test_every_site_of_an_epoch_must_confirm_it():
    federation = federation_of(6, 2)
    replies = without(federation).until(m.Confirmations, federation.hellos())
    with refused("threshold"):
        federation.deliver(
            {"s000": rewritten(replies["s000"], signed=body(replies["s000"]).signed[1:])}
        )


def test_a_cohort_with_a_site_outside_the_epoch_is_refused():
    federation = without(federation_of()).set_up()
    cohort = federation.until(m.Cohort, federation.begin())["s000"]
    signed, boxes = list(body(cohort).signed), list(body(cohort).boxes)
    stranger = replace(decode(signed[0]), sender=1)
    stranger = replace(stranger, body=replace(stranger.body, exchange_key=bytes([9]) * 32))
    signed.insert(1, encode(stranger, federation.identities[ABSENT]))
    with refused("absent"):
        federation.deliver({"s000": rewritten(cohort, signed=tuple(signed), boxes=(*boxes, b""))})


def test_a_threshold_confirms_a_value_and_no_site_confirms_two():
    federation = federation_of()
    values = dict.fromkeys(federation.names, b"model") | {"s000": b"another"}
    federation.coordinator.confirm()
    signed = federation.sent({n: site.confirm(values[n]) for n, site in federation.sites.items()})
    replies = federation.gather(signed)
    assert [error.sender for error in federation.coordinator.refusals()] == ["s000"]
    federation.deliver({"s001": replies["s001"]})
    with refused("confirmation"):
        federation.deliver({"s000": replies["s000"]})
    too_few = rewritten(replies["s002"], signed=body(replies["s002"]).signed[1:])
    with refused("threshold"):
        federation.sites["s002"].replay().confirmed(too_few, b"model")
    with refused("threshold"):
        federation.deliver({"s002": too_few})

    federation.crash().set_up().coordinator.confirm()
    federation.coordinator.receive(federation.sites["s001"].confirm(b"model").send)
    with pytest.raises(RunError, match="More sites must answer"):
        federation.coordinator.close()
    with refused("second-model"):
        federation.sites["s002"].confirm(b"another")


def test_a_broken_seal_skips_a_round_up_to_a_stored_cap():
    federation = federation_of(3, 0)
    for number in range(1, 7):
        replies = federation.crash().set_up().until(m.Sum, federation.begin(number))
        if number == 6:
            break
        federation.deliver({name: flipped(reply) for name, reply in replies.items()})
        assert {(step.total, step.fault) for step in federation.steps.values()} == {(None, "seal")}
    with refused("seal"):
        federation.deliver({"s000": flipped(replies["s000"])})
    fresh = federation_of(3, 0)
    with refused("seal"):
        fresh.deliver({"s000": flipped(fresh.until(m.Sum, fresh.begin(everyone=True))["s000"])})


@pytest.mark.parametrize(
    ("kind", "changes", "check"),
    [
        (m.Offer, {"boxes": ()}, "box-count"),
        (m.Upload, {"vector": b"short"}, "length"),
        (m.Upload, {"state": bytes(32)}, "model"),
        (m.Pledge, {"survivors": bytes(32)}, "survivors"),
        (m.Release, {"shares": ()}, "share-count"),
    ],
)
def test_a_bad_message_counts_as_a_dropout_and_its_signer_is_named(kind, changes, check):
    federation = federation_of()
    messages = federation.begin()
    while messages:
        if isinstance(body(messages.get("s000", messages["s001"])), kind):
            messages["s000"] = rewritten(messages["s000"], federation.identities["s000"], **changes)
        messages = federation.deliver(federation.gather(messages))
    assert federation.refusals() == [(check, "s000")]
    summed = federation.names[kind in (m.Offer, m.Upload) :]
    assert np.array_equal(federation.steps["s000"].total, federation.plain_sum(summed))


@pytest.mark.parametrize("check", ["low-order-key", "repeated-key"])
def test_a_key_that_the_sites_would_refuse_is_not_passed_on(check):
    federation = federation_of()
    offers, identity = federation.begin(), federation.identities["s003"]
    first, last = (body(offers[name]).round_key for name in ("s000", "s003"))
    key = bytes(32) if check == "low-order-key" else body(first).exchange_key
    offers["s003"] = rewritten(
        offers["s003"], identity, round_key=rewritten(last, identity, exchange_key=key)
    )
    assert federation.finish(offers)["s003"].sites == ("s000", "s001", "s002")
    assert [error.check for error in federation.coordinator.refusals()] == [check]


def test_the_majoritys_state_decides():
    federation = federation_of()
    steps = federation.finish(federation.begin(states={"s000": b"astray"}))
    assert steps["s001"].sites == ("s001", "s002", "s003") and steps["s000"].fault == "seal"
    assert federation.refusals() == [("model", "s000")]
    for dropouts, states, named in ((0, ["s000"], "s000"), (1, ["s000", "s001"], None)):
        federation = federation_of(4, dropouts)
        with refused("model") as caught:
            federation.finish(federation.begin(states=dict.fromkeys(states, b"astray")))
        assert caught.value.sender == named


@pytest.mark.parametrize(("spoilt", "is_summed"), [(1, True), (2, False)])
@pytest.mark.parametrize("part", ["box", "share"])
def test_one_bad_box_or_share_costs_no_round(part, spoilt, is_summed):
    federation = federation_of()
    replies = federation.until(m.Cohort, federation.begin())
    for name in federation.names[:spoilt] if part == "box" else ():
        replies[name] = flipped(replies[name])
    releases = federation.deliver(federation.until(m.Pledges, federation.deliver(replies)))
    for name in federation.names[:spoilt] if part == "share" else ():
        shares = (*body(releases[name]).shares[:-1], bytes(33))
        releases[name] = rewritten(releases[name], federation.identities[name], shares=shares)
    assert (federation.finish(releases)["s000"].total is not None) == is_summed
    assert federation.refusals() == ([] if is_summed else [("share", None)])


def test_a_bad_box_of_the_group_secret_is_refused():
    federation = Federation(4, max_dropouts=1)
    with refused("box"):
        federation.deliver(
            {"s000": flipped(federation.until(m.Contributions, federation.hellos())["s000"])}
        )

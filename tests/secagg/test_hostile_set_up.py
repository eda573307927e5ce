"""A coordinator or a site that misbehaves while the keys are being agreed."""

from dataclasses import replace

import pytest
from parties import Federation, body, refused, relay, rewritten

from secfedner import InputError
from secfedner.secagg import Identity, Round, Site, Terms
from secfedner.secagg import _messages as m
from secfedner.secagg._keys import ExchangeKey, fresh_secret
from secfedner.secagg._wire import decode, encode

# Points of order 2, 4 and 8, and two that are not reduced modulo the field's prime.
LOW_ORDER_KEYS = [
    bytes(32),
    (1).to_bytes(32, "little"),
    bytes.fromhex("e0eb7a7c3b41b8ae1656e3faf19fc46ada098deb9c32b1fd866205165f49b800"),
    (2**255 - 19).to_bytes(32, "little"),
    (2**255 - 18).to_bytes(32, "little"),
]


def show_hellos(federation, hellos):
    hellos = list(hellos)
    honest_header = relay(hellos[0], m.Hellos(tuple(hellos)), terms=federation.terms.digest)
    return federation.sites["s000"].receive(honest_header)


def test_a_swapped_public_key_is_refused():
    federation = Federation(3)
    hellos = federation.hellos()
    hellos["s001"] = rewritten(hellos["s001"], exchange_key=ExchangeKey(fresh_secret()).public_key)
    with refused("signature"):
        show_hellos(federation, hellos.values())


@pytest.mark.parametrize(("seat", "check"), [(2, "signature"), (3, "roster")])
def test_an_invented_site_is_refused(seat, check):
    federation = Federation(3)
    hellos = list(federation.hellos().values())
    own = m.Hello(ExchangeKey(fresh_secret()).public_key, bytes(32))
    invented = encode(replace(decode(hellos[0]), sender=seat, body=own), Identity())
    with refused(check):
        show_hellos(federation, [*hellos[:seat], invented])


def test_a_site_listed_twice_is_refused():
    federation = Federation(3)
    first, second, third = federation.hellos().values()
    with refused("repeated-site"):
        show_hellos(federation, [first, second, second, third])


@pytest.mark.parametrize(("shown", "check"), [(4, "absent"), (3, "threshold")])
def test_a_site_left_out_of_the_first_set_up_is_refused(shown, check):
    federation = Federation(5, max_dropouts=1)
    with refused(check):
        show_hellos(federation, list(federation.hellos().values())[:shown])


def test_a_later_epoch_below_the_threshold_is_refused():
    federation = Federation(5, max_dropouts=1).set_up().crash()
    with refused("threshold"):
        show_hellos(federation, list(federation.hellos().values())[:3])


def test_a_repeated_key_is_refused():
    federation = Federation(3)
    hellos = federation.hellos()
    copied = body(hellos["s001"]).exchange_key
    hellos["s002"] = rewritten(hellos["s002"], federation.identities["s002"], exchange_key=copied)
    with refused("repeated-key"):
        show_hellos(federation, hellos.values())


@pytest.mark.parametrize("key", LOW_ORDER_KEYS)
def test_a_low_order_key_is_refused_and_its_signer_named(key):
    federation = Federation(3)
    hellos = federation.hellos()
    hellos["s002"] = rewritten(hellos["s002"], federation.identities["s002"], exchange_key=key)
    with refused("low-order-key") as caught:
        show_hellos(federation, hellos.values())
    assert caught.value.sender == "s002"


@pytest.mark.parametrize(
    "other",
    [{"max_dropouts": 2}, {"context": b"another plan"}, {"masked": False}, {"colluders": 0}],
)
def test_a_lowered_threshold_or_another_plan_is_refused(other):
    federation = Federation(6, max_dropouts=1)
    terms = Terms(federation.roster, **({"max_dropouts": 1} | other))
    hellos = federation.hellos()
    hellos["s003"] = Site(terms, "s003", federation.identities["s003"]).hello().send
    with refused("terms"):
        show_hellos(federation, hellos.values())
    with refused("terms"):
        federation.coordinator.receive(hellos["s003"])


def test_a_replayed_set_up_is_refused():
    federation = Federation(3)
    old = federation.hellos()
    federation.crash().hellos()
    with refused("own-key"):
        show_hellos(federation, old.values())


def test_a_peers_hello_from_an_earlier_epoch_cannot_be_confirmed():
    federation = Federation(3).set_up()
    old = federation.crash().hellos()
    old_confirmations = federation.deliver(federation.gather(old))
    hellos = federation.crash().hellos() | {"s001": old["s001"]}
    own = show_hellos(federation, hellos.values()).send
    signed = (own, old_confirmations["s001"], old_confirmations["s002"])
    with refused("epoch"):
        federation.sites["s000"].receive(relay(own, m.Confirmations(signed)))


def test_a_second_group_secret_is_refused_after_an_upload():
    federation = Federation(3)
    first_hellos = federation.hellos()
    federation.finish(first_hellos)
    federation.begin()
    hellos = federation.crash().hellos() | {"s001": first_hellos["s001"]}
    with refused("group-secret"):
        show_hellos(federation, hellos.values())


def test_a_box_reflected_to_its_sender_is_refused():
    federation = Federation(3)
    contributions = federation.deliver(federation.gather(federation.hellos()))
    reflected = relay(contributions["s000"], m.Contributions(body(contributions["s000"]).boxes))
    with refused("box") as caught:
        federation.sites["s000"].receive(reflected)
    assert caught.value.sender is None


def test_a_missing_box_is_refused():
    federation = Federation(3)
    reply = federation.until(m.Contributions, federation.hellos())["s000"]
    with refused("box-count"):
        federation.sites["s000"].receive(rewritten(reply, boxes=body(reply).boxes[:2]))


def contribute(federation, contents):
    """Site s002 locks these contents in its boxes, in place of one fresh secret."""
    messages = federation.deliver(federation.gather(federation.hellos()))
    boxes = federation.sites["s002"]._epoch.lock_boxes(0, contents)
    messages["s002"] = rewritten(messages["s002"], federation.identities["s002"], boxes=boxes)
    federation.finish(messages)


def test_a_site_that_gives_one_peer_another_secret_is_caught_and_that_peer_is_not_blamed():
    federation = Federation(4)
    messages = federation.deliver(federation.gather(federation.hellos()))
    epoch = federation.sites["s002"]._epoch
    boxes = epoch.lock_boxes(0, [fresh_secret(), *[epoch._contribution] * 3])
    messages["s002"] = rewritten(messages["s002"], federation.identities["s002"], boxes=boxes)
    confirmations = federation.deliver(federation.gather(messages))
    with refused("confirmation") as caught:
        federation.gather(confirmations)
    assert caught.value.sender is None
    passed_on = relay(confirmations["s000"], m.Confirmations(tuple(confirmations.values())))
    for site in federation.sites.values():
        with refused("confirmation"):
            site.receive(passed_on)


def test_a_secret_of_the_wrong_size_is_refused():
    with refused("box-size"):
        contribute(Federation(3), [b"short"] * 3)


def test_a_site_that_sends_too_few_boxes_is_named():
    with refused("box-count") as caught:
        contribute(Federation(3), [fresh_secret()] * 2)
    assert caught.value.sender == "s002"


def test_a_site_uploads_nothing_until_every_site_has_confirmed():
    federation = Federation(3)
    reply = federation.until(m.Confirmations, federation.hellos())["s000"]
    with pytest.raises(InputError, match="set-up"):
        federation.sites["s000"].begin(Round(1, 1), [1])
    with refused("threshold"):
        federation.sites["s000"].receive(rewritten(reply, signed=body(reply).signed[:2]))


def test_the_group_secret_is_stored_before_it_is_confirmed():
    federation = Federation(3)
    federation.deliver(federation.until(m.Contributions, federation.hellos()))
    step = federation.steps["s000"]
    assert isinstance(body(step.send), m.Confirmation)
    assert federation.sites["s000"]._group.secret.hex().encode() in step.store


def test_a_refusal_is_final():
    federation = Federation(3)
    replies = federation.gather(federation.hellos())
    for party in (federation.sites["s000"], federation.coordinator):
        with refused("format"):
            party.receive(b"noise")
    with refused("format"):
        federation.sites["s000"].receive(replies["s000"])
    with refused("format"):
        federation.coordinator.receive(federation.sites["s001"].receive(replies["s001"]).send)

"""A coordinator that abuses dropout recovery to unmask one site, and sites that break it."""

import numpy as np
import pytest
from parties import Federation, body, refused, relay, rewritten

from secfedner.secagg import Round, _shamir
from secfedner.secagg import _messages as m
from secfedner.secagg._keys import fresh_secret
from secfedner.secagg._masks import Vector

EVERYONE, WITHOUT_LAST = b"\1\1\1\1\1\1", b"\1\1\1\1\1\0"


@pytest.fixture
def federation():
    """Six sites, and a threshold of four."""
    return Federation(6, max_dropouts=2).set_up()


def ask_to_pledge(federation, like, lists):
    return federation.deliver({n: relay(like, m.Survivors(sites)) for n, sites in lists.items()})


def survivors_message(federation):
    return federation.until(m.Survivors, federation.begin())["s000"]


def test_different_survivor_lists_for_different_sites_are_refused(federation):
    like, names = survivors_message(federation), federation.names
    lists = dict.fromkeys(names[:3], WITHOUT_LAST) | dict.fromkeys(names[3:], EVERYONE)
    pledges = tuple(ask_to_pledge(federation, like, lists).values())
    for name in names:
        with refused("survivors"):
            federation.sites[name].receive(relay(like, m.Pledges(pledges)))


@pytest.mark.parametrize(
    ("chosen", "check"), [([0, 1, 2], "threshold"), ([0, 1, 2, 2], "repeated-site")]
)
def test_too_few_signatures_release_nothing(federation, chosen, check):
    reply = federation.until(m.Pledges, federation.begin())["s000"]
    signed = tuple(body(reply).signed[index] for index in chosen)
    with refused(check):
        federation.sites["s000"].receive(rewritten(reply, signed=signed))


def test_a_dropped_sites_signature_does_not_count(federation):
    like = survivors_message(federation)
    pledges = ask_to_pledge(federation, like, dict.fromkeys(federation.names[:3], WITHOUT_LAST))
    colluding = federation.sites["s005"]._sign(body(pledges["s000"]))
    with refused("dropped-signer"):
        federation.sites["s000"].receive(relay(like, m.Pledges((*pledges.values(), colluding))))


@pytest.mark.parametrize(
    ("sites", "check"),
    [
        (b"\1\1\1\0\0\0", "threshold"),
        (b"\0\1\1\1\1\1", "called-dropped"),
        (b"\1\1\1\1\1\3", "site-list"),  # both in and out, to get both kinds of share
        (EVERYONE + b"\1", "site-list"),
    ],
)
def test_a_bad_survivor_list_is_not_signed(federation, sites, check):
    with refused(check):
        ask_to_pledge(federation, survivors_message(federation), {"s000": sites})


def test_a_survivor_from_outside_the_cohort_is_refused(federation):
    like = federation.until(m.Survivors, federation.begin(), {"s005": 0})["s000"]
    with refused("outside-cohort"):
        ask_to_pledge(federation, like, {"s000": EVERYONE})


def test_a_cohort_below_the_threshold_is_refused(federation):
    reply = federation.until(m.Cohort, federation.begin())["s000"]
    small = rewritten(reply, signed=body(reply).signed[:3], boxes=body(reply).boxes[:3])
    with refused("threshold"):
        federation.sites["s000"].receive(small)


def test_a_cohort_without_the_site_itself_is_refused(federation):
    reply = federation.until(m.Cohort, federation.begin())["s000"]
    others = rewritten(reply, signed=body(reply).signed[1:], boxes=body(reply).boxes[1:])
    with refused("own-key"):
        federation.sites["s000"].receive(others)


def test_different_cohorts_for_different_sites_are_caught(federation):
    replies = federation.until(m.Cohort, federation.begin())
    whole = body(replies["s000"])
    replies["s000"] = rewritten(replies["s000"], signed=whole.signed[:5], boxes=whole.boxes[:5])
    uploads = federation.deliver(replies)
    del uploads["s005"]
    pledges = federation.deliver(federation.gather(uploads))
    passed_on = relay(pledges["s000"], m.Pledges(tuple(pledges.values())))
    for name in pledges:
        with refused("survivors"):
            federation.sites[name].receive(passed_on)


def second_cohorts(federation, part):
    """Round 2's replies. In that for s000, this part of the last member's is from round 1."""
    earlier = federation.until(m.Cohort, federation.begin(1))
    federation.finish(federation.deliver(earlier))
    replies = federation.until(m.Cohort, federation.begin(2))
    mixed = (*getattr(body(replies["s000"]), part)[:5], getattr(body(earlier["s000"]), part)[5])
    return replies | {"s000": rewritten(replies["s000"], **{part: mixed})}


def test_a_key_from_an_earlier_round_is_refused(federation):
    replies = second_cohorts(federation, "signed")
    with refused("round"):
        federation.sites["s000"].receive(replies["s000"])


def test_a_share_from_an_earlier_round_is_never_released(federation):
    """Its seed's share was released then, so its key's share now would unmask that upload."""
    uploads = federation.deliver(second_cohorts(federation, "boxes"))
    del uploads["s005"]
    releases = federation.deliver(federation.until(m.Pledges, uploads))
    assert body(releases["s000"]).shares[5] == bytes(33) != body(releases["s001"]).shares[5]


@pytest.mark.parametrize("again", ["the same pledges", "another list", "the cohort"])
def test_asking_twice_is_refused(federation, again):
    cohorts = federation.until(m.Cohort, federation.begin())
    pledges = federation.until(m.Pledges, federation.deliver(cohorts))["s000"]
    assert isinstance(body(federation.sites["s000"].receive(pledges).send), m.Release)
    second = {
        "the same pledges": pledges,
        "another list": relay(pledges, m.Survivors(WITHOUT_LAST)),
        "the cohort": cohorts["s000"],
    }
    with refused("order"):
        federation.sites["s000"].receive(second[again])


def test_a_live_site_called_dropped_keeps_its_self_mask(federation):
    secret = np.arange(2000)
    uploads = federation.deliver(federation.until(m.Cohort, federation.begin(1, [secret] * 6)))
    held = Vector(np.frombuffer(body(uploads.pop("s005")).vector, np.uint8).copy())
    victim = federation.sites["s005"]
    seed, cohort = victim._recovery._seed, victim._recovery._cohort
    releases = federation.deliver(federation.until(m.Pledges, uploads))
    # Peers cannot tell this from a real dropout, so the round ends well.
    assert federation.finish(releases)["s000"].sites == tuple(federation.names[:5])

    shares = [body(release).shares[5] for release in releases.values()]
    recovered = _shamir.combine(shares, _shamir.lagrange_weights(range(5)))
    assert recovered == victim._recovery._mask_secret
    seed_shares = [site._recovery._shares[5][33:] for site in federation.sites.values()]
    assert not any(share in message for share in seed_shares for message in federation.received)

    # Grant the coordinator every pairwise mask and a colluder's pad key: one stream is left.
    scope = victim._scope(cohort)
    pairs = [scope.pair_mask(s, 5, peer) for peer, s in victim._recovery._pair_secrets.items()]
    held.add_streams((key, -sign) for key, sign in pairs + scope.pads(victim._keys.pad_key, [5]))
    assert (held.signed == secret).sum() <= 1
    held.add_streams([(scope.self_mask(seed, 5).key, -1)])
    assert np.array_equal(held.signed, secret)


def test_a_feigned_crash_cannot_get_the_round_again_without_one_site(federation):
    federation.until(m.Sum, federation.begin())
    federation.crash().set_up()
    like = federation.until(m.Survivors, federation.begin())["s000"]
    for name in federation.names[:5]:
        with refused("second-list"):
            ask_to_pledge(federation, like, {name: WITHOUT_LAST})


def test_a_feigned_crash_cannot_go_back_to_an_earlier_round(federation):
    for number in (1, 2):
        federation.finish(federation.begin(number))
    federation.crash().set_up()
    with refused("old-round"):
        federation.sites["s000"].begin(Round(1, 5), [0] * 5)


def test_without_dropouts_a_feigned_crash_gives_no_sum_without_one_site():
    federation = Federation(4).set_up()
    federation.until(m.Sum, federation.begin())
    federation.crash().set_up()
    upload = federation.begin()["s000"]
    with refused("order"):
        federation.sites["s000"].receive(relay(upload, m.Survivors(b"\1\1\1\0")))


def test_the_list_is_stored_before_it_is_signed(federation):
    ask_to_pledge(federation, survivors_message(federation), {"s000": WITHOUT_LAST})
    assert WITHOUT_LAST.hex().encode() in federation.steps["s000"].store


@pytest.mark.parametrize("silent", [{}, {"s005": 1}], ids=["of the seed", "of the mask key"])
def test_a_site_that_deals_bad_shares_gets_the_round_skipped(federation, silent):
    offers = federation.begin()
    junk = [(b"\0" + fresh_secret()) * 2 for _ in range(6)]
    boxes = federation.sites["s005"]._epoch.lock_boxes(1, junk)
    offers["s005"] = rewritten(offers["s005"], federation.identities["s005"], boxes=boxes)
    assert all(step.total is None for step in federation.finish(offers, silent).values())
    assert federation.refusals() == [("share", None)]


@pytest.mark.parametrize(("count", "refusals"), [(6, []), (5, [("share-count", "s001")])])
def test_a_site_that_releases_bad_shares_cannot_change_the_sum(federation, count, refusals):
    releases = federation.deliver(federation.until(m.Pledges, federation.begin()))
    junk = (b"\0" + fresh_secret(),) * count
    releases["s001"] = rewritten(releases["s001"], federation.identities["s001"], shares=junk)
    total = federation.finish(releases)["s000"].total
    assert np.array_equal(total, federation.plain_sum(federation.names))
    assert federation.refusals() == refusals


def test_a_low_order_round_key_is_refused_and_its_signer_named(federation):
    offers, identity = federation.begin(), federation.identities["s004"]
    key = rewritten(body(offers["s004"]).round_key, identity, exchange_key=bytes(32))
    offers["s004"] = rewritten(offers["s004"], identity, round_key=key)
    bodies = list(map(body, offers.values()))
    cohort = m.Cohort(tuple(b.round_key for b in bodies), tuple(b.boxes[0] for b in bodies))
    with refused("low-order-key") as caught:
        federation.sites["s000"].receive(relay(offers["s000"], cohort))
    assert caught.value.sender == "s004"


def test_an_offer_with_another_sites_key_is_refused(federation):
    offers = federation.begin()
    borrowed = body(offers["s000"]).round_key
    offers["s004"] = rewritten(offers["s004"], federation.identities["s004"], round_key=borrowed)
    assert "s004" not in federation.gather(offers)
    assert federation.refusals() == [("borrowed-key", "s004")]


def test_a_peer_cannot_choose_who_drops_out(federation):
    offers = federation.begin()
    offers["s001"] = rewritten(offers["s001"], federation.identities["s001"], pledged=WITHOUT_LAST)
    assert federation.finish(offers)["s001"].total is None


def test_an_ill_formed_pledge_in_an_offer_costs_only_its_sender_the_round(federation):
    offers = federation.begin()
    offers["s001"] = rewritten(offers["s001"], federation.identities["s001"], pledged=b"\1\1")
    assert set(federation.names) - set(federation.finish(offers)["s000"].sites) == {"s001"}
    assert federation.refusals() == [("site-list", "s001")]


def test_a_late_answer_is_ignored(federation):
    offers = federation.begin(1)
    late = offers.pop("s005")
    uploads = federation.deliver(federation.gather(offers))
    assert federation.finish({"s005": late} | uploads)["s005"].sites == tuple(offers)
    federation.coordinator.receive(late)
    assert len(federation.finish({"late": late} | federation.begin(2))["s005"].sites) == 6
    assert federation.refusals() == []
    federation.coordinator.receive(rewritten(late, pledged=EVERYONE))
    assert federation.refusals() == [("signature", None)]

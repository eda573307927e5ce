"""A coordinator that reads, alters, replays or withholds what passes through it."""

import copy
import hashlib

import numpy as np
import pytest
from parties import Federation, body, is_unsealed, refused, relay, rewritten

from secfedner.secagg import Round
from secfedner.secagg import _messages as m
from secfedner.secagg._masks import Scope, Stream, Vector

both_modes = pytest.mark.parametrize("max_dropouts", [0, 1])


def vector_of(message):
    return Vector(np.frombuffer(body(message).vector, np.uint8).copy())


def summed(uploads):
    total = Vector.zeros(len(vector_of(uploads[0]).values))
    for upload in uploads:
        total.add_wire(body(upload).vector)
    return total


def looks_random(vector):
    return abs(np.unpackbits(vector.wire).mean() - 0.5) < 0.01


def held_sum(max_dropouts=0, **round):
    federation = Federation(4, max_dropouts=max_dropouts).set_up()
    return federation, federation.until(m.Sum, federation.begin(**round))["s000"]


@both_modes
def test_neither_an_upload_nor_the_sum_is_readable_by_the_coordinator(max_dropouts):
    federation, total = held_sum(max_dropouts, vectors=np.zeros((4, 5000), np.int32))
    uploads = [message for message in federation.received if isinstance(body(message), m.Upload)]
    assert len(uploads) == 4
    assert all(looks_random(vector_of(message)) for message in (*uploads, total))


def test_a_colluding_sites_pad_key_opens_the_sum_but_no_upload():
    federation = Federation(3).set_up()
    uploads = list(federation.begin(1, np.zeros((3, 5000), np.int32)).values())
    colluder = federation.sites["s002"]
    scope, pad_key = colluder._scope(colluder._epoch.id), colluder._keys.pad_key

    def stripped(sites):
        vector = summed([uploads[site] for site in sites])
        known = [scope.pair_mask(colluder._epoch.pair_secrets[site], site, 2) for site in sites]
        vector.add_streams((key, -sign) for key, sign in known + scope.pads(pad_key, sites))
        return vector

    assert not stripped([0, 1]).values.any()
    assert looks_random(stripped([0])) and looks_random(stripped([1]))


@pytest.mark.parametrize("alone", ["pair_mask", "pads"])
@pytest.mark.parametrize("restart", [False, True])
def test_no_mask_repeats_across_rounds(alone, restart, monkeypatch):
    """Either kind of stream would hide a repeat of the other, so one is taken out."""
    if alone == "pads":
        monkeypatch.setattr(Scope, "pair_mask", lambda _, __, i, j: Stream(bytes(32), i - j))
    else:
        monkeypatch.setattr(Scope, "pads", lambda *_: [])
    federation, zeros = Federation(3).set_up(), np.zeros((3, 5000), np.int32)
    uploads = federation.begin(1, zeros)
    federation.finish(uploads)
    if restart:
        federation.crash().set_up()
    difference = vector_of(federation.begin(1 if restart else 2, zeros)["s000"])
    difference.values -= vector_of(uploads["s000"]).values
    assert looks_random(difference)


def test_the_round_separates_masks_even_if_the_state_did_not():
    rounds = [Round(1, 5), Round(2, 5), Round(1, 6), Round(1, 5, everyone=True)]
    scopes = [Scope(b"terms", b"epoch", round, b"cohort", b"state") for round in rounds]
    assert len({scope.pair_mask(bytes(32), 0, 1) for scope in scopes}) == len(rounds)


def test_the_masks_of_sites_on_different_models_do_not_cancel(monkeypatch):
    monkeypatch.setattr(Scope, "pads", lambda *_: [])
    federation, zeros = Federation(3).set_up(), np.zeros((3, 5000), np.int32)
    assert looks_random(summed([*federation.begin(1, zeros, {"s001": b"another model"}).values()]))


def test_a_round_cannot_be_begun_twice_in_one_key_epoch():
    federation = Federation(3).set_up()
    federation.finish(federation.begin())
    with refused("mask-reuse"):
        federation.sites["s000"].begin(federation.round, [0, 0, 0, 0, 0])


@both_modes
def test_any_flipped_bit_of_the_sum_message_is_refused(max_dropouts):
    federation, total = held_sum(max_dropouts)
    site = federation.sites["s000"]
    vector_start = len(total) - len(body(total).vector)
    for bit in range(8 * len(total)):
        altered = bytearray(total)
        altered[bit // 8] ^= 1 << bit % 8
        # Each copy has its own count of failed seals, and its own buffer to wipe.
        twin = copy.copy(site)
        twin._memory, twin._buffer = copy.copy(site._memory), Vector.zeros(0)
        try:
            assert is_unsealed(twin.receive(bytes(altered)))
        except m.ProtocolError:
            assert bit // 8 < vector_start
    assert np.array_equal(site.receive(total).total, federation.plain_sum(federation.names))


@pytest.mark.parametrize("factor", [0, 2, 3, -1])
def test_a_scaled_sum_is_refused(factor):
    federation, total = held_sum()
    vector = vector_of(total)
    vector.values *= np.uint32(factor % 2**32)
    vector.seals *= np.uint64(factor % 2**64)
    scaled = rewritten(total, vector=vector.wire.tobytes())
    assert is_unsealed(federation.sites["s000"].receive(scaled))


def test_a_sum_that_leaves_an_upload_out_is_refused():
    federation, total = held_sum()
    partial = rewritten(total, vector=summed(federation.received[-4:-1]).wire.tobytes())
    assert is_unsealed(federation.sites["s000"].receive(partial))
    with refused("threshold"):
        federation.sites["s001"].receive(rewritten(partial, sites=b"\1\1\1\0"))


@both_modes
def test_an_empty_sum_of_nobody_is_refused(max_dropouts):
    federation, total = held_sum(max_dropouts)
    nothing = rewritten(total, sites=bytes(4), vector=Vector.zeros(5).wire.tobytes())
    with refused("threshold"):
        federation.sites["s000"].receive(nothing)


def test_a_sum_of_the_wrong_length_is_refused():
    federation, total = held_sum()
    with refused("length"):
        federation.sites["s000"].receive(rewritten(total, vector=body(total).vector[:-4]))


def test_an_upload_of_the_wrong_length_is_refused_and_its_signer_named():
    federation = Federation(3).set_up()
    upload = federation.begin()["s001"]
    short = rewritten(upload, federation.identities["s001"], vector=body(upload).vector[:-4])
    with refused("length") as caught:
        federation.coordinator.receive(short)
    assert caught.value.sender == "s001"


def test_an_upload_is_not_counted_twice():
    federation = Federation(3).set_up()
    upload = federation.begin()["s001"]
    federation.coordinator.receive(upload)
    with refused("turn"):
        federation.coordinator.receive(upload)


@pytest.mark.parametrize(
    ("source", "check"), [("round", "round"), ("epoch", "epoch"), ("run", "epoch")]
)
def test_a_replayed_sum_is_refused(source, check):
    federation, old = held_sum()
    federation.deliver(dict.fromkeys(federation.names, old))
    if source == "run":
        federation = Federation(4, federation.identities).set_up()
    elif source == "epoch":
        federation.crash().set_up()
    upload = federation.begin(2 if source == "round" else 1)["s000"]
    with refused(check):
        federation.sites["s000"].receive(old)
    relabelled = relay(upload, body(old))
    assert is_unsealed(federation.sites["s001"].receive(relabelled))


def test_an_upload_reflected_to_its_sender_is_refused():
    federation, total = held_sum()
    first, second = federation.received[-4:-2]
    with refused("order"):
        federation.sites["s000"].receive(first)
    as_sum = rewritten(total, vector=body(second).vector)
    assert is_unsealed(federation.sites["s001"].receive(as_sum))


def test_a_sum_is_taken_once():
    federation, total = held_sum()
    federation.sites["s000"].receive(total)
    with refused("order"):
        federation.sites["s000"].receive(total)


def test_a_round_that_needs_every_site_cannot_be_skipped():
    federation, total = held_sum()
    with refused("order"):
        federation.sites["s000"].receive(relay(total, m.Skip()))


def test_sites_on_different_models_get_no_sum():
    federation = Federation(3).set_up()
    uploads = federation.begin(states={"s001": b"another model"})
    with refused("model"):
        federation.gather(uploads)
    forced = m.Sum(
        federation.sites["s000"]._epoch.id, b"\1\1\1", summed([*uploads.values()]).wire.tobytes()
    )
    for site in federation.sites.values():
        assert is_unsealed(site.receive(relay(uploads["s000"], forced)))


def pass_on_confirmations(federation, signed):
    """As a coordinator that does not compare them. Every site must."""
    passed_on = relay(signed["s000"], m.Confirmations(tuple(signed.values())))
    for site in federation.sites.values():
        with refused("confirmation"):
            site.receive(passed_on)


@pytest.mark.parametrize("then", ["another round", "the final signature"])
def test_giving_one_site_the_sum_and_another_a_skip_is_caught(then):
    federation, total = held_sum(max_dropouts=1)
    federation.deliver(dict.fromkeys(federation.names, total) | {"s003": relay(total, m.Skip())})
    models = {name: repr(step.total).encode() for name, step in federation.steps.items()}
    if then == "another round":
        offers = list(federation.begin(2, states=models).values())
        keys, boxes = zip(*((body(o).round_key, body(o).boxes[0]) for o in offers), strict=True)
        with refused("model"):
            federation.sites["s000"].receive(relay(offers[0], m.Cohort(keys, boxes)))
    else:
        steps = {name: site.confirm(models[name]) for name, site in federation.sites.items()}
        pass_on_confirmations(federation, federation.sent(steps))


def test_different_announcements_for_different_sites_are_caught():
    federation = Federation(3).set_up()
    uploads = federation.begin(announce=lambda _: b"one list", everyone=True, blind=False)
    replies = federation.gather(uploads)
    replies["s001"] = rewritten(replies["s001"], content=b"another list")
    pass_on_confirmations(federation, federation.deliver(replies))


def test_the_coordinator_cannot_test_a_guess_of_the_model():
    model = hashlib.sha256(b"weights").digest()
    tags = set()
    for federation in (first := Federation(3), Federation(3, first.identities)):
        for number in (1, 1, 2):
            federation.crash().set_up()
            uploads = federation.begin(number, states=dict.fromkeys(federation.names, model))
            tags.add(body(uploads["s000"]).state)
            federation.finish(uploads)
    assert len(tags - {model}) == 6

"""Any bytes give a message or a protocol error, and cost no more than their own size."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parties import Federation, refused

from secfedner.secagg import ProtocolError, _wire
from secfedner.secagg import _messages as m
from secfedner.secagg._terms import MAX_SITES


def header(kind):
    sender = _wire.COORDINATOR if issubclass(kind, m.FromCoordinator) else 0
    return _wire._HEADER.pack(b"SFN", 1, m.KINDS.index(kind), sender, bytes(32), bytes(32), 0)


@pytest.fixture(scope="module")
def transcript():
    """A real message of every kind."""
    federation, replies = Federation(4, max_dropouts=1), []
    deliver = federation.deliver
    federation.deliver = lambda sent: replies.extend(sent.values()) or deliver(sent)
    federation.set_up()
    federation.finish(federation.begin(1))
    federation.finish(federation.begin(2), {"s000": 0, "s001": 0})
    federation.finish(federation.begin(3, announce=lambda _: b"x", everyone=True, blind=False))
    by_kind = {type(_wire.decode(data).body): data for data in federation.received + replies}
    by_kind[m.RoundKey] = _wire.decode(by_kind[m.Offer]).body.round_key
    assert set(by_kind) == set(m.KINDS)
    return list(by_kind.values())


def decodes_or_refuses(data):
    tracemalloc.start()
    try:
        message = _wire.decode(data)
    except ProtocolError as error:
        assert error.check in ("format", "version")
        return
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 16 * len(data) + 50_000
    # One encoding for each message: nothing is ignored, so nothing can be slipped in.
    signature = data[-64:] if isinstance(message.body, m.FromSite) else b""
    assert _wire.encode(message) + signature == data


lengths = st.sampled_from([0, 1, 32, 33, 256, 1024, 2**29, 2**32 - 1]).map(lambda n: n.to_bytes(4))


@settings(max_examples=500)
@given(st.sampled_from([b"", *map(header, m.KINDS)]), st.lists(lengths | st.binary(max_size=70)))
def test_any_bytes_give_a_message_or_a_protocol_error(start, pieces):
    decodes_or_refuses(start + b"".join(pieces))


@settings(max_examples=500)
@given(st.data())
def test_a_damaged_message_gives_a_message_or_a_protocol_error(transcript, data):
    message = data.draw(st.sampled_from(transcript))
    start = data.draw(st.integers(0, len(message)))
    end = start + data.draw(st.integers(0, 8))
    decodes_or_refuses(message[:start] + data.draw(lengths | st.binary(max_size=8)) + message[end:])


def test_a_cut_or_extended_message_is_refused(transcript):
    for message in transcript:
        decodes_or_refuses(message)
        for damaged in (message + b"\0", *(message[:end] for end in range(len(message)))):
            with refused("format"):
                _wire.decode(damaged)


def test_a_list_longer_than_any_roster_is_refused_unread():
    def hellos(count):
        return header(m.Hellos) + count.to_bytes(4) + bytes(4 * count)

    assert len(_wire.decode(hellos(MAX_SITES)).body.signed) == MAX_SITES
    with refused("format"):
        _wire.decode(hellos(MAX_SITES + 1))


def test_another_version_or_an_unknown_kind_is_refused():
    skip = header(m.Skip)
    with refused("version"):
        _wire.decode(skip[:3] + b"\2" + skip[4:])
    with refused("format"):
        _wire.decode(skip[:4] + bytes([len(m.KINDS)]) + skip[5:])

"""Pinned vectors for other implementations, and a second reading of docs/protocol.md.

The release that brought in this version made the vectors, and they are never made again.
A failure here means that the wire format changed. That needs a new protocol version.
"""

import copy
import hashlib
import hmac
import itertools
import json
import secrets
from pathlib import Path

import mmh3
import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from parties import Federation

from secfedner.secagg import Coordinator, Round, _shamir
from secfedner.secagg._keys import GroupSecret, Ratchet, derive
from secfedner.secagg._masks import Scope, Stream, Vector
from secfedner.secagg._wire import decode
from secfedner.vocab import census
from secfedner.vocab.hashing import HashedTable, WordHasher

PINNED = Path(__file__).parents[1] / "fixtures" / "known-answers-v2.json"
SECRET = bytes(range(32))
TERMS, EPOCH, COHORT, STATE = (bytes([byte]) * 32 for byte in (1, 2, 3, 4))
VALUES = [0, 1, -1, 2**31 - 1, -(2**31)]
WORDS = ["Paris", "Jose\u0301", "東京", "1996-08-22"]


def scope(length=5):
    return Scope(TERMS, EPOCH, Round(7, length), COHORT, STATE)


def stream_bytes(streams, length=5):
    vector = Vector.zeros(length)
    vector.add_streams(streams)
    return vector.wire.tobytes()


def primitives():
    group, hasher = GroupSecret(SECRET), WordHasher(SECRET)
    third_round = Ratchet(bytes(32), SECRET).of_round(3)
    cells = census.site_table(WORDS[:1], hasher, 1).reshape(-1, 13)
    return {
        "inputs": {
            "secret": SECRET.hex(),
            "scope": [TERMS.hex(), EPOCH.hex(), 7, 5, 0, 1, COHORT.hex(), STATE.hex()],
            "values": VALUES,
        },
        "derive(secret, 'example', 5, 'text')": derive(SECRET, "example", 5, "text").hex(),
        "pad key": group.pad_key.hex(),
        "fingerprint": group.fingerprint.hex(),
        "vocabulary key": group.shared_key("vocabulary").hex(),
        "pad key of round 3, with the secret as K(1)": third_round.pad_key.hex(),
        "pair mask of site 1 with site 2": stream_bytes([scope().pair_mask(SECRET, 1, 2)]).hex(),
        "self mask of site 1": stream_bytes([scope().self_mask(SECRET, 1)]).hex(),
        "pad of site 1": stream_bytes(scope().pads(SECRET, [1])).hex(),
        "seals": [str(seal) for seal in scope().seals(SECRET, np.array(VALUES, np.int32))],
        "word hashes": {word: hasher.word(word).hex() for word in WORDS},
        "rows of 32768": dict(
            zip(WORDS, HashedTable(hasher, 32768).rows(WORDS).tolist(), strict=True)
        ),
        "census cells of Paris": {str(i): cells[i].tolist() for i in np.flatnonzero(cells[:, 0])},
    }


def transcript(monkeypatch):
    """Site s000's messages and memory, if the n-th random draw is SHA-256 of n in decimal."""
    draws = (hashlib.sha256(str(count).encode()).digest() for count in itertools.count())
    monkeypatch.setattr(secrets, "token_bytes", lambda _: next(draws))
    monkeypatch.setattr(secrets, "randbelow", lambda _: int.from_bytes(next(draws)))
    federation, messages = Federation(4, max_dropouts=1, context=b"plan"), []
    gather = federation.gather

    def recording(sent):
        replies = gather(sent)
        messages.extend(side["s000"] for side in (sent, replies) if "s000" in side)
        return replies

    federation.gather = recording
    vectors = [[site, -10 * site] for site in range(4)]
    federation.set_up()
    federation.finish(federation.begin(1, vectors, everyone=True))
    federation.finish(federation.begin(2, vectors), {"s003": 1})
    federation.finish(federation.begin(3, vectors), {"s002": 0, "s003": 0})
    federation.finish(
        federation.begin(4, vectors, None, np.ndarray.tobytes, everyone=True, blind=False)
    )
    federation.sent({name: site.forget(4) for name, site in federation.sites.items()})
    del federation.crash().sites["s003"]
    federation.coordinator = Coordinator(federation.terms, federation.sites)
    federation.set_up().finish(federation.begin(5, vectors))
    federation.coordinator.confirm()
    steps = {name: site.confirm(b"model") for name, site in federation.sites.items()}
    federation.finish(federation.sent(steps))
    lines = [f"{type(decode(message).body).__name__} {message.hex()}" for message in messages]
    return [*lines, f"Memory {federation.memories['s000'].decode()}"]


def test_derivations_masks_seals_and_word_hashes_are_as_pinned():
    assert primitives() == json.loads(PINNED.read_text("utf-8"))["primitives"]


def test_every_message_of_a_run_is_as_pinned(monkeypatch):
    assert transcript(monkeypatch) == json.loads(PINNED.read_text("utf-8"))["transcript"]


def plain_frame(*fields):
    encoded = [
        field.to_bytes(8) if type(field) is int else field.encode() if type(field) is str else field
        for field in ("secfedner secagg 1", *fields)
    ]
    return b"".join(len(field).to_bytes(4) + field for field in encoded)


def plain_derive(secret, *fields):
    extracted = hmac.digest(bytes(32), secret, "sha256")
    return hmac.digest(extracted, plain_frame(*fields) + b"\1", "sha256")


def plain_stream(key, size):
    counters = b"".join(block.to_bytes(16) for block in range(size // 16 + 1))
    return Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(counters)[:size]


@pytest.mark.parametrize("length", [5, 40_001])
def test_masks_and_seals_follow_the_specification(length):
    digest = hashlib.sha256(
        plain_frame("scope", TERMS, EPOCH, 7, length, 0, 1, COHORT, STATE)
    ).digest()
    mask = plain_stream(plain_derive(SECRET, "pair mask", digest, 1, 2), 16 + 4 * length)
    assert stream_bytes([scope(length).pair_mask(SECRET, 1, 2)], length) == mask

    values = np.resize(np.array(VALUES, np.int32), length)
    for index, seal in enumerate(scope(length).seals(SECRET, values)):
        words = np.frombuffer(
            plain_stream(plain_derive(SECRET, "seal", digest, index), 8 * length), "<u8"
        )
        assert (
            seal == sum(v * w for v, w in zip(values.tolist(), words.tolist(), strict=True)) % 2**64
        )


def test_word_hashes_follow_the_specification():
    keyed = hmac.digest(SECRET, "word\0jos\u00e9".encode(), "sha256")[:16]
    rows = HashedTable(WordHasher(SECRET), 1000).rows(["JOSE\u0301"])[0]
    assert rows[:3].tolist() == [mmh3.hash(keyed, slot, signed=False) % 1000 for slot in range(3)]


@pytest.mark.parametrize(
    "make",
    [
        lambda key: stream_bytes([scope().pair_mask(key, 0, 1)]),
        lambda key: stream_bytes([scope().self_mask(key, 0)]),
        lambda key: stream_bytes(scope().pads(key, [0])),
        lambda key: scope().seals(key, np.array(VALUES, np.int32)).tobytes(),
        lambda key: WordHasher(key).word("Paris"),
    ],
    ids=["pair mask", "self mask", "pad", "seals", "word hash"],
)
def test_every_bit_of_a_key_affects_what_it_makes(make):
    original = int.from_bytes(make(SECRET))
    for bit in range(256):
        changed = make((int.from_bytes(SECRET) ^ 1 << bit).to_bytes(32))
        assert 0.25 < (int.from_bytes(changed) ^ original).bit_count() / (8 * len(changed)) < 0.75


def test_any_threshold_of_shares_gives_the_secret_and_fewer_do_not():
    assert all(pow(base, _shamir.PRIME - 1, _shamir.PRIME) == 1 for base in (2, 3, 5, 7))
    for secret in (bytes(32), b"\xff" * 32, SECRET):
        shares = _shamir.deal(secret, 4, 6)
        for count in (3, 4, 5):
            for holders in itertools.combinations(range(6), count):
                weights = _shamir.lagrange_weights(holders)
                combined = _shamir.combine([shares[holder] for holder in holders], weights)
                assert (combined == secret) == (count >= 4)


@pytest.mark.parametrize("has_vector_aes", [False, True])
@pytest.mark.parametrize("length", [1, 3, 4, 5, 70_001])
def test_a_stream_is_plain_aes_ctr_on_any_cpu(monkeypatch, has_vector_aes, length):
    monkeypatch.setattr("secfedner.secagg._masks._HAS_VECTOR_AES", has_vector_aes)
    plain = Cipher(algorithms.AES256(SECRET), modes.CTR(bytes(16))).encryptor()
    assert stream_bytes([Stream(SECRET, 1)], length) == plain.update(bytes(16 + 4 * length))


def test_a_copied_vector_is_masked_where_it_is_sent():
    copied = copy.deepcopy(Vector.zeros(5))
    copied.add_streams([Stream(SECRET, 1)])
    assert copied.wire.tobytes() == stream_bytes([Stream(SECRET, 1)])

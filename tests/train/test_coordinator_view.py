"""Record every byte that reaches the coordinator in a real run, and search it."""

import json
from dataclasses import replace

import numpy as np
import pytest
from leak_search import Truth, View, leaks_in, words_of
from runs import SITES, killed_at_its_end, private_plan, small_plan

from secfedner.data.document import sentences_of
from secfedner.secagg import Coordinator, Site, _epoch, _recovery, _site
from secfedner.secagg._keys import GroupSecret, fresh_secret
from secfedner.secagg._masks import Scope

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SIZES = [len(sentences_of(site)) for site in SITES]
WORDS = words_of(SITES)


def leaks(tmp_path, monkeypatch, encoder=None, **settings):
    """The kinds of private thing that the coordinator's bytes contain."""
    received, vectors, states, secrets, sums = [], [], [], [], []
    receive, begin, publish = Coordinator.receive, Site.begin, Coordinator._publish_sum

    def recording_begin(self, round, vector, state=b""):
        vectors.append(np.array(vector, "<i4"))
        states.append(state)
        return begin(self, round, vector, state)

    monkeypatch.setattr(Coordinator, "receive", lambda c, b: received.append(b) or receive(c, b))
    monkeypatch.setattr(
        Coordinator, "_publish_sum", lambda c: sums.append(c._total.signed) or publish(c)
    )
    monkeypatch.setattr(Site, "begin", recording_begin)
    for module in (_site, _epoch, _recovery):
        monkeypatch.setattr(
            module, "fresh_secret", lambda: secrets.append(fresh_secret()) or secrets[-1]
        )
    plan = (
        private_plan(rounds=3, **settings)
        if "epsilon" in settings
        else small_plan(rounds=2, **settings)
    )
    folder = killed_at_its_end(
        plan, sites=SITES, encoder=encoder, out=tmp_path / "run", workers=1
    ).folder

    key = (folder / "model/vocabulary.key").read_bytes()
    memory = json.loads((folder / "keys/site-1.memory").read_text())
    group = GroupSecret(bytes.fromhex(memory["group_secret"]))
    identities = [
        json.loads(path.read_text())["ed25519"] for path in folder.glob("keys/*.identity")
    ]
    keys = [group.secret, group.pad_key, *secrets, *map(bytes.fromhex, identities)]
    assert len(vectors) >= 12
    view = View(b"".join(received), received, sums)
    return leaks_in(view, Truth(SITES, key, keys, states, vectors))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_dropouts": 1},
        {"vocab": "census", "census_max_words": 100},
        {"epsilon": 4.0},
        {"epsilon": 4.0, "dp_unit": "document", "max_dropouts": 1},
    ],
)
def test_the_coordinator_receives_no_word_hash_key_size_or_unmasked_value(
    tmp_path, monkeypatch, settings
):
    assert leaks(tmp_path, monkeypatch, **settings) == set()


def test_the_search_finds_the_leaks_of_the_baseline(tmp_path, monkeypatch):
    assert leaks(tmp_path, monkeypatch, secure_agg=False) == {"unmasked value", "site size", "sum"}


def test_the_search_finds_the_hashes_of_an_unmasked_census(tmp_path, monkeypatch):
    census = {"vocab": "census", "census_max_words": 100}
    assert "word hash" in leaks(tmp_path, monkeypatch, secure_agg=False, **census)


def test_the_search_finds_a_sum_without_pads(tmp_path, monkeypatch):
    monkeypatch.setattr(Scope, "pads", lambda *_: [])
    assert leaks(tmp_path, monkeypatch, max_dropouts=1) == {"sum"}


def test_the_search_finds_a_word_that_a_faulty_site_would_send(tmp_path, monkeypatch):
    word = max(WORDS, key=len).encode()
    monkeypatch.setattr(GroupSecret, "tag", lambda *_: word.ljust(32))
    assert leaks(tmp_path, monkeypatch) == {"word"}


def test_an_encoder_adds_nothing_that_the_coordinator_could_read(tmp_path, monkeypatch, encoder):
    assert leaks(tmp_path, monkeypatch, encoder, vocab="hashed") == set()


def test_the_search_finds_the_values_of_a_private_run_without_masks(tmp_path, monkeypatch):
    unmasked = {"epsilon": 4.0, "dp_noise": "local", "secure_agg": False}
    assert leaks(tmp_path, monkeypatch, **unmasked) == {"unmasked value", "sum"}


def test_the_search_finds_a_key_that_a_faulty_site_would_send(tmp_path, monkeypatch):
    monkeypatch.setattr(GroupSecret, "tag", lambda group, *_: group.shared_key("vocabulary"))
    assert leaks(tmp_path, monkeypatch) == {"key"}


def test_the_search_finds_a_model_digest_that_is_sent_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr(_site, "state_tag", lambda *given: given[-1].ljust(32))
    assert leaks(tmp_path, monkeypatch) == {"model digest"}


def test_the_search_finds_messages_whose_length_follows_a_sites_size(tmp_path, monkeypatch):
    offer = _recovery.Recovery.offer

    def padded(recovery, *arguments):
        made, site = offer(recovery, *arguments), recovery._epoch.site
        # A site's box for itself is never opened.
        boxes = [*made.boxes[:site], bytes(SIZES[site]), *made.boxes[site + 1 :]]
        return replace(made, boxes=tuple(boxes))

    monkeypatch.setattr(_recovery.Recovery, "offer", padded)
    assert leaks(tmp_path, monkeypatch, max_dropouts=1) == {"site size, by length"}

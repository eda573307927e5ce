"""Honest parties get the exact sum."""

import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parties import STAGES, Federation, body, is_unsealed, refused

from secfedner import InputError, RunError
from secfedner.secagg import Identity, Round, Site, Terms
from secfedner.secagg import _messages as m

# Around the sizes at which streams and seals are cut into pieces.
LENGTHS = st.integers(1, 40) | st.sampled_from([16_383, 16_384, 16_385, 32_768, 32_769, 70_001])


def full_range(sites, length, seed):
    limit = (2**31 - 1) // sites
    return np.random.default_rng(seed).integers(-limit, limit, (sites, length), endpoint=True)


@settings(max_examples=40)
@given(st.integers(3, 12), LENGTHS, st.integers(0, 2**32))
def test_the_opened_sum_equals_the_plain_sum(sites, length, seed):
    federation = Federation(sites).set_up()
    for number in (1, 7):
        steps = federation.finish(
            federation.begin(number, full_range(sites, length, seed + number))
        )
        assert len(steps) == sites
        for step in steps.values():
            assert np.array_equal(step.total, federation.plain_sum(federation.names))


@settings(max_examples=60)
@given(st.integers(4, 11), LENGTHS, st.data())
def test_the_opened_sum_equals_the_survivors_sum_whenever_sites_drop(sites, length, data):
    allowed = data.draw(st.integers(1, (sites - 2) // 2))
    federation = Federation(sites, max_dropouts=allowed).set_up()
    for number in (1, 2):
        stages = st.integers(0, len(STAGES) - 1)
        silent = data.draw(
            st.dictionaries(st.sampled_from(federation.names), stages, max_size=allowed)
        )
        steps = federation.finish(
            federation.begin(number, full_range(sites, length, number)), silent
        )
        survivors = tuple(name for name in federation.names if silent.get(name, 4) > 1)
        assert len(steps) == sites
        for step in steps.values():
            assert step.sites == survivors
            assert np.array_equal(step.total, federation.plain_sum(survivors))


def test_a_site_may_drop_at_each_stage_of_one_round():
    federation = Federation(10, max_dropouts=4).set_up()
    steps = federation.finish(federation.begin(), {"s000": 0, "s003": 1, "s004": 2, "s009": 3})
    survivors = set(federation.names) - {"s000", "s003"}
    assert np.array_equal(steps["s000"].total, federation.plain_sum(survivors))


@pytest.mark.parametrize("stage", range(len(STAGES)), ids=STAGES)
def test_too_many_dropouts_skip_the_round_and_the_next_one_works(stage):
    federation = Federation(5, max_dropouts=1).set_up()
    steps = federation.finish(federation.begin(1), {"s001": stage, "s002": stage})
    assert [step.total for step in steps.values()] == [None] * 5
    steps = federation.finish(federation.begin(2))
    assert np.array_equal(steps["s001"].total, federation.plain_sum(federation.names))


@pytest.mark.parametrize(("rules", "kind"), [({}, {}), ({"max_dropouts": 1}, {"everyone": True})])
def test_without_dropouts_the_coordinator_waits_for_a_missing_site(rules, kind):
    federation = Federation(4, **rules).set_up()
    uploads = federation.begin(**kind)
    late = uploads.pop("s002")
    with pytest.raises(RunError, match="Waiting for s002"):
        federation.gather(uploads)
    total = federation.finish({"s002": late})["s000"].total
    assert np.array_equal(total, federation.plain_sum(federation.names))


def test_the_extremes_of_32_bits_survive():
    federation = Federation(3).set_up()
    vectors = [[2**31 - 1, -(2**31), 2**31 - 1], [0, 0, -(2**31)], [0, 0, 0]]
    total = federation.finish(federation.begin(1, vectors))["s000"].total
    assert total.tolist() == [2**31 - 1, -(2**31), -1]


def test_an_overflowed_sum_is_refused():
    federation = Federation(3).set_up()
    vectors = [[2**31 - 1], [1], [0]]
    assert all(map(is_unsealed, federation.finish(federation.begin(1, vectors)).values()))
    with refused("seal"):
        federation.finish(federation.begin(2, vectors, everyone=True))


@pytest.mark.parametrize("vector", [[0.5, 1], [np.nan, 1], [2**31, 0], [1], [[1, 2]], None])
def test_a_vector_that_does_not_fit_is_refused_and_the_site_lives_on(vector):
    site = Federation(3).set_up().sites["s000"]
    with pytest.raises(InputError):
        site.begin(Round(1, 2), vector)
    assert site.begin(Round(1, 2), [1, 2]).send


def test_the_baseline_sends_vectors_in_the_clear():
    federation = Federation(2, masked=False).set_up()
    uploads = federation.begin(1, [[1, -2], [10, 20]])
    assert bytes(body(uploads["s000"]).vector).endswith(np.array([1, -2], "<i4").tobytes())
    assert federation.finish(uploads)["s001"].total.tolist() == [11, 18]


def test_the_sites_get_only_the_announcement_of_a_round_that_is_not_blind():
    federation = Federation(3).set_up()
    uploads = federation.begin(
        1, [[1, 5], [2, 6], [3, 7]], announce=lambda t: bytes([t.max()]), everyone=True, blind=False
    )
    steps = federation.finish(uploads)
    assert [(step.announcement, step.total) for step in steps.values()] == [(bytes([18]), None)] * 3


def test_a_restart_keeps_the_shared_key_and_changes_the_masks():
    federation = Federation(3).set_up()
    key = federation.sites["s000"].shared_key("vocabulary")
    before = body(federation.begin()["s000"]).vector
    federation.crash().set_up()
    assert {site.shared_key("vocabulary") for site in federation.sites.values()} == {key}
    assert federation.sites["s000"].shared_key("other") != key
    uploads = federation.begin()
    assert body(uploads["s000"]).vector != before
    assert np.array_equal(federation.finish(uploads)["s001"].total, federation.plain_sum(uploads))


def test_two_runs_with_the_same_roster_share_no_key():
    first = Federation(3).set_up()
    second = Federation(3, first.identities).set_up()
    assert first.sites["s000"].shared_key("x") != second.sites["s000"].shared_key("x")


def test_a_crash_after_only_some_sites_stored_the_group_secret_is_survived():
    federation = Federation(3)
    replies = federation.until(m.Contributions, federation.hellos())
    federation.deliver({"s000": replies["s000"]})
    assert federation.memories["s000"] and not federation.memories["s001"]
    federation.crash().set_up()
    assert len({site.shared_key("x") for site in federation.sites.values()}) == 1


@pytest.mark.parametrize(
    ("silent", "completes"), [({}, True), ({"s001": 0}, False), ({"s001": 1}, False)]
)
def test_a_redone_round_keeps_its_list_of_survivors_or_is_skipped(silent, completes):
    federation = Federation(6, max_dropouts=2).set_up()
    federation.until(m.Pledges, federation.begin(), {"s005": 1})
    federation.crash().set_up()
    step = federation.finish(federation.begin(), silent)["s005"]
    assert step.sites == (tuple(federation.names[:5]) if completes else ())


def test_the_coordinator_keeps_no_upload():
    def held_after_uploads(sites):
        federation = Federation(sites).set_up()
        uploads = federation.begin(1, np.zeros((sites, 50_000), np.int32))
        tracemalloc.start()
        for upload in uploads.values():
            federation.coordinator.receive(bytes(bytearray(upload)))
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return held

    assert held_after_uploads(12) < 4 * 50_000


@pytest.mark.parametrize(
    ("sites", "rules"),
    [
        (2, {}),
        (3, {"max_dropouts": 1}),
        (3, {"colluders": 2}),
        (5, {"max_dropouts": 2}),
        (8, {"max_dropouts": 3, "colluders": 2}),
    ],
)
def test_terms_that_would_not_protect_an_upload_are_refused(sites, rules):
    with pytest.raises(InputError, match="not secure"):
        Federation(sites, **rules)


def test_a_roster_with_one_identity_twice_is_refused():
    key = Identity().public_key
    with pytest.raises(InputError, match="of its own"):
        Terms({"a": key, "b": key, "c": Identity().public_key})


def test_a_memory_opens_only_whole_and_only_for_its_owner():
    federation = Federation(3).set_up()
    terms, identity, memory = (
        federation.terms,
        federation.identities["s000"],
        federation.memories["s000"],
    )
    with pytest.raises(InputError, match="another site"):
        Site(terms, "s000", identity, federation.memories["s001"])
    for broken in (b"", b"[]", memory[:-9], memory.replace(b'round": 0', b'round": 3')):
        with pytest.raises(InputError, match="damaged"):
            Site(terms, "s000", identity, broken)


def test_a_memory_or_terms_of_another_version_are_refused_with_the_way_on():
    federation = Federation(3).set_up()
    stored = json.loads(federation.memories["s000"])
    for version, way_on in ((1, "with no memory"), (3, "Upgrade secfedner")):
        memory = json.dumps(stored | {"version": version}).encode()
        with pytest.raises(InputError, match=way_on):
            Site(federation.terms, "s000", federation.identities["s000"], memory)
    assert Terms(federation.roster, version=2).digest == federation.terms.digest
    with pytest.raises(InputError, match="Leave out `version`"):
        Terms(federation.roster, version=1)


def test_no_secret_has_a_repr():
    federation = Federation(3)
    federation.deliver(federation.until(m.Contributions, federation.hellos()))
    site = federation.sites["s000"]
    objects = [federation.steps["s000"], *vars(site).values(), *vars(site._memory).values()]
    shown = repr(objects)
    for secret in (site._group.secret, site._group.chain, federation.identities["s000"].export()):
        assert secret.hex() not in shown and repr(secret)[2:-1] not in shown


def test_the_example_runs_without_torch():
    example = Path(__file__).parents[2] / "examples" / "secure_sum.py"
    script = f"import runpy, sys; sys.modules['torch'] = None; runpy.run_path({str(example)!r})"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["[", "6", "17", "28]"]

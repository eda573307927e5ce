"""A site trusts nothing that it reads in the log."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import SITES, small_plan

from secfedner import Plan, ProtocolError
from secfedner._data.document import sentences_of
from secfedner.deployment import _chunks
from secfedner.deployment._member import Member
from secfedner.deployment._records import Entry
from secfedner.deployment._steps import CENSUS, Steps, weights_for
from secfedner.federation import _schedule
from secfedner.federation._shared_state import SharedState
from secfedner.secagg import Coordinator, Identity


@pytest.fixture(scope="module")
def logged():
    """Each step's last messages, and a maker of a site that has only the group secret."""
    identities = {name: Identity() for name in "abc"}
    roster = {name: identity.public_key.hex() for name, identity in identities.items()}
    labels = ["DATE", "LOC", "ORG", "PER"]
    plan = small_plan(clients=3, rounds=2, roster=roster, labels=labels, vocab="census")
    plan, memories, log = plan.replace(census_max_words=3000), {}, {}

    def member(name):
        own = sentences_of(SITES["abc".index(name)])
        return Member(plan, name, identities[name], memories.get(name), own, None, SharedState())

    sites, hub, steps = (
        {n: member(n) for n in "abc"},
        Coordinator(_schedule.terms_for(plan)),
        Steps(plan),
    )

    def exchange(action):
        replies, said = {name: getattr(site, action)() for name, site in sites.items()}, []
        while hub.waiting_for:
            for name, reply in replies.items():
                memories[name] = reply.store or memories.get(name)
                hub.receive(reply.send)
            relayed = hub.close()
            said.append(relayed["a"])
            replies = {name: sites[name].receive(message) for name, message in relayed.items()}
        return said

    exchange("open_epoch")
    for step, action in enumerate(("give_size", "give_words", "train", "train"), start=1):
        weights = weights_for(plan, len(sites["a"].state.census or b"") // 16)
        announce = (
            (lambda total: _schedule.announce_census(plan, total)) if step == CENSUS else None
        )
        hub.begin(steps.round(step, weights), announce)
        log[step] = exchange(action)
    hub.confirm()
    log[steps.signing] = exchange("sign_model")
    return log, lambda: member("a")


def test_the_log_and_the_group_secret_give_the_signed_model(logged):
    log, restarted = logged
    site = restarted()
    for step, messages in log.items():
        site.replay(step, messages)
    assert site.state.round == 2


@pytest.mark.parametrize(("step", "check"), [(1, "seal"), (2, "confirmation"), (4, "seal")])
def test_an_altered_outcome_is_refused(logged, step, check):
    log, restarted = logged
    site = restarted()
    for earlier in range(1, step):
        site.replay(earlier, log[earlier])
    first, *rest = log[step]
    with pytest.raises(ProtocolError, match=check):
        site.replay(step, [first[:-1] + bytes([first[-1] ^ 1]), *rest])


def test_a_sum_of_another_round_or_a_model_that_is_behind_is_refused(logged):
    log, restarted = logged
    site = restarted()
    for step in (1, 2):
        site.replay(step, log[step])
    for step, messages, check in (
        (3, log[4], "round"),
        (4, log[4], "seal"),
        (6, log[6], "confirm"),
    ):
        with pytest.raises(ProtocolError, match=check):
            site.replay(step, messages)


def test_only_a_private_run_may_end_early_and_no_step_comes_twice():
    plain, private = Steps(Plan(rounds=3, pool_scores=True)), Steps(Plan(rounds=3, epsilon=1.0))
    following = {n: [m for m in range(9) if plain.may_follow(n, m)] for n in (0, 1, 3, 5, 6)}
    assert following == {0: [1], 1: [3], 3: [4], 5: [6], 6: [7]}
    assert [[m for m in range(9) if private.may_follow(n, m)] for n in (0, 4)] == [[3, 7], [5, 7]]


@given(st.binary(max_size=300), st.binary(max_size=300), st.integers(0, 30))
def test_pieces_survive_repeats_and_an_unfinished_message(lost, message, repeated):
    unfinished, pieces = ([p for _, p in _chunks.cut(m, 1024 + 16)] for m in (lost, message))
    stream = [*unfinished[:-1], b"stray", *pieces[: repeated + 1], *pieces, *unfinished[:-1]]
    assembler = _chunks.Assembler()
    assert [whole for whole in map(assembler.add, stream) if whole is not None] == [message]


@given(st.binary(max_size=40))
def test_any_bytes_give_an_entry_or_a_protocol_error(junk):
    packed = Entry(kind="relay", messages=(b"x",), recipients={"a": 0}).pack()
    assert Entry.unpack(packed).recipients == {"a": 0}
    with pytest.raises(ProtocolError):
        Entry.unpack(packed[:-1] + junk + b"\xc1\xc1")

"""A site trusts nothing that it reads in the log."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import SITES, resolved, site_of, small_plan

from secfedner import Plan, ProtocolError
from secfedner.data.document import sentences_of
from secfedner.deploy.nats.streams import Assembler, cut_message
from secfedner.deploy.records import Entry
from secfedner.runs.state import SharedState
from secfedner.secagg import Coordinator, Identity
from secfedner.train.schedule import Census, Schedule, Signing, Sizes, Training
from secfedner.vocab.census import word_count

STEPS = {1: Sizes(), 2: Census(3, 3000), 3: Training(1), 4: Training(2), 6: Signing(6)}


@pytest.fixture(scope="module")
def logged():
    """Each step's last messages, and a maker of a site that has only the group secret."""
    identities = {name: Identity() for name in "abc"}
    asked = small_plan(clients=3, rounds=2, vocab="census", census_max_words=3000)
    plan, memories, log = resolved(asked, identities), {}, {}

    def member(name):
        own = sentences_of(SITES["abc".index(name)])
        return site_of(plan, name, identities[name], own, memories.get(name))

    sites, hub, schedule = {n: member(n) for n in "abc"}, Coordinator(plan.terms), Schedule(plan)

    def exchange(replies):
        said = []
        while hub.waiting_for:
            for name, reply in replies.items():
                memories[name] = reply.store or memories.get(name)
                hub.receive(reply.send)
            relayed = hub.close()
            said.append(relayed["a"])
            replies = {name: sites[name].receive(message) for name, message in relayed.items()}
        return said

    exchange({name: site.open_epoch() for name, site in sites.items()})
    for step in schedule.remaining(SharedState()):
        schedule.open(hub, step, word_count(sites["a"].state.census))
        log[step.number] = exchange({name: site.begin(step) for name, site in sites.items()})
    assert list(log) == list(STEPS)
    return log, lambda: member("a")


def test_the_log_and_the_group_secret_give_the_signed_model(logged):
    log, restarted = logged
    site = restarted()
    for step, messages in log.items():
        site.replay(STEPS[step], messages)
    assert site.state.round == 2


@pytest.mark.parametrize(("step", "check"), [(1, "seal"), (2, "confirmation")])
def test_an_altered_outcome_is_refused(logged, step, check):
    log, restarted = logged
    site = restarted()
    for earlier in range(1, step):
        site.replay(STEPS[earlier], log[earlier])
    first, *rest = log[step]
    with pytest.raises(ProtocolError, match=check):
        site.replay(STEPS[step], [first[:-1] + bytes([first[-1] ^ 1]), *rest])


def test_an_altered_sum_of_a_round_is_skipped_and_the_model_then_not_signed(logged):
    log, restarted = logged
    site = restarted()
    for step in (1, 2, 3):
        site.replay(STEPS[step], log[step])
    before, (total,) = site.state.model.weights.copy(), log[4]
    reply = site.replay(STEPS[4], [total[:-1] + bytes([total[-1] ^ 1])])
    assert "failed the seals" in reply.warning and (site.state.model.weights == before).all()
    with pytest.raises(ProtocolError, match="confirm"):
        site.replay(STEPS[6], log[6])


def test_a_sum_of_another_round_or_for_another_model_is_not_taken(logged):
    log, restarted = logged
    site = restarted()
    for step in (1, 2):
        site.replay(STEPS[step], log[step])
    with pytest.raises(ProtocolError, match="round"):
        site.replay(STEPS[3], log[4])
    assert "failed the seals" in site.replay(STEPS[4], log[4]).warning
    assert site.state.model.steps == 0


def test_only_a_private_run_may_end_early_and_no_step_comes_twice():
    deployed = {"authority": "0" * 64, "silence_seconds": 1, "stage_seconds": 1}
    plain = Schedule(resolved(Plan(rounds=3, pool_scores=True, **deployed)))
    cold = Plan(rounds=3, epsilon=1.0, dp_units=99, noise_multiplier=9.0, warm_start=0)
    private = Schedule(resolved(cold))
    following = {n: [m for m in range(9) if plain.following(n, m)] for n in (0, 1, 3, 5, 6)}
    assert following == {0: [1], 1: [3], 3: [4], 5: [6], 6: [7]}
    assert [[m for m in range(9) if private.following(n, m)] for n in (0, 4)] == [[3, 7], [5, 7]]


@given(st.binary(max_size=300), st.binary(max_size=300), st.integers(0, 30))
def test_pieces_survive_repeats_and_an_unfinished_message(lost, message, repeated):
    unfinished, pieces = ([p for _, p in cut_message(m, 1024 + 16)] for m in (lost, message))
    stream = [*unfinished[:-1], b"stray", *pieces[: repeated + 1], *pieces, *unfinished[:-1]]
    assembler = Assembler()
    assert [whole for whole in map(assembler.add, stream) if whole is not None] == [message]


@given(st.binary(max_size=40))
def test_any_bytes_give_an_entry_or_a_protocol_error(junk):
    packed = Entry(kind="relay", messages=(b"x",), recipients={"a": 0}).pack()
    assert Entry.unpack(packed).recipients == {"a": 0}
    with pytest.raises(ProtocolError):
        Entry.unpack(packed[:-1] + junk + b"\xc1\xc1")

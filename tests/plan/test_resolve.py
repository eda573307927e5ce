"""A plan is finished once, and a stored one is taken as it is."""

import hashlib
import json
import tomllib

import pytest
from outside import FIXTURES
from runs import LABELS

from secfedner import InputError
from secfedner.plan.files import written_plan
from secfedner.plan.plan import Plan
from secfedner.plan.resolve import DataSummary, resolve_simulation
from secfedner.plan.resolved import ResolvedPlan

DATA = DataSummary(5, is_pooled=True, tokeniser="fine", labels=LABELS, units=43_210)


def test_the_data_fills_in_only_what_was_not_given():
    asked = Plan.draft(epsilon=3.0, rounds=5, labels=["X"], locale="en_US")
    plan, identities = resolve_simulation(asked, DATA, {})
    assert (plan.data.labels, plan.data.split, plan.data.tokeniser) == (("X",), "uniform", "fine")
    assert (plan.privacy.units, plan.privacy.sample_rate, plan.training) == (43_000, 0.19, None)
    assert plan.privacy.noise_sources == 4 and plan.names == tuple(identities)


@pytest.mark.parametrize("path", sorted(FIXTURES.rglob("plan.toml")), ids=lambda p: p.parent.name)
def test_a_stored_plan_is_resolved_without_a_change(path):
    stored = ResolvedPlan.load(path)
    assert stored.toml() == path.read_bytes()
    written = json.dumps(tomllib.loads(path.read_text()), sort_keys=True)
    assert stored.digest == hashlib.sha256(written.encode()).digest()


@pytest.mark.parametrize("name", ["labels", "roster", "noise_multiplier", "dp_units"])
def test_a_missing_value_is_never_guessed(name):
    settings = written_plan(FIXTURES / "v1/stopped-private/plan.toml")
    del settings[name]
    with pytest.raises(InputError, match=f"lacks its {name.removeprefix('dp_')}"):
        ResolvedPlan(settings).checked()


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_a_plan_may_have_any_line_ends(tmp_path, end):
    (tmp_path / "plan").write_bytes(f"# Ours{end}rounds = 7{end}clients = 3{end}".encode())
    assert Plan.load(tmp_path / "plan").given == {"rounds": 7, "clients": 3}


def test_the_recipe_follows_the_amount_of_text_and_the_vocabulary():
    def settings(count, sites=4, pins=None, **given):
        data = DataSummary(sites, labels=("DRUG",), words=count, locale="en_US")
        return resolve_simulation(Plan.draft(**given), data, pins or {})[0]

    small, large = settings(90_000), settings(254_983)
    assert (small.words, small.rounds, small.dropout) == (None, 300, 0.5)
    assert (large.words, large.rounds, large.local_epochs, large.dropout) == (
        250_000,
        160,
        0.18,
        0.25,
    )
    assert settings(254_983, stand_ins="off").dropout == 0.35
    assert settings(254_983, rounds=50).rounds == 50 and settings(None, words=10**6).rounds == 160
    assert settings(254_983, sites=1).words is settings(254_983, model="linear").words is None
    vectors = {"vectors_digest": "0" * 64, "vectors_dimension": 3}
    assert settings(90_000, pins=vectors, vocab="hybrid").word_dropout > small.word_dropout


def test_a_version_1_plan_goes_on_as_it_began_and_a_new_run_from_it_gets_todays_defaults():
    path = FIXTURES / "v1/stopped-private/plan.toml"
    stored, asked = ResolvedPlan.load(path), Plan.load(path)
    assert (stored.model, stored.variation, stored.gate) == ("bilstm", 0, 0)
    assert (asked.model, asked.variation, asked.gate) == ("bilstm", 0.2, 4)

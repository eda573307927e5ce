"""Defaults follow from a few facts, and never from which settings were typed."""

from unittest import mock

import pytest
from runs import LABELS

from secfedner import InputError, Plan
from secfedner.cli.main import build_parsers
from secfedner.plan.fields import Fields
from secfedner.plan.recipes import RECIPES, Case
from secfedner.plan.resolve import DataSummary, resolve
from secfedner.secagg._terms import MAX_SITES

VECTORS = {"vectors_digest": "0" * 64, "vectors_dimension": 3}
ENCODER = {"encoder_digest": "1" * 64, "encoder_dimension": 8, "encoder_layers": (1, 2)}
FROM = {"initial_model": "2" * 64, "clients": 1}
PRIVATE = {"epsilon": 3.0}
CASES = {
    "default": {},
    "vectors": VECTORS,
    "hybrid": VECTORS | {"vocab": "hybrid"},
    "census": {"vocab": "census"},
    "few notes": {"words": 20_000},
    "much text": {"words": 300_000},
    "encoder": ENCODER,
    "combined": {"model": "combined"},
    "linear": VECTORS | {"model": "linear"},
    "one site": {"clients": 1},
    "fine-tuning": FROM,
    "linear fine-tuning": FROM | {"model": "linear"},
    "private": PRIVATE,
    "private, with an encoder": PRIVATE | ENCODER | {"dp_unit": "sentence", "dp_units": 50_000},
    "private bilstm": PRIVATE | {"model": "bilstm"},
    "private sites": PRIVATE | {"dp_unit": "site"},
    "paper": VECTORS | {"preset": "paper"},
    "paper-summed": VECTORS | {"preset": "paper-summed"},
}


def resolved(given):
    sites = given.get("clients", 4)
    data = DataSummary(sites, True, "fine", LABELS, units=750, sentences=3000, words=60_000)
    roster = {f"site-{number}": bytes([number]) * 32 for number in range(sites)}
    with mock.patch("secfedner.plan.resolve.calibrate", lambda *given: sum(given)):
        return resolve(Plan(**{"locale": "en_US"} | given), data, {}, roster)


@pytest.mark.parametrize("case", CASES)
def test_giving_any_setting_its_resolved_default_resolves_to_the_same_plan(case):
    usual = resolved(CASES[case])
    for name in Plan.model_fields:
        assert resolved(CASES[case] | {name: getattr(usual, name)}).digest == usual.digest, name
    assert resolved(usual.given).digest == usual.digest


def test_those_cases_reach_every_recipe():
    cases = [Case(resolved(given).given, None) for given in CASES.values()]
    assert [recipe.name for recipe in RECIPES if not any(map(recipe.applies, cases))] == []


def test_a_size_of_the_bilstm_does_not_swap_the_private_model():
    assert Plan(**PRIVATE, hidden=100).model == "linear"
    with pytest.raises(InputError, match="no use for hidden"):
        Plan(**PRIVATE, hidden=64)


def test_giving_the_rounds_does_not_halve_a_lone_sites_network():
    assert Plan(clients=1, rounds=50).hidden == Plan(clients=1).hidden == 200


def test_a_settings_definition_is_its_flag_and_its_help():
    shown = " ".join(build_parsers()[2]["run",].format_help().split())
    assert f"--colluders C {Fields.model_fields['colluders'].description}" in shown


def test_a_plan_may_have_as_many_sites_as_the_protocol():
    assert Plan(clients=MAX_SITES).clients == MAX_SITES
    with pytest.raises(InputError, match="clients is wrong"):
        Plan(clients=MAX_SITES + 1)

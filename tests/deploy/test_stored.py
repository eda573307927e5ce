"""What a released site or coordinator stored still opens. The fixtures are never made again.

Their text is invented, and their keys protect nothing.
"""

import hashlib
import json
from pathlib import Path

import pytest
from runs import SITES, site_of

from secfedner import InputError, Tagger
from secfedner.data.document import sentences_of
from secfedner.deploy.enrolment.coordinator_dir import CoordinatorDir
from secfedner.deploy.enrolment.policy import Policy
from secfedner.deploy.enrolment.site_dir import SiteDir
from secfedner.deploy.position import Position
from secfedner.deploy.site import record
from secfedner.migrations.keys import protocol_1_vocabulary_key
from secfedner.plan.resolved import ResolvedPlan
from secfedner.train.schedule import Training

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_a_version_1_memory_gives_the_key_of_its_runs_model_and_no_other_does():
    folder = FIXTURES / "v1/finished"
    plan = ResolvedPlan.read(folder / "plan.toml")
    first, second = (folder.joinpath(f"keys/{name}.memory").read_bytes() for name in plan.names[:2])

    def key_in(memory):
        return protocol_1_vocabulary_key(
            memory, name=plan.names[0], terms=plan.terms, plan_digest=plan.digest
        )

    assert key_in(first) == (folder / "model/vocabulary.key").read_bytes()
    assert key_in(next(FIXTURES.glob("v7/site/runs/*/keys/*.memory")).read_bytes()) is None
    altered = json.dumps(json.loads(first) | {"group_secret": "00" * 32}).encode()
    for memory in (second, altered, first[:-9], b"[]"):
        with pytest.raises(InputError, match="damaged, or is from another site"):
            key_in(memory)


def test_a_successor_opens_and_takes_the_rest_of_its_sums():
    """With it: a version 3 checkpoint, a version 2 memory and position, and a signed record."""
    folder, home = FIXTURES / "v7", SiteDir(FIXTURES / "v7/site")
    hub, (name, identity) = CoordinatorDir(folder / "coordinator"), home.open()
    plan = hub.invitation().plan
    assert plan.continues.left == {"ward-03": True} and len(hub.settings().retired) == 1
    assert Position.load(hub.position_path, plan).round == 3
    stored = home.run_of(plan.digest)
    site = site_of(
        plan,
        name,
        identity,
        sentences_of(SITES[0]),
        stored.protocol_memory(name),
        stored.checkpoint()[0],
    )
    for number in (4, 5):
        site.replay(Training(number), [(folder / f"sum-{number}.bin").read_bytes()])
    assert hashlib.sha256(site.state.model.weights.tobytes()).hexdigest().startswith("426333eda67d")
    assert record(dir=home.path).plans[plan.digest.hex()]["consent"]
    with pytest.warns(UserWarning, match="not co-signed"):
        assert Tagger.load(folder / "model").labels == plan.data.labels


def test_a_version_1_position_server_settings_and_policy_open():
    hub = CoordinatorDir(FIXTURES / "v3/coordinator")
    plan, written = hub.invitation().plan, json.loads(hub.position_path.read_text())
    position = Position.load(hub.position_path, plan)
    assert written["version"] == 1 and written["step"] > 2
    assert (position.log, position.round) == (written["log"], written["step"] - 2)
    assert (hub.settings().retired, hub.settings().earlier) == ((), ())
    assert not list(Policy.load(FIXTURES / "v3/site/policy.toml").objections(plan, has_begun=True))

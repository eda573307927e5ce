"""A deployment from Python: `deploy.site` and `deploy.coordinator`."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from ports import free_port
from runs import DEMO, LABELS, SITES, small_plan

from secfedner import InputError, Tagger
from secfedner.deploy import coordinator, site

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMES = ("east", "north", "west")


@pytest.fixture
def proposal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(tmp_path / "ledgers"))
    for name in NAMES:
        site.init(name, dir=name, min_subjects=1)
    cards = [f"{name}/card.json" for name in NAMES]
    plan = small_plan(labels=LABELS, rounds=2)
    return coordinator.init(cards, plan, advertise=f"127.0.0.1:{free_port()}")


def test_a_federation_runs_on_documents_in_memory_and_prints_nothing(proposal, nats, capfd):
    def join(name, notes):
        return site.join(
            proposal.invitation, digest=proposal.digest, dir=name, train=notes, yes=True, wait=60
        )

    with ThreadPoolExecutor(4) as pool:
        serving = pool.submit(coordinator.serve)
        results = list(pool.map(join, NAMES, SITES))
    assert serving.result().lacking == () and len({r.model_digest for r in results}) == 1
    assert coordinator.status().state == "finished"
    exported = site.export(dir="east")
    assert exported.is_co_signed and Tagger.load(exported.path).labels == LABELS
    assert site.record(dir="east").plans[proposal.digest]["consent"]["by"] == "--yes"
    gain = site.compare(dir="east", train=SITES[0], test=DEMO.test[:3]).gain
    assert gain.entities == sum(len(note.entities) for note in DEMO.test[:3])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda path: site.init(7), "`name` must be a string"),
        (lambda path: site.init("a", max_epsilonn=1), "not a setting"),
        (lambda path: site.join(path, dir="east", yes="no"), "`yes` must be True or False"),
        (lambda path: site.join(path, dir="east", epsilon=9), "plan is the coordinator's"),
        (lambda path: coordinator.init([], {}, advertise="a"), "`plan` must be a Plan"),
        (lambda path: coordinator.init([], small_plan(), advertise=[]), "advertise"),
        (lambda path: coordinator.amend(remove="south"), "'south' is not on the roster"),
        (lambda path: coordinator.serve(wait="long"), "`wait` must be a number"),
    ],
)
def test_a_wrong_argument_is_named(proposal, call, cause):
    with pytest.raises(InputError, match=cause):
        call(proposal.invitation)

"""The renaming check passes with stand-ins, and fails if any name gets past them."""

import pytest
from runs import SITES, job_for, private_plan, small_plan

from secfedner import Plan
from secfedner._progress import Progress
from secfedner.auditing.attacks.measure import measure
from secfedner.auditing.attacks.planting import Amounts
from secfedner.auditing.attacks.renaming_check import check_renaming
from secfedner.train import dataset
from secfedner.train.compute import ComputeOptions
from secfedner.train.sources import DataPaths

PLANS = {
    "bilstm": small_plan(),
    "combined": small_plan(model="combined"),
    "census": small_plan(vocab="census", census_max_words=4000),
    "private linear": Plan(epsilon=4.0, table_rows=512, warm_start=20),
    "private bilstm": private_plan(dp_unit="sentence"),
    "private site": private_plan(dp_unit="site", local_epochs=0.5),
}


def checked(plan):
    job = job_for(plan, DataPaths(sites=SITES))
    return check_renaming(job, ComputeOptions(1), Progress(), bytes(32))


@pytest.fixture
def one_note_keeps_its_names(monkeypatch):
    blanked = dataset.blanked

    def but_the_last(documents, *rest):
        return [*blanked(documents, *rest)[:-1], *documents[-1:]]

    monkeypatch.setattr(dataset, "blanked", but_the_last)


@pytest.mark.parametrize("name", PLANS)
def test_with_stand_ins_no_upload_differs_and_the_control_fires(name):
    found = checked(PLANS[name])
    assert found["uploads"] >= len(SITES) and found["renamed_documents"] == sum(map(len, SITES))
    assert found["differing"] == 0 and found["control_fired"]


@pytest.mark.parametrize("name", ["bilstm", "private linear"])
def test_without_stand_ins_the_uploads_differ_though_the_same_data_gives_the_same(name):
    found = checked(PLANS[name].replace(stand_ins="off"))
    assert found["differing"] >= len(SITES) and found["control_fired"]


@pytest.mark.usefixtures("one_note_keeps_its_names")
@pytest.mark.parametrize("name", ["bilstm", "private linear", "private site"])
def test_one_note_at_each_site_that_gets_past_the_stand_ins_is_noticed(name):
    assert checked(PLANS[name])["differing"] >= len(SITES)


@pytest.mark.usefixtures("one_note_keeps_its_names")
def test_a_failure_is_a_high_finding():
    job = job_for(small_plan(rounds=2), DataPaths(sites=SITES))
    _, findings = measure(job, ComputeOptions(1), Progress(), Amounts(20, 100, 20, 0, 1, 200))
    assert (findings[0].id, findings[0].severity) == ("renaming-failed", "high")

import dataclasses
import itertools

import numpy as np
import pytest
from outside import fixed_secrets
from patients import note, write_rows
from runs import DEMO, SITES, fixed_vocabulary_key, private_plan, write_conll, write_vectors

from secfedner import InputError, read, run
from secfedner.data.partition import split_units, units_of
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.accountant import PrivacyEvent, epsilon_of
from secfedner.privacy.noise import Mechanism, SecretRandom
from secfedner.report.statements.observers import exposure
from secfedner.secagg import Coordinator
from secfedner.secagg._messages import Upload
from secfedner.secagg._wire import decode

pytestmark = pytest.mark.filterwarnings("ignore:There are only")


def test_a_private_run_learns_and_reports_its_guarantee(tmp_path, capsys, toy_demo):
    plan = private_plan(epsilon=8.0, rounds=30, sample_rate=0.05, global_learning_rate=0.05)
    plan = plan.replace(dp_unit="sentence")
    with fixed_secrets():
        result = run(plan, out=tmp_path, workers=1, progress=True)
    privacy = result.privacy
    assert result.f1 > 0.4
    spend = PrivacyEvent(privacy["noise_multiplier"], privacy["sample_rate"], privacy["steps"])
    assert spend[1:] == (0.05, 30) and 7.9 < privacy["epsilon"] == epsilon_of([spend], 1e-5) <= 8
    assert (privacy["unit"], privacy["inferred"]) == ("sentence", ["labels", "dp_units"])
    rounds = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Round")]
    shown = [float(line.split("ε ≤ ")[1].split()[0]) for line in rounds]
    assert shown == sorted(shown) and shown[1] < 6 and shown[-1] >= privacy["epsilon"]
    assert all("(δ = 1e-05, per sentence)" in line for line in rounds)
    sights = exposure(ResolvedPlan.read(tmp_path / "plan.toml"), privacy, ())
    assert "the labels and the count: taken from the data" in sights["Not protected"]
    assert run(out=tmp_path, resume=True) == result


@pytest.mark.filterwarnings("ignore:The sites are split")
@pytest.mark.parametrize(
    "settings",
    [
        {"dp_unit": "document", "vocab": "hybrid", "max_dropouts": 1, "simulate_dropout": 0.1},
        {"dp_unit": "subject", "split": "skewed", "vocab": "public", "clients": 12},
        {"dp_unit": "site", "local_epochs": 2.0, "global_step": "plain", "vocab": "public"},
        {"dp_noise": "local", "secure_agg": False, "vocab": "public", "clients": 2},
        {"clients": 1, "vocab": "public"},
    ],
)
def test_the_seed_decides_neither_noise_nor_sample(settings, tmp_path, monkeypatch):
    samples, sample = [], SecretRandom.poisson_sample
    monkeypatch.setattr(
        SecretRandom, "poisson_sample", lambda *a: samples.append(sample(*a)) or samples[-1]
    )
    plan = private_plan(**({"rounds": 3, "clients": 4} | settings))
    data = {"train": SITES[3] + SITES[2], "vectors": write_vectors(tmp_path / "v.txt")}
    with fixed_vocabulary_key():
        first, second = (run(plan, out=tmp_path / out, workers=1, **data) for out in "ab")
    assert first.model_digest != second.model_digest
    assert first.privacy == second.privacy and first.privacy["epsilon"] <= plan.epsilon
    taken = [sample.tolist() for sample in samples]
    assert plan.dp_unit == "site" or taken[: len(taken) // 2] != taken[len(taken) // 2 :]


@pytest.mark.parametrize("settings", [{"dp_units": 100, "max_dropouts": 1}, {"dp_unit": "site"}])
def test_nothing_but_the_noised_vector_depends_on_the_data(tmp_path, monkeypatch, settings):
    """With the keys and that vector held still, other data must give the very same bytes."""
    plan = private_plan(labels=("DATE", "LOC", "ORG", "PER"), rounds=2, **settings)
    receive, release, numbers = Coordinator.receive, Mechanism.release, itertools.count()

    def observe(sites):
        sent, folder = [], tmp_path / str(next(numbers))
        monkeypatch.setenv("SECFEDNER_LEDGERS", str(folder / "ledgers"))
        monkeypatch.setattr(Coordinator, "receive", lambda c, m: sent.append(m) or receive(c, m))
        with fixed_secrets():
            result = run(plan, sites=sites, out=folder / "run", workers=1)
        return sent, dataclasses.replace(result, seconds=0, folder="")

    monkeypatch.setattr("secrets.randbelow", lambda _: 7)
    few = [site[:1] for site in SITES]
    assert observe(SITES)[0] != observe(few)[0]
    monkeypatch.setattr(Mechanism, "release", lambda self, total: release(self, 0 * total))
    (sent, result), other = observe(SITES), observe(few)
    assert (sent, result) == other and result.privacy["inferred"] == []
    assert sum(isinstance(decode(message).body, Upload) for message in sent) == 2 * len(SITES)


def test_a_noise_level_in_a_plan_is_worked_out_again(tmp_path):
    plan = private_plan(rounds=2, noise_multiplier=0.01)
    privacy = run(plan, sites=SITES, out=tmp_path, workers=2).privacy
    assert privacy["noise_multiplier"] > 0.3 and privacy["epsilon"] <= plan.epsilon


def test_a_stored_plan_with_too_little_noise_does_not_resume(tmp_path):
    run(private_plan(rounds=1), sites=SITES, out=tmp_path, workers=1)
    weakened = ResolvedPlan.of(ResolvedPlan.read(tmp_path / "plan.toml"), noise_multiplier=0.3)
    (tmp_path / "plan.toml").write_bytes(weakened.toml())
    (tmp_path / "result.json").unlink()
    with pytest.raises(InputError, match="too little noise"):
        run(sites=SITES, out=tmp_path, resume=True, workers=1)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"local_epochs": 2.0}, "one site's share of the noise"),
        ({"batch_size": 5, "dp_unit": "document"}, "exactly one gradient step"),
        ({"local_epochs": 2.0, "dp_noise": "local"}, "exactly one gradient step"),
        ({"secure_agg": False}, "Shared noise needs secure aggregation"),
        ({"secure_agg": False, "dp_unit": "site"}, "Shared noise needs secure aggregation"),
        ({"vocab": "census"}, "would void"),
        ({"dp_unit": "document"}, "needs document boundaries"),
        ({"dp_unit": "subject"}, "1 of 1 have none"),
        ({"dp_unit": "site", "sample_rate": 0.5}, "every site takes part"),
        ({"colluders": 2}, "not among 2 colluders"),
        ({"epsilon": None, "delta": 1e-6}, "does nothing without"),
        ({"epsilon": None, "dp_unit": "document"}, "does nothing without"),
        ({"epsilon": 0.0}, "epsilon is wrong"),
        ({"epsilon": float("inf")}, "epsilon is wrong"),
        ({"delta": 0.0}, "delta is wrong"),
        ({"delta": 1.0}, "delta is wrong"),
        ({"dp_units": -4}, "dp_units is wrong"),
    ],
)
def test_a_plan_that_would_void_the_guarantee_is_refused(settings, reason, tmp_path):
    (tmp_path / "a.conll").write_text("Ada B-PER\nleft O\n\nBao B-PER\n")
    with pytest.raises(InputError, match=reason):
        run(
            private_plan(
                **{"dp_unit": "sentence"} | settings if settings.get("epsilon", 1) else settings
            ),
            sites=[tmp_path / "a.conll"] * 3,
            out=tmp_path / "run",
        )
    assert not (tmp_path / "run").exists()


def test_a_large_delta_that_was_asked_for_and_a_wrong_count_are_warned_of(tmp_path):
    plan = private_plan(rounds=1, delta=0.2, dp_units=1)
    with pytest.warns(UserWarning) as heard:
        run(plan, sites=SITES, out=tmp_path, workers=1)
    text = " ".join(str(warning.message) for warning in heard)
    assert "given away whole" in text and "counts on 1 units" in text


def test_one_raw_text_cannot_choose_the_tokeniser_for_all(tmp_path):
    sites = [*SITES[:3], read(write_rows(tmp_path / "a.jsonl", [note(1)]), subject="patient_id")]
    with pytest.raises(InputError, match="Name the `tokeniser`"):
        run(private_plan(), sites=sites, out=tmp_path / "run")


def test_a_subjects_documents_are_one_unit_across_files(tmp_path):
    (tmp_path / "a").write_text("-DOCSTART- subject=7\nAda B-PER\n-DOCSTART- -X- subject=8\nBo O\n")
    (tmp_path / "b").write_text("-DOCSTART-\tsubject=7\tO\n\nleft O\n\nlate O\n")
    documents = read(tmp_path / "a") + read(tmp_path / "b")
    sizes = {
        kind: [len(unit) for unit in units_of(documents, kind)]
        for kind in ("sentence", "document", "subject")
    }
    assert sizes == {"sentence": [1] * 4, "document": [1, 1, 2], "subject": [3, 1]}
    assert "7" not in repr(documents[0])


@pytest.mark.parametrize(
    "rest",
    [
        "subject=12,doc=3",
        'subject="12"',
        "subject=12\u200b",
        "subject=MRN 12",
        "subject=",
        "subject=1 subject=2",
        "Subject=12",
        "subject: 12",
        "subject = 12",
    ],
)
def test_a_subject_that_could_be_misread_is_refused_by_line(rest, tmp_path):
    (tmp_path / "a").write_text(f"Ada B-PER\n\n-DOCSTART- {rest}\nBo O\n", encoding="utf-8")
    with pytest.raises(InputError, match="line 3: the subject is unclear"):
        read(tmp_path / "a")


def test_changed_boundaries_do_not_resume(tmp_path):
    train = write_conll(tmp_path / "train.conll", SITES[0])
    plan = private_plan(rounds=1, clients=1, dp_unit="document")
    run(plan, sites=[train], out=tmp_path / "run", workers=1)
    train.write_text(train.read_text().replace("\n\n", "\n\n-DOCSTART- O\n\n"))
    with pytest.raises(InputError, match="training data differs"):
        run(out=tmp_path / "run", resume=True)


@pytest.mark.parametrize(("kind", "ratio"), [("uniform", 1), ("skewed", 4.36)])
def test_a_split_keeps_units_whole_and_one_more_unit_moves_no_other(kind, ratio):
    units = units_of([document for site in DEMO.sites for document in site], "document")
    before, after = (split_units(some, 3, kind, 1) for some in (units[1:], units))
    assert [[unit for unit in share if unit != units[0]] for share in after] == before
    assert sum(map(len, after)) == len(units)
    assert np.log(len(after[2]) / len(after[0]) / ratio) == pytest.approx(0, abs=0.35)
    assert split_units(units, 3, kind, 2) != after

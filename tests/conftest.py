import io
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Test processes share the cores, and idle threads would spin on them.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def own_cache_and_ledgers(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SECFEDNER_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("SECFEDNER_LEDGERS", str(tmp_path_factory.mktemp("ledgers")))
        patch.setenv("SECFEDNER_FEATURES", str(tmp_path_factory.mktemp("features")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    from encoders import write_encoder

    return write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def corpora():
    folder = os.environ.get("SECFEDNER_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SECFEDNER_TEST_DATA does not name a folder of real corpora")
    return Path(folder)


@pytest.fixture
def nats():
    if not shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin"):
        pytest.skip("nats-server is not installed")


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    from runs import SITES, fixed_vocabulary_key, small_plan

    import secfedner

    plan = small_plan(rounds=40, local_epochs=1, global_learning_rate=0.04, dropout=0.1)
    # So that it is the same model on a CPU with bfloat16 and on one without.
    plan = plan.replace(precision="float32")
    # A model this small finds the toy names only if it has met them, and tests count on that.
    plan = plan.replace(stand_ins="off")
    # Tests also count on the plain sentences that it leaves alone, which other rounding changes.
    plan = plan.replace(ring_bits=32)
    with fixed_vocabulary_key():
        return secfedner.run(plan, sites=SITES, out=tmp_path_factory.mktemp("m"), workers=1).folder


@pytest.fixture
def toy_demo(monkeypatch):
    """For runs with no data that do not test the demo's own notes, which are slow to learn."""
    from toy_corpus import generate_toy_corpus

    for module in ("dataset", "trials"):
        monkeypatch.setattr(
            f"secfedner.train.{module}.generate_demo", lambda sites, *_: generate_toy_corpus(sites)
        )


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    from secfedner.cli.main import main

    monkeypatch.chdir(tmp_path)

    def call(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["secfedner", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def flags_in_messages():
    """For tests that call a command's parts directly, and expect what the command would say."""
    from secfedner._spelling import command_line

    with command_line():
        yield

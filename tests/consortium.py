"""A federation of real processes, around a real nats-server."""

import contextlib
import json
import multiprocessing
import os
import re
import shutil
import signal
import time
from pathlib import Path
from unittest import mock

from outside import write_notes
from party_process import play
from ports import free_port
from runs import DEMO, LABELS, SITES, SMALL, corpus_for, write_conll

import secfedner
from secfedner._progress import Progress
from secfedner.deploy.enrolment.coordinator_dir import CoordinatorDir
from secfedner.deploy.enrolment.policy import Policy
from secfedner.deploy.enrolment.proposal import found
from secfedner.deploy.enrolment.site_dir import Card, SiteDir
from secfedner.deploy.nats.configuration import addresses
from secfedner.deploy.position import Position
from secfedner.plan.plan import Plan
from secfedner.privacy.account import Account
from secfedner.runs.folder import RunFolder
from secfedner.train.assets import AssetPaths, Assets
from secfedner.train.job import Job
from secfedner.train.sources import DataPaths

# Each party is forked from a process that has already spent seconds on these imports.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        *("secfedner.cli.site", "secfedner.cli.coordinator", "secfedner.cli.main"),
        *("secfedner.deploy.joining", "secfedner.deploy.serving", "dp_accounting", "opacus"),
        *("secfedner.models.bilstm_crf.training", "secfedner.models.bilstm_crf.prediction"),
        *("secfedner.models.bilstm_crf.clipping", "secfedner.models.linear.training"),
        *("pytest", "party_process"),
    ]
)


def write_subjects(path, documents):
    """Columns, in which each document is about a subject of its own."""
    first, *rest = write_conll(path, documents).read_text("utf-8").split("-DOCSTART- O")
    marked = (f"-DOCSTART- subject={path.stem}-{n}{text}" for n, text in enumerate(rest))
    path.write_text(first + "".join(marked), "utf-8")


class Consortium:
    """A coordinator's folder and its sites', and their processes."""

    def __init__(
        self, folder, sites=3, advertise=None, listen=None, given=None, policy=(), **settings
    ):
        self._settle_in(folder)
        self.policy.update(policy)
        self.names = [f"ward-{number:02}" for number in range(sites)]
        cards = [Card.load(self.add_site(name)) for name in self.names]
        usual = SMALL | {"labels": LABELS, "rounds": 3, "silence_seconds": 20}
        if "epsilon" in settings and settings.get("hidden", SMALL["hidden"]):
            usual["model"] = "bilstm"
        asked = Plan.draft(**usual | settings, clients=sites)
        servers, own = addresses([advertise or f"127.0.0.1:{free_port()}"], listen)
        self.plan = found(self.hub, asked, cards, given or AssetPaths(), servers, own, Progress())

    @classmethod
    def unpacked(cls, archive, folder):
        """A stored deployment on the notes of `write_notes`, moved to a port that is free."""
        self = cls.__new__(cls)
        self._settle_in(folder)
        shutil.unpack_archive(archive, folder, filter="data")
        address = f"127.0.0.1:{free_port()}"
        for name in ("invitation.json", "coordinator.json", "nats.conf"):
            path = self.hub.path / name
            path.write_text(re.sub(r"127\.0\.0\.1:\d+", address, path.read_text()))
        self.plan = self.hub.invitation().plan
        self.names = list(self.plan.names)
        write_notes(folder)
        for name in self.names:
            shutil.copy(folder / "test.conll", folder / f"{name}.test")
        return self

    def _settle_in(self, folder):
        self.folder, self.hub = Path(folder), CoordinatorDir(Path(folder, "coordinator"))
        self.extra_words, self.namespaces, self._running = [], {}, {}
        self.environments = {}  # more variables, by party
        self.policy = {"min_subjects": 1}  # of each site that is added

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._running.values():
            process.terminate()
        for process in self._running.values():
            process.join(10)
            process.kill()
        # Only a coordinator that was killed and never started again leaves its server behind.
        if any(p.exitcode == -signal.SIGKILL for p in self._running.values()):
            with contextlib.suppress(OSError, ValueError):
                os.kill(int((self.hub.path / "nats.pid").read_text()), signal.SIGKILL)

    def join_words(self, name):
        words = ["site", "join", "coordinator/invitation.json", "--dir", name, "--yes", "--json"]
        words += ["--digest", self.plan.digest.hex(), "--train", f"{name}.conll"]
        return [*words, "--test", f"{name}.test", *self.extra_words]

    def start(self, name, fault=None, words=None):
        usual = ["coordinator", "serve"] if name == "coordinator" else self.join_words(name)
        arguments = self.folder, name, words or usual, fault, self.namespaces.get(name)
        arguments += (self.environments.get(name, {}),)
        self._running[name] = PROCESSES.Process(target=play, args=arguments)
        self._running[name].start()
        return self._running[name]

    def run(self, faults=None, seconds=90):
        """Start whoever is not running. Whoever is killed gives the same command again."""
        for name in ("coordinator", *self.names):
            if name not in self._running or not self._running[name].is_alive():
                self.start(name, (faults or {}).get(name))

        def is_over():
            for name, process in self._running.items():
                if process.exitcode == -signal.SIGKILL or (
                    name == "coordinator" and process.exitcode == 0 and not self.is_over()
                ):
                    self.start(name)
                elif process.exitcode:
                    raise AssertionError(f"{name} failed: {self.log(name)[-1500:]}")
            return all(process.exitcode == 0 for process in self._running.values())

        self.wait_until(is_over, seconds)
        return [json.loads(self.run_folder(n).result_path.read_text()) for n in self.names]

    def is_over(self):
        return Position.load(self.hub.position_path, self.plan).is_over

    def serve(self, faults=None):
        """Start every party, and return their processes by name."""
        parties = "coordinator", *self.names
        return {name: self.start(name, (faults or {}).get(name)) for name in parties}

    def stop(self, *names):
        for process in [self._running.pop(name) for name in names or list(self._running)]:
            process.terminate()
            process.join()

    def command(self, *words):
        """The exit status, stdout and stderr of a short command."""
        for suffix in ("out", "log"):
            (self.folder / f"command.{suffix}").unlink(missing_ok=True)
        process = self.start("command", words=list(map(str, words)))
        self._running.pop("command").join()
        return process.exitcode, (self.folder / "command.out").read_text(), self.log("command")

    def add_site(self, name):
        """Its keys and its notes. Returns the path of its card."""
        self.folder.mkdir(exist_ok=True)
        number = len(list(self.folder.glob("*/card.json")))
        write_subjects(self.folder / f"{name}.conll", SITES[number % len(SITES)])
        write_conll(self.folder / f"{name}.test", DEMO.test[number : number + 2])
        SiteDir(self.folder / name).create(name, Policy(**self.policy).toml())
        return self.folder / name / "card.json"

    def amend(self, *words):
        """Stop everyone, and make the successor the plan. Returns what the coordinator said."""
        self.stop()
        status, _, said = self.command("coordinator", "amend", *words)
        assert status == 0, said
        self.plan = self.hub.invitation().plan
        self.names = list(self.plan.names)
        return said

    def round_at(self, name):
        return self.run_folder(name).checkpoint()[0].round

    def wait_until(self, condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"It took too long.{self._last_words()}"
            time.sleep(0.1)

    def _last_words(self):
        return "".join(f"\n{name}: {self.log(name)[-600:]}" for name in self._running)

    def run_folder(self, name):
        return RunFolder(self.folder / name / "runs" / self.plan.digest.hex()[:12])

    def log(self, name):
        path = self.folder / f"{name}.log"
        return path.read_text("utf-8", "replace") if path.exists() else ""

    def trace(self, name, key):
        path = self.folder / f"{name}.trace"
        lines = path.read_text().splitlines() if path.exists() else []
        return [note for note in map(json.loads, lines) if key in note]

    def check_invariants(self, results):
        assert len({result["model_digest"] for result in results}) == 1
        for name in self.names:
            masks = [mask for note in self.trace(name, "masks") for mask in note["masks"]]
            assert len(set(masks)) == len(masks) and (masks or self.plan.max_dropouts)
            if self.plan.privacy:
                rounds = range(3, self.plan.rounds + 3)
                sent = self.trace(name, "charged")
                uploads = [n for n in sent if n["kind"] == "Upload" and n["round"] in rounds]
                assert all(note["charged"] > count for count, note in enumerate(uploads))
                assert sent[-1]["charged"] <= self.plan.rounds

    def kept(self, name):
        """A copy of the site's run folder, from just before it deleted its secrets."""
        return RunFolder(self.folder / f"{name}.kept")

    def their_secrets(self):
        """Within this, a simulation's sites order their text as these sites did."""
        secrets = {name: self.kept(name).training_secret(name) for name in self.names}
        return mock.patch.object(RunFolder, "training_secret", side_effect=secrets.__getitem__)

    def simulated_digest(self):
        """That of `secfedner run` with this plan, and with the keys that the sites had."""
        sources = DataPaths(sites=[self.folder / f"{name}.conll" for name in self.names])
        job = Job(self.plan, corpus_for(self.plan.as_request(), sources), Assets(), Account())
        identities = {n: SiteDir(self.folder / n).open()[1].export() for n in self.names}
        folder = RunFolder(self.folder / "simulated")
        secrets = {name: self.kept(name).training_secret(name) for name in self.names}
        job.set_up(folder, sources, identities, None, secrets)
        for name in self.names:
            folder.save_protocol_memory(name, (self.folder / f"{name}.first-memory").read_bytes())
        return secfedner.run(out=folder.path, resume=True, workers=1).model_digest

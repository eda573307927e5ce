"""Every command of the deployment pages, as written there, in one federation's life."""

import json
import os
import re
import shlex
import shutil
import time
from pathlib import Path

import pytest
from consortium import PROCESSES
from party_process import Fault, play
from ports import free_port
from runs import DEMO

from secfedner.deploy.enrolment.invitation import Invitation
from secfedner.deploy.enrolment.wording import digest_words
from secfedner.runs.folder import RunFolder

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DOCS = Path(__file__).parents[2] / "docs"
# Only to make the training short.
SMALL = "rounds = 6\nwarm_start = 30\ntable_rows = 4096\nsilence_seconds = 3\n"


def shown_commands():
    text = "".join((DOCS / page).read_text("utf-8") for page in ("deployment.md", "operating.md"))
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", " ")
    commands = [shlex.split(line, comments=True) for line in lines.splitlines()]
    assert all(words[0] == "secfedner" for words in commands if words)
    return [" ".join(words[1:]) for words in commands if words]


class Operators:
    """Each has a folder and a terminal of their own, and types what the manual shows."""

    def __init__(self, folder):
        self.folder, self.unused, self.processes = folder, set(shown_commands()), []
        self._terminals, self._answers, self._host = {}, {}, f"127.0.0.1:{free_port()}"
        (folder / "hub/cards").mkdir(parents=True)
        (folder / "hub/small.toml").write_text(SMALL)

    def start(self, who, known_by, *more, fault=None, answer=None, **instead):
        (command,) = [each for each in shown_commands() if re.search(known_by, each)]
        self.unused.discard(command)
        for old, new in {"hub.example.org": self._host, **instead}.items():
            command = command.replace(old, new)
        home = self.folder / who
        home.mkdir(exist_ok=True)
        words = []
        for word in command.split():
            words += sorted(map(str, home.glob(word))) if "*" in word else [word]
        if answer:
            self._answers[who] = self.questions_to(who), answer
        terminal = os.ttyname(self._terminal(who)[1])
        arguments = home, who, [*words, *more], fault, None, {}, terminal
        self.processes.append(PROCESSES.Process(target=play, args=arguments))
        self.processes[-1].start()
        return self.processes[-1]

    def run(self, who, *arguments, **options):
        assert self.status_of(self.start(who, *arguments, **options)) == 0, self.said(who)

    def status_of(self, process):
        self.wait_until(lambda: process.exitcode is not None)
        return process.exitcode

    def _terminal(self, who):
        if who not in self._terminals:
            self._terminals[who] = os.openpty()
        return self._terminals[who]

    def type(self, who, line):
        os.write(self._terminal(who)[0], f"{line}\n".encode())

    def said(self, who):
        return (self.folder / who / f"{who}.log").read_text("utf-8")

    def questions_to(self, who):
        return self.said(who).count("[y/N]")

    def wait_until(self, condition):
        deadline = time.monotonic() + 150
        while not condition():
            for who, (asked, answer) in list(self._answers.items()):
                if self.questions_to(who) > asked:
                    self.type(who, answer)
                    del self._answers[who]
            if time.monotonic() > deadline:
                logs = self.folder.glob("*/*.log")
                pytest.fail("".join(f"\n{log.name}: {log.read_text()[-700:]}" for log in logs))
            time.sleep(0.1)

    def found_site(self, name, number):
        self.run(name, "site init", north=name)
        self.send_card(name)
        text = DEMO.sites[number % len(DEMO.sites)]
        parts = {"notes": text[:8], "held-out": text[8:10], "new-notes": text[10:18]}
        for part, notes in parts.items():
            rows = [
                {"text": note.text, "label": [[e.start, e.end, e.label] for e in note.entities]}
                | {"patient_id": f"{part}-{place}"}
                for place, note in enumerate(notes)
            ]
            (self.folder / name / part).mkdir()
            (self.folder / name / part / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def send_card(self, name):
        shutil.copy(self.folder / name / f"site/{name}.card.json", self.folder / "hub/cards")

    def plan(self, of="coordinator"):
        return Invitation.load(self.folder / "hub" / of / "invitation.json").plan

    def invite(self, *names, of="coordinator"):
        for name in names:
            shutil.copy(self.folder / "hub" / of / "invitation.json", self.folder / name)

    def run_folder(self, name):
        return RunFolder(self.folder / name / "site/runs" / self.plan().digest.hex()[:12])

    def results(self):
        paths = [self.run_folder(name).result_path for name in self.plan().names]
        return [json.loads(path.read_text()) for path in paths]

    def last_screen(self, name):
        """From the list of sites to the question."""
        screens = re.findall(r"The sites: .*?\[y/N\]", self.said(name), re.DOTALL)
        lines = screens[-1].splitlines()
        assert len(lines) <= 24 and max(map(len, lines)) <= 80, screens[-1]
        screen = " ".join(screens[-1].split())
        assert " ".join(digest_words(self.plan().digest)) in screen
        return screen

    def close(self):
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            process.join()
        for ends in self._terminals.values():
            for end in ends:
                os.close(end)


@pytest.fixture
def people(tmp_path, nats):
    operators = Operators(tmp_path)
    yield operators
    operators.close()


JOIN = "site join.*held-out"


def first_run(people):
    """It stalls in its third round, where east hangs. north is a service, with no operator."""
    for number, name in enumerate(["east", "north", "south"]):
        people.found_site(name, number)
    people.run("hub", "coordinator init.*--labels", "--plan", "small.toml")
    running = {"hub": people.start("hub", "coordinator serve")}
    people.invite("east", "north", "south")
    people.run("south", "site check")
    unattended = "--digest", " ".join(digest_words(people.plan().digest)).upper(), "--yes"
    running["north"] = people.start("north", JOIN, *unattended)
    running["south"] = people.start("south", JOIN, answer="y")
    running["east"] = people.start("east", JOIN, answer="y", fault=Fault(6, "before", "hang"))
    people.wait_until(lambda: people.run_folder("north").checkpoint().state.round == 2)
    assert "east, north, south" in people.last_screen("south")
    return running, unattended


def change_of_roster(people, running, unattended):
    people.run("east", "site export")
    people.found_site("valley", 3)
    left = people.run_folder("east")
    people.type("south", "y")
    people.run("hub", "coordinator amend")
    people.wait_until(lambda: "site confirm" in people.said("north"))
    people.wait_until(lambda: people.questions_to("south") == 2)
    assert "4 of 6 rounds are left" in people.last_screen("south")
    # --yes was for the first plan alone, and so was what south typed before it was asked.
    assert not people.run_folder("north").has_run
    people.run("north", "site confirm", answer="y")
    assert people.said("south").endswith("[y/N] ")
    people.type("south", "y")
    people.wait_until(lambda: people.run_folder("north").has_run)
    people.wait_until(lambda: people.run_folder("south").has_run)

    # A service that restarts has its old command, and the first invitation.
    running["north"].terminate()
    running["north"].join()
    running["north"] = people.start("north", JOIN, *unattended)

    people.run("hub", "coordinator revoke")
    assert people.status_of(running["south"]) == 2
    people.run("south", "site renew")
    people.send_card("south")
    people.run("hub", "coordinator renew")
    people.invite("east", "south", "valley")
    running["south"] = people.start("south", JOIN, answer="y")
    running["valley"] = people.start("valley", JOIN, answer="y")

    hung = running.pop("east")
    hung.terminate()
    hung.join()
    assert people.status_of(people.start("east", JOIN)) == 2
    assert "east has been removed" in people.said("east")
    people.run("east", "site leave", answer="y")
    secrets = [path for path in (people.folder / "east/site").rglob("*key*") if path.is_file()]
    assert secrets == [left.path / "model-2/vocabulary.key"]
    assert left.checkpoint().state.model is None

    assert [people.status_of(process) for process in running.values()] == [0] * 4
    assert "4 of 6 rounds are left" in people.last_screen("valley")
    assert len({result["model_digest"] for result in people.results()}) == 1


def later_run(people):
    """hill hangs after the handover, so that the test can see what it was given."""
    people.found_site("hill", 0)
    before, last = people.plan(), people.run_folder("north")
    spent = people.results()[0]["privacy"]["dataset"]["epsilon"]
    serving = people.start("hub", "coordinator next")
    people.wait_until(lambda: people.plan().digest != before.digest)
    names = people.plan().names
    people.invite(*names)
    running = [people.start(name, "site join.*new-notes", answer="y") for name in names[1:]]
    hill = people.start(
        "hill", "site join.*new-notes", answer="y", fault=Fault(4, "before", "hang")
    )
    people.wait_until(lambda: people.run_folder("hill").checkpoint().state.model)
    handed = people.run_folder("hill").checkpoint().state
    assert (handed.model.weights == last.checkpoint().state.model.weights).all()
    assert handed.inherited_key == (last.model_path / "vocabulary.key").read_bytes()
    assert (handed.round, handed.model.steps) == (0, 0)
    hill.terminate()
    hill.join()
    running += [people.start("hill", "site join.*new-notes", answer="y"), serving]
    assert [people.status_of(process) for process in running] == [0] * 5

    assert "spends a new ε" in people.last_screen("hill") and "ε ≤ 5" in people.last_screen("hill")
    results = people.results()
    assert len({result["model_digest"] for result in results}) == 1
    newcomer, north = (result["privacy"]["dataset"] for result in results[:2])
    assert newcomer["epsilon"] <= 2 and spent < north["epsilon"] <= 5
    assert north["name"] == "site-north"
    for name in names:
        model = json.loads((people.run_folder(name).model_path / "model.json").read_text())
        assert [origin["epsilon"] for origin in model["lineage"]] == [3, 2]
        assert model["lineage"][0]["first_plan_digest"] == before.first_digest


def new_federation(people):
    """As far as consent, which comes after every check."""
    (people.folder / "hub/cards/east.card.json").unlink()
    people.run("hub", "--initial-model", DIGEST=people.results()[0]["model_digest"])
    people.invite("north", of="second")
    model = people.run_folder("north").path.name
    assert people.status_of(people.start("north", "--from", answer="n", PLAN=model)) == 2
    assert "did not join, and nothing was sent" in people.said("north")


def test_every_command_of_the_deployment_pages_works(people):
    change_of_roster(people, *first_run(people))
    later_run(people)
    people.run("hub", "coordinator status")
    for name in ("record.jsonl", "north.card.json"):
        shutil.copy(people.folder / "north/site" / name, people.folder / "hub")
    people.run("hub", "site record")
    assert "besides what the finished runs spent" in (people.folder / "hub/hub.out").read_text()
    new_federation(people)
    assert people.unused == set()

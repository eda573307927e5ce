"""What the server and a site refuse."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from secfedner._progress import Progress
from secfedner.deploy.enrolment.certificates import Authority, requested_key
from secfedner.deploy.enrolment.invitation import Invitation
from secfedner.deploy.enrolment.site_dir import SiteDir
from secfedner.deploy.nats import streams
from secfedner.deploy.nats.configuration import Subjects, user_of
from secfedner.deploy.nats.connection import Credentials, NatsConnection, NotAdmitted
from secfedner.deploy.nats.server import Server
from secfedner.deploy.records import Answer
from secfedner.plan.resolved import ResolvedPlan
from secfedner.secagg import Site


@pytest.fixture
def served(found):
    federation = found()
    federation.start("coordinator")
    federation.wait_until(lambda: "Serving" in federation.log("coordinator"))
    return federation


@contextmanager
def link_as(federation, name, certificate=None):
    invitation = Invitation.load(federation.hub.invitation_path)
    path = federation.folder / "used.crt"
    path.write_text(certificate or invitation.certificates[name])
    credentials = Credentials(invitation.authority, path, federation.folder / name / "tls.key")
    inbox = Subjects(federation.plan).inbox_of(user_of(name))
    with NatsConnection(invitation.servers, credentials, inbox, 20, Progress()) as link:
        link.connect(30)
        yield link


def refusal(federation, name, words):
    process = federation.start(name, words=words)
    process.join(100)
    return process.exitcode, federation.log(name)


def test_an_unknown_certificate_is_refused(served):
    name = served.names[0]
    request = json.loads((served.folder / name / "card.json").read_text())["request"]
    key = requested_key(request)
    forged = Authority().for_client(user_of(name), key)
    with pytest.raises(NotAdmitted, match="does not know this certificate"):
        link_as(served, name, forged).__enter__()


def test_a_site_may_publish_only_as_itself_and_read_only_the_log(served):
    (own, other, _), subjects = served.names, Subjects(served.plan)
    for subject in (subjects.mail_from(other), subjects.log.subjects, subjects.mail.reading):
        with link_as(served, own) as link, pytest.raises(NotAdmitted, match="only as its own site"):
            streams.send(link, subject, b"anything", 30)
    hello = Site(served.plan.terms, other, SiteDir(served.folder / other).open()[1]).hello()
    with link_as(served, own) as link:
        streams.send(link, subjects.mail_from(own), Answer(position=1, message=hello.send).pack())
    served.wait_until(lambda: "in the name of another site" in served.log("coordinator"))


def test_a_different_plan_is_refused_whether_or_not_its_digest_is_given(served):
    name, path = served.names[0], served.folder / "other.json"
    honest = Invitation.load(served.hub.invitation_path)
    plan = ResolvedPlan.of(honest.plan, rounds=4)
    Invitation(plan, honest.authority, honest.servers, honest.certificates).save(path)
    words = [str(path) if "invitation" in word else word for word in served.join_words(name)]
    status, log = refusal(served, name, words)
    assert status == 2 and "holds a different plan" in log
    status, log = refusal(served, name, [*words, "--digest", plan.digest.hex()])
    assert status == 2 and "The coordinator runs a different plan" in log


def test_another_federations_server_is_refused(served, found):
    address = Invitation.load(served.hub.invitation_path).servers[0]
    stranger = found("stranger", advertise=str(address))
    status, log = refusal(stranger, stranger.names[0], None)
    assert status == 2 and "not this federation's" in log
    status, log = refusal(stranger, "coordinator", None)
    assert status == 1 and "port may be taken" in log


def test_a_running_server_is_used_by_its_url_unless_it_lets_anyone_in(found):
    federation = found()
    address, hub = Invitation.load(federation.hub.invitation_path).servers[0], federation.hub
    words = ["coordinator", "serve", "--server", f"tls://{address}"]
    elsewhere = shutil.copytree(hub.path, federation.folder / "elsewhere") / "nats.conf"
    strict = elsewhere.read_text()
    elsewhere.write_text(strict.replace("verify_and_map: true", "").replace("include", "#"))
    with Server(elsewhere, Progress()):
        assert "without a certificate" in refusal(federation, "coordinator", words)[1]
    elsewhere.write_text(strict)
    with Server(elsewhere, Progress()):
        federation.start("coordinator", words=words)
        federation.check_invariants(federation.run())
    assert not (hub.path / "log").exists()


def test_the_coordinator_serves_without_torch(found):
    federation = found()
    script = "import sys, secfedner.cli.main as cli\ntry: cli.main()\n"
    script += "finally: assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "coordinator", "serve", "--dir", federation.hub.path]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as coordinator:
        try:
            sites = [federation.start(name) for name in federation.names]
            assert coordinator.wait(150) == 0
        finally:
            coordinator.terminate()
    federation.wait_until(lambda: all(site.exitcode == 0 for site in sites))

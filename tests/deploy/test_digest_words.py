"""The words that sites read to each other, and the invitations that a site is sent."""

from dataclasses import replace

import pytest
from consortium import Consortium

from secfedner import InputError
from secfedner.deploy import coordinator, site
from secfedner.deploy.enrolment.received import Received
from secfedner.deploy.enrolment.site_dir import SiteDir
from secfedner.deploy.enrolment.wording import check_digest, digest_words
from secfedner.deploy.membership import Membership
from secfedner.deploy.nats.configuration import Address

DIGEST = bytes([0x7F] * 32)
# BIP-39's own test vector for these bits.
WORDS = "legal winner thank year wave sausage worth useful " * 2


def test_the_words_hold_176_bits_of_the_digest():
    assert digest_words(DIGEST) == WORDS.split()
    number = int.from_bytes(DIGEST)
    changed = [
        digest_words((number ^ 1 << bit).to_bytes(32)) != WORDS.split() for bit in range(256)
    ]
    assert sum(changed) == 176


@pytest.mark.parametrize(
    "given", [WORDS, WORDS.title().replace(" ", ", "), WORDS.replace(" ", "-"), DIGEST.hex(":")]
)
def test_they_may_be_typed_in_any_way_and_fit_no_other_digest(given):
    check_digest(given, DIGEST)
    with pytest.raises(InputError, match="a different plan"):
        check_digest(given, bytes(32))


@pytest.mark.parametrize(
    ("given", "cause"),
    [(WORDS[:50], "all 16 words"), ("", "all 16 words"), (WORDS.replace("year", "yeer"), "Word 4")],
)
def test_a_slip_is_told_from_another_plan(given, cause):
    with pytest.raises(InputError, match=cause):
        check_digest(given, DIGEST)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_announced_successor_counts_only_once_its_own_digest_is_confirmed(tmp_path):
    federation = Consortium(tmp_path, sites=4)
    hub, home = federation.hub, SiteDir(tmp_path / federation.names[0])
    held, received = hub.invitation(), Received(home)

    def announce(**changes):
        digest = coordinator.amend(dir=hub.path, **changes).digest
        replace(hub.invitation(), servers=[Address("elsewhere", 1)]).save(tmp_path / "sent.json")
        assert received.take((tmp_path / "sent.json").read_bytes(), held).servers == held.servers
        return digest

    assert (
        received.take(b"{", held) is received.take(hub.invitation_path.read_bytes(), held) is None
    )
    with pytest.raises(InputError, match="No plan is waiting"):
        site.confirm(dir=home.path, digest=held.plan.digest.hex(), yes=True)
    replaced, newest = announce(rounds=5), announce(rounds=6)
    for digest, cause in ((None, "is required"), (replaced, "a different plan")):
        with pytest.raises(InputError, match=cause):
            site.confirm(dir=home.path, digest=digest, yes=True)
    assert received.newest_confirmed(held) == held
    assert site.confirm(dir=home.path, digest=newest, yes=True) == newest
    Membership(home, hub.invitation()).check_digest(held.plan.digest.hex(), will_ask=False)
    announce(rounds=7)
    with pytest.raises(InputError, match="a different plan"):
        Membership(home, hub.invitation()).check_digest(held.plan.digest.hex(), will_ask=False)
    assert received.newest_confirmed(held).plan.digest.hex() == newest

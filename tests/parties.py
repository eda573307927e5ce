"""A whole federation of the protocol's real parties, with a hook on every message."""

from dataclasses import replace

import numpy as np
import pytest

from secfedner.secagg import Coordinator, Identity, ProtocolError, Round, Site, Terms
from secfedner.secagg._wire import decode, encode

STAGES = ("offer", "upload", "pledge", "release")


def body(message):
    return decode(message).body


def rewritten(message, identity=None, **changes):
    """The message with fields of its body changed, signed again if an identity is given."""
    decoded = decode(message)
    changed = encode(replace(decoded, body=replace(decoded.body, **changes)), identity)
    is_signed = decoded.sender != 0xFFFF
    return changed + message[-64:] if is_signed and identity is None else changed


def relay(like, new_body, **header):
    """A coordinator's message with the header of `like`."""
    return encode(replace(decode(like), sender=0xFFFF, body=new_body, **header))


def refused(check):
    return pytest.raises(ProtocolError, check=lambda error: error.check == check)


def is_unsealed(step):
    """Whether the site took no sum, because the seals failed."""
    return step.total is None and step.fault == "seal"


class Federation:
    """Sites and an honest coordinator. A test plays the hostile party, between their calls."""

    def __init__(self, size, identities=None, **rules):
        self.names = [f"s{index:03}" for index in range(size)]
        self.identities = identities or {name: Identity() for name in self.names}
        self.roster = {name: identity.public_key for name, identity in self.identities.items()}
        self.terms = Terms(self.roster, **rules)
        self.memories = dict.fromkeys(self.names)
        self.received = []
        self.crash()

    def crash(self):
        """Every party loses all but what it stored."""
        self.coordinator = Coordinator(self.terms)
        self.sites = {
            name: Site(self.terms, name, self.identities[name], self.memories[name])
            for name in self.names
        }
        return self

    def sent(self, steps):
        """Store what must be stored, and return the messages."""
        self.memories |= {name: step.store for name, step in steps.items() if step.store}
        return {name: step.send for name, step in steps.items() if step.send}

    def hellos(self):
        return self.sent({name: site.hello() for name, site in self.sites.items()})

    def gather(self, messages):
        """The honest coordinator's replies to these messages."""
        for message in messages.values():
            self.received.append(message)
            self.coordinator.receive(message)
        return self.coordinator.close()

    def deliver(self, replies):
        self.steps = {name: self.sites[name].receive(reply) for name, reply in replies.items()}
        return self.sent(self.steps)

    def until(self, kind, messages, silent_from=None):
        """Play honestly until the coordinator replies with `kind`, and hold those replies back."""
        for stage in range(10):
            heard = {n: m for n, m in messages.items() if (silent_from or {}).get(n, 10) > stage}
            replies = self.gather(heard)
            if isinstance(body(next(iter(replies.values()))), kind):
                return replies
            messages = self.deliver(replies)
            if not self.coordinator.waiting_for:
                return None
        raise AssertionError("the exchange did not end")

    def finish(self, messages, silent_from=None):
        self.until((), messages, silent_from)
        return self.steps

    def set_up(self):
        self.finish(self.hellos())
        return self

    def begin(self, number=1, vectors=None, states=None, announce=None, **kind):
        if vectors is None:
            vectors = np.random.default_rng(number).integers(-1000, 1000, (len(self.names), 5))
        self.vectors = dict(zip(self.names, vectors, strict=True))
        self.round = Round(number, len(vectors[0]), **kind)
        self.coordinator.begin(self.round, announce)
        return self.sent(
            {
                name: site.begin(self.round, self.vectors[name], (states or {}).get(name, b""))
                for name, site in self.sites.items()
            }
        )

    def refusals(self):
        """What the coordinator has refused and gone on from: each check, and whom it names."""
        return [(error.check, error.sender) for error in self.coordinator.refusals()]

    def plain_sum(self, names):
        return sum(np.asarray(self.vectors[name], np.int64) for name in names)

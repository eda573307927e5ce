"""What every party takes from its own disk, never from the coordinator."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from secfedner.errors import InputError
from secfedner.secagg._keys import KEY_BYTES, Field, digest

PROTOCOL_VERSION = 2
MAX_SITES = 1024
MAX_LENGTH = 2**27
MIN_SUM = 3
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}")


def threshold_problem(sites: int, max_dropouts: int, colluders: int) -> str | None:
    """Why masks would not protect an upload with these numbers, if they would not."""
    threshold = sites - max_dropouts
    if threshold < MIN_SUM:
        return (
            f"a sum must hold at least {MIN_SUM} sites, and here it could hold "
            f"{max(threshold, 0)}: in a sum of two, each site can subtract its own part"
        )
    if threshold - colluders < 2:
        return f"a sum of {threshold} sites must hold two that are not among {colluders} colluders"
    if 2 * threshold <= sites + colluders:
        return (
            f"{sites} sites with {colluders} colluding can allow at most "
            f"{(sites - colluders - 1) // 2} dropouts, or two lists of survivors could both pass"
        )
    return None


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Terms:
    """The roster and the rules. Their digest is bound into every key and every message.

    `roster` maps each site's name to its identity's public key. `context` is anything else that
    the parties must agree on, such as a plan's digest. `masked=False` turns all protection of
    the vectors off, as a baseline. `version` pins the protocol, so that a release which speaks
    another refuses the terms.
    """

    names: tuple[str, ...]  # sorted. A site's number is its place here.
    public_keys: tuple[bytes, ...]
    size: int
    threshold: int
    colluders: int
    masked: bool
    version: int
    digest: bytes

    def __init__(
        self,
        roster: Mapping[str, bytes],
        *,
        context: bytes = b"",
        max_dropouts: int = 0,
        colluders: int = 1,
        masked: bool = True,
        version: int = PROTOCOL_VERSION,
    ) -> None:
        if not isinstance(masked, bool):
            raise InputError("`masked` must be True or False.")
        if version != PROTOCOL_VERSION:
            raise InputError(f"This is protocol {PROTOCOL_VERSION}. Leave out `version`.")
        if not 1 <= len(roster) <= MAX_SITES:
            raise InputError(f"A roster must have 1 to {MAX_SITES} sites.")
        if not all(_NAME.fullmatch(name) for name in roster):
            raise InputError("A site's name must be 1 to 63 ASCII letters, digits, - or _.")
        keys = set(roster.values())
        if len(keys) != len(roster) or any(len(key) != KEY_BYTES for key in keys):
            raise InputError("Each site needs a public key of its own, from Identity.public_key.")
        if not 0 <= max_dropouts < len(roster) or colluders < 0:
            raise InputError(
                "max_dropouts must be 0 to one less than the sites, and colluders >= 0."
            )
        if masked and (problem := threshold_problem(len(roster), max_dropouts, colluders)):
            raise InputError(f"These terms are not secure: {problem}.")
        names = tuple(sorted(roster))
        members = [part for name in names for part in (name, roster[name])]
        # The fields are frozen, so that none can part from the digest.
        vars(self).update(
            names=names,
            public_keys=tuple(roster[name] for name in names),
            size=len(roster),
            threshold=len(roster) - max_dropouts,
            colluders=colluders,
            masked=masked,
            version=version,
            digest=digest("terms 2", context, max_dropouts, colluders, int(masked), *members),
        )

    @property
    def fewest_present(self) -> int:
        """The fewest sites that can open a later key epoch, or confirm a value."""
        return self.threshold

    def quorum(self, round: "Round") -> int:
        """The fewest sites that a sum of this round may hold."""
        return self.size if round.everyone else self.threshold

    def recovers(self, round: "Round") -> bool:
        """Whether sites deal shares in this round, so that its sum can open without some."""
        return self.masked and self.quorum(round) < self.size


@dataclass(frozen=True)
class Round:
    """One sum of vectors of `length` values. Every party must give a number the same meaning.

    `everyone` allows no dropout, whatever the terms allow. With `blind=False` the coordinator
    reads the sum in place of the sites, and they get only what it announces.
    """

    number: int
    length: int
    everyone: bool = False
    blind: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.everyone, bool) and isinstance(self.blind, bool)):
            raise InputError("`everyone` and `blind` must be True or False.")
        if not 1 <= self.number < 2**32:
            raise InputError("A round's number must be from 1 to 2**32 - 1.")
        if not 1 <= self.length <= MAX_LENGTH:
            raise InputError(f"A vector must have 1 to {MAX_LENGTH} values.")
        if not self.blind and not self.everyone:
            raise InputError("A round that the coordinator reads needs everyone=True.")


def fields_of(round: Round) -> tuple[Field, ...]:
    return int(round.number), int(round.length), int(round.everyone), int(round.blind)

"""A plan's digest as words to read out, and what a site is told of the runs before the plan."""

import re

from mnemonic import Mnemonic

from secfedner.errors import InputError
from secfedner.plan.resolved import ResolvedPlan

# A coordinator writes both plans of a forged pair, so its search takes only the square root of
# 2 to the number of bits. Sixteen words are 176 bits, and so 2^88 hashes.
_WORDS, _BITS_IN_A_WORD, _WORDS_IN_A_LINE = 16, 11, 8
CONFIRM = (
    "Read them to every other site directly, by telephone or in person. Never take them from the "
    "coordinator, who could invent sites."
)


def digest_words(digest: bytes) -> list[str]:
    """The digest's first bits, in BIP-39's English list of 2,048 words."""
    words = Mnemonic("english").wordlist
    bits = f"{int.from_bytes(digest):0{8 * len(digest)}b}"
    starts = range(0, _WORDS * _BITS_IN_A_WORD, _BITS_IN_A_WORD)
    return [words[int(bits[start : start + _BITS_IN_A_WORD], 2)] for start in starts]


def digest_lines(digest: bytes) -> list[str]:
    words = digest_words(digest)
    starts = range(0, _WORDS, _WORDS_IN_A_LINE)
    return ["  " + " ".join(words[start : start + _WORDS_IN_A_LINE]) for start in starts]


def is_digest(given: str, digest: bytes) -> bool:
    """`given` has all of the words, or all of the hex digits."""
    return _digits_in(given) == digest.hex() or _words_in(given) == digest_words(digest)


def _digits_in(given: str) -> str:
    return re.sub(r"[\s:-]", "", given.lower())


def _words_in(given: str) -> list[str]:
    return re.findall("[a-z]+", given.lower())


def check_digest(given: str, digest: bytes) -> None:
    """A slip of the hand is told apart from another plan, which is cause for alarm."""
    if is_digest(given, digest):
        return
    if not re.fullmatch("[0-9a-f]{64}", _digits_in(given)):
        words = _words_in(given)
        if len(words) != _WORDS:
            raise InputError(
                f"--digest takes all {_WORDS} words, in quotation marks, or all 64 hex digits."
            )
        known = Mnemonic("english").wordlist
        for place, word in enumerate(words, start=1):
            if word not in known:
                raise InputError(f"Word {place} of --digest is in no digest. Check its spelling.")
    raise InputError(
        "This invitation holds a different plan from the one whose --digest you gave. "
        "Check it again. If it is right, do not join: tell the other sites."
    )


def history_lines(plan: ResolvedPlan) -> list[str]:
    """What a site consents to, beyond what any plan asks."""
    chain = plan.continues
    if chain is None:
        return []
    earlier, left = chain.plans[-1][:12], plan.rounds - chain.round
    if chain.own_plans:
        budget = ", within the same ε" if plan.privacy else ""
        if plan.privacy and chain.finished:
            # A site may see this before it has seen the later run's first plan.
            budget = ", a later run that spends a new ε"
        lines = [
            f"It continues the plan {earlier}{budget}: {left} of {plan.rounds} rounds are left."
        ]
    else:
        budget = ", and spends a new ε" if plan.privacy else ""
        lines = [f"It starts from the finished model of {earlier}{budget}."]
    if chain.giver:
        has_key = plan.network.trains_a_table and not chain.fresh_key
        key = " and its vocabulary key" if has_key else ""
        new = f", and so for the first time to {', '.join(chain.joined)}" if chain.joined else ""
        lines.append(
            f"{chain.giver} hands the model{key} to every site{new}. It holds all that it has "
            "learnt from each site's text."
        )
    if chain.left:
        lines.append(f"Gone, or back with a new identity: {', '.join(chain.left)}.")
    if chain.fresh_key:
        lines.append("The vocabulary gets a fresh key, so the table is trained anew.")
    return lines

"""Shamir sharing of 32-byte secrets. Site i holds the polynomial's value at i + 1."""

import math
import secrets
from collections.abc import Sequence

from secfedner.secagg._keys import KEY_BYTES

PRIME = 2**256 + 297  # the smallest prime above every secret
SHARE_BYTES = 33


def deal(secret: bytes, threshold: int, holders: int) -> list[bytes]:
    coefficients = [secrets.randbelow(PRIME) for _ in range(threshold - 1)]
    coefficients.append(int.from_bytes(secret, "big"))
    shares = []
    for point in range(1, holders + 1):
        value = 0
        for coefficient in coefficients:
            value = value * point + coefficient
        shares.append((value % PRIME).to_bytes(SHARE_BYTES, "big"))
    return shares


def lagrange_weights(holders: Sequence[int]) -> list[int]:
    """What each holder's share counts for at zero. One set serves all the secrets of a round."""
    points = [holder + 1 for holder in holders]
    weights = []
    for point in points:
        others = [other for other in points if other != point]
        gaps = math.prod(other - point for other in others)
        weights.append(math.prod(others) * pow(gaps, -1, PRIME) % PRIME)
    return weights


def combine(shares: Sequence[bytes], weights: Sequence[int]) -> bytes:
    """Wrong shares give a wrong secret, so the caller checks it against a commitment."""
    terms = (int.from_bytes(share, "big") * w for share, w in zip(shares, weights, strict=True))
    return (sum(terms) % PRIME).to_bytes(SHARE_BYTES, "big")[-KEY_BYTES:]

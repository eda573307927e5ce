"""Masks, pads and seals: the arithmetic of a round."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from numpy.typing import NDArray

from secfedner.secagg._keys import derive, digest
from secfedner.secagg._terms import Round, fields_of

SEALS = 2
SEAL_BYTES = 8 * SEALS
# Streams are made and added a piece at a time, so that the work stays in the CPU's cache.
_PIECE_BYTES = 1 << 17
_ZEROS = memoryview(bytes(_PIECE_BYTES))
# Every CPU with Ice Lake's AVX-512 has VAES too.
_HAS_VECTOR_AES = "AVX512_ICL" in np.show_config("dicts")["SIMD Extensions"].get("found", ())


class Stream(NamedTuple):
    """AES-256-CTR under `key`, to be added (sign 1) or subtracted (sign -1)."""

    key: bytes
    sign: int


def negated(streams: Iterable[Stream]) -> list[Stream]:
    return [Stream(key, -sign) for key, sign in streams]


class _Keystream:
    """AES-256-CTR, with the counter starting at zero.

    GCM under a nonce of zeros gives the same blocks from the third on. OpenSSL has vector AES
    instructions only for GCM, which makes that over twice as fast where the CPU has them.
    """

    def __init__(self, key: bytes) -> None:
        cipher, self._head = algorithms.AES256(key), b""
        self._rest: CipherContext = Cipher(cipher, modes.CTR(bytes(16))).encryptor()
        if _HAS_VECTOR_AES:
            self._head = self._rest.update(bytes(32))
            self._rest = Cipher(cipher, modes.GCM(bytes(12))).encryptor()

    def write(self, size: int, output: memoryview) -> None:
        """The next `size` bytes."""
        if self._head:
            head, self._head = self._head[:size], self._head[size:]
            output[: len(head)] = head
            size, output = size - len(head), output[len(head) :]
        self._rest.update_into(_ZEROS[:size], output)


def _piece() -> NDArray[np.uint8]:
    # update_into asks for room for one more block.
    return np.empty(_PIECE_BYTES + 16, np.uint8)


class Vector:
    """Two seals modulo 2**64 and then the values modulo 2**32, little-endian as on the wire."""

    def __init__(self, wire: NDArray[np.uint8]) -> None:
        self.wire = wire
        self.seals = wire[:SEAL_BYTES].view("<u8")
        self.values = wire[SEAL_BYTES:].view("<u4")
        self.signed = wire[SEAL_BYTES:].view("<i4")

    def __reduce__(self) -> tuple[object, ...]:
        """In a copy whose views had come loose, masks would miss the bytes that are sent."""
        return Vector, (self.wire,)

    @staticmethod
    def wire_size(length: int) -> int:
        return SEAL_BYTES + 4 * length

    @classmethod
    def zeros(cls, length: int) -> "Vector":
        return cls(np.zeros(cls.wire_size(length), np.uint8))

    def add_wire(self, wire: bytes | memoryview) -> None:
        other = Vector(np.frombuffer(wire, np.uint8))
        self.seals += other.seals
        self.values += other.values

    def add_streams(self, streams: Iterable[Stream]) -> None:
        ciphers = [(_Keystream(key), np.add if sign > 0 else np.subtract) for key, sign in streams]
        step = _PIECE_BYTES // 4
        pieces = [self.values[first : first + step] for first in range(0, len(self.values), step)]
        scratch = _piece()
        output = scratch.data
        for piece in (self.seals, *pieces):
            noise = scratch[: piece.nbytes].view(piece.dtype)
            for cipher, combine in ciphers:
                cipher.write(piece.nbytes, output)
                combine(piece, noise, out=piece)


class Scope:
    """Derives a round's streams. Parties that disagree on any input get unrelated streams."""

    def __init__(
        self, terms: bytes, epoch: bytes, round: Round, cohort: bytes, state: bytes
    ) -> None:
        self._scope = digest("scope", terms, epoch, *fields_of(round), cohort, state)

    def pair_mask(self, shared_secret: bytes, site: int, peer: int) -> Stream:
        """`site`'s half of the pair. The peer's half has the other sign, so they cancel."""
        key = derive(shared_secret, "pair mask", self._scope, min(site, peer), max(site, peer))
        return Stream(key, 1 if site < peer else -1)

    def self_mask(self, seed: bytes, site: int) -> Stream:
        return Stream(derive(seed, "self mask", self._scope, site), 1)

    def pads(self, pad_key: bytes, sites: Iterable[int]) -> list[Stream]:
        """The sum of these sites' pads. Site i's is G(i) - G(i + 1), so neighbours cancel."""
        added = set(sites)
        subtracted = {site + 1 for site in added}
        return [
            Stream(derive(pad_key, "pad", self._scope, index), 1 if index in added else -1)
            for index in sorted(added ^ subtracted)
        ]

    def seals(self, pad_key: bytes, values: NDArray[np.int32]) -> NDArray[np.uint64]:
        """Dot products of the signed values with secret 64-bit words, modulo 2**64."""
        keys = [derive(pad_key, "seal", self._scope, index) for index in range(SEALS)]
        ciphers = list(map(_Keystream, keys))
        scratch, step = _piece(), _PIECE_BYTES // 8
        seals = [0] * SEALS
        for first in range(0, len(values), step):
            piece = values[first : first + step].astype(np.int64).view(np.uint64)
            words = scratch[: piece.nbytes].view("<u8")
            for index, cipher in enumerate(ciphers):
                cipher.write(piece.nbytes, scratch.data)
                seals[index] += int(np.einsum("i,i", piece, words))
        return np.array([seal % 2**64 for seal in seals], np.uint64)

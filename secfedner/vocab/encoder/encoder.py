"""An encoder as a plan pins it. It loads the transformer only if there is something to compute."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from secfedner._abandoning import stop_if_abandoned
from secfedner._environment import require_extra
from secfedner._progress import Progress
from secfedner.data.document import Text
from secfedner.errors import RunError
from secfedner.plan.sections import EncoderConfig
from secfedner.vocab.encoder.files import EncoderFiles, Passage
from secfedner.vocab.words import Context

if TYPE_CHECKING:
    from secfedner.plan.resolved import ResolvedPlan
    from secfedner.vocab.encoder.cache import FeatureCache
    from secfedner.vocab.encoder.transformer import EncoderPass

# With a kept cache, an interruption loses at most about this much work.
_WORDS_BETWEEN_SAVES = 4000


def key_of(passage: Sequence[Sequence[str]]) -> bytes:
    return hashlib.sha256(json.dumps([list(words) for words in passage]).encode()).digest()


class Encoder:
    """Gives each word its feature, from the cache or else from the transformer."""

    def __init__(
        self,
        config: EncoderConfig,
        files: EncoderFiles | None = None,
        cache: Path | None = None,
        threads: int = 1,
        is_private: bool = False,
    ) -> None:
        """Without a `cache` folder, it leaves the disk alone. Without `files` it only reads.

        If it `is_private`, each window goes by itself. In a batch, one more unit of privacy could
        change the others' last bits, and so their gradients.
        """
        self.config, self.files, self.threads = config, files, threads
        self._folder, self._is_private, self._device = cache, is_private, "cpu"
        # For features that are not kept. It counts all words that this encoder has been given.
        self.progress, self._words_given = Progress(), 0

    @classmethod
    def of(
        cls, plan: "ResolvedPlan", files: EncoderFiles | None = None, cache: Path | None = None
    ) -> "Encoder | None":
        if plan.encoder is None:
            return None
        return cls(plan.encoder, files, cache, is_private=bool(plan.privacy))

    def move_to(self, device: str) -> None:
        """A private one stays on the CPU, where a text's bits are known not to depend on others."""
        if device != self._device and not self._is_private:
            self._device = device
            vars(self).pop("_pass", None)

    def check(self, device: str) -> None:
        """Load the transformer now, so that a broken one is refused before a run is set up."""
        self.move_to(device)
        _ = self._pass

    def context(
        self, sentences: Sequence[Sequence[str]], follows: Sequence[bool] | None
    ) -> Context:
        passages = self._passages(sentences, follows)
        sizes = np.array([sum(map(len, passage)) for passage in passages], np.int64)
        if not passages:
            return Context(np.empty((0, self.config.dimension), np.float16), sizes)
        if self._folder is None:
            return Context(
                np.concatenate(self._read(passages, sizes.sum())), np.arange(sizes.sum())
            )
        firsts = self._stored(passages, Progress())
        rows = np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        return Context(self._cache.table(), rows)

    def prepare(self, texts: Sequence[Text], threads: int, device: str, progress: Progress) -> None:
        """Compute whatever the cache lacks of these, and then free the transformer's memory."""
        self.threads = threads
        self.move_to(device)
        if self._folder is None:
            return
        self._stored([each for text in texts for each in self._passages(*text)], progress)
        vars(self).pop("_pass", None)

    def _read(self, passages: list[Passage], words: int) -> list[NDArray[np.float16]]:
        before, self._words_given = self._words_given, self._words_given + int(words)

        def report(done: int) -> None:
            stop_if_abandoned()
            self.progress.advance("Encoding", before + done, self._words_given, "words")

        report(0)
        return self._pass.read(passages, self.threads, report)

    def _passages(
        self, sentences: Sequence[Sequence[str]], follows: Sequence[bool] | None
    ) -> list[Passage]:
        passages: list[Passage] = []
        for index, words in enumerate(sentences):
            if index and follows and follows[index] and self.config.context == "document":
                passages[-1].append(words)
            else:
                passages.append([words])
        return passages

    def _stored(self, passages: list[Passage], progress: Progress) -> np.ndarray:
        """Each passage's first row in the cache."""
        keys = list(map(key_of, passages))
        firsts = self._cache.find(set(keys))
        missing = {k: p for k, p in zip(keys, passages, strict=True) if k not in firsts}
        done, total = 0, sum(len(words) for passage in missing.values() for words in passage)
        if missing:
            progress.notice(
                f"Encoding {total:,} words. {self._cache.folder} is as private as the text."
            )
            progress.advance("Encoding", 0, total)
        size = _WORDS_BETWEEN_SAVES * (1 if self._device == "cpu" else 50)
        for share in _portions(missing, size):
            rows = self._pass.read(list(share.values()), self.threads)
            firsts |= self._cache.add(dict(zip(share, rows, strict=True)))
            done += sum(map(len, rows))
            progress.advance("Encoding", done, total)
        return np.array([firsts[key] for key in keys], np.int64)

    @cached_property
    def _cache(self) -> "FeatureCache":
        config = self.config
        name = "-".join(map(str, (config.digest[:32], *config.layers, config.precision)))
        if config.version > 1:
            name += f"-{config.version}"
        if self._is_private:
            name += "-singly"
        if self._folder is None:
            raise RunError("This encoder has no cache. This is a bug.")
        from secfedner.vocab.encoder.cache import FeatureCache

        return FeatureCache(self._folder, name, config.dimension)

    @cached_property
    def _pass(self) -> "EncoderPass":
        if self.files is None:
            raise RunError("The encoder's cache was cleared during the run. Go on with --resume.")
        require_extra("encoder", "transformers", "An encoder")
        from secfedner.vocab.encoder.transformer import EncoderPass

        return EncoderPass(
            self.files,
            self.config.layers,
            self.config.precision,
            may_batch=not self._is_private,
            version=self.config.version,
            device=self._device,
        )


def _portions(passages: dict[bytes, Passage], size: int) -> Iterator[dict[bytes, Passage]]:
    """Those of like length go together, so that batches fill."""
    share, words = {}, 0
    for key, passage in sorted(passages.items(), key=lambda item: sum(map(len, item[1]))):
        share[key], words = passage, words + sum(map(len, passage))
        if words >= size:
            yield share
            share, words = {}, 0
    if share:
        yield share

"""An encoder as a plan pins it. It loads the transformer only if there is something to compute."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from secfedner._data.document import Text
from secfedner._environment import require_extra
from secfedner._features.encoder.cache import FeatureCache, Passage, key_of
from secfedner._features.encoder.files import EncoderFiles
from secfedner._features.words import Context
from secfedner._progress import Progress
from secfedner.errors import RunError
from secfedner.plan import Plan

if TYPE_CHECKING:
    from secfedner._features.encoder.passes import EncoderPass

# An interruption loses at most about this much work.
_WORDS_BETWEEN_SAVES = 4000


@dataclass(frozen=True)
class EncoderConfig:
    """Each field is the plan's setting of that name, after `encoder_`."""

    digest: str
    dimension: int
    layers: tuple[int, int]
    precision: Literal["int8", "float32"]
    context: Literal["document", "sentence"]

    @classmethod
    def of(cls, plan: Plan) -> "EncoderConfig | None":
        fields = {name: getattr(plan, f"encoder_{name}") for name in cls.__annotations__}
        return cls(**fields) if plan.encoder_digest else None

    def settings(self) -> dict[str, object]:
        return {f"encoder_{name}": value for name, value in vars(self).items()}


class Encoder:
    def __init__(
        self,
        config: EncoderConfig,
        files: EncoderFiles | None = None,
        keeps: bool = True,
        threads: int = 1,
        is_private: bool = False,
    ) -> None:
        """Unless it `keeps` features, it leaves the disk alone. Without `files` it only reads.

        If it `is_private`, each window goes by itself. In a batch, one more unit of privacy could
        change the others' last bits, and so their gradients.
        """
        self.config, self.files, self.threads = config, files, threads
        self._keeps, self._is_private = keeps, is_private

    @classmethod
    def of(cls, plan: Plan, files: EncoderFiles | None = None) -> "Encoder | None":
        config = EncoderConfig.of(plan)
        return cls(config, files, is_private=plan.epsilon is not None) if config else None

    def check(self) -> None:
        """Load the transformer now, so that a broken one is refused before a run is set up."""
        _ = self._pass

    def context(
        self, sentences: Sequence[Sequence[str]], follows: Sequence[bool] | None
    ) -> Context:
        passages = self._passages(sentences, follows)
        sizes = np.array([sum(map(len, passage)) for passage in passages], np.int64)
        if not passages:
            return Context(np.empty((0, self.config.dimension), np.float16), sizes)
        if not self._keeps:
            return Context(
                np.concatenate(self._pass.read(passages, self.threads)), np.arange(sizes.sum())
            )
        firsts = self._stored(passages, Progress())
        rows = np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        return Context(self._cache.table(), rows)

    def prepare(self, texts: Sequence[Text], progress: Progress) -> None:
        """Compute whatever the cache lacks of these, and then free the transformer's memory."""
        self._stored([each for text in texts for each in self._passages(*text)], progress)
        vars(self).pop("_pass", None)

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
        for share in _portions(missing):
            rows = self._pass.read(list(share.values()), self.threads)
            firsts |= self._cache.add(dict(zip(share, rows, strict=True)))
            done += sum(map(len, rows))
            progress.advance("Encoding", done, total)
        return np.array([firsts[key] for key in keys], np.int64)

    @cached_property
    def _cache(self) -> FeatureCache:
        config = self.config
        name = "-".join(map(str, (config.digest[:32], *config.layers, config.precision)))
        return FeatureCache(name + "-singly" * self._is_private, config.dimension)

    @cached_property
    def _pass(self) -> "EncoderPass":
        if self.files is None:
            raise RunError("The encoder's cache was cleared during the run. Go on with --resume.")
        require_extra("encoder", "transformers", "An encoder")
        from secfedner._features.encoder.passes import EncoderPass

        return EncoderPass(
            self.files, self.config.layers, self.config.precision, not self._is_private
        )


def _portions(passages: dict[bytes, Passage]) -> Iterator[dict[bytes, Passage]]:
    """Those of like length go together, so that batches fill."""
    share, words = {}, 0
    for key, passage in sorted(passages.items(), key=lambda item: sum(map(len, item[1]))):
        share[key], words = passage, words + sum(map(len, passage))
        if words >= _WORDS_BETWEEN_SAVES:
            yield share
            share, words = {}, 0
    if share:
        yield share

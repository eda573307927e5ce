"""All that the federation, the storage and the tagger ask of a kind of model.

Weights are one flat float32 vector. The federation adds, clips and stores it, and never looks
inside. A model's size needs no torch, so that a coordinator can know the size of an upload.
"""

import hmac
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from secfedner._progress import Progress
from secfedner.data.document import Sentence, Span, Text
from secfedner.data.tokenise import Tokeniser
from secfedner.errors import InputError
from secfedner.plan.lineage import Lineage
from secfedner.plan.sections import NetworkConfig, TrainingConfig
from secfedner.vocab.census import CensusTable
from secfedner.vocab.encoder.encoder import Encoder
from secfedner.vocab.hashing import HashedTable, WordHasher
from secfedner.vocab.vectors import Vectors
from secfedner.vocab.word_classes import WordClasses
from secfedner.vocab.words import Table, Vocabulary

if TYPE_CHECKING:
    from secfedner.vocab.stand_ins.drawing import StandIns

Weights = NDArray[np.float32]
# What local training's randomness follows from: a site's secret, or in a simulation public numbers.
Seed = bytes | tuple[int, ...]


def generator(seed: Seed, *purpose: int) -> np.random.Generator:
    """NumPy's generators hide nothing, so each purpose gets its own, through a keyed hash."""
    if isinstance(seed, bytes):
        keyed = hmac.digest(seed, repr(purpose).encode(), "sha256")
        return np.random.default_rng(int.from_bytes(keyed, "big"))
    return np.random.default_rng([*seed, *purpose])


class Prediction(NamedTuple):
    """The entities that a model finds in some sentences."""

    spans: list[tuple[Span, ...]]  # of each sentence
    confidences: list[float]  # the probability of each span, all in one list
    doubtful: list[bool]  # for each span, whether only `recall` made it one
    misses: list[float]  # for each sentence, its other words that the model expects to be in one


class LocalTrainer(Protocol):
    """Trains on one site's sentences, without noise."""

    def delta(self, weights: Weights, round: int) -> Weights:
        """The change that this round's local training makes. The next call may overwrite it."""


class Clipper(Protocol):
    """A unit's gradient must depend on the weights and on that unit alone, to the last bit."""

    is_batched: bool  # False if that forces this machine to take sentences one at a time

    def __len__(self) -> int: ...

    def load(self, weights: Weights) -> None: ...

    def clipped_sum(self, units: NDArray[np.int64], norm: float) -> NDArray[np.float64]:
        """The sum of these units' gradients, each cut to `norm`. A non-finite one is zero."""


class Predictor(Protocol):
    """Tags text, with weights that may change between calls."""

    def load(self, weights: Weights) -> None: ...

    def prepare(self, text: Text) -> Callable[[float | None], Prediction]:
        """Read the text once. The result takes a `recall`, and uses the weights last loaded."""


class LocalModel(Protocol):
    """One kind of tagger, at one size. It holds no weights, key or data."""

    kind: ClassVar[str]

    @classmethod
    def of(cls, config: NetworkConfig, census_words: int) -> Self: ...

    @classmethod
    def from_manifest(cls, stored: dict[str, Any], labels: Sequence[str]) -> Self:
        """From what `manifest` gave. Raises ValueError or TypeError if that is damaged."""

    def manifest(self) -> dict[str, Any]: ...

    def settings(self) -> dict[str, Any]:
        """The plan's settings that give these sizes, for a run that starts from this model."""

    @property
    def size(self) -> int: ...

    @property
    def head(self) -> slice:
        """The weights that the server optimiser moves faster."""

    @property
    def table_size(self) -> int:
        """The rows that keyed hashes pick among. With none, the model has no key."""

    @property
    def vector_dimension(self) -> int: ...

    @property
    def encoder_dimension(self) -> int: ...

    def split(self, weights: Weights) -> dict[str, Weights]:
        """Views of `weights`, under the names that they are stored by."""

    def label_axes(self, labels: Sequence[str]) -> dict[str, list[Sequence[str] | None]]:
        """For each part whose size follows the labels, the names along each axis that does."""

    def initial_weights(self, seed: int, input_scale: float = 1.0) -> Weights:
        """They must have the same bits on every CPU."""

    def trainer(
        self,
        spec: "ModelSpec",
        sentences: Sequence[Sentence],
        config: TrainingConfig,
        seed: Seed,
        device: str,
    ) -> LocalTrainer:
        """The sentences may have blanks, which it fills with the spec's `stand_ins`."""

    def clipper(
        self, spec: "ModelSpec", sentences: Sequence[Sentence], unit_sizes: Sequence[int]
    ) -> Clipper:
        """The sentences come unit by unit."""

    def predictor(self, spec: "ModelSpec") -> Predictor: ...


@dataclass(frozen=True)
class ModelSpec:
    """Everything about a model except its weights."""

    labels: tuple[str, ...]
    vocab: str
    model: LocalModel
    vectors: Vectors | None
    key: bytes | None = field(repr=False)
    census: bytes | None = field(repr=False)
    tokeniser: Tokeniser
    encoder: Encoder | None = None
    # These two are for the site that trains with it, and are no part of a saved model.
    unannotated: tuple[str, ...] = ()
    stand_ins: "StandIns | None" = None
    lineage: Lineage = (None,)  # of a stored model: the runs that trained it
    # Whether it was trained on varied case and wrapping. It then takes the reading view.
    is_varied: bool = False
    is_co_signed: bool = True  # False for one site's export of an unfinished run
    memory: float = 0.0  # the weight of a word's other mentions in its document
    word_classes: WordClasses | None = None
    locale: str | None = None  # of a stored model: that of its run's plan

    @property
    def reads_documents(self) -> bool:
        return bool(self.encoder or self.memory)

    def vocabulary(self) -> Vocabulary:
        table: Table | None = None
        if self.key and self.census is not None:
            table = CensusTable(self.hasher(self.key), self.census)
        elif self.key:
            table = HashedTable(self.hasher(self.key), self.model.table_size)
        return Vocabulary(self.vectors, table, self.encoder, self.word_classes)

    def hasher(self, key: bytes) -> WordHasher:
        """The audit's control overrides this."""
        return WordHasher(key)


def on_device(spec: ModelSpec, device: str, progress: Progress) -> ModelSpec:
    """For tagging, in which only an encoder's pass gains from a GPU."""
    if device != "cpu":
        check_device(device)
        if spec.encoder:
            spec.encoder.move_to(device)
        else:
            progress.warn(f"This model has no encoder, so it tags on the CPU, not on {device}.")
    return spec


def check_device(device: object) -> None:
    name = re.fullmatch(r"cuda(?::(0|[1-9][0-9]{0,2}))?", device) if type(device) is str else None
    if not name:
        raise InputError("--device must be cpu, cuda, or cuda:N for one of several GPUs.")
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(name[1] or 0) >= count:
        found = f"finds {count} GPUs" if torch.version.cuda else "was built without CUDA"
        raise InputError(
            f"There is no device {device}: this torch {found}. Use --device cpu, or install a "
            "CUDA build of torch on a machine with a GPU."
        )

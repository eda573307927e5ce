"""What a run takes from the starter: its training, under the run's own key and labels."""

from collections.abc import Sequence

from secfedner._progress import Progress
from secfedner.data.document import Sentence
from secfedner.errors import InputError, RunError
from secfedner.models.linear.model import LinearCrf
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.starter.building import PUBLIC_KEY
from secfedner.starter.training import trained


def starter_weights(spec: ModelSpec, sentences: Sequence[Sentence], epochs: int) -> Weights:
    if not isinstance(spec.model, LinearCrf):
        raise RunError("Only the linear model is trained as the starter is. This is a bug.")
    return trained(spec.model, spec, sentences, epochs, Progress())


def refuse_public_key(key: bytes | None) -> None:
    if key == PUBLIC_KEY:
        raise InputError(
            "This model has the starter's vocabulary key, which is public, so anyone could test "
            "guessed words against what it learns. Start a new run with --from starter:LOCALE, "
            "which has a key of its own."
        )

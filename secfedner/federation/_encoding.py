"""A run's encoder: pinning it in the plan, and computing its features before training."""

from collections.abc import Sequence

from secfedner._data.alignment import unaided_text
from secfedner._data.document import Sentence, text_of
from secfedner._features.encoder.encoder import Encoder, EncoderConfig
from secfedner._features.encoder.files import find_encoder, open_encoder
from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.plan import Plan


def pin_encoder(plan: Plan, name: str | None, progress: Progress) -> Plan:
    """Many defaults depend on it, and so does the way that the data is dealt out."""
    if name and not plan.encoder_digest:
        files = open_encoder(name, progress)
        # The upper middle of an encoder says most about names.
        layers = plan.encoder_layers or (files.depth // 2, max(files.depth * 5 // 6, 1))
        plan = plan.replace(
            encoder_digest=files.digest, encoder_dimension=files.dimension, encoder_layers=layers
        )
    needs_one = plan.vocab == "encoder" or plan.encoder_context or plan.encoder_precision
    if not plan.encoder_digest and (needs_one or plan.encoder_layers):
        raise InputError(
            "The plan has settings for an encoder. Name one, such as "
            "--encoder google-bert/bert-base-cased, or leave them out."
        )
    return plan


def encoder_for(
    plan: Plan, given: str | None, last: str | None, progress: Progress
) -> Encoder | None:
    if (spec := EncoderConfig.of(plan)) is None:
        if given:
            raise InputError("The plan has no encoder. Leave out --encoder, or start a new run.")
        return None
    files = find_encoder(spec.digest, given, last, progress)
    if not files.fits(spec.dimension, spec.layers):
        raise InputError(
            f"{files.name} has {files.depth} layers of {files.dimension} values. "
            "Correct encoder_layers and encoder_dimension, or leave them out."
        )
    return Encoder.of(plan, files)


def encode(
    encoder: Encoder | None,
    trained_on: Sequence[Sequence[Sentence]],
    held_out: Sequence[Sequence[Sentence]],
    threads: int,
    progress: Progress,
) -> None:
    if encoder:
        encoder.threads = threads
        encoder.prepare([*map(text_of, trained_on), *map(unaided_text, held_out)], progress)

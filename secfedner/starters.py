"""`make_starter`: build a starter into a folder, perhaps with a public encoder or vectors."""

from secfedner._arguments import as_path, check_switches, name_or_path
from secfedner._environment import usable_cores
from secfedner._files import PathLike, refuse_existing, write_bytes
from secfedner.errors import InputError
from secfedner.models.local_model import check_device
from secfedner.models.storage import save_model, weights_digest
from secfedner.plan.sections import EncoderConfig
from secfedner.report.model_card import ModelCard
from secfedner.report.terminal import display, printable
from secfedner.starter.cache import lacking_a_language, starter_locale
from secfedner.vocab import named_vectors
from secfedner.vocab.encoder.encoder import Encoder
from secfedner.vocab.encoder.files import EncoderFiles, open_encoder
from secfedner.vocab.vector_files import VectorsLike, absolute, as_vector_files
from secfedner.vocab.vectors import open_vectors

_CARD = "model_card.md"


def make_starter(
    locale: str,
    out: PathLike,
    *,
    encoder: PathLike | None = None,
    vectors: VectorsLike | None = None,
    device: str = "cpu",
    progress: bool = False,
) -> None:
    """Build a model that reads no private text, as `secfedner starter` does.

    Args:
        locale: The language and country of your notes, such as `en_GB`.
        out: A new folder for the model and its card.
        encoder: A public encoder's name on the hub, or its folder.
        vectors: A file of public word vectors, or a name such as `glove`, or a list of those.
        device: Where an encoder runs: `cpu`, `cuda` or `cuda:N`.
        progress: Show progress and warnings on stderr.
    """
    # Only training needs torch.
    from secfedner.starter.building import build_starter

    check_switches(progress=progress)
    locale, folder = starter_locale(locale), as_path("out", out)
    if not (folder.is_dir() and not any(folder.iterdir())):
        refuse_existing(folder)
    name = name_or_path("encoder", encoder)
    file = named_vectors.file_for(as_vector_files(vectors))
    if device != "cpu":
        if not name:
            raise InputError("Only an encoder runs on --device. Add --encoder, or leave it out.")
        check_device(device)
    with display(progress) as shown:
        if caveat := lacking_a_language(locale):
            shown.warn(caveat)
        table = open_vectors(file, shown) if file else None
        reader = _encoder_of(open_encoder(name, shown)) if name else None
        if reader:
            reader.progress = shown
            if device != "cpu":
                reader.move_to(device)
        spec, weights = build_starter(locale, shown, table, reader)
        card = ModelCard(spec.labels, weights_digest(weights), None, lineage=spec.lineage)
        write_bytes(folder / _CARD, card.markdown().encode())
        save_model(folder, spec, weights, absolute(file))
        shown.notice(
            printable(f"Wrote {folder}. Measure it on your own notes before you rely on it.")
        )


def _encoder_of(files: EncoderFiles) -> Encoder:
    config = EncoderConfig(
        digest=files.digest,
        dimension=files.dimension,
        layers=files.usual_layers,
        precision="int8",
        context="document",
        version=2,
        revision=files.revision,
    )
    return Encoder(config, files, threads=usable_cores())

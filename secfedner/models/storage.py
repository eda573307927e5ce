"""The model folder: model.json, weights.safetensors and, for a keyed vocabulary, its key."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter

from secfedner._environment import usable_cores
from secfedner._files import damaged, read_bytes, stored_json, write_bytes, write_json
from secfedner._progress import Progress
from secfedner.data.tokenise import Tokeniser
from secfedner.errors import InputError
from secfedner.migrations.models import MODEL_VERSION, upgrade_manifest
from secfedner.models.kinds import MODEL_KINDS
from secfedner.models.local_model import LocalModel, ModelSpec, Weights
from secfedner.plan.files import written_plan
from secfedner.plan.lineage import Lineage
from secfedner.plan.sections import EncoderConfig
from secfedner.vocab.encoder.encoder import Encoder
from secfedner.vocab.encoder.files import find_encoder
from secfedner.vocab.vector_files import VectorFiles, from_stored, spelt
from secfedner.vocab.vectors import find_vectors
from secfedner.vocab.word_classes import WordClasses

_MANIFEST, _WEIGHTS, _KEY = "model.json", "weights.safetensors", "vocabulary.key"
_CENSUS, _WORD_CLASSES = "census.bin", "word_classes.bin"


def weights_digest(weights: Weights) -> str:
    """What a plan, a result and a card know a model by."""
    return hashlib.sha256(weights.tobytes()).hexdigest()


def save_model(
    folder: Path, spec: ModelSpec, weights: Weights, vectors_path: VectorFiles | None
) -> None:
    files = {_WEIGHTS: safetensors.numpy.save(spec.model.split(weights))}
    if spec.key:
        files[_KEY] = spec.key
    if spec.census is not None:
        files[_CENSUS] = spec.census
    if spec.word_classes:
        files[_WORD_CLASSES] = spec.word_classes.content
    for name, content in files.items():
        write_bytes(folder / name, content)
    vectors = encoder = None
    if spec.vectors:
        vectors = {"digest": spec.vectors.digest, "path": spelt(vectors_path)}
    if spec.encoder and spec.encoder.files:
        encoder = asdict(spec.encoder.config) | {"name": spec.encoder.files.name}
    # The manifest comes last, so that a folder that has one is whole.
    manifest = {
        "version": MODEL_VERSION,
        "labels": spec.labels,
        "vocab": spec.vocab,
        "tokeniser": spec.tokeniser,
        "varied": spec.is_varied,
        "memory": spec.memory,
        "locale": spec.locale,
        "co_signed": spec.is_co_signed,
        "kind": spec.model.kind,
        "layout": spec.model.manifest(),
        "vectors": vectors,
        "encoder": encoder,
        "lineage": [origin and asdict(origin) for origin in spec.lineage],
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
    }
    write_json(folder / _MANIFEST, manifest)


def holds_a_model(path: Path) -> bool:
    return any((folder / _MANIFEST).is_file() for folder in (path, path / "model"))


def model_folder(path: Path) -> Path:
    """`path` is a model folder, or the run folder that holds one."""
    folder = next((f for f in (path, path / "model") if (f / _MANIFEST).is_file()), None)
    if folder is None:
        # Only a deployed site's folders have these.
        is_a_sites = (path / "tls.crt").exists() or (path / "card.json").exists()
        advice = (
            "To go on with an unfinished run, give the same `secfedner site join` again. For its "
            "model so far, run `secfedner site export`."
            if is_a_sites or (path.parent / "tls.crt").exists()
            else "If the run was interrupted, finish it with --resume."
        )
        raise InputError(
            f"{path}: there is no finished model here. Give a run folder or its model folder. "
            f"{advice}"
        )
    return folder


@contextmanager
def _manifest_in(folder: Path) -> Iterator[dict[str, Any]]:
    """A missing or mistyped entry means that it is damaged."""
    with stored_json(folder / _MANIFEST, MODEL_VERSION) as manifest:
        plan = {}
        if manifest["version"] < MODEL_VERSION:
            # A model opens without its run, too.
            with suppress(InputError):
                plan = written_plan(folder.absolute().parent / "plan.toml")
        yield upgrade_manifest(manifest, plan)


def read_lineage(path: Path) -> Lineage:
    with _manifest_in(model_folder(path)) as manifest:
        return _lineage_of(manifest)


def read_locale(path: Path) -> str | None:
    with _manifest_in(model_folder(path)) as manifest:
        return manifest.get("locale")


def last_vectors_path(path: Path) -> VectorFiles | None:
    """Where the model's public vectors were when it was saved."""
    with _manifest_in(model_folder(path)) as manifest:
        return from_stored(manifest["vectors"]["path"]) if manifest["vectors"] else None


def _lineage_of(manifest: dict[str, Any]) -> Lineage:
    lineage = TypeAdapter(Lineage).validate_python(manifest["lineage"])
    if not lineage:
        raise ValueError
    return lineage


def load_model(
    path: Path, vectors_path: VectorFiles | None, encoder: Encoder | str | None, progress: Progress
) -> tuple[ModelSpec, Weights]:
    """`path` is a model folder, or the run folder that holds one. An encoder may be named."""
    folder = model_folder(path)
    with _manifest_in(folder) as manifest:

        def checked(name: str) -> bytes:
            content = read_bytes(folder / name)
            if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
                raise damaged(folder / name)
            return content

        labels = tuple(map(str, manifest["labels"]))
        model = MODEL_KINDS[manifest["kind"]].from_manifest(manifest["layout"], labels)
        weights = _joined(model, safetensors.numpy.load(checked(_WEIGHTS)))
        is_sound = manifest["tokeniser"] in get_args(Tokeniser) and 0 <= manifest["memory"] <= 100
        if not is_sound or type(manifest["varied"]) is not bool:
            raise ValueError
        is_co_signed = manifest["co_signed"] is True
        if not is_co_signed:
            progress.warn(
                f"{folder} is one site's export of an unfinished run. The sites have not "
                "co-signed it."
            )
        vectors = None
        if model.vector_dimension:
            digest, last_path = (
                manifest["vectors"]["digest"],
                from_stored(manifest["vectors"]["path"]),
            )
            vectors = find_vectors(digest, vectors_path, last_path, progress)
        if not model.encoder_dimension:
            if encoder:
                raise InputError(f"{path} was trained with no encoder. Leave out --encoder.")
            encoder = None
        elif not isinstance(encoder, Encoder):
            config = TypeAdapter(EncoderConfig).validate_python(manifest["encoder"])
            last = str(manifest["encoder"]["name"])
            files = find_encoder(config.digest, encoder, last, progress, config.revision)
            if not files.fits(model.encoder_dimension, config.layers):
                raise damaged(folder / _MANIFEST)
            encoder = Encoder(config, files, threads=usable_cores())
        has_word_classes = manifest["layout"].get("has_word_classes")
        spec = ModelSpec(
            labels=labels,
            vocab=manifest["vocab"],
            model=model,
            vectors=vectors,
            key=checked(_KEY) if model.table_size else None,
            census=checked(_CENSUS) if manifest["vocab"] == "census" else None,
            tokeniser=manifest["tokeniser"],
            encoder=encoder,
            lineage=_lineage_of(manifest),
            is_varied=manifest["varied"],
            is_co_signed=is_co_signed,
            memory=manifest["memory"],
            locale=manifest.get("locale"),
            word_classes=WordClasses(checked(_WORD_CLASSES)) if has_word_classes else None,
        )
    return spec, weights


def _joined(model: LocalModel, parts: dict[str, Weights]) -> Weights:
    if sum(part.size for part in parts.values()) != model.size:
        raise ValueError
    weights = np.empty(model.size, np.float32)
    for name, view in model.split(weights).items():
        if parts[name].shape != view.shape:
            raise ValueError
        view[...] = parts[name]
    return weights

"""The model folder: model.json, weights.safetensors and, for a keyed vocabulary, its key."""

import hashlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import get_args

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter

from secfedner._environment import usable_cores
from secfedner._files import damaged, read_bytes, stored_json, write_bytes, write_json
from secfedner._progress import Progress
from secfedner.data.tokenise import Tokeniser
from secfedner.errors import InputError
from secfedner.models.bilstm_crf.model import BiLstmCrf
from secfedner.models.kinds import MODEL_KINDS
from secfedner.models.local_model import LocalModel, ModelSpec, Weights
from secfedner.plan.lineage import Lineage
from secfedner.plan.sections import EncoderConfig
from secfedner.vocab.encoder.encoder import Encoder
from secfedner.vocab.encoder.files import find_encoder
from secfedner.vocab.vectors import find_vectors

# Version 1 had only IOBES tags, no `end_scores` in its layout, and no `tokeniser`.
# Version 2 had no encoder, version 3 no lineage, version 4 no `varied`, version 5 no `kind`,
# version 6 no `co_signed`, version 7 no `version` or `revision` of its encoder, version 8 no
# `memory`, and version 9 no `subject` or `first_plan_digest` in its lineage.
_VERSION = 10
_MANIFEST, _WEIGHTS, _KEY = "model.json", "weights.safetensors", "vocabulary.key"
_CENSUS = "census.bin"


def weights_digest(weights: Weights) -> str:
    """What a plan, a result and a card know a model by."""
    return hashlib.sha256(weights.tobytes()).hexdigest()


def save_model(folder: Path, spec: ModelSpec, weights: Weights, vectors_path: Path | None) -> None:
    files = {_WEIGHTS: safetensors.numpy.save(spec.model.split(weights))}
    if spec.key:
        files[_KEY] = spec.key
    if spec.census is not None:
        files[_CENSUS] = spec.census
    for name, content in files.items():
        write_bytes(folder / name, content)
    vectors = spec.vectors and {"digest": spec.vectors.digest, "path": str(vectors_path)}
    encoder = spec.encoder
    # The manifest comes last, so that a folder that has one is whole.
    manifest = {
        "version": _VERSION,
        "labels": spec.labels,
        "vocab": spec.vocab,
        "tokeniser": spec.tokeniser,
        "varied": spec.is_varied,
        "memory": spec.memory,
        "co_signed": spec.is_co_signed,
        "kind": spec.model.kind,
        "layout": spec.model.manifest(),
        "vectors": vectors,
        "encoder": encoder
        and encoder.files
        and asdict(encoder.config) | {"name": encoder.files.name},
        "lineage": [origin and asdict(origin) for origin in spec.lineage],
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
    }
    write_json(folder / _MANIFEST, manifest)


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


def read_lineage(path: Path) -> Lineage:
    with stored_json(model_folder(path) / _MANIFEST, _VERSION) as manifest:
        stored = manifest["lineage"] if manifest["version"] > 3 else [None]
        if not (lineage := TypeAdapter(Lineage).validate_python(stored)):
            raise ValueError
        return lineage


def load_model(
    path: Path, vectors_path: Path | None, encoder: Encoder | str | None, progress: Progress
) -> tuple[ModelSpec, Weights]:
    """`path` is a model folder, or the run folder that holds one. An encoder may be named."""
    folder, lineage = model_folder(path), read_lineage(path)
    with stored_json(folder / _MANIFEST, _VERSION) as manifest:

        def checked(name: str) -> bytes:
            content = read_bytes(folder / name)
            if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
                raise damaged(folder / name)
            return content

        labels, vocab = tuple(map(str, manifest["labels"])), manifest["vocab"]
        kind = MODEL_KINDS[manifest["kind"] if manifest["version"] > 5 else BiLstmCrf.kind]
        model = kind.from_manifest(manifest["layout"], labels)
        weights = _joined(model, safetensors.numpy.load(checked(_WEIGHTS)))
        if (tokeniser := manifest.get("tokeniser", "conll")) not in get_args(Tokeniser):
            raise ValueError
        if type(is_varied := manifest["version"] > 4 and manifest["varied"]) is not bool:
            raise ValueError
        if not 0 <= (memory := manifest["memory"] if manifest["version"] > 8 else 0.0) <= 100:
            raise ValueError
        if not (is_co_signed := manifest["version"] < 7 or manifest["co_signed"] is True):
            progress.warn(
                f"{folder} is one site's export of an unfinished run. The sites have not "
                "co-signed it."
            )
        key = checked(_KEY) if model.table_size else None
        census = checked(_CENSUS) if vocab == "census" else None
        vectors = None
        if model.vector_dimension:
            digest, last_path = manifest["vectors"]["digest"], Path(manifest["vectors"]["path"])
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
    spec = ModelSpec(labels, vocab, model, vectors, key, census, tokeniser, encoder, (), lineage)
    return replace(spec, is_varied=is_varied, is_co_signed=is_co_signed, memory=memory), weights


def _joined(model: LocalModel, parts: dict[str, Weights]) -> Weights:
    if sum(part.size for part in parts.values()) != model.size:
        raise ValueError
    weights = np.empty(model.size, np.float32)
    for name, view in model.split(weights).items():
        if parts[name].shape != view.shape:
            raise ValueError
        view[...] = parts[name]
    return weights

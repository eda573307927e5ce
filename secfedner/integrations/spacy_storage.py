"""The copy of its model that the spaCy component keeps in a saved pipeline.

It is written from memory. So the original may be gone, and nothing that lay beside it is copied.
"""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgpack

from secfedner._files import damaged, read_bytes, stored_json, write_bytes, write_json
from secfedner.models.rules import require_labels
from secfedner.models.storage import last_vectors_path, save_model
from secfedner.tagger import Tagger
from secfedner.vocab.vector_files import from_stored

_RECORD, _VERSION = "component.json", 1
_SAVE_AGAIN = "Save the pipeline again."
# The component's `model`, `vectors` and `encoder`, as its config has them.
Settings = Mapping[str, Any]


class Model:
    """A tagger, with all that is needed to save it."""

    def __init__(self, settings: Settings, device: str) -> None:
        path, vectors, encoder = str(settings["model"]), settings["vectors"], settings["encoder"]
        self.tagger = Tagger.load(path, vectors=vectors, encoder=encoder, device=device)
        require_labels(self.tagger.loaded.spec)
        paths = self.tagger.loaded.paths
        folder = Path(paths.model)
        self._vectors = from_stored(paths.vectors) or last_vectors_path(folder)

    def to_disk(self, folder: Path, settings: Settings) -> None:
        loaded = self.tagger.loaded
        save_model(folder, loaded.spec, loaded.weights, self._vectors)
        record = {"version": _VERSION, "settings": settings, "encoder": loaded.paths.encoder}
        write_json(folder / _RECORD, record)

    def to_bytes(self, settings: Settings) -> bytes:
        with tempfile.TemporaryDirectory() as name:
            self.to_disk(Path(name), settings)
            files = {path.name: read_bytes(path) for path in sorted(Path(name).iterdir())}
        return bytes(msgpack.packb(files))


def from_disk(folder: Path, settings: Settings | None, device: str) -> Model:
    """The saved model. Any of `settings` that was changed since, as `spacy.load` can, wins."""
    with stored_json(folder / _RECORD, _VERSION, _SAVE_AGAIN) as record:
        # The copy's manifest says where the vectors are.
        saved = {"model": str(folder), "vectors": None, "encoder": record["encoder"]}
        for name, value in (settings or {}).items():
            if value != record["settings"][name]:
                saved[name] = value
    return Model(saved, device)


def from_bytes(content: bytes, settings: Settings | None, device: str) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        try:
            for name, file in msgpack.unpackb(content).items():
                if not name.replace(".", "", 1).isalnum():
                    raise ValueError
                write_bytes(Path(folder, name), file)
        except (AttributeError, TypeError, ValueError):
            raise damaged(Path("the pipeline's bytes"), _SAVE_AGAIN) from None
        return from_disk(Path(folder), settings, device)

"""An encoder's files: where they are, their digest, and a configuration that can run no code."""

import hashlib
import importlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from secfedner._environment import require_extra
from secfedner._files import read_bytes, unreadable
from secfedner._progress import Progress
from secfedner.errors import InputError

WEIGHTS, CONFIG, PIECES = "model.safetensors", "config.json", "tokenizer.json"
# Older BERTs have these in place of PIECES.
WORD_PIECES = ("vocab.txt", "tokenizer_config.json")
_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*", re.ASCII)
# Each kind's names for its width and its depth.
_KINDS = dict.fromkeys(
    ("bert", "camembert", "electra", "roberta", "xlm-roberta"), ("hidden_size", "num_hidden_layers")
) | {"distilbert": ("dim", "n_layers")}
# Other keys could name code, kernels or weight files for transformers to fetch.
_ARCHITECTURE = {
    *("model_type", "vocab_size", "max_position_embeddings", "pad_token_id", "type_vocab_size"),
    *("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size"),
    *("hidden_act", "layer_norm_eps", "embedding_size"),
    *("dim", "n_layers", "n_heads", "hidden_dim", "activation", "sinusoidal_pos_embds"),
}


# Sentences that are each other's context.
Passage = list[Sequence[str]]


@dataclass(frozen=True)
class EncoderFiles:
    """An encoder's folder, once its files have been checked."""

    name: str  # as the user gave it, or the folder's absolute path
    folder: Path
    digest: str
    config: dict[str, Any]
    revision: str | None = None  # its commit, if it came from the hub

    @property
    def dimension(self) -> int:
        return int(self.config[_KINDS[self.config["model_type"]][0]])

    @property
    def depth(self) -> int:
        return int(self.config[_KINDS[self.config["model_type"]][1]])

    @property
    def usual_layers(self) -> tuple[int, int]:
        """The upper middle of an encoder says most about names."""
        return self.depth // 2, max(self.depth * 5 // 6, 1)

    def fits(self, dimension: int, layers: tuple[int, int]) -> bool:
        return dimension == self.dimension and 0 <= layers[0] <= layers[1] <= self.depth

    def config_up_to(self, layer: int) -> dict[str, Any]:
        return self.config | {_KINDS[self.config["model_type"]][1]: layer}


def open_encoder(
    name: str, progress: Progress, may_download: bool = True, revision: str | None = None
) -> EncoderFiles:
    """`name` is a folder, or else a model on the Hugging Face hub."""
    folder, commit = Path(name), None
    if folder.is_dir():
        name = str(folder.absolute())
    # A mistyped folder must not fetch a stranger's model of that name.
    elif _HUB_NAME.fullmatch(name) and not folder.parent.is_dir():
        folder = _from_hub(name, revision, progress, may_download)
        commit = folder.name if re.fullmatch("[0-9a-f]{40}", folder.name) else None
    else:
        raise InputError(
            f"{name}: no such folder. Give --encoder a model's folder, or its name on the hub, "
            "such as google-bert/bert-base-cased."
        )
    if not (folder / WEIGHTS).is_file():
        raise InputError(
            f"{name} has no {WEIGHTS}. Other weight files can run code when they are opened, so "
            "convert the model to that one file, or choose another encoder."
        )
    try:
        with safe_open(folder / WEIGHTS, "numpy"):
            is_whole = all(map(Path.exists, _files_in(folder)))
    except (SafetensorError, OSError):
        is_whole = False
    if not is_whole:
        raise broken(name)
    return EncoderFiles(name, folder, _digest(folder), _config(folder / CONFIG), commit)


def find_encoder(
    digest: str,
    given: str | None,
    last: str | None,
    progress: Progress,
    revision: str | None = None,
) -> EncoderFiles:
    """The encoder with this digest. Only a name that the user gives now is downloaded."""
    name = given or last
    if not name:
        raise InputError("The plan pins an encoder. Give its folder or its name with --encoder.")
    try:
        files = open_encoder(name, progress, given is not None, revision)
    except InputError:
        if not revision:
            raise
        # Another commit, or a mirror, may have the same files. The digest decides.
        files = open_encoder(name, progress, given is not None)
    if files.digest != digest:
        raise InputError(
            f"{name} is not the encoder that training used: its files differ. "
            "Give that one with --encoder."
        )
    return files


def broken(name: str) -> InputError:
    return InputError(
        f"{name}: its weights, configuration and tokeniser are damaged, incomplete or not of one "
        f"model. Get it again, with its {PIECES}."
    )


def _files_in(folder: Path) -> list[Path]:
    """All that is ever read. Other files beside them do not change the digest."""
    pieces = (PIECES,) if (folder / PIECES).exists() else WORD_PIECES
    return [folder / name for name in (CONFIG, WEIGHTS, *pieces)]


def _from_hub(name: str, revision: str | None, progress: Progress, may_download: bool) -> Path:
    require_extra("encoder", "huggingface_hub", "--encoder")
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    hub = importlib.import_module("huggingface_hub")

    try:
        cached = hub.try_to_load_from_cache(name, WEIGHTS, revision=revision)
        if isinstance(cached, str) and all(map(Path.exists, _files_in(Path(cached).parent))):
            return Path(cached).parent
        if may_download:
            progress.notice(f"Downloading {name} from the Hugging Face hub.")
            # The weights come last, so that a folder which has them is whole.
            small = [CONFIG, PIECES, *WORD_PIECES]
            hub.snapshot_download(name, revision=revision, allow_patterns=small)
            return Path(hub.snapshot_download(name, revision=revision, allow_patterns=[WEIGHTS]))
    except Exception as error:
        raise InputError(
            f"{name} is no folder, and the hub did not give it ({type(error).__name__}). Check "
            "the name, any revision and the connection, or copy the model's folder here and name "
            "that."
        ) from None
    raise InputError(f"The encoder is not on this machine. Download it by adding --encoder {name}")


def _digest(folder: Path) -> str:
    hasher = hashlib.sha256()
    for path in _files_in(folder):
        try:
            with path.open("rb") as file:
                hasher.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise unreadable(path, error) from None
    return hasher.hexdigest()


def _config(path: Path) -> dict[str, Any]:
    try:
        config = dict(json.loads(read_bytes(path)))
        sizes = _KINDS.get(config["model_type"])
        if sizes and not all(type(config[size]) is int and config[size] > 0 for size in sizes):
            raise ValueError
    except (KeyError, TypeError, ValueError, RecursionError):
        raise InputError(f"{path}: this is no model's configuration. Get it again.") from None
    is_plain = config.get("position_embedding_type", "absolute") == "absolute"
    if not sizes or "auto_map" in config or not is_plain:
        raise InputError(
            f"{path}: this model needs code that secfedner does not run. Choose an encoder of "
            f"one of these kinds: {', '.join(sorted(_KINDS))}."
        )
    return {key: value for key, value in config.items() if key in _ARCHITECTURE}

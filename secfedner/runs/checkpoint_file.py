"""A checkpoint's file: the sites' state as arrays, and the driver's record, under one checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from secfedner._files import check_version, damaged, read_bytes, write_bytes
from secfedner.migrations.runs import CHECKPOINT_VERSION, upgrade_checkpoint
from secfedner.runs.state import Arrays, SharedState


class Checkpoint(NamedTuple):
    """The sites' state and the driver's record, after the last finished round."""

    state: SharedState
    record: dict[str, Any]


def load_checkpoint(path: Path, key_path: Path) -> Checkpoint:
    """It is empty if there is no such file. Its inherited key is in a file of its own."""
    if not path.exists():
        return Checkpoint(SharedState(), {})
    try:
        # It is opened once, since a running site may replace it at any moment.
        with safe_open(path, "numpy") as file:
            written = file.metadata()
            check_version(path, int(written["version"]), CHECKPOINT_VERSION)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        checksum = _checksum(arrays, written)
        metadata = upgrade_checkpoint(written, checksum)
        if metadata["sha256"] != checksum:
            raise ValueError
        state = SharedState.from_arrays(arrays)
        if "has_inherited_key" in metadata:
            state.inherited_key = read_bytes(key_path)
        return Checkpoint(state, json.loads(metadata["record"]))
    except (SafetensorError, OSError, KeyError, TypeError, ValueError):
        raise damaged(path) from None


def save_checkpoint(path: Path, key_path: Path, state: SharedState, record: dict[str, Any]) -> None:
    metadata = {"version": str(CHECKPOINT_VERSION), "record": json.dumps(record)}
    if state.inherited_key:
        metadata["has_inherited_key"] = ""
        if not key_path.exists():
            write_bytes(key_path, state.inherited_key)
    arrays = state.arrays()
    metadata["sha256"] = _checksum(arrays, metadata)
    write_bytes(path, safetensors.numpy.save(arrays, metadata))


def _checksum(arrays: Arrays, metadata: dict[str, str]) -> str:
    covered = {name: text for name, text in metadata.items() if name != "sha256"}
    layout = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    hasher = hashlib.sha256(json.dumps([covered, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        hasher.update(np.ascontiguousarray(arrays[name]).data)
    return hasher.hexdigest()

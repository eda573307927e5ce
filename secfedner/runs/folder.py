"""The run folder: the plan, the keys, the checkpoint, and what a finished run reports."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from filelock import FileLock, Timeout
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open

from secfedner._files import (
    PARTIAL_SUFFIX,
    check_version,
    damaged,
    read_bytes,
    stored_json,
    write_bytes,
    write_json,
    writing,
)
from secfedner.errors import InputError
from secfedner.models.local_model import Weights
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.rules import Facts
from secfedner.runs.digests import DataDigests, keyed
from secfedner.runs.inputs import Inputs
from secfedner.runs.state import Arrays, SharedState

_VERSION = 1
# Version 1 had plain digests even of a finished run, and exact counts among its facts.
_INPUTS_VERSION = 2
# It rises when a change to a reader gives other documents for the same file.
READING_VERSION = 3
# Version 1 had no checksum, and version 2 nothing of the gate.
_CHECKPOINT_VERSION = 3
_DEFAULT_PARENT = Path("runs")
_MARKER = ".secfedner-run"
AUDIT_FILES = ("audit.html", "audit.json")
TRAINING_SECRET_BYTES = 32
_OVERLAPS = ("repeated_documents", "shared_subjects", "held_out_subjects", "held_out_documents")


def choose_path(out: Path | None, resume: bool, marker: str, prefix: str = "") -> Path:
    """Without `out`: the newest marked folder under runs/ when resuming, or else a new one."""
    if out is not None:
        return out
    earlier = list(_DEFAULT_PARENT.glob(f"*/{marker}")) if resume else []
    if earlier:
        return max(earlier, key=lambda found: found.stat().st_mtime_ns).parent
    stamp = prefix + datetime.now().strftime("%Y%m%d-%H%M%S")
    path, attempt = _DEFAULT_PARENT / stamp, 1
    while path.exists():
        attempt += 1
        path = _DEFAULT_PARENT / f"{stamp}-{attempt}"
    return path


@contextmanager
def locked_folder(path: Path, marker: str, busy: str | None = None) -> Iterator[None]:
    """`busy` is the error if the folder is in use, where waiting is not the fix."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        (path / marker).touch()
        held = FileLock(path / ".lock", timeout=0).acquire()
    except Timeout:
        raise InputError(busy or f"{path} is in use by another run. Wait for it to end.") from None
    except OSError as error:
        raise InputError(
            f"{path}: cannot write here ({error.strerror}). Choose another folder."
        ) from None
    with held:
        yield


class RunFolder:
    """The plan is written last when a run is set up, so a folder with one can be resumed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.plan_path = path / "plan.toml"
        self.result_path = path / "result.json"
        self.analysis_path = path / "analysis.json"
        self.gains_path = path / "gains.json"
        self.report_path = path / "report.html"
        self.model_path = path / "model"
        self.superseded_path = path / "superseded.txt"
        self._inputs_path = path / "inputs.json"
        self._checkpoint_path = path / "checkpoint.safetensors"
        self._initial_path = path / "initial.safetensors"
        self._inherited_key_path = path / "keys" / "inherited.key"
        self.certificate_path = path / "tls.crt"
        self._marker = path / _MARKER

    @classmethod
    def choose(cls, out: Path | None, resume: bool) -> "RunFolder":
        return cls(choose_path(out, resume, _MARKER))

    @property
    def has_run(self) -> bool:
        return self.plan_path.is_file() and self._inputs_path.is_file()

    @property
    def is_one_sites(self) -> bool:
        """Whether it is that of a deployed site, and not of a simulation."""
        return self.certificate_path.exists()

    def refuse_if_taken(self) -> None:
        if self.has_run:
            raise InputError(
                f"{self.path} already holds a run. Add --resume to go on with it, "
                "or choose another folder with --out."
            )
        if not self.path.exists():
            return
        # A run that was killed while it was being set up holds nothing of value.
        set_up_files: tuple[str, ...] = (
            self._marker.name,
            ".lock",
            "keys",
            "inputs.json",
            "plan.toml.",
        )
        set_up_files += (self._initial_path.name, self.certificate_path.name)
        if self.path.is_dir():
            allowed = AUDIT_FILES + (set_up_files if self._marker.exists() else ())
            if all(entry.name.startswith(allowed) for entry in self.path.iterdir()):
                return
        raise InputError(f"{self.path} is not an empty folder. Choose another one with --out.")

    def locked(self, busy: str | None = None) -> AbstractContextManager[None]:
        return locked_folder(self.path, _MARKER, busy)

    def set_up(
        self,
        plan: ResolvedPlan,
        inputs: dict[str, Any],
        identities: dict[str, bytes],
        initial: SharedState | None,
        training_secrets: dict[str, bytes],
    ) -> None:
        with writing(self.path):
            for leftover in (self._initial_path, self._inherited_key_path):
                leftover.unlink(missing_ok=True)
        if initial:
            self._save_state(self._initial_path, initial, {})
        for name, identity in identities.items():
            write_json(self._identity_path(name), {"version": _VERSION, "ed25519": identity.hex()})
        for name, secret in training_secrets.items():
            write_json(self._secret_path(name), {"version": _VERSION, "secret": secret.hex()})
        inputs = inputs | {"has_training_secrets": bool(training_secrets)}
        write_json(self._inputs_path, {"version": _INPUTS_VERSION, **inputs})
        write_bytes(self.plan_path, plan.toml())

    def inputs(self) -> Inputs:
        with stored_json(self._inputs_path, _INPUTS_VERSION) as stored:
            check_version(self._inputs_path, rules := stored.get("reading", 1), READING_VERSION)
            newer = {name: stored.get(name) for name in ("encoder", "examples", "teacher")}
            always = {name: stored[name] for name in ("sources", "vectors", "dataset", "inferred")}
            digests = DataDigests(dict(stored["digests"]))
            return Inputs(**newer, **always, reading=rules, digests=digests)

    def facts(self) -> Facts:
        """An older run stored only two of them."""
        with stored_json(self._inputs_path, _INPUTS_VERSION) as stored:
            known = {"inferred": tuple(stored["inferred"]), "dataset": stored["dataset"]}
            known |= {"has_begun": True}
            facts = stored.get("facts", {})
            # Version 1 counted these.
            overlaps = {name: bool(facts[name]) for name in _OVERLAPS if name in facts}
            return TypeAdapter(Facts).validate_python(facts | overlaps | known)

    def identity(self, name: str) -> bytes:
        with stored_json(self._identity_path(name), _VERSION) as stored:
            return bytes.fromhex(stored["ed25519"])

    def training_secret(self, name: str) -> bytes | None:
        """None for a run that began without. If one is lost, the public seed is no substitute."""
        with stored_json(self._inputs_path, _INPUTS_VERSION) as inputs:
            if not inputs.get("has_training_secrets"):
                return None
        with stored_json(self._secret_path(name), _VERSION) as stored:
            if len(secret := bytes.fromhex(stored["secret"])) != TRAINING_SECRET_BYTES:
                raise ValueError
            return secret

    def erase_secrets(self, name: str) -> None:
        """For a finished site. They would open the logged sums, or tell when each word was read."""
        with writing(self.path):
            for path in (self._memory_path(name), self._secret_path(name)):
                path.unlink(missing_ok=True)
                path.with_name(path.name + PARTIAL_SUFFIX).unlink(missing_ok=True)
        state, record = self.checkpoint()
        if (model := state.model) and (model.mean.any() or model.variance.any()):
            model.mean[:] = model.variance[:] = 0
            self.save_checkpoint(state, record)
        self._key_the_digests()

    def erase_simulation(self) -> None:
        """For a finished run. Every key goes but the model's own, and so does the last state."""
        start, _ = self._load_state(self._initial_path)
        if start.inherited_key:
            self._save_state(self._initial_path, replace(start, inherited_key=None), {})
        state, record = self.checkpoint()
        if state.model:
            self.save_checkpoint(SharedState(), record)
        with writing(self.path):
            if (keys := self.path / "keys").exists():
                shutil.rmtree(keys)
        self._key_the_digests()

    def _key_the_digests(self) -> None:
        facts = self.facts().for_storage()
        with stored_json(self._inputs_path, _INPUTS_VERSION) as stored:
            digests = {part: keyed(digest) for part, digest in dict(stored["digests"]).items()}
        if digests != stored["digests"]:
            safe = {"version": _INPUTS_VERSION, "digests": digests, "facts": facts}
            write_json(self._inputs_path, stored | safe)

    def protocol_memory(self, name: str) -> bytes | None:
        """None only before the first checkpoint: later, a lost memory would change the keys."""
        path = self._memory_path(name)
        return read_bytes(path) if path.exists() or self._checkpoint_path.exists() else None

    def save_protocol_memory(self, name: str, memory: bytes) -> None:
        write_bytes(self._memory_path(name), memory)

    def checkpoint(self) -> tuple[SharedState, dict[str, Any]]:
        """The sites' state and the driver's record, after the last finished round."""
        path = self._checkpoint_path if self._checkpoint_path.exists() else self._initial_path
        return self._load_state(path)

    def initial_weights(self) -> Weights | None:
        """Those of the model that the run started from, if it did."""
        model = self._load_state(self._initial_path)[0].model
        return model.weights if model else None

    def _load_state(self, path: Path) -> tuple[SharedState, dict[str, Any]]:
        if not path.exists():
            return SharedState(), {}
        try:
            with safe_open(path, "numpy") as file:
                metadata = file.metadata()
                check_version(path, version := int(metadata["version"]), _CHECKPOINT_VERSION)
                arrays, checksum = safetensors.numpy.load_file(path), metadata.pop("sha256", None)
                if (version > 1 or checksum) and checksum != _checksum(arrays, metadata):
                    raise ValueError
                state = SharedState.from_arrays(arrays)
                if "has_inherited_key" in metadata:
                    state.inherited_key = read_bytes(self._inherited_key_path)
                return state, json.loads(metadata["record"])
        except (SafetensorError, OSError, KeyError, TypeError, ValueError):
            raise damaged(path) from None

    def steps_charged(self) -> int:
        """The most that any ledger held for this run at the last checkpoint."""
        return int(max(self.checkpoint()[1].get("charged", {}).values(), default=0))

    def save_checkpoint(self, state: SharedState, record: dict[str, Any]) -> None:
        self._save_state(self._checkpoint_path, state, record)

    def _save_state(self, path: Path, state: SharedState, record: dict[str, Any]) -> None:
        metadata = {"version": str(_CHECKPOINT_VERSION), "record": json.dumps(record)}
        arrays = state.arrays()
        # Keys sit in files of their own.
        if arrays.pop("inherited_key", None) is not None:
            metadata["has_inherited_key"] = ""
            if state.inherited_key and not self._inherited_key_path.exists():
                write_bytes(self._inherited_key_path, state.inherited_key)
        metadata["sha256"] = _checksum(arrays, metadata)
        write_bytes(path, safetensors.numpy.save(arrays, metadata))

    def _identity_path(self, name: str) -> Path:
        return self.path / "keys" / f"{name}.identity"

    def _memory_path(self, name: str) -> Path:
        return self.path / "keys" / f"{name}.memory"

    def _secret_path(self, name: str) -> Path:
        return self.path / "keys" / f"{name}.training"


def _checksum(arrays: Arrays, metadata: dict[str, str]) -> str:
    layout = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    hasher = hashlib.sha256(json.dumps([metadata, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        hasher.update(np.ascontiguousarray(arrays[name]).data)
    return hasher.hexdigest()

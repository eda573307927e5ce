"""The run folder: the plan, the keys, the checkpoint, and the places of what it reports."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from secfedner._files import (
    PARTIAL_SUFFIX,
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
from secfedner.runs.checkpoint_file import Checkpoint, load_checkpoint, save_checkpoint
from secfedner.runs.inputs import Inputs
from secfedner.runs.state import SharedState

_KEY_FILE_VERSION = 1
_DEFAULT_PARENT = Path("runs")
_MARKER = ".secfedner-run"
AUDIT_FILES = ("audit.html", "audit.json")
TRAINING_SECRET_BYTES = 32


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
def locked_folder(
    path: Path, marker: str, busy: str | None = None, seconds: float = 0
) -> Iterator[None]:
    """`busy` is the error if the folder stays in use, where waiting is not the fix."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        (path / marker).touch()
        held = FileLock(path / ".lock", timeout=seconds).acquire()
    except Timeout:
        raise InputError(busy or f"{path} is in use by another run. Wait for it to end.") from None
    except OSError as error:
        raise InputError(
            f"{path}: cannot write here ({error.strerror}). Choose another folder."
        ) from None
    with held:
        yield


def require_only(folder: Path, allowed: Sequence[str]) -> None:
    """A folder that exists may hold only entries whose names start with one of these."""
    if not folder.exists():
        return
    prefixes = tuple(allowed)
    if not (folder.is_dir() and all(entry.name.startswith(prefixes) for entry in folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose another one with --out.")


class RunFolder:
    """One run's files. The plan is written last at set-up, so a folder with one can be resumed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.plan_path = path / "plan.toml"
        self.result_path = path / "result.json"
        self.analysis_path = path / "analysis.json"
        self.gains_path = path / "gains.json"
        self.report_path = path / "report.html"
        self.model_path = path / "model"
        self.superseded_path = path / "superseded.txt"
        self.left_path = path / "left.txt"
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
        allowed = [*AUDIT_FILES]
        if self._marker.exists():
            # A run that was killed while it was being set up holds nothing of value.
            allowed += [_MARKER, ".lock", "keys", "inputs.json", "plan.toml."]
            allowed += [self._initial_path.name, self.certificate_path.name]
        require_only(self.path, allowed)

    def locked(self, busy: str | None = None) -> AbstractContextManager[None]:
        return locked_folder(self.path, _MARKER, busy)

    def set_up(
        self,
        plan: ResolvedPlan,
        inputs: Inputs,
        identities: dict[str, bytes],
        initial: SharedState | None,
        training_secrets: dict[str, bytes],
    ) -> None:
        with writing(self.path):
            for leftover in (self._initial_path, self._inherited_key_path):
                leftover.unlink(missing_ok=True)
        if initial:
            save_checkpoint(self._initial_path, self._inherited_key_path, initial, {})
        for name, identity in identities.items():
            content = {"version": _KEY_FILE_VERSION, "ed25519": identity.hex()}
            write_json(self._identity_path(name), content)
        for name, secret in training_secrets.items():
            content = {"version": _KEY_FILE_VERSION, "secret": secret.hex()}
            write_json(self._secret_path(name), content)
        self.save_inputs(replace(inputs, has_training_secrets=bool(training_secrets)))
        write_bytes(self.plan_path, plan.toml())

    def inputs(self) -> Inputs:
        return Inputs.load(self._inputs_path)

    def save_inputs(self, inputs: Inputs) -> None:
        inputs.save(self._inputs_path)

    def facts(self) -> Facts:
        return self.inputs().facts

    def identity(self, name: str) -> bytes:
        with stored_json(self._identity_path(name), _KEY_FILE_VERSION) as stored:
            return bytes.fromhex(stored["ed25519"])

    def training_secret(self, name: str) -> bytes | None:
        """None in a simulation. If a site's is lost, the public seed is no substitute."""
        if not self.inputs().has_training_secrets:
            return None
        with stored_json(self._secret_path(name), _KEY_FILE_VERSION) as stored:
            secret = bytes.fromhex(stored["secret"])
            if len(secret) != TRAINING_SECRET_BYTES:
                raise ValueError
            return secret

    def erase_secrets(self, name: str) -> None:
        """For a finished site. They would open the logged sums, or tell when each word was read."""
        with writing(self.path):
            for path in (self._memory_path(name), self._secret_path(name)):
                path.unlink(missing_ok=True)
                path.with_name(path.name + PARTIAL_SUFFIX).unlink(missing_ok=True)
        state, record = self.checkpoint()
        model = state.model
        if model and (model.mean.any() or model.variance.any()):
            model.mean[:] = model.variance[:] = 0
            self.save_checkpoint(state, record)
        self._key_the_digests()

    def erase_keys_and_state(self) -> None:
        """For a finished simulation, or a site that leaves. Only a saved model keeps its key."""
        start = self._initial().state
        if start.inherited_key:
            start.inherited_key = None
            save_checkpoint(self._initial_path, self._inherited_key_path, start, {})
        state, record = self.checkpoint()
        if state.model:
            self.save_checkpoint(SharedState(), record)
        keys = self.path / "keys"
        if keys.exists():
            with writing(self.path):
                shutil.rmtree(keys)
        self._key_the_digests()

    def erase_initial_model(self) -> None:
        with writing(self.path):
            self._initial_path.unlink(missing_ok=True)

    def _key_the_digests(self) -> None:
        inputs = self.inputs()
        digests = inputs.digests.keyed()
        if digests != inputs.digests:
            self.save_inputs(replace(inputs, digests=digests))

    def protocol_memory(self, name: str) -> bytes | None:
        """None only before the first checkpoint: later, a lost memory would change the keys."""
        path = self._memory_path(name)
        return read_bytes(path) if path.exists() or self._checkpoint_path.exists() else None

    def save_protocol_memory(self, name: str, memory: bytes) -> None:
        write_bytes(self._memory_path(name), memory)

    def checkpoint(self) -> Checkpoint:
        if self._checkpoint_path.exists():
            return load_checkpoint(self._checkpoint_path, self._inherited_key_path)
        return self._initial()

    def save_checkpoint(self, state: SharedState, record: dict[str, Any]) -> None:
        save_checkpoint(self._checkpoint_path, self._inherited_key_path, state, record)

    def initial_weights(self) -> Weights | None:
        """Those of the model that the run started from, if it did."""
        model = self._initial().state.model
        return model.weights if model else None

    def steps_charged(self) -> int:
        """The most that any ledger held for this run at the last checkpoint."""
        return int(max(self.checkpoint().record.get("charged", {}).values(), default=0))

    def _initial(self) -> Checkpoint:
        return load_checkpoint(self._initial_path, self._inherited_key_path)

    def _identity_path(self, name: str) -> Path:
        return self.path / "keys" / f"{name}.identity"

    def _memory_path(self, name: str) -> Path:
        return self.path / "keys" / f"{name}.memory"

    def _secret_path(self, name: str) -> Path:
        return self.path / "keys" / f"{name}.training"

"""Keep a nats-server running in the coordinator's folder.

The server inherits a lock. So one that outlived a killed coordinator is known, and is used again.
"""

import fcntl
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from secfedner._files import read_bytes, write_bytes, writing
from secfedner._progress import Progress
from secfedner.errors import InputError, RunError

_LOG, _LOCK, _SYNCED = "nats.log", "nats.pid", "nats-synced.conf"
_SECONDS_TO_RELOAD = 10
FIRST_TO_SYNC = 2, 10
_LEAST_ROOM = 2**22


class Server:
    """A nats-server that runs, and is restarted, for the length of a `with`."""

    def __init__(self, configuration: Path, progress: Progress) -> None:
        # Debian puts it where only root's PATH looks.
        program = shutil.which("nats-server") or shutil.which("nats-server", path="/usr/sbin")
        if program is None:
            raise InputError(
                "nats-server is not installed. On Debian: apt install nats-server. "
                "Or name a running one with --server."
            )
        self._command = [program, "--config", _durable(configuration, program).name, "--log", _LOG]
        self._folder, self._progress = configuration.parent, progress
        self._lock_path = self._folder / _LOCK
        self._process: subprocess.Popen[bytes] | None = None
        # On a full disk, nats-server may stop answering and give no error.
        self.on_full_disk: Callable[[RunError], None] = lambda _: None
        self._stopping = threading.Event()
        self._keeper = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> Self:
        if self._start() and self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.5)
                raise RunError(
                    "nats-server stopped at once. Its port may be taken. A port below 1024 also "
                    f"needs privileges. See {self._folder / _LOG}"
                )
        self._keeper.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._keeper.join()
        for ending in (signal.SIGTERM, *[0] * 100, signal.SIGKILL):
            if not _is_running(self._lock_path):
                break
            with suppress(ProcessLookupError, ValueError):
                os.kill(int(self._lock_path.read_text()), ending)
            time.sleep(0.05)
        if self._process:
            self._process.wait()

    def _keep(self) -> None:
        while not self._stopping.wait(1):
            with suppress(RuntimeError, RunError, OSError):
                if shutil.disk_usage(self._folder).free < _LEAST_ROOM:
                    self.on_full_disk(
                        RunError(
                            f"The disk of {self._folder} is full. Free some space, and give the "
                            "same command again."
                        )
                    )
                if self._start():
                    self._progress.warn(
                        f"nats-server had stopped, and was started again. See {self._folder / _LOG}"
                    )

    def _start(self) -> bool:
        """False if one is running."""
        lock = _free_lock(self._lock_path)
        if lock is None:
            return False
        if self._process:
            self._process.wait()
        # The shell becomes the server, so its id is on disk before anything listens.
        script = f'echo $$ >{self._lock_path.name} && exec "$@"'
        try:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", script, "sh", *self._command],
                cwd=self._folder,
                pass_fds=[lock],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
                umask=0o077,
            )
        finally:
            os.close(lock)
        return True


def _free_lock(path: Path) -> int | None:
    with writing(path):
        lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock


def _is_running(lock_path: Path) -> bool:
    lock = _free_lock(lock_path)
    if lock is not None:
        os.close(lock)
    return lock is None


def _durable(configuration: Path, program: str) -> Path:
    """A copy that syncs each write, where the server can. An older one refuses the setting."""
    said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    version, content = tuple(map(int, re.findall(r"\d+", said)[:2])), read_bytes(configuration)
    if version < FIRST_TO_SYNC or b"sync_interval" in content:
        return configuration
    synced = re.sub(rb"(?m)^jetstream\s*[:=]?\s*\{", rb"\g<0> sync_interval: always,", content)
    write_bytes(configuration.with_name(_SYNCED), synced)
    return configuration.with_name(_SYNCED)


def reload_server(folder: Path) -> bool:
    """Make the folder's server take its access rules and certificates anew. False if none runs."""
    if not _is_running(folder / _LOCK):
        return False
    deadline = time.monotonic() + _SECONDS_TO_RELOAD
    with suppress(OSError, ValueError), (folder / _LOG).open("rb") as log:
        end = log.seek(0, os.SEEK_END)
        os.kill(int(read_bytes(folder / _LOCK)), signal.SIGHUP)
        while time.monotonic() < deadline:
            time.sleep(0.05)
            log.seek(end)
            if b"Reloaded server configuration" in log.read():
                return True
    raise RunError(
        "The change is stored, but the running nats-server has not taken it, so every site keeps "
        f"the access that it had. Restart `coordinator serve`. See {folder / _LOG}"
    )

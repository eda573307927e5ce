"""What all work on a GPU needs: full float32, and a plain error when its memory runs out."""

import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from secfedner.errors import RunError

# Only torch's allocator has an error class for this. CUDA, cuBLAS and cuDNN say it in words.
_NO_MEMORY = re.compile(r"CUDA (driver )?error: out of memory|_ALLOC_FAILED|DEVICE_ALLOCATION_FAIL")
# The switches are the whole process's, so threads that overlapped would restore the wrong values.
_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def computing_on(device: str) -> Iterator[None]:
    """Around every use of a device. On the CPU, it does nothing."""
    if device == "cpu":
        yield
        return
    try:
        with _ONE_AT_A_TIME, _without_tf32():
            yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or _NO_MEMORY.search(str(error)):
            raise RunError(
                f"The GPU {device} ran out of memory. Stop other programs that use it, use fewer "
                "--workers if you gave several, or use --device cpu. A run goes on with --resume."
            ) from None
        raise


@contextmanager
def _without_tf32() -> Iterator[None]:
    """TF32 keeps 10 of a float32's 23 bits. cuDNN's LSTM uses it unless it is told not to."""
    backends: Any = torch.backends
    off: object
    if torch.__version__ >= "2.11":
        switches, name, off = (backends.cuda.matmul, backends.cudnn.rnn), "fp32_precision", "ieee"
    else:
        switches, name, off = (backends.cuda.matmul, backends.cudnn), "allow_tf32", False
    with ExitStack() as undo:
        for switch in switches:
            before = getattr(switch, name)
            if before in ("tf32", True):
                undo.callback(setattr, switch, name, before)
                setattr(switch, name, off)
        yield

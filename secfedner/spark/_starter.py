"""A starter's way to the executors, which lack the driver's cache.

If each built its own, their weights could differ with their CPUs. A starter has read no private
text, so it may travel in Spark's plan.
"""

import io
import tempfile
import zipfile
from pathlib import Path

from secfedner._files import read_bytes
from secfedner._progress import Progress
from secfedner.redact.model import LoadedModel


def packed(folder: Path) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in sorted(folder.iterdir()):
            archive.writestr(path.name, read_bytes(path))
    return content.getvalue()


def unpacked(content: bytes) -> LoadedModel:
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.extractall(folder)
        return LoadedModel(folder, None, None, "cpu", Progress())

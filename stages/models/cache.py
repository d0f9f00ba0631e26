"""Files on disk that are named after what they were made from."""

import hashlib
import os
import uuid
from pathlib import Path


def fingerprint(options: object, *sources: Path) -> str:
    digest = hashlib.sha256(repr(options).encode())
    for source in sources:
        with source.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:24]


def publish(path: Path, content: bytes) -> None:
    """Another process sees the whole file or none, even after a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)

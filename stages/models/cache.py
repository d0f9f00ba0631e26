"""Files on disk that are named after what they were made from, and checked before each use."""

import hashlib
import logging
import os
import uuid
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

log = logging.getLogger("streamocr")


def sha256(path: Path) -> str:
    """A start asks for each model's several times, and reads it once."""
    status = path.stat()
    return _sha256(path.resolve(), status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(64)
def _sha256(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(options: object, *sources: Path) -> str:
    digests = b"".join(bytes.fromhex(sha256(source)) for source in sources)
    return hashlib.sha256(repr(options).encode() + digests).hexdigest()[:24]


def cached(paths: Sequence[Path], make: Callable[[], Sequence[bytes]]) -> None:
    """Makes the files, unless they are there and intact. Other processes wait for the result."""
    if is_intact(paths):
        return
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    with FileLock(paths[0].with_suffix(".lock")):
        if not is_intact(paths):
            if seal_of(paths[0]).exists():
                log.warning("%s is damaged in the cache, and is made again", paths[0].stem)
            publish_sealed(paths, make())


def is_intact(paths: Sequence[Path]) -> bool:
    try:
        return seal_of(paths[0]).read_bytes() == _checksums(path.read_bytes() for path in paths)
    except FileNotFoundError:
        return False


def seal_of(path: Path) -> Path:
    """It holds the sizes and checksums of the file and of those that were made with it."""
    return path.with_suffix(".crc")


def publish_sealed(paths: Sequence[Path], contents: Sequence[bytes]) -> None:
    for path, content in zip(paths, contents, strict=True):
        publish(path, content)
    publish(seal_of(paths[0]), _checksums(contents))


def publish(path: Path, content: bytes) -> None:
    """Another process sees the whole file or none, even after a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _checksums(contents: Iterable[bytes]) -> bytes:
    return "".join(f"{len(it)} {zlib.crc32(it):08x}\n" for it in contents).encode()

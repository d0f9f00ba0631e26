"""Prepared graphs, cached on disk by the content that they were made from."""

import hashlib
import json
import os
import uuid
from pathlib import Path

from stages.errors import ModelError
from stages.models.model import Model, Role
from stages.shapes.gears import Gears
from stages.shapes.tensors import TensorSpec

RECIPE = 1  # raise it whenever `graph.rewrite` changes what it makes


def prepare_model(
    source: Path, role: Role, gears: Gears, *, pixel_type: str, cache: Path, threshold: float = 0
) -> Model:
    try:
        key = _fingerprint(source, (RECIPE, pixel_type, threshold))
        path = cache / "graphs" / f"{role}-{key}.onnx"
        alphabet_path = path.with_suffix(".json")
        if not (path.exists() and alphabet_path.exists()):
            from stages.models.graph import rewrite  # onnx is slow to import

            graph, alphabet = rewrite(source, role, pixel_type, threshold)
            _publish(alphabet_path, json.dumps(alphabet).encode())
            _publish(path, graph)
        alphabet = json.loads(alphabet_path.read_bytes())
    except (OSError, json.JSONDecodeError) as error:
        raise ModelError(f"cannot prepare {source} in cache_dir {cache}: {error}") from error
    return Model(role, path, gears, _outputs(role, gears), tuple(alphabet))


def _outputs(role: Role, gears: Gears) -> dict[str, TensorSpec]:
    if role == "detector":
        pixels = gears.largest.pixels
        return {"score": TensorSpec("float32", pixels), "kernel": TensorSpec("uint8", pixels)}
    columns = max(gear.batch * gear.width for gear in gears.all)
    kinds = {"score": "float32", "space": "float32", "classes": "int32"}
    return {name: TensorSpec(kind, columns) for name, kind in kinds.items()}


def _fingerprint(source: Path, options: object) -> str:
    with source.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    description = source.with_name("inference.yml")
    digest.update(description.read_bytes() if description.exists() else b"")
    digest.update(repr(options).encode())
    return digest.hexdigest()[:24]


def _publish(path: Path, content: bytes) -> None:
    """Another process sees the whole file or none, even after a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)

"""Prepared graphs, cached on disk by the content that they were made from."""

import json
from functools import partial
from pathlib import Path

from streamocr.stages.errors import ModelError
from streamocr.stages.models.cache import cached, fingerprint
from streamocr.stages.models.dictionary import DESCRIPTION, alphabet_beside
from streamocr.stages.models.model import CONVERTED, Model, Role
from streamocr.stages.shapes.gears import Gears

RECIPE = 3  # raise it whenever `graph.rewrite` changes what it makes


def prepare_model(
    source: Path, role: Role, gears: Gears, *, pixel_type: str, cache: Path, threshold: float = 0
) -> Model:
    if source.suffix == CONVERTED:  # it was prepared before it was converted
        alphabet = alphabet_beside(source) if role == "recognizer" else []
        return Model(role, source, gears, gears.signature(pixel_type), alphabet=alphabet)
    try:
        described = filter(Path.exists, [source.with_name(DESCRIPTION)])
        key = fingerprint((RECIPE, pixel_type, threshold), source, *described)
        path = cache / "graphs" / f"{role}-{key}.onnx"
        facts_path = path.with_suffix(".json")
        cached([path, facts_path], partial(_rewritten, source, role, pixel_type, threshold))
        facts = json.loads(facts_path.read_bytes())
    except OSError as error:
        raise ModelError(f"cannot prepare {source} in cache_dir {cache}: {error}") from error
    return Model(
        role, path, gears, gears.signature(pixel_type), facts["outputs"], facts["alphabet"]
    )


def _rewritten(source: Path, role: Role, pixel_type: str, threshold: float) -> list[bytes]:
    from streamocr.stages.models.graph import rewrite  # onnx is slow to import

    model, alphabet = rewrite(source, role, pixel_type, threshold)
    facts = {"outputs": [value.name for value in model.graph.output], "alphabet": alphabet}
    return [model.SerializeToString(), json.dumps(facts).encode()]

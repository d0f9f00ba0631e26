"""Pinned models from the Hugging Face hub, through its local cache."""

from pathlib import Path

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

from streamocr.stages.errors import ModelError
from streamocr.stages.models.cache import sha256
from streamocr.stages.models.catalog import OWNER, PINS


def fetch(repository: str, *, download: bool) -> Path:
    """The verified graph, with its verified `inference.yml` beside it."""
    pin = PINS[repository]
    _verified(repository, "inference.yml", pin.yaml_sha256, download)
    return _verified(repository, "inference.onnx", pin.onnx_sha256, download)


def _verified(repository: str, name: str, pinned: str, download: bool) -> Path:
    repo_id, revision = f"{OWNER}/{repository}", PINS[repository].revision
    cached = try_to_load_from_cache(repo_id, name, revision=revision)
    if isinstance(cached, str) and sha256(Path(cached)) == pinned:
        return Path(cached)
    if not download:
        raise ModelError(
            f"{repo_id} is not downloaded; run `streamocr prepare`, or pass --models DIR"
        )
    try:
        path = hf_hub_download(repo_id, name, revision=revision, force_download=bool(cached))
    except Exception as error:  # the hub client lets its HTTP library's errors through
        cause = str(error.__cause__ or error).strip().partition("\n")[0].removesuffix(": None.")
        raise ModelError(
            f"cannot reach the model hub at {constants.ENDPOINT} for {repo_id} ({cause}).\n"
            "To run without the hub, give a folder that holds the models: --models DIR"
        ) from error
    if sha256(Path(path)) != pinned:
        raise ModelError(f"{name} of {repo_id} does not match its pinned SHA-256, so it is refused")
    return Path(path)

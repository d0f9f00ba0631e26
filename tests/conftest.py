import os
import threading
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile(
    "seeded", derandomize=True, max_examples=150, deadline=None, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def weights():
    """The real PP-OCRv6 small pair, as the rapidocr wheel carries it."""
    return Path(find_spec("rapidocr").origin).parent / "models"


@pytest.fixture(scope="session", autouse=True)
def environment(weights, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("STREAMOCR_")]:
            patch.delenv(name)
        patch.setenv("STREAMOCR_DEVICE", "cpu")  # whatever cards this host has
        patch.setenv("STREAMOCR_MODELS", str(weights))
        patch.setenv("STREAMOCR_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def no_thread_is_left_behind():
    yield
    assert [t.name for t in threading.enumerate() if t.name.startswith("streamocr")] == []

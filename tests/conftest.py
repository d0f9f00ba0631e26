import os
import sys
import threading
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from streamocr.stages.devices.ascend import runtime

FAKE_CANN = Path(__file__).parent / "fake_cann"

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile(
    "seeded", derandomize=True, max_examples=150, deadline=None, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def flat_models():
    """Another export of `small`: files side by side, with the dictionary in the graph."""
    return Path(find_spec("rapidocr").origin).parent / "models"


@pytest.fixture(scope="session", autouse=True)
def environment(pytestconfig):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("STREAMOCR_")]:
            patch.delenv(name)
        patch.setenv("STREAMOCR_DEVICE", "cpu")  # whatever cards this host has
        patch.setenv("HF_HUB_OFFLINE", "1")
        # Kept between runs, as quantising takes a while. Its files are named after their content.
        patch.setenv("STREAMOCR_CACHE_DIR", str(pytestconfig.cache.mkdir("streamocr")))
        yield


@pytest.fixture(autouse=True)
def no_thread_is_left_behind():
    yield
    assert [t.name for t in threading.enumerate() if t.name.startswith("streamocr")] == []


@pytest.fixture
def emulator(monkeypatch):
    """An emulated Ascend, here and in child processes. It must see no misuse and no leak."""
    from fake_cann import acl
    from fake_cann.acl import emulator

    monkeypatch.setitem(sys.modules, "acl", acl)
    monkeypatch.setenv("PYTHONPATH", str(FAKE_CANN), prepend=os.pathsep)
    for folder in (Path(sys.executable).parent, FAKE_CANN / "bin"):
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("STREAMOCR_ASCEND__PYTHON", sys.executable)
    emulator.reset()
    yield emulator
    found = emulator.violations(), emulator.leaks()
    emulator.reset()
    runtime.process.abandon()  # there is nothing left to finalize
    assert found == ([], [])

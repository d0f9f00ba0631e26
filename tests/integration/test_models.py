"""Finding, verifying and preparing models. The hub is a server on loopback."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
import pytest

from hub import snapshot
from streamocr import ModelError, Pipeline
from streamocr.stages.models import catalog
from streamocr.stages.models.find import find_model
from streamocr.stages.models.graph import rewrite
from support import SAMPLES, page, records, streamocr, texts

RECEIPT = SAMPLES / "receipt.png"
DETECTOR, RECOGNIZER = catalog.repositories("small", None)
TINY_DETECTOR, _ = catalog.repositories("tiny", None)


@pytest.fixture
def official(hub_cache, tmp_path):
    """A copy of the hub's repositories."""
    for repository in (DETECTOR, RECOGNIZER, TINY_DETECTOR):
        shutil.copytree(snapshot(hub_cache, repository), tmp_path / "official" / repository)
    return tmp_path / "official"


@pytest.fixture
def hub(official, tmp_path, monkeypatch):
    """Serves `official` at the pinned revisions. Gives the paths that were asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            _, _, repository, _, revision, name = self.path.split("/")
            content = (official / repository / name).read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("X-Repo-Commit", revision)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        yield server, asked
        server.shutdown()


def test_models_are_downloaded_once_and_again_if_the_cache_rots(hub, tmp_path):
    _, asked = hub
    assert streamocr("prepare", "--to", tmp_path / "copy").returncode == 0
    pin = catalog.PINS[DETECTOR].revision
    assert f"/PaddlePaddle/{DETECTOR}/resolve/{pin}/inference.onnx" in asked
    asked.clear()
    assert "Harbour Cafe" in streamocr("run", RECEIPT).stdout
    assert "Harbour Cafe" in streamocr("run", RECEIPT, "--models", tmp_path / "copy").stdout
    assert asked == []
    next((tmp_path / "hub").rglob("inference.onnx")).write_bytes(b"rot")
    assert "Harbour Cafe" in streamocr("run", RECEIPT).stdout


def test_a_cache_without_the_tiny_detector_reads_video_offline_until_prepare_adds_it(hub, tmp_path):
    _, asked = hub
    assert "Harbour Cafe" in streamocr("run", RECEIPT).stdout
    (tiny,) = (tmp_path / "hub/hub").glob(f"*{TINY_DETECTOR}")
    shutil.rmtree(tiny)
    asked.clear()
    assert "Run!" in streamocr("run", SAMPLES / "train.mp4").stdout
    assert asked == []
    assert streamocr("prepare", "--to", tmp_path / "copy").returncode == 0
    assert "tiny_detector" in streamocr("doctor", "--models", tmp_path / "copy").stdout


def test_a_download_that_is_not_the_pinned_file_is_refused(hub, official):
    (official / DETECTOR / "inference.onnx").write_bytes(b"another file")
    result = streamocr("run", RECEIPT)
    assert (result.returncode, result.stdout) == (2, "")
    assert "SHA-256" in result.stderr


def test_a_hub_that_refuses_shows_the_way_round(hub):
    server, _ = hub
    server.RequestHandlerClass.do_HEAD = lambda handler: handler.send_error(403)
    result = streamocr("run", RECEIPT)
    assert result.returncode == 2
    assert "cannot reach the model hub" in result.stderr
    assert "--models DIR" in result.stderr
    doctor = streamocr("doctor")
    assert (doctor.returncode, "not downloaded" in doctor.stdout) == (2, True)


async def test_the_hub_and_both_layouts_of_a_folder_read_the_same(official, flat_models):
    found = [await records(RECEIPT, {"models": it}) for it in ("small", official, flat_models)]
    assert found[0] == found[1]
    assert texts(found[0][0]) == texts(found[2][0])
    assert texts(found[0][0])[-2:] == ["Total", "9.50"]


@pytest.mark.parametrize("precision", ["int8", "fp32"])
async def test_the_tiny_tier_reads_what_small_does(precision):
    (tiny,) = await records(RECEIPT, {"models": "tiny", "precision": precision})
    assert texts(tiny) == texts((await records(RECEIPT))[0])


def test_every_tier_and_language_has_a_pin():
    for tier in catalog.TIERS:
        for script in catalog.LANGUAGES.values():
            assert set(catalog.repositories(tier, script)) <= set(catalog.PINS)


def test_a_language_picks_its_recogniser_from_a_folder(tmp_path):
    for name in ("v6_det.onnx", "v6_rec.onnx", "korean_v5_rec.onnx"):
        (tmp_path / name).touch()
    assert find_model("recognizer", str(tmp_path), "ko").name == "korean_v5_rec.onnx"
    assert find_model("recognizer", str(tmp_path), "en").name == "v6_rec.onnx"
    with pytest.raises(ModelError, match="'rec' and 'th'"):
        find_model("recognizer", str(tmp_path), "thai")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("inference.yml", b"PostProcess: {character_dict: [a, b]}", "classes"),
        ("inference.yml", b"", "no dictionary"),
        ("inference.onnx", b"version https://git-lfs", "not an ONNX model"),
    ],
)
async def test_a_wrong_model_fails_the_start(official, name, content, message):
    (official / RECOGNIZER / name).write_bytes(content)
    with pytest.raises(ModelError, match=message):
        await Pipeline(models=official).__aenter__()


@pytest.mark.parametrize("pixel_type", ["uint8", "float32"])
@pytest.mark.parametrize("role", ["detector", "recognizer"])
def test_a_prepared_graph_computes_what_the_host_would(role, pixel_type):
    import openvino as ov

    def run(graph, tensor):
        core = ov.Core()
        return core.compile_model(
            core.read_model(graph), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
        )(tensor)

    source = find_model(role, "small", None)
    pixels = np.array(page("Tinted 42", paper="gold", ink="navy"))[
        None, 24 : 88 if role == "detector" else 72, :256
    ]
    expected = run(
        source.read_bytes(), pixels[..., ::-1].transpose(0, 3, 1, 2) / np.float32(127.5) - 1
    )[0]
    graph = rewrite(source, role, pixel_type, 0.3)[0].SerializeToString()
    onnx.checker.check_model(graph)
    outputs = run(graph, pixels.astype(pixel_type))
    if role == "detector":
        assert np.allclose(outputs["score"], expected, atol=1e-3)
        assert outputs["kernel"].dtype == np.uint8
        assert outputs["kernel"].any()
        assert np.array_equal(outputs["kernel"], outputs["score"] > 0.3)
    else:
        assert np.array_equal(outputs["classes"][..., 0], expected.argmax(axis=2))
        assert np.allclose(outputs["score"][..., 0], expected.max(axis=2), atol=1e-3)

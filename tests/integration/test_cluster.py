"""`--ray`, on real clusters that stay on loopback."""

import ipaddress
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from tempfile import TemporaryFile

import numpy as np
import psutil
import pytest

from streamocr import Pipeline, SetupError, from_json
from streamocr.cluster import ReadBatch, connected
from streamocr.pipeline.config.options import read_options
from streamocr.pipeline.config.sources import SourceOptions
from streamocr.pipeline.read.stream import open_stream
from support import COMMAND, SAMPLES, film, page, records, streamocr, subtitled, texts, timeline

RECEIPT, TRAIN = SAMPLES / "receipt.png", SAMPLES / "train.mp4"


def book(path, count):
    first, *rest = (page(f"Page number {n + 1}", size=(300, 90)) for n in range(count))
    first.save(path, save_all=True, append_images=rest)
    return path


def is_loopback(address):
    ip = ipaddress.ip_address(address.ip)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback


def test_a_local_cluster_gives_a_plain_runs_outputs(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in ("a1.png", "a2.png", "a10.png"):
        page(f"File {name}").save(folder / name)
    book(folder / "book.pdf", 3)
    (folder / "broken.png").write_bytes(RECEIPT.read_bytes()[:2000])
    (folder / "notes.md").write_text("a stray")
    (folder / ".hidden").touch()
    shutil.copy(TRAIN, tmp_path)
    (tmp_path / "own.yaml").write_text("video: {subtitles_only: true, sweep: 2}")
    (tmp_path / "job.yaml").write_text(
        "inputs: [{input: train.mp4, preset: own.yaml, start: 1}, in, missing.png, '-',"
        " {input: in/book.pdf, pages: 2-, name: tail, words: true}]"
    )

    def run(name, *flags):
        outputs = [f"-o{name}.jsonl", f"-o{name}.csv", f"--overlay={name}", "--updates"]
        arguments = ["run", "--config=job.yaml", "--set=threads=1", *outputs, *flags]
        result = streamocr(*arguments, cwd=tmp_path, input=RECEIPT.read_bytes(), text=False)
        files = [tmp_path / f"{name}.jsonl", tmp_path / f"{name}.csv", *(tmp_path / name).iterdir()]
        contents = {file.name.removeprefix(name): file.read_bytes() for file in files}
        return result.returncode, result.stderr.splitlines()[-3:], contents

    plain = run("plain")
    assert plain[:1] == (1,)
    assert b"skipped 2" in plain[1][-1]
    assert run("spread", "--ray=local", "--ray-workers=2") == plain


def test_a_local_cluster_keeps_to_loopback_and_ends_with_the_run():
    command = [COMMAND, "run", *[RECEIPT] * 500, "--ray", "local", "--ray-workers", "1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, process_group=0) as run:
        first = run.stdout.readline()
        family, sockets, commands = psutil.Process(run.pid).children(recursive=True), [], []
        for process in (psutil.Process(run.pid), *family):
            with suppress(psutil.NoSuchProcess):
                sockets += process.net_connections()
                commands += process.cmdline()
        os.killpg(run.pid, signal.SIGINT)  # as a terminal does
        lines, complaints = (first + run.stdout.read()).splitlines(), run.stderr.read()
    assert any(each.status == "LISTEN" for each in sockets)
    assert all(is_loopback(end) for s in sockets for end in (s.laddr, s.raddr) if end)
    assert not any(word.endswith("dashboard.py") for word in commands)  # it probes for clouds
    assert (run.returncode, set(lines)) == (130, {first.strip()})
    assert "lost" not in complaints
    assert "Traceback" not in complaints
    _, alive = psutil.wait_procs(family, 30)
    assert [p for p in alive if p.status() != psutil.STATUS_ZOMBIE] == []


def test_an_address_that_does_not_answer_is_refused():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = streamocr("run", RECEIPT, "--ray", f"127.0.0.1:{deaf.getsockname()[1]}")
    assert (result.returncode, "Connection refused" in result.stderr) == (2, True)


def test_without_the_extra_the_message_says_what_to_install():
    program = (
        "import sys; sys.modules['ray'] = None; from streamocr.pipeline.cli import main; main()"
    )
    command = [sys.executable, "-c", program, "run", RECEIPT, "--ray", "local"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert "`ray` extra" in result.stderr


@pytest.fixture(scope="module")
def ray():
    with connected("local"):
        import ray

        yield ray


@pytest.fixture
def opened(ray):
    from streamocr.pipeline.cluster.driver import Cluster

    return lambda **settings: Cluster(Pipeline(threads=1, **settings).settings, workers=1)


@pytest.fixture
def spread(opened):
    async def read(paths, **settings):
        async with opened(**settings) as cluster, open_stream(cluster, paths) as stream:
            return [record async for record in stream]

    return read


def kill_the_worker():
    family = psutil.Process().children(recursive=True)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            if "".join(process.cmdline()).startswith("ray::Worker"):
                process.kill()
                process.wait()


@pytest.fixture
def private():
    """Makes files whose paths lead to them only in this process, as on a node of their own."""
    with ExitStack() as stack:

        def copy(path):
            (file := stack.enter_context(TemporaryFile(buffering=0))).write(path.read_bytes())
            return f"/proc/self/fd/{file.fileno()}"

        yield copy


async def test_killed_workers_that_share_no_files_lose_and_double_nothing(
    opened, private, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("streamocr.pipeline.cluster.driver.CHUNK_BYTES", 50_000)
    cues = [(0.4 + 1.6 * n, 1.8 + 1.6 * n, f"Announcement number {n + 11}") for n in range(12)]
    movie = film(tmp_path / "a.mp4", subtitled(cues), 20)
    paths = list(map(private, [movie, book(tmp_path / "book.tif", 60), RECEIPT]))
    found, video = [], {"sweep": 1}
    options = read_options(Pipeline(video=video).settings, SourceOptions())
    async with opened() as cluster, open_stream(cluster, paths, options) as stream:
        async for record in stream:
            found.append(record)
            if record.type in ("span", "frame") and record.text.endswith("number 12"):
                kill_the_worker()
    plain = await records(paths, {"video": video, "threads": 1})
    assert caplog.text.count("a worker was lost") == 2
    assert timeline(found) == timeline(plain)
    assert [r for r in found if r.type in ("frame", "error")] == plain[12:]
    ids = [[r.id for r in found if r.type == kind] for kind in ("open", "span")]
    assert ids[0] == ids[1] == [record.id for record in plain[:12]]


async def test_finish_ends_a_video_on_a_worker_where_it_has_got_to(opened, tmp_path):
    movie = film(tmp_path / "a.mp4", subtitled([(0, 60, "Stays up")]), 60)
    async with opened() as cluster, open_stream(cluster, [movie] * 2) as stream:
        await anext(stream)
        stream.finish()
        ((start, end, text),) = timeline([record async for record in stream])
    assert (start, text, end < 60) == (0, "Stays up", True)


async def test_a_file_that_kills_every_worker_costs_no_other_its_result(spread, tmp_path):
    (tmp_path / "deadly.py").write_text(
        "import os\n"
        "def before(picture):\n"
        "    if picture.shape[0] == 13:\n"
        "        os._exit(1)\n"
        "    return {'x': picture[:1, 0].astype('float32')}\n"
    )
    for height in (12, 13, 14):
        page(size=(20, height)).save(tmp_path / f"{height}.png")
    scope = {"index": 0, "model": identity(tmp_path), "preprocess": f"{tmp_path}/deadly.py:before"}
    before, error, after = await spread([tmp_path / "*.png"], scopes=[scope])
    assert (before.height, after.height, after.result) == (12, 14, {"y": [[255, 255, 255]]})
    assert (error.code, error.message[:9]) == ("failed", "3 workers")


async def test_workers_that_died_while_idle_are_not_held_against_a_file(opened, monkeypatch):
    monkeypatch.setattr("streamocr.pipeline.cluster.driver.MOST_LOSSES", 1)
    async with opened() as cluster:
        kill_the_worker()
        async with open_stream(cluster, RECEIPT) as stream:
            assert [record.type async for record in stream] == ["frame"]


def identity(folder):
    import onnx

    text = (
        '<ir_version: 8, opset_import: ["" : 17]> g (float[1,3] x) => (float[1,3] y) {y = Abs(x)}'
    )
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    return folder / "model.onnx"


async def test_what_no_worker_can_do_is_refused(spread, tmp_path):
    for kind in ("det", "rec"):
        (tmp_path / f"{kind}.onnx").write_text("not a model")
    with pytest.raises(SetupError, match="a worker cannot start"):
        await spread([RECEIPT], models=tmp_path)
    with pytest.raises(SetupError, match="hands out the cards"):
        await spread([RECEIPT], device="cuda:1")


def test_workers_ask_for_their_cpus_and_cards(ray):
    from streamocr.pipeline.cluster.pool import Resources

    nodes = [{"CPU": 5, "NPU": 8}, {"CPU": 16, "GPU": 1}, {"memory": 1}]
    demands = [
        Resources.of(Pipeline(device=it).settings, nodes) for it in ("auto", "cuda", "ascend")
    ]
    assert [(str(demand), demand.room_in(nodes)) for demand in demands] == [
        ("2 CPU", 10),
        ("2 CPU and 1 GPU", 1),
        ("2 CPU and 1 NPU", 2),
    ]


def test_a_cluster_by_its_address_fills_a_store_and_subtitles(ray, tmp_path):
    flags = ["--ray", ray.get_runtime_context().gcs_address, "--ray-workers=1", "--stats"]
    result = streamocr("run", TRAIN, "-oa.db", "-oa.srt", *flags, cwd=tmp_path)
    assert (result.returncode, "padding waste" in result.stderr) == (0, True)
    assert streamocr("run", TRAIN, "-ob.srt", cwd=tmp_path).returncode == 0
    assert (tmp_path / "a.srt").read_text() == (tmp_path / "b.srt").read_text() != ""


def test_ray_data(ray, tmp_path):
    import ray.data

    page("Hello there").save(tmp_path / "a.png")
    (tmp_path / "b.png").write_text("no picture")
    rows = (
        ray.data.read_binary_files(str(tmp_path), include_paths=True)
        .map_batches(ReadBatch, fn_constructor_kwargs={"threads": 1}, concurrency=1, num_cpus=1)
        .take_all()
    )
    good, bad = sorted(rows, key=lambda row: row["path"])
    assert (good["text"], good["error"], "bytes" in good) == ("Hello there", None, False)
    assert from_json(good["records"]).source == good["path"]
    assert (bad["text"], json.loads(bad["records"])["message"]) == ("", bad["error"])


def test_the_callable_takes_arrays_and_paths():
    read = ReadBatch(threads=1)
    try:
        arrays = read({"image": np.stack([page("One"), page("Two")]), "id": np.arange(2)})
        paths = read({"path": np.array([str(RECEIPT)])})
    finally:
        read.close()
    assert (list(arrays["text"]), list(arrays["id"])) == (["One", "Two"], [0, 1])
    assert texts(from_json(paths["records"][0]))[0] == "Harbour Cafe"

"""The command and the service when they are killed, crash, or run short of descriptors."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack

import httpx
import psutil
import pytest
from test_service import RECEIPT

from cameras import free_port
from serving import config_file, eventually, serving
from support import book, encoded, page, streamocr

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits")

# The command, which runs the code in the file `trap` whenever it is about to decode a page.
TRAPPED = """
import os, pathlib, signal, sys, time
from streamocr.pipeline.cli import main
from streamocr.pipeline.service import connections
from streamocr.pipeline.sources import images

trap, render = pathlib.Path(sys.argv.pop(1)), images.Document.render

def trapped(self, index):
    exec(trap.read_text())
    return render(self, index)

images.Document.render, connections.LONGEST_IDLE = trapped, 2
main()
"""
IS_BAD = "if self._image.width == 561:"
KILL = "os.kill(os.getpid(), signal.SIGKILL)"
SEGFAULT = f"{IS_BAD} os.kill(os.getpid(), signal.SIGSEGV)"
SURGE = f"""{IS_BAD}
    held = []
    for _ in range(18):
        held.append(b"x" * 50_000_000), time.sleep(0.06)
    {KILL}"""
GOOD, BAD = encoded(page("Good")), encoded(page("Bad", size=(561, 200)))


@pytest.fixture
def trap(tmp_path):
    (tmp_path / "trap").touch()
    return tmp_path / "trap"


def trapped(trap, *limits, program=TRAPPED):
    return (*limits, sys.executable, "-c", program, trap)


def run(trap, *arguments, program=TRAPPED):
    for name, content in {"a.png": GOOD, "b.png": BAD, "c.png": GOOD}.items():
        if not trap.with_name(name).exists():
            trap.with_name(name).write_bytes(content)
    command = [
        *trapped(trap, program=program),
        "run",
        "a.png",
        "b.png",
        "c.png",
        "-o",
        "x.db",
        *arguments,
    ]
    return subprocess.run(command, cwd=trap.parent, capture_output=True, text=True)


def stored(trap):
    lines = streamocr("export", trap.with_name("x.db")).stdout.splitlines()
    return sorted((it["source"], it.get("code")) for it in map(json.loads, lines))


ALL_READ = [("a.png", None), ("b.png", None), ("c.png", None)]


def test_a_users_kills_fail_no_file(trap):
    trap.write_text(KILL)
    assert [run(trap).returncode for _ in range(7)] == [-9] * 7
    trap.write_text("")
    assert (run(trap).returncode, stored(trap)) == (0, ALL_READ)


@pytest.mark.parametrize(("death", "cause"), [(SEGFAULT, "Segmentation"), (SURGE, "memory")])
def test_a_file_that_kills_the_process_fails_alone_and_can_be_retried(trap, death, cause):
    trap.write_text(death)
    last = next(done for done in (run(trap) for _ in range(6)) if done.returncode >= 0)
    assert (last.returncode, cause in last.stderr, "--retry" in last.stderr) == (1, True, True)
    assert stored(trap) == [("a.png", None), ("b.png", "crashed"), ("c.png", None)]
    trap.write_text("")
    assert (run(trap, "--retry").returncode, stored(trap)) == (0, ALL_READ)


def test_a_file_that_crashes_as_it_is_opened_is_the_one_that_fails(trap):
    opening = """
def opened(self, file, opened=images.Document.__init__):
    opened(self, file)
    exec(trap.read_text())
images.Document.__init__ = opened
main()"""
    trap.write_text(SEGFAULT)
    runs = (run(trap, program=TRAPPED.replace("\nmain()", opening)) for _ in range(6))
    assert next(done for done in runs if done.returncode >= 0).returncode == 1
    assert stored(trap) == [("a.png", None), ("b.png", "crashed"), ("c.png", None)]


def test_a_run_reports_a_fault_of_the_host_and_the_next_reads_the_file(trap):
    trap.write_text(f"{IS_BAD} raise MemoryError")
    assert "b.png: there is not enough memory" in run(trap).stderr
    trap.write_text("")
    assert (run(trap).returncode, stored(trap)) == (0, ALL_READ)


def test_an_upload_outlasts_a_fault_of_ours_and_is_retried(trap):
    trap.write_text("raise __import__('streamocr').InputError('a slip', 'failed')")
    with serving(trap.with_name("data"), command=trapped(trap)) as service:
        assert service.ended(id := service.submit(GOOD))["state"] == "failed"
        trap.write_text("")
        assert service.post(f"/v1/jobs/{id}/retry").status_code == 202
        assert service.ended(id)["state"] == "done"
        assert [frame["lines"][0]["text"] for frame in service.records(id)] == ["Good"]
        assert service.post(f"/v1/jobs/{id}/retry").status_code == 409
        service.ended(damaged := service.submit(GOOD[:99]))
        eventually(lambda: not list(trap.parent.glob("data/uploads/*")))
        assert "send it again" in service.post(f"/v1/jobs/{damaged}/retry").text


def test_jobs_wait_with_their_uploads_while_there_are_no_descriptors(trap):
    trap.write_text("while not trap.with_name('go').exists(): time.sleep(0.05)")
    with serving(trap.with_name("data"), command=trapped(trap)) as service:
        ids, process = [service.submit(GOOD) for _ in range(6)], psutil.Process(service.process.pid)
        limits = process.rlimit(psutil.RLIMIT_NOFILE)
        process.rlimit(psutil.RLIMIT_NOFILE, (3, limits[1]))
        trap.with_name("go").touch()
        eventually(lambda: "Too many open files" in str(service.job(ids[-1])["error"]))
        assert service.send_file("/v1/jobs", GOOD).status_code == 503
        process.rlimit(psutil.RLIMIT_NOFILE, limits)
        assert [service.ended(id)["state"] for id in ids] == ["done"] * 6


def test_a_job_waits_for_an_absent_share_and_goes_on_where_it_was(trap):
    (share := trap.with_name("share")).mkdir()
    (share / "a.tif").write_bytes(book("TIFF", 9))
    trap.write_text(f"""if index == 6 and not trap.with_name("away").exists():
        pathlib.Path("{share}").rename(trap.with_name("away"))
        raise OSError(116, "Stale file handle")""")
    config = config_file(trap.parent, inputs=[share], service={"settle": 0.1})
    with serving(trap.with_name("data"), config, command=trapped(trap)) as service:
        eventually(lambda: len(service.logged("job queued")) >= 2)
        trap.write_text("")
        trap.with_name("away").rename(share)
        (job,) = service.get("/v1/jobs").json()
        assert service.ended(job["id"])["state"] == "done"
        assert [frame["index"] for frame in service.records(job["id"])] == list(range(9))


def test_slow_and_idle_clients_are_turned_away_and_cost_no_job(trap):
    start = (
        b"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999\r\n"
        b"Content-Type: multipart/form-data; boundary=b\r\n\r\n"
        b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + b"x" * 999
    )
    command = trapped(trap, "prlimit", "--nofile=200")
    with serving(trap.with_name("data"), command=command) as service, ExitStack() as stack:
        ids, address = [service.submit(RECEIPT) for _ in range(8)], service.base_url
        clients = []
        for sent in [start] * 150 + [b"GET /"] * 150:
            clients.append(
                stack.enter_context(socket.create_connection(("127.0.0.1", address.port)))
            )
            clients[-1].sendall(sent)
        assert clients[149].recv(12) in (b"HTTP/1.1 429", b"HTTP/1.1 503")
        assert httpx.get(f"{address}/healthz", trust_env=False).is_success
        assert clients[-1].recv(99) == b""
        assert [service.ended(id)["state"] for id in ids] == ["done"] * 8
    assert "Too many open files" not in "".join(service.log)


def test_the_probes_answer_while_the_models_load(tmp_path):
    slow = f"""
import pathlib, time
from streamocr.pipeline.cli import main
from streamocr.stages.devices.openvino import OpenVinoDevice as Device
def convert(self, models, convert=Device.convert):
    while not pathlib.Path("{tmp_path}/go").exists():
        time.sleep(0.05)
    return convert(self, models)
Device.convert = convert
main()"""
    port = free_port()
    command = [sys.executable, "-c", slow, "serve", f"--port={port}", f"--data={tmp_path}"]
    retrying = httpx.HTTPTransport(retries=9)
    with (
        subprocess.Popen(command) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", transport=retrying, timeout=99) as client,
    ):
        try:
            assert [client.get(it).status_code for it in ("/healthz", "/readyz")] == [200, 503]
            (tmp_path / "go").touch()
            assert client.get("/v1/jobs").json() == []
            assert client.get("/readyz").is_success
        finally:
            process.kill()


def test_a_data_folder_that_is_a_file_is_named(trap):
    done = streamocr("serve", "--port", 0, "--data", trap)
    assert (done.returncode, "data folder: it is a file" in done.stderr) == (2, True)

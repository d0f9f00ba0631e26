"""The service under kills, full disks and stuck devices, and what it tidies away."""

import random
import sqlite3
import sys
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import psutil
import pytest
from test_service import RECEIPT, pdf

from serving import config_file, eventually, serving
from support import encoded, film, page, subtitled

CUES = [(0.4 + 1.6 * n, 1.8 + 1.6 * n, f"Announcement number {n + 11}") for n in range(12)]
SWEEP = "--set=video.sweep=1"  # a checkpoint inside every cue

# The command, on a device that hangs or falls out once a file of that name appears.
FAULTY = """
import pathlib, sys, time
from streamocr.stages.devices.host import HostSlot
from streamocr.stages.errors import DeviceLostError
from streamocr.pipeline.cli import main

switches, run = pathlib.Path(sys.argv.pop(1)), HostSlot.run

def faulty(slot):
    while (switches / "hang").exists():
        time.sleep(0.05)
    if (switches / "lose").exists():
        raise DeviceLostError("the card fell out")
    return run(slot)

HostSlot.run = faulty
main()
"""


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return film(tmp_path_factory.mktemp("film") / "a.mp4", subtitled(CUES), 20).read_bytes()


def essence(record):
    """A resumed video reads the lines on screen afresh, so scores and boxes may differ."""
    return (
        record if record["type"] != "span" else [record[k] for k in ("id", "start", "end", "text")]
    )


def at_least(service, id, count):
    def has_them():
        return (job := service.job(id))["records"] >= count or job["ended"]

    eventually(has_them, interval=0.01)
    return service.records(id)


def test_kills_at_random_moments_leave_the_records_of_an_undisturbed_run(tmp_path, video):
    chance = random.Random(6)
    uploads = [(video, {}), (pdf(*(f"Page {n}" for n in range(1, 91))), {"pages": "2-9,14-"})]
    with serving(tmp_path / "calm", SWEEP) as service:
        ids = [service.submit(content, **options) for content, options in uploads]
        assert [service.ended(id)["state"] for id in ids] == ["done", "done"]
        expected = [list(map(essence, service.records(id))) for id in ids]
    assert [text for *_, text in expected[0]] == [text for *_, text in CUES]

    ids, resumed = [], set()
    for (content, options), kills in zip(uploads, (3, 2), strict=True):
        with serving(tmp_path / "rough", SWEEP) as service:  # killed right after the 202
            ids.append(service.submit(content, **options))
        seen = []
        for _ in range(kills):
            with serving(tmp_path / "rough", SWEEP) as service:
                goal = service.job(ids[-1])["records"] + chance.randint(1, 2)
                now = at_least(service, ids[-1], goal)
                assert now[: len(seen)] == seen
                seen = now
                time.sleep(chance.uniform(0, 0.1))
            resumed |= {entry["job"] for entry in service.logged("job resumed")}
    with serving(tmp_path / "rough", SWEEP) as service:
        assert [service.ended(id)["state"] for id in ids] == ["done", "done"]
        assert [list(map(essence, service.records(id))) for id in ids] == expected
        eventually(lambda: not list(tmp_path.glob("rough/uploads/*")))
    assert resumed == set(ids)


@pytest.mark.skipif(sys.platform != "linux", reason="it changes another process's limits")
def test_a_full_disk_refuses_uploads_and_holds_jobs_until_there_is_space(tmp_path, video):
    with serving(tmp_path, SWEEP) as service:
        id, process = service.submit(video), psutil.Process(service.process.pid)
        unlimited = process.rlimit(psutil.RLIMIT_FSIZE)
        at_least(service, id, 1)
        process.rlimit(psutil.RLIMIT_FSIZE, (4096, unlimited[1]))
        eventually(lambda: service.get("/readyz").status_code == 503)
        for content in (RECEIPT, b"fits, but its job does not"):
            answer = service.send_file("/v1/jobs", content)
            assert (answer.status_code, "disk is full" in answer.text) == (507, True)
        assert service.get("/healthz").is_success
        assert service.search("announcement")
        assert [path.stem for path in tmp_path.glob("uploads/*")] == [id]

        process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
        assert service.ended(id)["state"] == "done"
        assert [span["text"] for span in service.records(id)] == [text for *_, text in CUES]
        assert service.get("/readyz").is_success
    with closing(sqlite3.connect(tmp_path / "streamocr.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_a_stuck_or_lost_device_is_noticed_and_costs_no_job(tmp_path):
    faulty = {"command": (sys.executable, "-c", FAULTY, tmp_path), "stuck_after": 0.5}
    with serving(tmp_path / "data", **faulty) as service, service.events():
        (tmp_path / "hang").touch()
        id = service.submit(RECEIPT)
        eventually(lambda: "stuck" in service.get("/healthz").text)
        assert service.get("/healthz").status_code == service.get("/readyz").status_code == 503
        assert service.stop() == 0
    with closing(sqlite3.connect(tmp_path / "data" / "streamocr.db")) as db:
        assert db.execute("SELECT state, crashes FROM jobs").fetchall() == [("queued", 0)]

    with serving(tmp_path / "data", **faulty) as service:
        (tmp_path / "hang").rename(tmp_path / "lose")
        assert service.process.wait(60) == 2
    assert "the card fell out" in "".join(service.log)
    with serving(tmp_path / "data") as service:
        assert service.ended(id)["state"] == "done"


def test_a_listener_that_does_not_read_holds_nobody_up(tmp_path):
    name = "n" * 1000
    with serving(tmp_path, "--set=video.frame_rate=240") as service, service.events() as slow:
        still = film(tmp_path / "a.mp4", lambda _: page(size=(64, 64)), times=[0, 30, 30.04])
        job = service.ended(service.submit(still.read_bytes(), name=name))
        assert job["records"] > 7000  # megabytes more than the sockets hold
        indices = [record["index"] for _, record in islice(slow, job["records"])]
        assert indices == list(range(job["records"]))
        with service.events(after=0) as leaving:
            next(leaving)
        assert service.stop() == 0
    assert "traceback" not in "".join(service.log)


def test_kept_uploads_stay_until_retention_removes_their_job(tmp_path):
    inbox, uploads = tmp_path / "inbox", tmp_path / "data" / "uploads"
    inbox.mkdir()
    (inbox / "a.png").write_bytes(encoded(page("Watched")))
    config = config_file(tmp_path, inputs=[inbox], service={"data": "data", "settle": 0.1})
    with serving(tmp_path / "data", config, keep_uploads=True) as service:
        id = service.submit(RECEIPT)
        service.ended(id)
        eventually(lambda: service.search("watched"))
    (uploads / f"{'0' * 16}.upload").write_bytes(b"cut short by a crash")
    (uploads / f".{'1' * 16}.upload").mkdir()
    (uploads / f".{'1' * 16}.upload" / "tmp1234").write_bytes(b"still arriving")
    (uploads / "mine.txt").write_text("not the service's")
    with serving(tmp_path / "data") as service:
        assert {path.name for path in uploads.iterdir()} == {f"{id}.upload", "mine.txt"}
    with serving(tmp_path / "data", config, retention_days=1e-6) as service:
        eventually(lambda: not service.get("/v1/jobs").json())
        assert service.search("harbour") == []
        eventually(lambda: [path.name for path in uploads.iterdir()] == ["mine.txt"])
        (inbox / "b.png").write_bytes(RECEIPT)
        eventually(lambda: service.logged("job done"))
        assert [Path(each["source"]).name for each in service.logged("job started")] == ["b.png"]

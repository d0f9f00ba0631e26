"""`run -o out.db`, `search` and `export`, and the stores of earlier releases."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from test_service import pdf

from serving import eventually, serving
from streamocr.pipeline.store import jobs
from streamocr.pipeline.store.database import StoreError, reading
from support import COMMAND, DATA, SAMPLES, film, page, streamocr

PAGES = [f"Page {number}" for number in range(11, 131)]


def stored_jobs(path):
    with suppress(StoreError), reading(path) as db:
        return list(jobs.each(db))
    return []


def exported(path, *arguments):
    return list(map(json.loads, streamocr("export", path, *arguments).stdout.splitlines()))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds `in`, and the outputs of a run that was killed, then interrupted, then ended."""
    folder = tmp_path_factory.mktemp("batch")
    (folder / "in").mkdir()
    page("Front matter").save(folder / "in" / "a.png")
    (folder / "in" / "b.pdf").write_bytes(pdf(*PAGES))
    shutil.copy(SAMPLES / "train.mp4", folder / "in" / "c.mp4")
    (folder / "in" / "d.png").write_text("broken")
    (folder / "in" / "notes.txt").write_text("a stray")

    def pages_stored():
        return sum(job.records for job in stored_jobs(folder / "out.db") if "b.pdf" in job.source)

    for number, status in [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)]:
        before = pages_stored()
        with subprocess.Popen([COMMAND, "run", "in", "-o", "out.db"], cwd=folder) as process:
            eventually(lambda before=before: pages_stored() > before, interval=0.01)
            process.send_signal(number)
        assert process.returncode == status
    assert pages_stored() < len(PAGES)
    result = streamocr("run", "in", "-o", "out.db", "-o", "out.txt", cwd=folder)
    assert (result.returncode, result.stdout) == (1, "")
    assert "skipped 1" in result.stderr
    return folder


def test_an_interrupted_batch_ends_with_each_record_once_and_in_order(folder):
    cues = ["The night train leaves at ten.", "Meet me on platform 3.", "Meet me on platform 8."]
    text = "\n\n".join(["Front matter", *PAGES, "\n".join([*cues, "Run!\n"])])
    assert (folder / "out.txt").read_text() == text
    assert streamocr("export", folder / "out.db", "-o", folder / "again.txt").returncode == 0
    assert (folder / "again.txt").read_text() == text
    assert [each["type"] for each in exported(folder / "out.db")].count("error") == 1
    assert not list(folder.glob("out.db-*"))


def test_a_later_run_reads_only_what_is_new(folder, tmp_path):
    store = shutil.copy(folder / "out.db", tmp_path)
    before = stored_jobs(tmp_path / "out.db")
    page("Late arrival").save(tmp_path / "e.png")
    inputs = "in/a.png", "in/c.mp4", tmp_path / "e.png", tmp_path / "e.png"
    assert streamocr("run", *inputs, "-o", store, cwd=folder).returncode == 0
    *old, new = stored_jobs(tmp_path / "out.db")
    assert (old, new.records) == (before, 1)

    result = streamocr("run", "in/a.png", "--roi", "0,0,1,0.5", "-o", store, cwd=folder)
    assert "stored with other settings" in result.stderr
    assert len(exported(store, "--source", "in/a.png")) == 2
    assert streamocr("run", "in/a.png", "-o", store, "--overwrite", cwd=folder).returncode == 0
    assert len(exported(store)) == 1


def test_another_precision_is_another_job(tmp_path):
    run = partial(streamocr, "run", SAMPLES / "receipt.png", "-o", tmp_path / "a.db")
    assert run().returncode == 0
    assert "stored with other settings" in run("--set=precision=fp32").stderr
    assert len(exported(tmp_path / "a.db")) == 2


def test_a_file_is_stored_once_however_it_is_named_and_though_it_was_away(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    page("Once").save(picture := tmp_path / "a.png")
    run = partial(streamocr, "run", "-o", tmp_path / "a.db")
    assert run("a.png", cwd=tmp_path).returncode == 0
    away = picture.rename(tmp_path / "away")
    assert run("a.png", cwd=tmp_path).returncode == 1
    assert "left as it is" in run("a.png", "--overwrite", cwd=tmp_path).stderr
    away.rename(picture)
    assert run("a.png", cwd=tmp_path).returncode == 0
    assert run("../a.png", cwd=tmp_path / "elsewhere").returncode == 0
    assert [record["type"] for record in exported(tmp_path / "a.db")] == ["frame"]


@pytest.mark.parametrize("damage", [b'\xff"type"', b'["type"'])
def test_a_damaged_store_is_named_as_the_cause(tmp_path, damage):
    whole = (DATA / "store-1.db").read_bytes()
    (tmp_path / "a.db").write_bytes(whole.replace(b'{"type"', damage))
    result = streamocr("export", tmp_path / "a.db")
    assert (result.returncode, "a.db" in result.stderr) == (2, True)


@pytest.mark.parametrize("name", ["a.mkv", "download"])
def test_videos_at_urls_are_told_apart_and_read_once(tmp_path, name):
    film(tmp_path / "a.mkv", lambda _: page("Remote"), 1).rename(tmp_path / name)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}/{name}?key=hunter"
        try:
            for urls in ([f"{url}1"], [f"{url}1", f"{url}2"]):
                assert streamocr("run", *urls, "-o", tmp_path / "a.db").returncode == 0
                assert len(exported(tmp_path / "a.db")) == len(urls)
        finally:
            server.shutdown()
    assert b"hunter" not in (tmp_path / "a.db").read_bytes()


def test_search_gives_source_and_time(folder):
    hit = json.loads(streamocr("search", folder / "out.db", "page", "47").stdout)
    assert (hit["source"], hit["page"], hit["text"]) == ("in/b.pdf", 37, "Page 47")
    assert streamocr("search", folder / "out.db", "absent").returncode == 1
    ours, theirs = os.openpty()
    subprocess.run([COMMAND, "search", folder / "out.db", "RUN!"], stdout=theirs, check=True)
    assert os.read(ours, 999).strip() == b"in/c.mp4  00:00:05.200  Run!"
    for descriptor in (ours, theirs):
        os.close(descriptor)


def test_export_makes_subtitles_of_one_video_and_overwrites_nothing(folder, tmp_path):
    store, subtitles = folder / "out.db", tmp_path / "a.srt"
    assert streamocr("export", store, "--source", "in/c.mp4", "-o", subtitles).returncode == 0
    assert subtitles.read_text().endswith("4\n00:00:05,200 --> 00:00:05,600\nRun!\n\n")
    (tmp_path / "link.txt").symlink_to(store)
    for arguments, cause in [
        ([store, "-o", subtitles], "exists"),
        ([store, "-o", tmp_path / "b.srt"], "exactly one video"),
        ([store, "-o", tmp_path / "link.txt", "--overwrite"], "out.db"),
        ([store, "--source", "typo"], "no such source"),
        ([tmp_path / "typo.db"], "no store at"),
        ([subtitles], "not a streamocr store"),
    ]:
        result = streamocr("export", *arguments)
        assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"a.srt", "link.txt"}


def test_a_store_of_format_1_opens_and_its_jobs_go_on(tmp_path):
    """Never remake this file: it stands for what users have on their disks."""
    shutil.copy(DATA / "store-1.db", tmp_path / "streamocr.db")
    assert [each["type"] for each in exported(tmp_path)][:2] == ["frame", "span"]
    (tmp_path / "uploads").mkdir()
    shutil.copy(SAMPLES / "train.mp4", tmp_path / "uploads" / "0123456789abcdef.upload")
    with serving(tmp_path) as service:
        assert service.ended("0123456789abcdef")["state"] == "done"
        spans = service.records("0123456789abcdef")
        assert [span["start"] for span in spans] == [0.4, 2.2, 3.6, 5.2]
        assert service.logged("job resumed")
        assert [hit["source"] for hit in service.search("harbour")] == ["receipt.png"]
        assert [(hit["text"], hit["end"]) for hit in service.search("北门")] == [("北门出口", 9)]

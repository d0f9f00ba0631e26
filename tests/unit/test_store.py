"""The store on a real SQLite file."""

import asyncio
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gated import until
from streamocr import Checkpoint, ConfigError, Error, Frame, Line, Open, Span
from streamocr.pipeline.engine.concurrency import Stop
from streamocr.pipeline.read.cursor import Cursor, Step
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.sources.progress import Progress
from streamocr.pipeline.store import files, jobs, records, recovery, search
from streamocr.pipeline.store.crashes import Death
from streamocr.pipeline.store.database import SCHEMA, DiskError, StoreError, reading, writing
from streamocr.pipeline.store.jobs import JobSpec
from streamocr.pipeline.store.runner import JobRunner
from streamocr.pipeline.store.store import open_store

BOX = ((0, 0), (10, 0), (10, 4), (0, 4))
GATE = JobSpec("camera", "cameras", {"name": "gate"})
NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)


def span(text, id=0, start=1.0):
    return Span("a.mp4", id, start, start + 1, text, 0.99, BOX, ((5, 2), (5, 2)))


def running(db, name="a.mp4"):
    jobs.start(db, job := jobs.add(db, JobSpec("upload", "uploads", {"name": name})))
    return job


def holding(db, *texts):
    job = running(db)
    jobs.advance(db, job, Step([span(text, id) for id, text in enumerate(texts)]))
    return job


def found(db, query, **options):
    return [hit.text for hit in search.find(db, query, **{"limit": 100} | options)]


@pytest.fixture
def db(tmp_path):
    with writing(tmp_path / "a.db") as db, db:
        yield db


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("台", "请在三号站台等候"),
        ("请", "请在三号站台等候"),
        ("候", "请在三号站台等候"),
        ("站台", "请在三号站台等候"),
        ("等候\u3000三号站", "请在三号站台等候"),
        ("CAFE", "Café Straße"),
        ("strasse", "Café Straße"),
        ("\uff19.\uff15", "Total 9.50"),
        ("9.50 tota", "Total 9.50"),
        ('"hi"', 'say "hi" OR NOT* (a:b) 100%'),
        ("NOT* OR (a:b", 'say "hi" OR NOT* (a:b) 100%'),
        ("%", 'say "hi" OR NOT* (a:b) 100%'),
        ("역", "서울역"),
    ],
)
def test_search_finds_any_part_of_any_script(db, query, text):
    holding(db, "请在三号站台等候", "Café Straße", "Total 9.50", "站在阳光下", "서울역")
    holding(db, 'say "hi" OR NOT* (a:b) 100%')
    assert found(db, query) == [text]


_text = st.text('ab台站"*\0\t\ud800\u0301é-', max_size=6)


@given(st.lists(_text, max_size=5), _text)
def test_search_is_a_plain_substring_test(texts, query):
    with closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        db.executescript(SCHEMA)
        job, words = holding(db, *texts), search.fold(query).split()
        wanted = [t for t in texts if words and all(word in search.fold(t) for word in words)]
        assert found(db, query) == wanted[::-1]
        jobs.remove(db, job)
        db.execute("CREATE VIRTUAL TABLE terms USING fts5vocab (trigrams, row)")
        assert not db.execute("SELECT * FROM terms").fetchall()


def test_a_hit_names_its_page_and_lines_and_leads_to_older_ones(db):
    lines = tuple(Line(text, 1.0, BOX) for text in ("Total", "Tea", "9.50"))
    jobs.advance(db, running(db, "bill.pdf"), Step([Frame("bill.pdf", 2, None, 9, 9, lines)]))
    holding(db, "total: 9.50")
    (newest,) = search.find(db, "total 9.50", 1)
    (older,) = search.find(db, "total 9.50", 5, newest.number)
    assert (newest.source, newest.time, newest.end) == ("a.mp4", 1.0, 2.0)
    assert (older.source, older.page, older.text) == ("bill.pdf", 3, "Total\n9.50")
    with pytest.raises(ConfigError, match="200 characters"):
        found(db, "x" * 201)


def test_a_cameras_open_lines_are_found_once_and_outlive_a_crash(db):
    camera = jobs.start_camera(db, GATE)
    opens = [Open("gate", id, 1.0, f"EXIT {id}", 0.9, BOX, started_at=NOON) for id in (0, 1)]
    place = Cursor(Checkpoint("gate", 9.0, (), (), 2))
    jobs.advance(db, camera, Step([*opens, span("EXIT 0")], place), Progress(9, None, "seconds"))
    assert sorted(found(db, "exit")) == ["EXIT 0", "EXIT 1"]
    assert records.expire(db, camera.number, moment=float("inf"))
    assert records.still_open(db, camera.number) == opens[1:]

    recovery.recover(db, Death())
    (hit,) = search.find(db, "exit", 9)
    assert (hit.text, hit.time, hit.end, hit.shown_at) == ("EXIT 1", 1.0, 9.0, NOON)
    assert records.latest(db, camera.number, 1)[0].ended_at == NOON + timedelta(seconds=8)
    again = jobs.start_camera(db, GATE)
    assert (again.id, again.cursor) == (camera.id, place)


class Held:
    """A reader that gives each source's steps only as the test hands them over."""

    in_flight = 1

    def __init__(self, store):
        self.threads, self.reading, self.records = store.threads, [], asyncio.Queue()

    async def parts(self, admitted):
        async def read(emit):
            self.reading.append(admitted.source.name)
            while record := await self.records.get():
                await emit(record)

        yield read


def start(runner, job):
    return asyncio.create_task(runner.run(job, Source(job.source, b""), Stop()))


@pytest.mark.parametrize("noticed", [True, False])
async def test_a_file_that_is_replaced_is_read_no_further(tmp_path, noticed):
    (path := tmp_path / "a.mp4").write_text("first")
    spec = JobSpec("file", "inbox", {"name": "a.mp4"}, path)
    async with open_store(tmp_path / "a.db") as store:
        reader, old = Held(store), await files.register(store, spec)
        run = start(JobRunner(store, reader), old)
        await until(lambda: reader.reading)
        path.write_text("second")
        if noticed:  # the next step is then its last, though its video goes on
            await files.register(store, spec)
        reader.records.put_nowait(Checkpoint("a.mp4", 5, (), (), 0) if noticed else None)
        await run
        new = await files.register(store, spec)
        assert await store.read(jobs.newest, 9) == [new]
        assert (new.state, new.id != old.id) == ("queued", True)


@pytest.mark.parametrize(
    ("name", "code", "again"),
    [
        ("a.png", "failed", True),
        ("a.png", "unreadable", False),
        ("a.png", "crashed", False),
        ("url", "unreachable", True),
        ("url", "crashed", False),
    ],
)
async def test_a_failure_that_may_pass_is_tried_again_at_the_next_start(
    tmp_path, name, code, again
):
    (tmp_path / "a.png").write_text("a picture")
    spec = JobSpec("file", "inbox", {"name": name}, tmp_path / name)
    async with open_store(tmp_path / "a.db") as store:
        await store.write(jobs.start, job := await files.register(store, spec))
        await store.write(jobs.finish, job, Step([Error(name, code, "")]))
        assert (await files.register(store, spec)).state == "failed"
    async with open_store(tmp_path / "a.db") as store:
        assert (await files.register(store, spec)).active == again
        assert len(await store.read(jobs.newest, 9)) == 1


def test_a_cancelled_job_takes_no_more_records(db):
    job = holding(db, "before")
    jobs.cancel(db, job)
    jobs.finish(db, job, Step([span("after")]))
    assert [record.text for record in records.of_job(db, job.number)] == ["before"]
    assert jobs.get(db, job.id).state == "cancelled"


async def test_a_full_disk_keeps_records_and_checkpoint_together(tmp_path):
    step = Step([span("x" * 900, id) for id in range(99)], Cursor(Checkpoint("a", 5, (), (), 99)))
    async with open_store(tmp_path / "a.db") as store:
        job = await store.write(holding, "safe")
        await store.write(lambda db: db.execute("PRAGMA max_page_count = 30").fetchall())
        with pytest.raises(DiskError, match="the disk is full"):
            await store.write_retrying(jobs.advance, job, step)
        assert store.disk_full
    with reading(tmp_path / "a.db") as db:
        assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
        assert (jobs.get(db, job.id).cursor.checkpoint, found(db, "safe")) == (None, ["safe"])
        assert len(list(records.of_job(db, job.number))) == 1


async def test_other_files_newer_formats_and_a_second_writer_are_refused(tmp_path):
    (tmp_path / "notes.db").write_text("my notes " * 99)
    with closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE mine (a)")
    with writing(tmp_path / "newer.db") as db:
        db.execute("PRAGMA user_version = 2")
    for name, cause in [
        ("notes", "not a streamocr"),
        ("other", "not a stream"),
        ("newer", "newer"),
    ]:
        before = (tmp_path / f"{name}.db").read_bytes()
        with pytest.raises(StoreError, match=cause):
            await open_store(tmp_path / f"{name}.db").__aenter__()
        assert (tmp_path / f"{name}.db").read_bytes() == before
    async with open_store(tmp_path / "a.db"):
        with pytest.raises(StoreError, match="in use"):
            await open_store(tmp_path / "a.db", overwrite=True).__aenter__()
        assert (tmp_path / "a.db").exists()

"""The store on a real SQLite file."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import Checkpoint, ConfigError, Frame, Line, Open, Span
from pipeline.sources.progress import Progress
from pipeline.store import jobs, records, search
from pipeline.store.database import SCHEMA, DiskError, StoreError, reading, writing
from pipeline.store.jobs import Order, Step
from pipeline.store.store import open_store

BOX = ((0, 0), (10, 0), (10, 4), (0, 4))
NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)


def span(text, id=0, start=1.0):
    return Span("a.mp4", id, start, start + 1, text, 0.99, BOX, ((5, 2), (5, 2)))


def running(db, name="a.mp4"):
    return jobs.start(db, jobs.add(db, Order("upload", "uploads", {"name": name})))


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
    camera = jobs.start_camera(db, {"name": "gate"})
    opens = [Open("gate", id, 1.0, f"EXIT {id}", 0.9, BOX, started_at=NOON) for id in (0, 1)]
    place = Checkpoint("gate", 9.0, (), (), 2)
    jobs.advance(db, camera, Step([*opens, span("EXIT 0")], Progress(9, None, "seconds"), place))
    assert sorted(found(db, "exit")) == ["EXIT 0", "EXIT 1"]
    assert records.expire(db, camera.number, moment=float("inf"))
    assert records.still_open(db, camera.number) == opens[1:]

    jobs.recover(db)
    (hit,) = search.find(db, "exit", 9)
    assert (hit.text, hit.time, hit.end, hit.shown_at) == ("EXIT 1", 1.0, 9.0, NOON)
    assert records.latest(db, camera.number, 1)[0].ended_at == NOON + timedelta(seconds=8)
    again = jobs.start_camera(db, {"name": "gate"})
    assert (again.id, again.checkpoint) == (camera.id, place)


def test_five_crashes_fail_the_culprit_and_not_its_neighbour(db):
    neighbour, culprit = running(db, "good"), running(db, "bad")
    for _ in range(5):
        jobs.recover(db)
        while job := jobs.claim(db, "uploads"):
            if job.id == neighbour.id:
                assert jobs.claim(db, "uploads") is None
                jobs.finish(db, job, Step([]))
    assert jobs.get(db, neighbour.id).state == "done"
    assert jobs.get(db, culprit.id).state == "failed"
    assert [record.code for record in records.of_job(db, culprit.number)] == ["crashed"]


def test_progress_and_orderly_stops_are_no_strikes(db):
    job = running(db)
    for stop in [*[jobs.recover] * 4, *[jobs.set_aside] * 9] * 2:
        stop(db)
        if jobs.claim(db, "uploads").crashes == 4:
            jobs.advance(db, job, Step([]))
    assert jobs.get(db, job.id).state == "running"


def test_a_cancelled_job_takes_no_more_records(db):
    job = holding(db, "before")
    jobs.cancel(db, job)
    jobs.finish(db, job, Step([span("after")]))
    assert [record.text for record in records.of_job(db, job.number)] == ["before"]
    assert jobs.get(db, job.id).state == "cancelled"


async def test_a_full_disk_keeps_records_and_checkpoint_together(tmp_path):
    step = Step([span("x" * 900, id) for id in range(99)], None, Checkpoint("a", 5, (), (), 99))
    async with open_store(tmp_path / "a.db") as store:
        job = await store.write(holding, "safe")
        await store.write(lambda db: db.execute("PRAGMA max_page_count = 30").fetchall())
        with pytest.raises(DiskError, match="the disk is full"):
            await store.insist(jobs.advance, job, step)
        assert store.disk_full
    with reading(tmp_path / "a.db") as db:
        assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
        assert (jobs.get(db, job.id).checkpoint, found(db, "safe")) == (None, ["safe"])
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

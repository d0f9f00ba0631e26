"""Whose fault it is: the file's, the host's, or nobody's."""

import asyncio
import errno
import sqlite3

import pytest
from test_store import Held, running, start

from gated import until
from streamocr import DeviceError, Error, Frame, InputError
from streamocr.pipeline.read.cursor import Step
from streamocr.pipeline.sources.faults import as_fault
from streamocr.pipeline.store import files, jobs, records, recovery
from streamocr.pipeline.store.crashes import Death, Strikes
from streamocr.pipeline.store.database import StoreError, writing
from streamocr.pipeline.store.runner import JobRunner
from streamocr.pipeline.store.store import open_store
from streamocr.stages.errors import as_input_error

SEGFAULT = "Segmentation fault"


@pytest.fixture
def db(tmp_path):
    with writing(tmp_path / "a.db") as db, db:
        yield db


def die(db, victims, *causes):
    """Gives their states afterwards. A cause of "progress" is none, and comes before one."""
    strikes = Strikes()
    for cause in causes:
        for job in victims:
            jobs.start(db, job)
        if cause == "progress":
            jobs.advance(db, victims[0], Step([]))
        else:
            strikes = recovery.recover(db, Death(cause, strikes))
    return [jobs.get(db, job.id).state for job in victims]


@pytest.mark.parametrize(
    ("causes", "state"),
    [
        ([None] * 30, "queued"),
        ([SEGFAULT, SEGFAULT, None] * 5, "queued"),
        (["progress", SEGFAULT, SEGFAULT] * 5, "queued"),
        ([None, SEGFAULT, SEGFAULT, SEGFAULT], "failed"),
    ],
)
def test_only_real_crashes_in_a_row_without_progress_fail_a_job(db, causes, state):
    assert die(db, [running(db)], *causes) == [state]


def test_a_crash_in_company_is_held_against_nobody(db):
    assert die(db, [running(db), running(db)], *[SEGFAULT] * 9) == ["queued", "queued"]


def test_a_crashed_job_says_how_to_retry_it_and_starts_over(db):
    die(db, [job := running(db)], *[SEGFAULT] * 3)
    (error,) = records.of_job(db, job.number)
    assert error.code == "crashed"
    assert SEGFAULT in error.message
    assert error.message.endswith(f"POST /v1/jobs/{job.id}/retry")
    again = files.retry(db, job)
    assert (again.id, again.state, again.crashes, again.records) == (job.id, "queued", 0, 0)
    assert files.retry(db, again) is None


async def test_after_a_death_each_job_runs_alone_until_it_makes_progress(tmp_path):
    async with open_store(tmp_path / "a.db") as store:
        ids = [(await store.write(running, name)).id for name in ("first", "second")]
        await store.write(recovery.recover, Death())
        ids.append((await store.write(jobs.add, jobs.JobSpec("upload", "q", {"name": "new"}))).id)
        runner = JobRunner(store, reader := Held(store))
        runs = [start(runner, job) for job in [await store.read(jobs.get, id) for id in ids]]
        for count, name in enumerate(["first", "second"], 1):
            await until(lambda wanted=count: len(reader.reading) == wanted)
            assert (reader.reading[-1], (await store.read(jobs.waiting))["running"]) == (name, 1)
            for index in (0, 1):
                reader.records.put_nowait(Frame(name, index, None, 9, 9, ()))
        await until(lambda: sorted(reader.reading[2:]) == ["first", "new", "second"])
        for _ in ids:
            reader.records.put_nowait(None)
        await asyncio.gather(*runs)


async def test_a_fault_of_the_host_leaves_the_job_waiting_where_it_was(tmp_path):
    pages = [Frame("a", index, None, 9, 9, ()) for index in range(3)]
    async with open_store(tmp_path / "a.db") as store:
        job, reader = await store.write(running, "a"), Held(store)
        for record in (pages[0], Error("a", "host", "Too many open files"), pages[2], None):
            reader.records.put_nowait(record)
        await start(JobRunner(store, reader), job)
        job = await store.read(jobs.get, job.id)
        assert (job.state, job.cursor.page, job.error) == ("queued", 1, "Too many open files")

        reader = Held(store)
        for record in (*pages[1:], None):
            reader.records.put_nowait(record)
        await start(JobRunner(store, reader), job)
        job = await store.read(jobs.get, job.id)
        assert (job.state, job.error) == ("done", None)
        assert await store.read(lambda db: list(records.of_job(db, job.number))) == pages


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (OSError(errno.EMFILE, "Too many open files"), "host"),
        (OSError(errno.ESTALE, "Stale file handle"), "host"),
        (MemoryError(), "host"),
        (RuntimeError("can't start new thread"), "host"),
        (DeviceError("the card is busy"), "host"),
        (PermissionError(errno.EACCES, "Permission denied"), "unreadable"),
        (InputError("Too many open files.png is damaged"), "unreadable"),
    ],
)
def test_the_hosts_faults_are_known_through_any_wrapping(error, code):
    with pytest.raises(InputError) as raised, as_input_error():
        raise InputError("the file is damaged") from error
    assert raised.value.code == code
    assert (as_fault(error, "a").code == "host") == (code == "host")


def test_a_notice_is_stored_once_fails_nothing_and_yields_to_an_error(db):
    notice, damage = Error("a", "language", "set language"), Error("a", "damaged", "it is cut")
    for last, wanted in [(notice, ("done", notice.message)), (damage, ("failed", damage.message))]:
        jobs.advance(db, job := running(db), Step([notice]))
        jobs.finish(db, job, Step([notice, last]))
        assert list(records.of_job(db, job.number)) == list(dict.fromkeys([notice, last]))
        assert (jobs.get(db, job.id).state, jobs.get(db, job.id).error) == wanted


def test_an_old_sqlite_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(StoreError, match=r"needs SQLite 3\.34"), writing(tmp_path / "a.db"):
        pass

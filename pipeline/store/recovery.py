"""What becomes of running jobs when the process stops, in order or not."""

from sqlite3 import Connection

from streamocr.pipeline.read.cursor import Step
from streamocr.pipeline.records import Error
from streamocr.pipeline.store import jobs, records
from streamocr.pipeline.store.crashes import Death, Strikes
from streamocr.pipeline.store.jobs import Job

MOST_STRIKES = 3


def requeue(db: Connection) -> None:
    """At an orderly stop, so that it does not count as a crash."""
    for job in jobs.running(db):
        if job.spec.kind == "camera":
            _stop_camera(db, job)
    db.execute("UPDATE jobs SET state = 'queued' WHERE state = 'running'")


def recover(db: Connection, death: Death) -> Strikes:
    """Whatever is running when the store is opened was running when its last writer died."""
    db.execute("UPDATE jobs SET crashes = crashes + 1 WHERE state = 'running'")
    running = [job for job in jobs.running(db) if job.spec.kind != "camera"]
    strikes = death.strikes if death.cause else Strikes()
    if death.cause and len(running) == 1:
        (job,) = running
        again = death.strikes.job == job.id and job.crashes > death.strikes.times
        strikes = Strikes(job.id, 1 + again * death.strikes.times)
        if strikes.times >= MOST_STRIKES:
            jobs.finish(db, job, Step([_crashed(job, death.cause)]))
    requeue(db)
    # A failure that may have been the network's or our own is tried again, once for each start:
    # its file no longer has the stamp that was noted. A URL has no stamp.
    db.execute(
        """UPDATE files SET stamp = 'retry' FROM jobs WHERE jobs.number = job AND state = 'failed'
           AND (error_code = 'failed' OR (stamp = '' AND error_code != 'crashed'))"""
    )
    return strikes


def _crashed(job: Job, cause: str) -> Error:
    how = (
        "run with --retry" if job.spec.queue.startswith("run ") else f"POST /v1/jobs/{job.id}/retry"
    )
    died = f"the process died {MOST_STRIKES} times in a row while it read only this file ({cause})"
    return Error(job.spec.options["name"], "crashed", f"{died}; to try again, {how}")


def _stop_camera(db: Connection, job: Job) -> None:
    """Lines that were on screen end when the camera was last heard from."""
    spans = [records.closed(line, job.done) for line in records.still_open(db, job.number)]
    db.execute("UPDATE jobs SET error = NULL, error_code = NULL WHERE id = ?", (job.id,))
    jobs.finish(db, job, Step(spans, job.cursor))

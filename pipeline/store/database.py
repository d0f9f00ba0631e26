"""The SQLite file: its format, its connections and its errors."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from json import JSONDecodeError
from pathlib import Path

from pydantic import ValidationError

from streamocr.pipeline.store import DATABASE
from streamocr.stages.errors import SetupError

APPLICATION_ID = int.from_bytes(b"sOCR")
VERSION = 1
OLDEST_SQLITE = (3, 34)  # for the trigram index; `RETURNING` would need 3.35

SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};

CREATE TABLE jobs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    queue TEXT NOT NULL,
    source TEXT NOT NULL,
    path BLOB,
    digest TEXT,
    options TEXT NOT NULL,
    may_be_stray INTEGER NOT NULL,
    keep_upload INTEGER NOT NULL,
    state TEXT NOT NULL,
    created REAL NOT NULL,
    ended REAL,
    done REAL NOT NULL DEFAULT 0,
    total REAL,
    unit TEXT,
    records INTEGER NOT NULL DEFAULT 0,
    checkpoint TEXT,
    next_page INTEGER,
    crashes INTEGER NOT NULL DEFAULT 0,
    error_code TEXT,
    error TEXT
);
CREATE INDEX jobs_by_state ON jobs (state, queue);
CREATE INDEX jobs_by_source ON jobs (source);

CREATE TABLE records (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER NOT NULL REFERENCES jobs,
    stored REAL NOT NULL,
    json TEXT NOT NULL,
    folded TEXT,
    open_id INTEGER
);
CREATE INDEX records_by_job ON records (job);
CREATE INDEX open_records ON records (job, open_id) WHERE open_id IS NOT NULL;
CREATE VIRTUAL TABLE trigrams USING fts5 (
    folded, spaced, content = '', columnsize = 0, tokenize = 'trigram case_sensitive 1'
);

CREATE TABLE files (
    queue TEXT NOT NULL,
    path BLOB NOT NULL,
    stamp TEXT NOT NULL,
    size INTEGER NOT NULL,
    digest TEXT NOT NULL,
    job INTEGER REFERENCES jobs ON DELETE SET NULL,
    PRIMARY KEY (path, queue)
);
CREATE INDEX files_by_job ON files (job);
COMMIT;
"""


class StoreError(SetupError):
    """The store cannot be opened or used."""


class DiskError(StoreError):
    """The disk is full or failing. What was stored before is intact."""


@contextmanager
def as_store_error(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise  # a fault of ours, not of the file
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # text that is not UTF-8 has none
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            cause = "is full" if code == sqlite3.SQLITE_FULL else "is full or failing"
            raise DiskError(f"{path}: the disk {cause}; what was stored is intact") from error
        if code == sqlite3.SQLITE_NOTADB:
            raise _foreign(path) from error
        raise StoreError(f"{path}: {error}") from error
    except (JSONDecodeError, ValidationError) as error:
        raise StoreError(f"{path} is damaged: one of its records cannot be read") from error


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Any number may read, also while another process writes. `path` may be a data folder."""
    path = path / DATABASE if path.is_dir() else path
    if not path.is_file():
        raise StoreError(f"there is no store at {path}")
    with as_store_error(path), closing(_connect(path)) as db:
        db.execute("PRAGMA query_only = ON")
        _check_format(db, path)
        yield db


@contextmanager
def writing(path: Path) -> Iterator[sqlite3.Connection]:
    """Creates the store if the file is missing or empty."""
    with as_store_error(path), closing(_connect(path)) as db:
        if not db.execute("PRAGMA page_count").fetchone()[0]:
            db.executescript(SCHEMA)
        _check_format(db, path)
        db.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA journal_size_limit = 16000000;
            PRAGMA synchronous = FULL;
            PRAGMA foreign_keys = ON;
        """)
        try:
            yield db
        finally:
            # Left as one file, it can be read from a read-only disk. A reader may prevent that.
            with suppress(sqlite3.OperationalError):
                db.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE;")


def _connect(path: Path) -> sqlite3.Connection:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StoreError(
            f"a store needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or later, and this Python"
            f" has {sqlite3.sqlite_version}; use one from python.org, uv or conda-forge"
        )
    db = sqlite3.connect(path.absolute(), timeout=30, check_same_thread=False)
    db.row_factory = sqlite3.Row
    return db


def _check_format(db: sqlite3.Connection, path: Path) -> None:
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise _foreign(path)
    if (version := db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
        raise StoreError(f"{path} has format {version}, which needs a newer streamocr")


def _foreign(path: Path) -> StoreError:
    return StoreError(f"{path} exists and is not a streamocr store")

"""File locks, and temporary folders that a later run can delete if their own run was killed.

The lock is a small SQLite file. It works alike on every system, and ends with its process.
"""

from __future__ import annotations

import os
import shutil
import sqlite3
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

LOCK_FILE = ".aftermap-lock"
_IN_USE = 1
# Held while results are put in place. A process that is told to end takes it first.
PLACING = threading.Lock()


@contextmanager
def locked(file: Path, timeout: float = 0) -> Iterator[sqlite3.Connection]:
    """Hold a lock file. Raises `sqlite3.OperationalError` if another holds it for longer than `timeout` seconds."""
    with closing(sqlite3.connect(file, timeout=timeout, isolation_level=None)) as database:
        execute_or_reset(database, file, "PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; BEGIN EXCLUSIVE")
        yield database


def execute_or_reset(database: sqlite3.Connection, file: Path, script: str) -> None:
    """Run `script` on an SQLite file whose content can be spared. If the file is damaged, empty it and run it again."""
    try:
        database.executescript(script)
    except sqlite3.OperationalError:  # It is busy, or the disk has failed.
        raise
    except sqlite3.DatabaseError:
        os.truncate(file, 0)
        database.executescript(script)


@contextmanager
def marked_in_use(folder: Path) -> Iterator[None]:
    """Mark a folder as in use. A lock file that says "in use" and that nobody holds was left by a killed run."""
    file = folder / LOCK_FILE
    with ExitStack() as stack:
        stack.callback(file.unlink, missing_ok=True)
        with suppress(sqlite3.Error):  # Some network drives have no locks. The folder is then never cleared away.
            database = stack.enter_context(locked(file))
            database.execute("PRAGMA locking_mode=EXCLUSIVE")
            database.execute(f"PRAGMA user_version={_IN_USE}")
            database.commit()
            stack.callback(database.execute, "PRAGMA user_version=0")
        yield


@contextmanager
def locked_folder(parent: Path, prefix: str, mode: int = 0o700) -> Iterator[Path]:
    folder = parent / f"{prefix}{uuid.uuid4().hex[:12]}"
    folder.mkdir(mode)
    try:
        with marked_in_use(folder):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def clear_abandoned(parent: Path) -> None:
    """Delete the folders in `parent` that killed runs left."""
    for lock in parent.glob(f"*aftermap-*/{LOCK_FILE}"):
        with suppress(OSError, sqlite3.Error):
            with closing(sqlite3.connect(lock, timeout=0)) as database:
                abandoned = database.execute("PRAGMA user_version").fetchone() == (_IN_USE,)
            if abandoned:
                shutil.rmtree(lock.parent)

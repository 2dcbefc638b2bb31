import sqlite3

import pytest
from aftermap.core.locks import locked


@pytest.mark.parametrize(
    "content", [b"", bytes(4096), b"not a database" * 99, b"SQLite format 3\0" + b"\xff" * 500], ids=len
)
def test_a_damaged_lock_file_still_locks(tmp_path, content):
    (tmp_path / "lock").write_bytes(content)
    with locked(tmp_path / "lock"), pytest.raises(sqlite3.OperationalError, match="locked"), locked(tmp_path / "lock"):
        pass

"""The suite's own stand-in for Windows' file rules, which would protect nothing if it were silently off."""

import shutil
import subprocess
import sys

import pytest
import torch

pytestmark = pytest.mark.usefixtures("windows_rules")
CHANGES = {
    "delete": lambda file: file.unlink(),
    "rename": lambda file: file.rename(file.with_name("other")),
    "rename onto itself": lambda file: file.replace(file),
    "replace": lambda file: shutil.copy(file, file.with_name("new")).replace(file),
    "rename its folder": lambda file: file.parent.rename(file.parent.with_name("moved")),
    "delete its folder": lambda file: shutil.rmtree(file.parent),
}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/file").write_bytes(b"content")
    return tmp_path / "folder/file"


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_an_open_file_stays_until_it_is_closed(file, change):
    with file.open("rb"), pytest.raises(PermissionError):
        change(file)
    change(file)


def test_a_mapped_file_stays(file):
    mapped = torch.from_file(str(file), size=7, dtype=torch.uint8)  # Python's own mmap would keep the file open too.
    with pytest.raises(PermissionError):
        file.unlink()
    del mapped
    file.unlink()


def test_a_child_with_an_environment_of_its_own_obeys_them_too(file):
    command = [sys.executable, "-c", "import os, sys; os.remove(sys.argv[1])", file]
    with file.open("rb"):
        assert b"PermissionError" in subprocess.run(command, env={"LANG": "C"}, capture_output=True).stderr
    assert file.exists()

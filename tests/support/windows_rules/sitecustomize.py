"""Makes Linux obey Windows' file rules: a file that any process has open or mapped cannot be deleted or renamed.

Importing this turns the rules on, here and in every Python that this process starts, which finds it on PYTHONPATH.
It sees Python's own calls, and not those of compiled code such as GDAL.
"""

import errno
import fcntl
import os
import signal
import sys
import time
from pathlib import Path

FOLDER = str(Path(__file__).resolve().parent)


def is_open(file):
    """Linux grants a write lease only on a file that nobody else has open. A look in /proc is slow."""
    try:
        descriptor = os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # If the lease is broken, SIGIO would end the process.
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN
    finally:
        os.close(descriptor)
    return False


def refuse_if_open(path, folder_descriptor):
    path = os.fsdecode(path)
    if folder_descriptor not in (None, -1):
        path = str(Path(f"/proc/self/fd/{folder_descriptor}", path))
    inside = [f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names]
    for file in (path, *inside):
        # A second look, since a process that is being started holds its parent's files for a moment.
        if is_open(file) and (time.sleep(0.02) or is_open(file)):
            raise PermissionError(errno.EACCES, "The file is in use (Windows' file rules)", os.path.realpath(file))


def pass_on(environment):
    entries = [entry for entry in environment.get("PYTHONPATH", "").split(":") if entry not in ("", FOLDER)]
    environment["PYTHONPATH"] = ":".join([FOLDER, *entries])


def audit(event, arguments):
    if event == "os.remove":
        refuse_if_open(*arguments)
    elif event == "os.rename":
        refuse_if_open(*arguments[0::2])
        refuse_if_open(*arguments[1::2])
    elif event == "subprocess.Popen":  # The plugin gives the worker an environment without PYTHONPATH.
        pass_on(os.environ if arguments[3] is None else arguments[3])


pass_on(os.environ)
sys.addaudithook(audit)

"""The command, with something going wrong at a chosen point: `run_with_mishap.py MISHAP WHEN ARGUMENTS...`."""

import os
import resource
import signal
import sqlite3
import sys

from aftermap.engine.cli import main

mishap, when, *arguments = sys.argv[1:]


def strike():
    os.kill(os.getpid(), signal.Signals[mishap])


def at_event(event, details):
    """`when` is an audit event, and a part of its arguments."""
    name, _, part = when.partition(" ")
    if event == name and part in str(details):
        strike()


class KilledInTheTransaction(sqlite3.Connection):
    def backup(self, target, *, pages=-1, progress):
        def once_some_is_on_disk(status, remaining, total):
            progress(status, remaining, total)
            if pages > 0 and 0 < remaining <= pages:
                strike()

        target.execute("PRAGMA cache_size=12")
        super().backup(target, pages=pages, progress=once_some_is_on_disk)


signal.signal(signal.SIGHUP, signal.SIG_DFL)  # As in a terminal, even if the tests run under nohup.
if mishap.startswith("RLIMIT"):
    resource.setrlimit(getattr(resource, mishap), (int(when), int(when)))
elif when == "transaction":
    connect = sqlite3.connect
    sqlite3.connect = lambda *given, **named: connect(*given, **named, factory=KilledInTheTransaction)
else:
    sys.addaudithook(at_event)
sys.exit(main(arguments))

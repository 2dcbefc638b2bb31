"""The `aftermap` command."""

from __future__ import annotations

import argparse
import json
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..core.errors import Cancelled
from ..core.jobs import JOBS
from ..core.locks import clear_abandoned, locked_folder
from ..core.options import Kind, Option
from ..core.progress import Progress
from ..core.provenance import version
from .dispatch import explain, run_job

_BY_KIND: dict[Kind, dict[str, Any]] = {
    Kind.RASTERS: {"nargs": "+", "metavar": "FILE"},
    Kind.RESULTS: {"nargs": "+", "metavar": "FILE"},
    Kind.EXTENT: {"nargs": 4, "type": float, "metavar": ("WEST", "SOUTH", "EAST", "NORTH")},
    Kind.BANDS: {"metavar": "R,G,B"},
    Kind.NUMBER: {"type": float, "metavar": "X"},
    Kind.INTEGER: {"type": int, "metavar": "N"},
    Kind.BOOLEAN: {"action": argparse.BooleanOptionalAction},
    Kind.CHOICE: {},
    Kind.TEXT: {"metavar": "NAME"},
    Kind.FOLDER: {"metavar": "DIR"},
    Kind.NEW_FOLDER: {"metavar": "DIR"},
}


def _add_argument(parser: argparse.ArgumentParser, option: Option) -> None:
    settings = dict(_BY_KIND.get(option.kind, {"metavar": "FILE"}))
    default = (
        ""
        if option.required or option.default in (None, ()) or option.default is False
        else f" Default: {option.default}."
    )
    settings["help"] = f"{option.label}. {option.help}{default}".replace("%", "%%")
    if option.choices:
        settings["choices"] = option.choices
    if option.positional:
        optional: dict[str, Any] = {} if option.required else {"nargs": "?"}
        parser.add_argument(option.name, **{**optional, **settings, "metavar": option.positional})
    else:
        parser.add_argument(
            *(["-o"] if option.name == "output" else []), option.flag, required=option.required, **settings
        )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="aftermap", description="Maps from post-disaster imagery.")
    parser.add_argument("--version", action="version", version=f"aftermap {version()}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for job in JOBS.values():
        command = commands.add_parser(job.command, help=job.title, description=job.help.replace("%", "%%"))
        command.set_defaults(job=job, parser=command)
        for option in job.options.declared():
            _add_argument(command, option)
    return parser


@contextmanager
def _own_scratch() -> Iterator[None]:
    """Put all of a run's temporary files in one folder, which the next run deletes if this one is killed."""
    usual = tempfile.gettempdir()
    clear_abandoned(Path(usual))
    with locked_folder(Path(usual), "aftermap-") as scratch:
        tempfile.tempdir = str(scratch)
        try:
            yield
        finally:
            tempfile.tempdir = usual


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The log goes to standard error, and the figures and warnings to standard output as JSON."""
    arguments = sys.argv[1:] if arguments is None else arguments
    # Read again by the command's own parser: only that can take flags between an optional and a needed file.
    values = vars(build_parser().parse_known_args(arguments)[0].parser.parse_intermixed_args(arguments[1:]))
    job, _ = values.pop("job"), values.pop("parser")
    warnings: list[str] = []
    with tqdm(
        total=100, disable=None, leave=False, bar_format="{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    ) as bar:

        def warn(text: str) -> None:
            warnings.append(text)
            bar.write(f"Warning: {text}", sys.stderr)

        progress = Progress(
            lambda percent: bar.update(percent - bar.n),
            lambda text: bar.write(text, sys.stderr),
            warn,
        )
        # The last is the closing of the terminal, which Windows has no signal for.
        for stop in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
            if signal.getsignal(stop) != signal.SIG_IGN:
                signal.signal(stop, lambda *_: progress.cancel.set())
        try:
            with _own_scratch():
                result = run_job(job, job.options(**values), progress)
        except Exception as error:
            bar.write(str(explain(error, progress)), sys.stderr)
            return 130 if isinstance(error, Cancelled) else 1
    figures = {name: result[name] for name in job.figures if name in result}
    print(json.dumps(figures | {"warnings": list(dict.fromkeys([*result.get("warnings", ()), *warnings]))}))
    return 0


if __name__ == "__main__":
    sys.exit(main())

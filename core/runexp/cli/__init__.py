"""The `runexp` command. Each subcommand parses, calls one library function and prints."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Container, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

import typer

from runexp import __version__
from runexp.cli import (
    convert,
    experiments,
    inspect,
    labelling,
    link,
    models,
    plugins,
    predictions,
    redact,
    results,
)
from runexp.cli.flags import expand_groups
from runexp.errors import InputError, RunError, explain_missing_dependency, suggest
from runexp.execution.interruption import handling
from runexp.logs import show_notes

COMMANDS = (
    *(experiments.auto, experiments.run, experiments.plan, experiments.init, plugins.plugins),
    *(inspect.inspect, convert.convert, predictions.score, predictions.vote),
    *(results.table, results.report, models.predict, models.evaluate, models.export),
    *(models.serve, link.link, redact.redact, labelling.audit, labelling.select),
    *(experiments.clean, experiments.doctor),
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"runexp {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Train, vote and ship span extractors from one TOML manifest.

    `runexp MANIFEST...` is short for `runexp run MANIFEST...`; see `runexp run --help`.
    """


def build_app(wanted: Container[str] | None = None) -> typer.Typer:
    """Commands that are not `wanted` only appear in --help, since building their flags is slow."""
    app = typer.Typer(
        callback=_root,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in COMMANDS:
        if wanted is None or command.__name__ in wanted:
            app.command()(expand_groups(command))
        else:
            app.command(command.__name__, help=command.__doc__)(lambda: None)
    return app


def _with_command(arguments: list[str]) -> list[str]:
    """Put `run` before arguments that do not start with a command."""
    names = [command.__name__ for command in COMMANDS]
    if not arguments or arguments[0] in (*names, "-h", "--help", "--version"):
        return arguments
    if arguments[0].isalpha() and not Path(arguments[0]).exists():
        word = arguments[0]
        raise InputError(f'"{word}" is neither a command nor a manifest. {suggest(word, names)}')
    return ["run", *arguments]


def _exiting_on_signals() -> AbstractContextManager[None]:
    """Turn SIGTERM and SIGHUP into SystemExit, so that temporary files are removed."""
    numbers = {signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}
    unhandled = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    return handling(unhandled, lambda number, _: sys.exit(128 + number))


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        # The default encoding of a Windows pipe, or of the C locale, cannot encode Chinese.
        if isinstance(stream, io.TextIOWrapper):
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    # Collecting garbage during imports and at exit takes a quarter of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    show_notes()
    try:
        with explain_missing_dependency(), _exiting_on_signals():
            given = _with_command(list(sys.argv[1:] if arguments is None else arguments))
            build_app(given[:1])(given, prog_name="runexp")
    except (InputError, RunError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        print(f"{place}{error.strerror or error}.", file=sys.stderr)
        sys.exit(1)

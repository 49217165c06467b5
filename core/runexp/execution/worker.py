"""The program that each rank runs: `python -m runexp.execution.worker ...`."""

import faulthandler
import gc
import io
import json
import logging
import os
import shutil
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from runexp.api.specs import resolve
from runexp.atomic import write_json
from runexp.errors import InputError, RunError
from runexp.execution.failures import describe, end_with_parent, end_with_peers, report_exception
from runexp.execution.job import Placement, Worker, Workspace
from runexp.logs import NoteFormatter
from runexp.training.progress import Meter, Stopped

if TYPE_CHECKING:
    from runexp.training.world import World

STOPPING = (signal.SIGTERM, signal.SIGINT)


def run_job(workspace: Workspace, world: "World", meter: Meter) -> None:
    """Run this rank's part of the job in the workspace."""
    job = workspace.read_job()
    try:
        report = resolve(job.function)(Worker(workspace, job, world, meter))
    except Stopped:
        workspace.stopped.touch()
        return
    if world.leads:
        write_json(workspace.report, report)


def run_jobs(worker: Worker) -> dict[str, Any]:
    """Run several small jobs in one process. The settings map each workspace to its name."""
    for root, place in worker.job.settings.items():
        part = Workspace(Path(root))
        try:
            run_job(part, worker.world, worker.meter)
        except Exception as error:
            kind = InputError if isinstance(error, InputError) else RunError
            raise kind(f"{place}: {describe(error, worker.workspace)}") from error
        if part.stopped.exists():
            raise Stopped
    return {}


@contextmanager
def long_lived() -> Iterator[None]:
    """Exempt the objects created in the block, such as imports, from garbage collection."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main(workspace: Workspace, placement: Placement) -> None:
    reopen_standard_streams()
    end_with_parent()
    end_with_peers(workspace)
    run_rank(workspace, placement, os.fdopen(os.dup(1), "w", errors="backslashreplace"))
    # Skip the garbage collection at exit, which is slow after large imports.
    gc.freeze()


def run_rank(workspace: Workspace, placement: Placement, terminal: TextIO) -> None:
    """Run one rank of a job. On failure, write a report in the workspace and exit."""
    rank = int(os.environ["RANK"])
    for number in STOPPING:
        signal.signal(number, lambda *_: workspace.stop.touch())
    # The terminal is for progress. What libraries print, and any crash dump, goes to the log.
    redirect(workspace.log(rank), 1, 2)
    faulthandler.enable()
    try:
        job = workspace.read_job()
        style = "bar" if placement.jobs == 1 else "lines"
        with Meter(job.step, terminal, style if rank == 0 else "none") as meter:
            _route_notes(meter, shown=rank == 0 and not job.quiet)
            with long_lived():
                # The optimiser would import it in any case.
                import torch._dynamo  # noqa: F401

                from runexp.training.world import join

                resolve(job.function)
            workspace.ranks.touch()
            store_file = workspace.ranks if placement.nnodes == 1 else None
            with join(store_file, workspace.stop.exists, placement.device) as world:
                run_job(workspace, world, meter)
    except Exception as error:  # The pipeline shows the report to the user.
        # On a full disk, this makes room for the report.
        shutil.rmtree(workspace.output, ignore_errors=True)
        try:
            report_exception(workspace, rank, error)
            traceback.print_exc()
            sys.stderr.flush()
        finally:
            # Not `sys.exit`: it would wait for collectives that the other ranks will never finish.
            os._exit(1)


def reopen_standard_streams() -> None:
    """Reopen `sys.stdout` and `sys.stderr` as plain UTF-8 files, before a library caches them.

    On a Windows console they write with WriteConsoleW, which fails after `redirect`.
    """
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            io.BufferedWriter(io.FileIO(descriptor, "w", closefd=False)),
            encoding="utf-8",
            errors="backslashreplace",
            line_buffering=True,
        )
        for descriptor in (1, 2)
    )


def redirect(path: Path, *descriptors: int) -> None:
    sys.stdout.flush()
    with path.open("ab") as file:
        for descriptor in descriptors:
            os.dup2(file.fileno(), descriptor)


def _route_notes(meter: Meter, shown: bool) -> None:
    """Log to the file, and to the terminal if `shown` or if the record is specific to a rank."""
    log = logging.getLogger("runexp")
    log.setLevel(logging.INFO)
    to_terminal, to_file = logging.StreamHandler(meter), logging.StreamHandler(sys.stderr)
    to_terminal.setFormatter(NoteFormatter())
    to_terminal.addFilter(lambda record: shown or hasattr(record, "rank"))
    to_file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.handlers = [to_terminal, to_file]


if __name__ == "__main__":
    main(Workspace(Path(sys.argv[1])), Placement(**json.loads(sys.argv[2])))

"""The program that each rank runs: `python -m runexp.training.worker WORKSPACE`."""

import faulthandler
import logging
import os
import sys
import traceback
from pathlib import Path

from runexp.notes import NoteFormatter
from runexp.training.failures import report_exception
from runexp.training.job import Workspace
from runexp.training.progress import Meter


def main(workspace: Workspace) -> None:
    rank = int(os.environ["RANK"])
    # The terminal is for progress. What libraries print, and any crash dump, goes to the log.
    terminal = os.fdopen(os.dup(2), "w", errors="backslashreplace")
    with workspace.log(rank).open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    faulthandler.enable()
    try:
        with Meter(workspace.read_job().step, terminal if rank == 0 else None) as meter:
            _route_notes(meter)
            from runexp.training.assembly import train
            from runexp.training.world import join

            with join(workspace.launch / "ranks") as world:
                train(workspace, world, meter)
    except Exception as error:  # Reported to the pipeline, which words it for the user.
        report_exception(workspace, rank, error)
        traceback.print_exc()
        sys.stderr.flush()
        # Not `sys.exit`: it would wait for collectives that the other ranks will never finish.
        os._exit(1)


def _route_notes(meter: Meter) -> None:
    log = logging.getLogger("runexp")
    log.setLevel(logging.INFO)
    shown, kept = logging.StreamHandler(meter), logging.StreamHandler(sys.stderr)
    shown.setFormatter(NoteFormatter())
    kept.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(shown)
    log.addHandler(kept)


if __name__ == "__main__":
    main(Workspace(Path(sys.argv[1])))

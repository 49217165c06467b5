"""Failure reports from workers, and the watchdog threads that stop orphaned processes."""

import json
import os
import signal
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass

from runexp.atomic import write_json
from runexp.errors import InputError, RunError, disk_full_message, is_disk_full, is_out_of_memory
from runexp.execution.job import Workspace

# The exit status of a process that a watchdog stopped, because another process had gone.
ABANDONED = 75
# The environment variable with the id of the process to watch.
PARENT = "RUNEXP_PARENT"


@dataclass(frozen=True)
class Failure:
    """The report that a failed process leaves in its workspace."""

    # None for the launcher.
    rank: int | None
    cause: str
    wrong_input: bool = False
    # The earliest failure is the root cause. Later ones are mostly ranks that lost their peer.
    time: float = 0.0


def describe(error: Exception, workspace: Workspace) -> str:
    if is_disk_full(error):
        return disk_full_message(workspace.root.parent.parent)
    if isinstance(error, InputError | RunError):
        return str(error)
    advice = " Use a smaller encoder, or more memory." if is_out_of_memory(error) else ""
    return f"{type(error).__name__}: {error}{advice}"


def report_exception(workspace: Workspace, rank: int | None, error: Exception) -> None:
    failure = Failure(rank, describe(error, workspace), isinstance(error, InputError), time.time())
    write_json(workspace.launch / f"raised-{rank}.failure", asdict(failure))


def report_exit(workspace: Workspace, rank: int, status: int) -> None:
    """Write a failure report for a rank that exited without writing one."""
    if status == ABANDONED or (workspace.launch / f"raised-{rank}.failure").exists():
        return
    write_json(workspace.launch / f"ended-{rank}.failure", asdict(Failure(rank, ending(status))))


def ending(status: int) -> str:
    names = {-number.value: number.name for number in signal.Signals}
    if status not in names:
        return f"it exited with status {status}."
    hint = ", which often means that the machine ran out of memory" * (names[status] == "SIGKILL")
    return f"it was ended by {names[status]}{hint}."


def first_failure(workspace: Workspace) -> Failure | None:
    reports = [Failure(**json.loads(f.read_bytes())) for f in workspace.launch.glob("*.failure")]
    return min(reports, key=lambda failure: failure.time, default=None)


def end_with_parent() -> None:
    """Exit when the parent process does. This process's children then do the same.

    It is polled: on Windows, a thread that waits on a pipe can hang another thread's imports.
    """
    import psutil

    pid = int(os.environ.get(PARENT) or os.getppid())
    os.environ[PARENT] = str(os.getpid())

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.25)
        os._exit(ABANDONED)

    threading.Thread(target=watch, daemon=True).start()


def end_unless_holding(workspace: Workspace, ticket: str) -> None:
    """Exit once the ticket file is gone, so that an orphaned job cannot clash with a later one."""

    def check() -> None:
        if not (workspace.launch / ticket).exists():
            os._exit(ABANDONED)

    def watch() -> None:
        while True:
            time.sleep(0.25)
            check()

    check()
    threading.Thread(target=watch, daemon=True).start()


def end_with_peers(workspace: Workspace, reports: str = "*.failure") -> None:
    """Exit when any rank reports a failure. NCCL, on another machine, would wait for minutes."""

    def watch() -> None:
        while not any(workspace.launch.glob(reports)):
            time.sleep(1)
        # Time for this rank's own report and traceback, if it is the one that failed.
        time.sleep(2)
        os._exit(ABANDONED)

    threading.Thread(target=watch, daemon=True).start()

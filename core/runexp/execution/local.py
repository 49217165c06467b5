"""Running jobs on this machine."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from runexp.execution.executor import Executor, chosen_executor, wait_for
from runexp.execution.failures import PARENT, first_failure, report_exit
from runexp.execution.interruption import Interruption
from runexp.execution.job import Placement, Workspace

LEAVING_SECONDS = 2
# The user's own values take their place.
TUNING = {
    # Without these, glibc hands each large tensor's pages back and faults them in again.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    # Small freed blocks must then merge at once, or they fence in large ones and the heap grows.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0",
    # By default an idle thread spins 300 times as long, which starves any run on the same cores.
    "GOMP_SPINCOUNT": "1000",
}


def launcher_command(store: Path) -> list[str]:
    """`store` only tells the process from others in a listing."""
    # -P keeps the current folder off the path, where a user's random.py would shadow Python's.
    return [sys.executable, "-P", "-m", "runexp.execution.launcher", str(store.absolute())]


def job_line(workspace: Workspace, placement: Placement) -> str:
    return json.dumps([str(workspace.root.absolute()), placement.to_json()])


class LocalExecutor(Executor):
    """Keeps a launcher process for each slot."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._launchers: dict[int, subprocess.Popen[bytes]] = {}

    def launcher(self, slot: int) -> subprocess.Popen[bytes]:
        if slot in self._launchers and self._launchers[slot].poll() is not None:
            self._end(slot)
        if slot not in self._launchers:
            self._launchers[slot] = subprocess.Popen(
                launcher_command(self._store),
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=2,
                env=TUNING | dict(os.environ) | {PARENT: str(os.getpid())},
                # Ctrl-C must reach this process alone, which then asks for a checkpoint.
                start_new_session=os.name == "posix",
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        return self._launchers[slot]

    def launch(self, workspace: Workspace, placement: Placement, stop: Interruption) -> int:
        process = self.launcher(placement.slot)
        assert process.stdin is not None
        try:
            # If it has just ended, its status says so below.
            with suppress(BrokenPipeError):
                process.stdin.write(f"{job_line(workspace, placement)}\n".encode())
            status = wait_for(
                lambda: 0 if workspace.finished.exists() else process.poll(), workspace, stop
            )
        except BaseException:
            self._end(placement.slot)
            raise
        note_ending(workspace, status)
        return status

    def _end(self, slot: int) -> None:
        process = self._launchers.pop(slot)
        with suppress(psutil.NoSuchProcess):
            is_alive = process.poll() is None
            for child in psutil.Process(process.pid).children(recursive=True) if is_alive else ():
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        process.kill()
        process.wait()
        if process.stdin:
            process.stdin.close()

    def close(self) -> None:
        for slot, process in list(self._launchers.items()):
            # At the end of its input it leaves by itself, and so runs any exit handlers.
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=LEAVING_SECONDS)
            self._end(slot)


def note_ending(workspace: Workspace, status: int) -> None:
    """Report a launcher that ended without a word, if it was also the one rank."""
    is_rank = workspace.ranks.exists() and not any(workspace.launch.glob("elastic*"))
    if status and is_rank and first_failure(workspace) is None:
        report_exit(workspace, 0, status)


@contextmanager
def local_executor(store: Path, at_once: bool = False) -> Iterator[Executor]:
    """The one given to `use_executor`, or else one whose processes end with the block."""
    if chosen := chosen_executor():
        yield chosen
        return
    executor = LocalExecutor(store)
    try:
        if at_once:
            executor.launcher(0)
        yield executor
    finally:
        executor.close()

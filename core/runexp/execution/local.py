"""Running jobs on this machine."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runexp.execution.executor import Executor, chosen_executor, wait_for
from runexp.execution.failures import PARENT, first_failure, report_exit
from runexp.execution.interruption import Interruption
from runexp.execution.job import Placement, Workspace

EXIT_SECONDS = 2
# Default environment variables for workers. The user's values take precedence.
TUNING = {
    # Without these, glibc returns each large tensor's pages to the OS and faults them in again.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    # Small freed blocks must then be merged at once, or the heap fragments and grows.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0",
    # By default an idle thread spins 300 times as long, which starves any run on the same cores.
    "GOMP_SPINCOUNT": "1000",
}


def launcher_command(store: Path) -> list[str]:
    """The launcher's command line. `store` only identifies the process in `ps`."""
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
            # If the launcher has just exited, `poll` reports that below.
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
        import psutil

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
            # The launcher exits at the end of its input, which lets its exit handlers run.
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=EXIT_SECONDS)
            self._end(slot)


def note_ending(workspace: Workspace, status: int) -> None:
    """Write a failure report for a launcher that died while running a single-rank job itself."""
    is_rank = workspace.ranks.exists() and not any(workspace.launch.glob("elastic*"))
    if status and is_rank and first_failure(workspace) is None:
        report_exit(workspace, 0, status)


@contextmanager
def local_executor(store: Path, at_once: bool = False) -> Iterator[Executor]:
    """The executor set by `use_executor`, or else a local one that closes with the block."""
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

"""Executors: where a job's processes run."""

import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic, sleep
from typing import Any

from runexp.errors import InputError, RunError, disk_full_message
from runexp.execution.failures import ending, first_failure
from runexp.execution.interruption import Interrupted, Interruption
from runexp.execution.job import Placement, Workspace

# How long interrupted workers have to finish their step and write a checkpoint.
GRACE_SECONDS = 120
NEARLY_FULL = 2**16


class Executor(ABC):
    """Runs `worker.run_job` on each rank of a job. They communicate through the workspace."""

    @abstractmethod
    def launch(self, workspace: Workspace, placement: Placement, stop: Interruption) -> int:
        """Run the job that is written in the workspace, and return its exit status.

        Once `stop.asked`, touch `workspace.stop`: the ranks then write a checkpoint and exit.
        """

    def join(self, workspace: Workspace, placement: Placement, stop: Interruption) -> None:
        """Launch this machine's ranks, and raise an error with the cause if they fail."""
        status = self.launch(workspace, placement, stop)
        if status == 0 and not workspace.stopped.exists():
            return
        if status == 0 or (stop.asked and first_failure(workspace) is None):
            raise Interrupted
        raise _explain(workspace, placement, status)

    def run(self, workspace: Workspace, placement: Placement, stop: Interruption) -> dict[str, Any]:
        """Run the job, with any other machines, and return its report."""
        if placement.nnodes > 1:
            workspace.ready.touch()
        try:
            self.join(workspace, placement, stop)
        finally:
            workspace.ready.unlink(missing_ok=True)
        return json.loads(workspace.report.read_bytes())


_chosen: ContextVar[Executor] = ContextVar("executor")


def chosen_executor() -> Executor | None:
    return _chosen.get(None)


@contextmanager
def use_executor(executor: Executor) -> Iterator[None]:
    """Use this executor for every run that starts inside the block."""
    token = _chosen.set(executor)
    try:
        yield
    finally:
        _chosen.reset(token)


def wait_for(poll: Callable[[], int | None], workspace: Workspace, stop: Interruption) -> int:
    """Wait until `poll` returns an exit status, passing any interruption on to the ranks."""
    deadline = None
    while True:
        if stop.asked and deadline is None:
            deadline = monotonic() + GRACE_SECONDS
            workspace.stop.touch()
        if stop.insisted or (deadline and monotonic() > deadline):
            raise Interrupted
        if (status := poll()) is not None:
            return status
        sleep(0.02)


def _explain(workspace: Workspace, placement: Placement, status: int) -> Exception:
    failure = first_failure(workspace)
    if failure is not None and failure.wrong_input:
        return InputError(failure.cause)
    if shutil.disk_usage(workspace.root).free < NEARLY_FULL:
        return RunError(disk_full_message(workspace.root.parent.parent))
    if failure is None or failure.rank is None:
        cause = failure.cause if failure else ending(status)
        log = workspace.launcher_log(placement.node_rank)
        return RunError(f"the launcher failed: {cause}\nIts log: {log}")
    log = workspace.log(failure.rank)
    return RunError(f"rank {failure.rank} failed: {failure.cause}\nIts log: {log}")

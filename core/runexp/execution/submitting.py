"""Running jobs elsewhere, through an executor plugin."""

import os
import shutil
import sys
import uuid
from contextlib import suppress
from time import monotonic, sleep
from typing import BinaryIO

from runexp.api.services import Submission, Submitter
from runexp.errors import RunError
from runexp.execution.executor import GRACE_SECONDS, Executor
from runexp.execution.failures import ending, first_failure
from runexp.execution.interruption import Interrupted, Interruption
from runexp.execution.job import Placement, Workspace
from runexp.execution.local import TUNING, job_line, launcher_command
from runexp.logs import log

# Give up on a job that is killed this many times in a row without writing a newer checkpoint.
MAX_STALLED_ATTEMPTS = 3


class Submitting(Executor):
    """Submits a job, and resubmits it whenever it is pre-empted, timed out or killed."""

    def __init__(self, submitter: Submitter) -> None:
        self.submitter = submitter

    def launch(self, workspace: Workspace, placement: Placement, stop: Interruption) -> int:
        job, stalled = workspace.read_job(), 0
        tuning = [f"{name}={os.environ.get(name, value)}" for name, value in TUNING.items()]
        command = [*launcher_command(workspace.root.parent), job_line(workspace, placement)]
        folder, name = workspace.root.absolute() / "submitted", f"{job.experiment}.{job.step}"
        while True:
            saved, ticket = workspace.saved_step, f"ticket-{uuid.uuid4().hex}"
            (workspace.launch / ticket).touch()
            with workspace.notes.open("a+b") as notes:
                sent = self.submitter.submit(["env", *tuning, *command, ticket], name, folder)
                log.info("%s: submitted as %s", job.step, sent.name)
                status = _follow(sent, workspace, notes, stop)
            is_stopped, failure = workspace.stopped.exists(), first_failure(workspace)
            if status == 0 and not is_stopped:
                return 0
            stop.check()
            if failure and failure.wrong_input:
                return status
            logs = f"Its log: {sent.log}"
            if not workspace.launcher_log(0).exists():
                raise RunError(
                    f"{sent.name} ended before runexp started in it. Check `executor`, and that "
                    f"its machine has this Python and {workspace.root.parent}.\n{logs}"
                )
            # Only a raised exception has a time, so this is a real error and not a kill.
            if failure and failure.time:
                rank = failure.rank
                trace = workspace.launcher_log(0) if rank is None else workspace.log(rank)
                raise RunError(f"{sent.name} failed: {failure.cause}\n{logs}\nThe trace: {trace}")
            cause = failure.cause if failure else ending(status)
            cause = "it was pre-empted, or its time ran out." if is_stopped else cause
            stalled = 0 if workspace.saved_step > saved else stalled + 1
            if stalled == MAX_STALLED_ATTEMPTS:
                raise RunError(
                    f"{sent.name} failed: {cause} That makes {stalled} times with no newer "
                    f"checkpoint. Ask for more time or memory.\n{logs}"
                )
            log.warning("%s: %s is requeued, since %s", job.step, sent.name, cause)
            for leftover in (workspace.launch, workspace.output):
                shutil.rmtree(leftover, ignore_errors=True)
                leftover.mkdir(exist_ok=True)


def _follow(sent: Submission, workspace: Workspace, notes: BinaryIO, stop: Interruption) -> int:
    """Relay a job's output until it exits. If interrupted, a running job may checkpoint first."""
    deadline, status = None, None
    try:
        while True:
            status = sent.poll()
            with suppress(BrokenPipeError):
                sys.stderr.write(b"".join(notes.readlines()).decode(errors="replace"))
            if status is not None:
                return status
            if stop.asked and deadline is None:
                workspace.stop.touch()
                deadline = monotonic() + GRACE_SECONDS * workspace.ranks.exists()
            if stop.insisted or (deadline and monotonic() > deadline):
                raise Interrupted
            sleep(0.2)
    finally:
        if status is None:
            sent.cancel()

"""The `slurm` executor."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, UncompletedJobError

from runexp.api import InputError, RunError, Submission, Submitter
from runexp_plugins.executors import SlurmOptions

# The interval between squeue calls. It is long, to spare the cluster's shared controller.
QUEUE_SECONDS = 15
# How long to wait for a finished job's result file to appear on a network file system.
RESULT_SECONDS = 20
# The time that a job has to write a checkpoint, before its limit.
WARNING_SECONDS = 120
# Variables that Slurm's commands must not inherit. Those of an enclosing job would size the new
# one, and a user's default filters would hide it from squeue and scancel.
HIDDEN_PREFIXES = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "SQUEUE_", "SCANCEL_")
# These say how to reach the cluster.
KEPT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")


def run(command: Sequence[str]) -> int:
    """Run the command inside the job, forwarding Slurm's time-limit warning as SIGTERM."""
    # Slurm may send the warning to every process, so the command must inherit this setting.
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    with subprocess.Popen(command) as process:
        for number in (signal.SIGUSR2, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: process.terminate())
        return process.wait()


def _with_clean_environment(command: Sequence[str]) -> list[str]:
    """Wrap a command in `env -u`. submitit's `clean_env` would not be thread-safe."""
    hidden = (n for n in os.environ if n.startswith(HIDDEN_PREFIXES) and n not in KEPT_VARIABLES)
    return ["env", *(word for name in hidden for word in ("-u", name)), *command]


class _Sbatch(submitit.SlurmExecutor):
    """Submits in a clean environment, and notes which cluster took the job."""

    cluster_name: str | None = None

    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        return _with_clean_environment(super()._make_submission_command(submission_file_path))

    def _get_job_id_from_submission_command(self, string: str) -> str:
        if named := re.search(r"job \d+ on cluster (\S+)", string):
            self.cluster_name = named[1]
        return super()._get_job_id_from_submission_command(string)


class _Job(Submission):
    def __init__(self, job: Any, is_local: bool, cluster: str | None = None) -> None:
        self._job, self._is_local, self._polled_at = job, is_local, monotonic()
        # Each cluster numbers its own jobs.
        self._cluster = [f"--clusters={cluster}"] if cluster else []
        self._left_at: float | None = None
        self.name, self.log = f"job {job.job_id}", job.paths.stdout

    def poll(self) -> int | None:
        result = self._job.paths.result_pickle
        if not result.exists():
            self._left_at = self._left_at or (monotonic() if self._has_left_queue() else None)
            if self._left_at is None:
                return None
            # NFS caches a missing file until its folder changes.
            result.parent.touch()
            if not self._is_local and monotonic() < self._left_at + RESULT_SECONDS:
                return None
        try:
            return self._job.result() if result.exists() else -signal.SIGKILL
        except (FailedJobError, UncompletedJobError) as error:
            raise RunError(f"{self.name} failed: {error}\nIts log: {self.log}") from error

    def _has_left_queue(self) -> bool:
        """Ask squeue. submitit would use `sacct`, which fails on a cluster with no accounting."""
        if self._is_local:
            return self._job.done()
        if monotonic() < self._polled_at + QUEUE_SECONDS:
            return False
        self._polled_at = monotonic()
        queue = self._call("squeue", "--noheader", "--format=%i", f"--jobs={self._job.job_id}")
        if queue.returncode:
            # Any other failure is the controller's, and says nothing of the job.
            return "Invalid job id" in queue.stderr
        # With --clusters, the output may also have a line that names the cluster.
        return self._job.job_id not in queue.stdout.split()

    def cancel(self) -> None:
        if self._is_local:
            self._job.cancel(check=False)
        else:
            sys.stderr.write(self._call("scancel", self._job.job_id).stderr)

    def _call(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        line = _with_clean_environment([program, *self._cluster, *arguments])
        return subprocess.run(line, capture_output=True, text=True, check=False)


class Slurm(Submitter):
    """Sends each command as a job of one task."""

    options: SlurmOptions

    def __init__(self, options: SlurmOptions) -> None:
        super().__init__(options)
        self.jobs = options.jobs
        if not options.local and not shutil.which("sbatch"):
            raise InputError(
                "there is no sbatch on this machine. Run it on the cluster's login node, or "
                "here with --set executor=local."
            )

    def submit(self, command: Sequence[str], name: str, folder: Path) -> Submission:
        options = self.options
        if options.local:
            local = submitit.LocalExecutor(folder)
            local.update_parameters(
                timeout_min=options.minutes, gpus_per_node=options.gpus, stderr_to_stdout=True
            )
            return _Job(local.submit(run, command), is_local=True)
        flags = {name: value for name, value in options.sbatch.items() if value is not False}
        settings = {
            "job_name": re.sub(r"\s", "_", name),
            "time": options.minutes,
            "ntasks_per_node": 1,
            "cpus_per_task": options.cpus,
            "gpus_per_node": options.gpus,
            "mem": options.memory_gb and f"{options.memory_gb}GB",
            "stderr_to_stdout": True,
            "signal_delay_s": min(WARNING_SECONDS, 30 * options.minutes),
            "partition": options.partition,
            "account": options.account,
            # Since Slurm 22.05, srun does not inherit the job's number of cores. Given that number
            # and no task count, it starts as many tasks as fit in the allocation.
            "srun_args": ["--nodes=1", "--ntasks=1", f"--cpus-per-task={options.cpus}"],
            "setup": list(options.setup),
            # runexp requeues it, and two copies must not run.
            "additional_parameters": {"no-requeue": True, **flags},
        }
        executor = _Sbatch(folder)
        executor.update_parameters(**{key: value for key, value in settings.items() if value})
        try:
            job = executor.submit(run, command)
        except FailedJobError as error:
            raise InputError(f"Slurm refused the job: {error}. Check `executor`.") from error
        return _Job(job, is_local=False, cluster=executor.cluster_name)

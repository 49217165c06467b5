"""Executors: where a manifest's steps run, if not on this machine."""

from pydantic import Field

from runexp.api import ExecutorSpec, Options, Spec, hookimpl


class SlurmOptions(Options):
    partition: str | None = None
    """The Slurm partition. By default, the cluster's default."""
    account: str | None = None
    """The account to charge."""
    gpus: int = Field(0, ge=0)
    """GPUs per job, on one machine. A step trains on all of them."""
    cpus: int = Field(4, ge=1)
    """CPU cores per job."""
    memory_gb: int | None = Field(None, ge=1)
    """Memory per job, in GB. By default, the cluster's default."""
    minutes: int = Field(240, ge=1)
    """A job's time limit. A step that needs longer resumes in another job."""
    jobs: int = Field(16, ge=1)
    """The maximum number of jobs that are queued or running at once."""
    setup: tuple[str, ...] = ()
    """Shell lines to run first, such as "module load cuda"."""
    sbatch: dict[str, str | int | bool] = Field(default_factory=dict)
    """Any other options of sbatch, such as { qos = "short", exclusive = true }."""
    local: bool = False
    """Run the jobs on this machine, through submitit, to try a manifest without a cluster."""


@hookimpl
def runexp_plugins() -> list[Spec]:
    return [
        ExecutorSpec(
            name="slurm",
            summary="Each step is a Slurm job, sent through submitit",
            options=SlurmOptions,
            factory=f"{__name__}.slurm:Slurm",
        )
    ]

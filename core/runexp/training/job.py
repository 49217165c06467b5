"""What the pipeline hands to the workers, and where they answer. It needs no torch."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from runexp.atomic import write_json

# How long the machines of one run wait for each other.
MEETING_SECONDS = 1800


@dataclass(frozen=True)
class Job:
    experiment: str
    step: str
    # The manifest's section that `settings` belongs to, or "rehearsal" or "doctor".
    section: str
    settings: dict[str, Any] = field(default_factory=dict)
    plugin_files: list[str] = field(default_factory=list)
    # The model folder of each step that this one names.
    upstream: dict[str, str] = field(default_factory=dict)
    # Its name and credit, as in run.json.
    corpus: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Placement:
    """The processes that a job gets."""

    # On each machine. None is one for each GPU, or else one.
    nproc: int | None = None
    nnodes: int = 1
    node_rank: int = 0
    rdzv_endpoint: str | None = None
    # The machine's devices are divided among `jobs` slots.
    jobs: int = 1
    slot: int = 0

    def to_json(self) -> str:
        return json.dumps(asdict(self))


@dataclass(frozen=True)
class Workspace:
    """The folder of a step that is being computed."""

    root: Path

    @property
    def data(self) -> Path:
        """Holds a file of JSON lines for each split."""
        return self.root / "data"

    @property
    def output(self) -> Path:
        """Becomes the step's result, by one rename."""
        return self.root / "output"

    @property
    def report(self) -> Path:
        """What the workers have to add to run.json."""
        return self.root / "report.json"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"

    @property
    def launch(self) -> Path:
        """Holds what matters to one launch alone: rendezvous files, signals, failure reports."""
        return self.root / "launch"

    @property
    def ready(self) -> Path:
        """Exists while the other machines are wanted."""
        return self.launch / "ready"

    @property
    def stop(self) -> Path:
        """Asks the workers to write a checkpoint and end."""
        return self.launch / "stop"

    @property
    def stopped(self) -> Path:
        """Says that they did."""
        return self.launch / "stopped"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    def log(self, rank: int) -> Path:
        return self.logs / f"rank{rank}.log"

    def launcher_log(self, node_rank: int) -> Path:
        return self.logs / f"launcher{node_rank}.log"

    @property
    def job(self) -> Path:
        return self.root / "job.json"

    def write_job(self, job: Job) -> None:
        write_json(self.job, asdict(job))

    def read_job(self) -> Job:
        return Job(**json.loads(self.job.read_bytes()))

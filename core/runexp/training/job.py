"""What the pipeline hands to the workers, and where they answer. It needs no torch."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from runexp.atomic import write_json


@dataclass(frozen=True)
class Job:
    step: str
    # The manifest's section that `settings` belongs to.
    section: str
    settings: dict[str, Any]
    plugin_files: list[str]
    # The model folder of each step that this one names.
    upstream: dict[str, str]


@dataclass(frozen=True)
class Workspace:
    """The folder of a step that is being trained."""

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
    def launch(self) -> Path:
        """Holds what matters to one launch alone: rendezvous files and failure reports."""
        return self.root / "launch"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    def log(self, rank: int) -> Path:
        return self.logs / f"rank{rank}.log"

    def write_job(self, job: Job) -> None:
        write_json(self.root / "job.json", asdict(job))

    def read_job(self) -> Job:
        return Job(**json.loads((self.root / "job.json").read_bytes()))

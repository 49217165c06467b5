"""A job, its placement on devices, and the folder that it works in. It imports no torch."""

import json
import re
import shutil
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runexp.api.registry import Registry
from runexp.atomic import write_json
from runexp.errors import InputError, suggest
from runexp.io.native import read_native, write_native
from runexp.records import Example, Splits

if TYPE_CHECKING:
    from runexp.training.progress import Meter
    from runexp.training.world import World

# How long the launchers of one step, on several machines, wait for each other.
MEETING_SECONDS = 1800
DEVICES = ("cpu", "cuda", "mps")


@dataclass(frozen=True)
class Job:
    """A function for every rank to call, and its arguments."""

    experiment: str
    step: str
    # As "module:name". It takes a `Worker`, and returns a JSON-serialisable report.
    function: str
    settings: dict[str, Any] = field(default_factory=dict)
    plugin_files: list[str] = field(default_factory=list)
    # The model folder of each step that this one names.
    upstream: dict[str, str] = field(default_factory=dict)
    # Whether to keep its log messages out of the terminal.
    quiet: bool = False
    # The corpus's name, which `clean` uses to tell whether a later result replaces this one.
    corpus: str = ""
    # A Unix time at which unfinished training stops and writes a checkpoint.
    train_until: float | None = None
    trackers: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Placement:
    """Where a job runs: its machines, processes and devices."""

    # Processes per machine. None means one per GPU, or one if there is no GPU.
    nproc: int | None = None
    nnodes: int = 1
    node_rank: int = 0
    rdzv_endpoint: str | None = None
    # The machine's devices are divided among `jobs` slots.
    jobs: int = 1
    slot: int = 0
    # None means any usable GPU, or else the CPU.
    device: str | None = None

    def __post_init__(self) -> None:
        numbers = {"--nproc": self.nproc, "--jobs": self.jobs, "--nnodes": self.nnodes}
        for flag, number in numbers.items():
            if number is not None and number < 1:
                raise InputError(f"{flag} is {number}. Give 1 or more.")
        if self.device not in (None, *DEVICES):
            raise InputError(
                f'--device is "{self.device}". {suggest(str(self.device), DEVICES)} '
                "CUDA_VISIBLE_DEVICES chooses among GPUs."
            )
        if self.device == "mps" and (self.nproc or 1) * self.nnodes > 1:
            raise InputError("--device mps trains in one process. Leave --nproc and --nnodes out.")
        if not 0 <= self.node_rank < self.nnodes:
            raise InputError(
                f"--node-rank is {self.node_rank}, and --nnodes {self.nnodes}. "
                "Give each machine its own rank, from 0 to one less than --nnodes."
            )
        if self.nnodes > 1 and not re.fullmatch(r".+:\d+", self.rdzv_endpoint or ""):
            raise InputError("--nnodes needs --rdzv-endpoint HOST:PORT, a free port of machine 0.")
        if self.nnodes > 1 and self.jobs > 1:
            raise InputError(
                "--jobs divides one machine, so it cannot go with --nnodes. To run steps side by "
                "side on several machines, give each its own --only STEP and the same --results."
            )

    def to_json(self) -> str:
        return json.dumps(asdict(self))


@dataclass
class Workspace:
    """The folder of a step that is being computed."""

    root: Path

    def __post_init__(self) -> None:
        self.job = self.root / "job.json"
        # Holds a JSON Lines file for each split.
        self.data = self.root / "data"
        # The folder that is renamed to become the step's result.
        self.output = self.root / "output"
        # The workers' entries for run.json.
        self.report = self.root / "report.json"
        self.checkpoints = self.root / "checkpoints"
        self.logs = self.root / "logs"
        # The terminal output of a submitted job.
        self.notes = self.logs / "notes.log"
        # Holds the files of one launch: rendezvous files, markers and failure reports.
        self.launch = self.root / "launch"
        # Exists once a rank has started. It is also the rendezvous file on a single machine.
        self.ranks = self.launch / "ranks"
        # A marker that tells the other machines to join.
        self.ready = self.launch / "ready"
        # A marker that asks the workers to write a checkpoint and exit.
        self.stop = self.launch / "stop"
        # A marker that the workers leave when they have stopped early.
        self.stopped = self.launch / "stopped"
        # A marker that a reusable launcher leaves when it has finished this job.
        self.finished = self.launch / "finished"

    @property
    def resumable(self) -> bool:
        return any(self.checkpoints.glob("*.pt"))

    @property
    def saved_step(self) -> int:
        """The optimiser step of the newest checkpoint, or 0."""
        return max((int(f.stem.split("-")[1]) for f in self.checkpoints.glob("step-*")), default=0)

    def log(self, rank: int) -> Path:
        return self.logs / f"rank{rank}.log"

    def launcher_log(self, node_rank: int) -> Path:
        return self.logs / f"launcher{node_rank}.log"

    def read_job(self) -> Job:
        return Job(**json.loads(self.job.read_bytes()))

    def clear(self) -> None:
        """Remove the files of an earlier attempt, except its checkpoints and logs."""
        for folder in (self.launch, self.output, self.data):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)

    def lay_out(self, job: Job, splits: Splits) -> None:
        self.clear()
        self.logs.mkdir(exist_ok=True)
        for name, split in splits.items():
            write_native(split, self.data / f"{name}.jsonl", keep_tokens=True)
        write_json(self.job, asdict(job))

    def write_predictions(self, predictions: Splits) -> None:
        for split, examples in predictions.items():
            write_native(examples, self.output / "predictions" / f"{split}.jsonl")


@dataclass(frozen=True)
class Worker:
    """One rank's view of a job."""

    workspace: Workspace
    job: Job
    world: "World"
    meter: "Meter"

    @cached_property
    def registry(self) -> Registry:
        return Registry(map(Path, self.job.plugin_files))

    @cached_property
    def splits(self) -> dict[str, list[Example]]:
        files = sorted(self.workspace.data.glob("*.jsonl"))
        return {file.stem: read_native(file) for file in files}

    @property
    def models(self) -> dict[str, Path]:
        return {name: Path(folder) for name, folder in self.job.upstream.items()}

"""The base classes of the plugins that change no result: executors and trackers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class Submission(ABC):
    """A submitted command. `name` and `log` appear in messages."""

    name: str
    log: Path

    @abstractmethod
    def poll(self) -> int | None:
        """None while it is queued or running, then its exit status (negative if it was killed)."""

    @abstractmethod
    def cancel(self) -> None:
        """Take it off the queue, or send it SIGTERM."""


class Submitter(ABC):
    """Runs commands on machines that share this one's files and Python installation."""

    # How many jobs may be queued or running at once, unless --jobs is given.
    jobs: int = 1

    def __init__(self, options: Any) -> None:
        """Raise InputError if it cannot work here. Nothing has been trained yet."""
        self.options = options

    @abstractmethod
    def submit(self, command: Sequence[str], name: str, folder: Path) -> Submission:
        """Submit without waiting. Put any files in `folder`. It must be thread-safe."""


@dataclass(frozen=True)
class TrackedStep:
    """What a tracker is told when a step starts to train."""

    experiment: str
    name: str
    # It changes whenever the step's settings or inputs do.
    fingerprint: str
    # With dotted keys, such as "encoder.layers".
    settings: Mapping[str, Any]
    results: Path
    # The optimiser step that it resumes after, or else 0.
    resumed_at: int
    # A scratch folder for this tracker. It survives resuming, so it can hold a run's id.
    folder: Path


class Tracker(ABC):
    """Records one step's training. It is built and called on a thread of its own, in rank 0."""

    def __init__(self, options: Any, step: TrackedStep) -> None:
        self.options, self.step = options, step

    @abstractmethod
    def log(self, figures: Mapping[str, float], at: int) -> None:
        """Log metrics at optimiser step `at`. The final scores are named `final/...`."""

    @abstractmethod
    def close(self, finished: bool) -> None:
        """The step has ended. If it is not finished, it may be resumed."""

    def fail(self) -> None:
        """Called in place of `close` when the step has raised an error."""
        self.close(False)

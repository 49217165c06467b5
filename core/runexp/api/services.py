"""The base classes of the plugins that change no result: executors and trackers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class Submission(ABC):
    """A command that was sent somewhere. `name` and `log` are for messages."""

    name: str
    log: Path

    @abstractmethod
    def poll(self) -> int | None:
        """None while it waits or runs. Then its exit status, which is negative if it was killed."""

    @abstractmethod
    def cancel(self) -> None:
        """Take it off the queue, or send it SIGTERM."""


class Submitter(ABC):
    """Runs commands on machines that share this one's files and Python installation."""

    # How many may be queued or running at once, unless --jobs says.
    jobs: int = 1

    def __init__(self, options: Any) -> None:
        """Raise InputError if it cannot work here. Nothing has been trained yet."""
        self.options = options

    @abstractmethod
    def submit(self, command: Sequence[str], name: str, folder: Path) -> Submission:
        """Send it, and do not wait. `folder` is for any files. Several threads may call this."""


@dataclass(frozen=True)
class TrackedStep:
    """What a tracker is told when a step starts to train."""

    experiment: str
    name: str
    # The same for as long as the step's result would be.
    fingerprint: str
    # With dotted keys, such as "encoder.layers".
    settings: Mapping[str, Any]
    results: Path
    # The optimiser step that it resumes after, or else 0.
    resumed_at: int
    # The tracker's own. It lasts until the step is finished, so it can hold a record's id.
    folder: Path


class Tracker(ABC):
    """Records one step's training. It is built and called on a thread of its own, in rank 0."""

    def __init__(self, options: Any, step: TrackedStep) -> None:
        self.options, self.step = options, step

    @abstractmethod
    def log(self, figures: Mapping[str, float], at: int) -> None:
        """Points of curves after `at` optimiser steps, or the final scores, named `final/...`."""

    @abstractmethod
    def close(self, finished: bool) -> None:
        """The step has ended. If it is not finished, it may be resumed."""

    def fail(self) -> None:
        """Called in place of `close` when the step has raised an error."""
        self.close(False)

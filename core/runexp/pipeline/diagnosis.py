"""`runexp doctor`: whether this installation can train."""

import platform
import tempfile
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from runexp.api.registry import Registry
from runexp.errors import InputError, RunError, count
from runexp.pipeline import launching
from runexp.pipeline.interruption import deferred_signals
from runexp.training.job import Job, Placement, Workspace

LIBRARIES = ("runexp", "torch", "transformers", "tokenizers", "numpy", "pandas", "pydantic")


def diagnose(nproc: int | None = None) -> Iterator[tuple[bool, str]]:
    """Each finding, and whether it is sound."""
    yield True, f"Python {platform.python_version()} on {platform.platform()}"
    for library in LIBRARIES:
        try:
            yield True, f"{library} {version(library)}"
        except PackageNotFoundError:
            yield False, f"{library} is not installed. Install runexp again."
    registry = Registry()
    yield bool(registry.plugins), f"{count(len(registry.plugins), 'plugin')} loaded"
    yield from ((False, fault) for fault in registry.faults())
    yield from _try_training(nproc)


def _try_training(nproc: int | None) -> Iterator[tuple[bool, str]]:
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))
        launching.lay_out(workspace, Job("", "doctor", "doctor"), {})
        try:
            with deferred_signals() as stop:
                report = launching.run_job(workspace, Placement(nproc), stop)
        except (InputError, RunError) as error:
            logs = "".join(log.read_text(errors="replace") for log in workspace.logs.iterdir())
            cause = str(error).partition("\nIts log")[0]
            yield False, f"forward, backward and all-reduce: {cause}\n{logs}".rstrip()
            return
    yield True, f"devices: {', '.join(report['devices'])} (torch's CUDA: {report['cuda']})"
    world = f"{report['backend']}, in a world of {report['processes']}"
    yield True, f"forward, backward and all-reduce gave the right gradient ({world})"

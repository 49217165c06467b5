"""`runexp doctor`: whether this installation can train."""

import platform
import tempfile
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from runexp.api.registry import Registry
from runexp.errors import InputError, RunError, count
from runexp.execution.interruption import deferred_signals
from runexp.execution.job import Job, Placement, Worker, Workspace
from runexp.execution.local import local_executor

LIBRARIES = ("runexp", "torch", "transformers", "tokenizers", "numpy", "pandas", "pydantic")


def diagnose(nproc: int | None = None) -> Iterator[tuple[bool, str]]:
    """Yield (passed, message) for each check."""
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
        workspace.lay_out(Job("", "doctor", f"{__name__}:examine"), {})
        try:
            with deferred_signals() as stop, local_executor(workspace.root) as executor:
                report = executor.run(workspace, Placement(nproc), stop)
        except (InputError, RunError) as error:
            logs = "".join(log.read_text(errors="replace") for log in workspace.logs.iterdir())
            cause = str(error).partition("\nIts log")[0]
            yield False, f"forward, backward and all-reduce: {cause}\n{logs}".rstrip()
            return
    yield True, f"devices: {', '.join(report['devices'])} (torch's CUDA: {report['cuda']})"
    if report["unusable_gpu"]:
        yield False, report["unusable_gpu"]
    world = f"{report['backend'] or 'no backend'}, in a world of {report['processes']}"
    yield True, f"forward, backward and all-reduce gave the right gradient ({world})"


def examine(worker: Worker) -> dict[str, Any]:
    """Run a forward pass, a backward pass and an all-reduce, and check the gradient."""
    import torch

    from runexp.training.devices import unusable_gpu
    from runexp.training.replica import Replica

    world = worker.world
    layer = torch.nn.Linear(4, 1, device=world.device)
    replica = Replica(layer, world.size)
    with replica.local():
        layer(torch.full((1, 4), world.rank + 1.0, device=world.device)).sum().backward()
    replica.reduce()
    found, expected = replica.gradients[0].flatten().tolist(), world.size * (world.size + 1) / 2
    if found != [expected] * 4:
        raise RunError(f"the reduced gradient is {found}, and each value should be {expected}.")
    devices = world.collect([world.describe()["device"]])
    cuda = {"cuda": torch.version.cuda or "none", "unusable_gpu": unusable_gpu()}
    return {**world.describe(), "devices": devices, **cuda}

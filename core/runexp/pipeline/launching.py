"""Training one step, in processes of its own."""

import json
import shutil
import subprocess
import sys
from typing import Any

from runexp.data.native import write_native
from runexp.errors import InputError, RunError
from runexp.pipeline.planning import Experiment, Planned
from runexp.training.failures import first_failure
from runexp.training.job import Job, Workspace


def train_step(experiment: Experiment, planned: Planned, nproc: int | None) -> dict[str, Any]:
    """Fill the workspace's output, and return what the workers have to add to run.json."""
    step, store = planned.step, experiment.store
    workspace = store.workspace(planned.fingerprint)
    for folder in (workspace.launch, workspace.output, workspace.data):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    workspace.logs.mkdir(exist_ok=True)
    for name, split in planned.dataset.splits.items():
        write_native(split, workspace.data / f"{name}.jsonl")
    upstream = {
        name: str(store.entry(experiment.finished[name]["fingerprint"]).resolve() / "model")
        for name in step.needs
    }
    files = list(map(str, experiment.manifest.plugin_files))
    settings = step.settings.model_dump(mode="json")
    workspace.write_job(Job(step.name, step.settings.section, settings, files, upstream))
    launch(workspace, nproc)
    return json.loads(workspace.report.read_bytes())


def launch(workspace: Workspace, nproc: int | None) -> None:
    # -P keeps the current folder off the path, where a user's random.py would shadow Python's.
    agent = [sys.executable, "-P", "-m", "runexp.training.agent", str(workspace.root)]
    status = subprocess.run([*agent, str(nproc or 0)], check=False).returncode
    if status:
        raise _explain(workspace, status)


def _explain(workspace: Workspace, status: int) -> Exception:
    failure = first_failure(workspace)
    if failure is not None and failure.wrong_input:
        return InputError(failure.cause)
    if failure is None or failure.rank is None:
        cause = failure.cause if failure else f"it exited with status {status}."
        return RunError(f"the launcher failed: {cause}\nIts log: {workspace.logs}/launcher.log")
    return RunError(
        f"rank {failure.rank} failed: {failure.cause}\nIts log: {workspace.log(failure.rank)}"
    )

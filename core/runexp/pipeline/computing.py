"""Bringing one step to its result: its model, then its predictions, then its scores."""

import logging
import platform
import shutil
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from runexp import __version__
from runexp.atomic import write_json
from runexp.digests import digest, digest_files
from runexp.errors import RunError
from runexp.evaluation.results import METRICS
from runexp.execution.executor import Executor
from runexp.execution.interruption import Interruption
from runexp.execution.job import Placement
from runexp.pipeline.machines import Follower, Leader
from runexp.pipeline.planning import Experiment, Planned, library_version, other_libraries
from runexp.pipeline.publishing import assess, publish
from runexp.records import Splits
from runexp.steps.base import Report, Step, Stored, Work

log = logging.getLogger("runexp")


@dataclass(frozen=True)
class Resources:
    """Where steps' jobs run, and what tells them to stop."""

    executor: Executor
    placement: Placement
    stop: Interruption
    train_until: float | None = None
    # This machine's role, in a run over several.
    machines: Leader | Follower | None = None


def complete(experiment: Experiment, step: Step, resources: Resources) -> None:
    """Compute what the store lacks of the step, and show it in its folder."""
    planned = experiment.plan(step)
    assert planned is not None
    role = resources.machines
    if isinstance(role, Follower):
        with experiment.citing(step):
            return _follow(experiment, planned, resources, role)
    with (
        experiment.store.lock(planned.fingerprint, step.name, resources.stop),
        experiment.citing(step),
        role.computing(planned.fingerprint) if role else nullcontext(),
    ):
        if stored := experiment.find(planned):
            how = experiment.reuse(planned, stored)
            log.info("%s: reused%s", step.name, how and f", {how}")
            if libraries := other_libraries(stored):
                log.warning("%s: %s", step.name, libraries)
        else:
            log.info("%s: running, because %s", step.name, experiment.reason(planned))
            stored = _compute(experiment, planned, resources)
        if planned.unpredicted(stored):
            stored = _predict(experiment, planned, stored, resources)
        experiment.results[step.name] = publish(experiment, planned, stored)
    return None


def _follow(experiment: Experiment, planned: Planned, resources: Resources, role: Follower) -> None:
    """On any machine but the first: lend it our processes, and wait until it has the result."""
    name, joined = planned.step.name, False
    workspace = experiment.store.workspace(planned.fingerprint)
    while not (stored := experiment.find(planned)) or planned.unpredicted(stored):
        resources.stop.check()
        if role.poll(planned.fingerprint) and not joined:
            log.info("%s: joining machine 0", name)
            with role.watching(planned.fingerprint):
                resources.executor.join(workspace, resources.placement, resources.stop)
            joined = True
        sleep(0.2)
    experiment.results[name] = assess(experiment, planned, stored)


def _work(experiment: Experiment, planned: Planned, resources: Resources, spread: bool) -> Work:
    workspace, placement = experiment.store.workspace(planned.fingerprint), resources.placement
    placement = placement if spread else replace(placement, nproc=1, nnodes=1)

    def launch(function: Any, splits: Splits, models: Mapping[str, Path]) -> Report:
        job = experiment.job(planned.step, function, models)
        workspace.lay_out(replace(job, train_until=resources.train_until), splits)
        return resources.executor.run(workspace, placement, resources.stop)

    workspace.clear()
    needs = {name: experiment.stored[name] for name in planned.step.needs}
    return Work(experiment.datasets, needs, workspace, launch)


def _compute(experiment: Experiment, planned: Planned, resources: Resources) -> Stored:
    started, clock = datetime.now(UTC), monotonic()
    step, workspace = planned.step, experiment.store.workspace(planned.fingerprint)
    if (resumable := experiment.checkpoints(planned)) and resumable != workspace:
        shutil.rmtree(workspace.root, ignore_errors=True)
        resumable.root.rename(workspace.root)
    report, output = (
        step.compute(_work(experiment, planned, resources, step.distributed)),
        workspace.output,
    )
    # Other code can predict otherwise with the same files, and later steps inherit `fitted_on`.
    code = [planned.ingredients.get(part) for part in ("core", "plugins", "helpers", "upstream")]
    made = digest_files(output / "model") or digest_files(output)
    write_json(output / METRICS, report.pop("metrics", {}))
    if workspace.logs.is_dir():
        shutil.copytree(workspace.logs, output / "logs", dirs_exist_ok=True)
    texts = planned.texts.items()
    record = {
        **experiment.describe(step),
        "fingerprint": planned.fingerprint,
        "ingredients": planned.ingredients,
        "output": digest([made, code, report.get("fitted_on")]),
        "splits": planned.dataset.digests,
        "texts": {s: text for s, text in texts if (output / f"predictions/{s}.jsonl").exists()},
        "versions": {
            "runexp": __version__,
            "python": platform.python_version(),
            **{name: library_version(name) for name in ("torch", "transformers", "numpy")},
        },
        "started": started.isoformat(timespec="seconds"),
        "seconds": round(monotonic() - clock + report.get("seconds_before_resuming", 0), 1),
        **report,
    }
    experiment.store.commit(output, record)
    return _committed(experiment, planned)


def _predict(
    experiment: Experiment, planned: Planned, stored: Stored, resources: Resources
) -> Stored:
    """Give each split's predictions an entry of their own, beside the model's."""
    splits = {name: planned.dataset.splits[name] for name in planned.unpredicted(stored)}
    work = _work(experiment, planned, resources, spread=False)
    planned.step.predict(work, stored.model, splits)
    for name in splits:
        file, draft = f"predictions/{name}.jsonl", work.workspace.output / name
        (draft / file).parent.mkdir(parents=True)
        (work.workspace.output / file).rename(draft / file)
        ingredients = planned.prediction_ingredients(stored.record, name)
        record = {"fingerprint": digest(ingredients), "ingredients": ingredients}
        record |= {"texts": {name: ingredients["texts"]}, **experiment.describe(planned.step)}
        experiment.store.commit(draft, record)
    return _committed(experiment, planned)


def _committed(experiment: Experiment, planned: Planned) -> Stored:
    # Another machine may still have its log open. `runexp clean` finds what is left.
    shutil.rmtree(experiment.store.workspace(planned.fingerprint).root, ignore_errors=True)
    if stored := experiment.find(planned):
        return stored
    raise RunError(f"its files changed as soon as they were stored. Check {experiment.store.root}.")

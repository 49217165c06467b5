"""Bringing one step to its result."""

import logging
import platform
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from runexp import __version__
from runexp.errors import RunError
from runexp.evaluation.steps import FORMAT
from runexp.manifest.schema import RunSettings
from runexp.manifest.steps import Step
from runexp.pipeline import launching
from runexp.pipeline.assessment import assess
from runexp.pipeline.digests import digest, digest_path
from runexp.pipeline.ensembling import vote_step
from runexp.pipeline.interruption import Interruption
from runexp.pipeline.planning import Experiment, Planned
from runexp.pipeline.pseudo_labels import pseudo_labelled
from runexp.training.job import MEETING_SECONDS, Placement

log = logging.getLogger("runexp")


def complete(experiment: Experiment, step: Step, placement: Placement, stop: Interruption) -> None:
    """Reuse or compute the step, and show it in its folder."""
    planned, store = experiment.plan(step), experiment.store
    assert planned is not None
    if placement.node_rank > 0:
        with experiment.citing(step):
            return _follow(experiment, planned, placement, stop)
    with store.lock(planned.fingerprint, step.name, stop), experiment.citing(step):
        if experiment.find(planned):
            log.info("%s: reused", step.name)
        else:
            log.info("%s: running, because %s", step.name, experiment.reason(planned))
            _compute(experiment, planned, placement, stop)
            experiment.find(planned)
        store.publish(experiment.finished[step.name] | _names(experiment, planned))
    return None


def _follow(
    experiment: Experiment, planned: Planned, placement: Placement, stop: Interruption
) -> None:
    """On any machine but the first: lend it our processes, and wait until it shows the result."""
    store, name = experiment.store, planned.step.name
    workspace, joined = store.workspace(planned.fingerprint), False
    deadline = monotonic() + MEETING_SECONDS
    while (store.shown(experiment.manifest.name, name) or {}).get(
        "fingerprint"
    ) != planned.fingerprint or not experiment.find(planned):
        stop.check()
        if not joined and workspace.ready.exists():
            log.info("%s: joining machine 0", name)
            launching.launch(workspace, placement, stop)
            joined, deadline = True, monotonic() + MEETING_SECONDS
        elif monotonic() > deadline:
            raise RunError(
                f"machine 0 did not get to this step in {MEETING_SECONDS // 60} minutes. Check "
                f"that it runs the same command, and that {store.root} is on shared storage."
            )
        sleep(0.2)


def _names(experiment: Experiment, planned: Planned) -> dict[str, Any]:
    """The part of run.json that differs between the manifests that share a result."""
    step, manifest = planned.step, experiment.manifest
    return {
        **experiment.describe(step),
        "settings": step.settings.model_dump(mode="json"),
        "data": manifest.data_of(step).model_dump(mode="json"),
    }


def _compute(
    experiment: Experiment, planned: Planned, placement: Placement, stop: Interruption
) -> None:
    started, clock = datetime.now(UTC), monotonic()
    step, workspace = planned.step, experiment.store.workspace(planned.fingerprint)
    if step.settings.kind == "export":
        placement = replace(placement, nproc=1, nnodes=1)
    if step.settings.kind == "ensemble":
        report = vote_step(experiment, planned)
    else:
        upstream: dict[str, Path] = {name: experiment.model_of(name) for name in step.needs}
        splits = dict(planned.dataset.splits)
        if isinstance(step.settings, RunSettings) and step.settings.pseudo_labels:
            splits["pseudo"] = pseudo_labelled(experiment, step, step.settings)
        launching.lay_out(workspace, experiment.job(step, upstream), splits)
        report = launching.run_job(workspace, placement, stop)
        if step.settings.kind == "export":
            source = experiment.finished[step.needs[0]]
            report |= {
                key: source.get(key) for key in ("labels", "nested", "single_label", "fitted_on")
            }
    assess(experiment, planned, workspace.output)
    parts = [workspace.output / part for part in ("model", "predictions")]
    # Later steps inherit the mark, so it is part of what they depend on.
    output = [*(digest_path(p) for p in parts if p.exists()), *(report.get("fitted_on") or ())]
    record = {
        "format": FORMAT,
        **_names(experiment, planned),
        "fingerprint": planned.fingerprint,
        "ingredients": planned.ingredients,
        "output": digest(output),
        "versions": {
            "runexp": __version__,
            "python": platform.python_version(),
            **{library: version(library) for library in ("torch", "transformers", "numpy")},
        },
        "started": started.isoformat(timespec="seconds"),
        "seconds": round(monotonic() - clock + report.get("seconds_before_resuming", 0), 1),
        **report,
    }
    experiment.store.commit(planned.fingerprint, record)

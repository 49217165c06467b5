"""Running manifests."""

import logging
import platform
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runexp import __version__
from runexp.errors import InputError
from runexp.evaluation.steps import FORMAT
from runexp.manifest.steps import Step
from runexp.manifest.validation import load_manifest
from runexp.notes import show_notes
from runexp.pipeline import preflight
from runexp.pipeline.digests import digest, digest_path
from runexp.pipeline.planning import Experiment, Planned
from runexp.pipeline.store import Store

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("runexp")

Manifests = str | Path | Iterable[str | Path]
Overrides = Mapping[str, Any] | Iterable[str]


def open_experiments(
    manifests: Manifests,
    data: str | Path | None,
    overrides: Overrides,
    only: str | None,
    limit: int | None,
    results: str | Path,
) -> list[Experiment]:
    paths = [manifests] if isinstance(manifests, str | Path) else list(manifests)
    overrides = overrides if isinstance(overrides, Mapping) else list(overrides)
    loaded = [load_manifest(path, overrides, data) for path in paths]
    seen: dict[str, Path] = {}
    for manifest in loaded:
        if seen.setdefault(manifest.name, manifest.path).resolve() != manifest.path.resolve():
            raise InputError(
                f"{seen[manifest.name]} and {manifest.path} would share a results folder. "
                "Rename one."
            )
    return [Experiment(manifest, Store(Path(results)), only, limit) for manifest in loaded]


def run(
    manifest: Manifests,
    *,
    data: str | Path | None = None,
    overrides: Overrides = (),
    only: str | None = None,
    limit: int | None = None,
    nproc: int | None = None,
    results: str | Path = "results",
) -> "pd.DataFrame":
    """Compute each step that has no result yet, and return the table of all the steps.

    The arguments are the command's options. `overrides` is `--set`: a mapping of dotted keys
    to values, or `KEY=VALUE` strings.
    """
    show_notes()
    if nproc is not None and nproc < 1:
        raise InputError(f"--nproc is {nproc}. Give 1 or more.")
    experiments = open_experiments(manifest, data, overrides, only, limit, results)
    for experiment in experiments:
        preflight.check_data(experiment)
        pending = [step for step in experiment.steps if not _is_stored(experiment, step)]
        preflight.prepare_plugins(experiment, pending)
    for experiment in experiments:
        preflight.check_output(experiment)
    views = [_complete(e, step, nproc) for e in experiments for step in e.steps]
    from runexp.evaluation.tables import step_table

    return step_table(views)


def _is_stored(experiment: Experiment, step: Step) -> bool:
    planned = experiment.plan(step)
    return planned is not None and experiment.find(planned)


def _complete(experiment: Experiment, step: Step, nproc: int | None) -> Path:
    planned = experiment.plan(step)
    assert planned is not None
    with experiment.store.lock(planned.fingerprint, step.name):
        if experiment.find(planned):
            log.info("%s: reused", step.name)
        else:
            log.info("%s: running, because %s", step.name, experiment.reason(planned))
            with experiment.citing(step):
                _compute(experiment, planned, nproc)
            experiment.find(planned)
        return experiment.store.publish(
            experiment.finished[step.name] | _names(experiment, planned)
        )


def _names(experiment: Experiment, planned: Planned) -> dict[str, Any]:
    """The part of run.json that differs between the manifests that share a result."""
    step, manifest = planned.step, experiment.manifest
    return {
        "experiment": manifest.name,
        "step": step.name,
        "order": list(manifest.steps).index(step.name),
        "corpus": planned.dataset.describe(),
        "settings": step.settings.model_dump(mode="json"),
        "data": manifest.data_of(step).model_dump(mode="json"),
    }


def _compute(experiment: Experiment, planned: Planned, nproc: int | None) -> None:
    from runexp.pipeline.ensembling import vote_step
    from runexp.pipeline.launching import train_step

    started, clock = datetime.now(UTC), time.monotonic()
    kind = planned.step.settings.kind
    if kind == "ensemble":
        report = vote_step(experiment, planned)
    else:
        report = train_step(experiment, planned, nproc)
    output = experiment.store.workspace(planned.fingerprint).output
    parts = [output / part for part in ("model", "predictions")]
    record = {
        "format": FORMAT,
        "kind": kind,
        **_names(experiment, planned),
        "fingerprint": planned.fingerprint,
        "ingredients": planned.ingredients,
        "output": digest([digest_path(part) for part in parts if part.exists()]),
        "versions": {
            "runexp": __version__,
            "python": platform.python_version(),
            **{library: version(library) for library in ("torch", "transformers", "numpy")},
        },
        "started": started.isoformat(timespec="seconds"),
        "seconds": round(time.monotonic() - clock, 1),
        **report,
    }
    experiment.store.commit(planned.fingerprint, record)

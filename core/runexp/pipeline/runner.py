"""Running manifests: each step as soon as it can run, side by side if asked, and past failures."""

import logging
from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runexp.data.settings import CORPUS_NAMES
from runexp.errors import InputError, RunError, explain_missing_dependency
from runexp.evaluation.results import Result
from runexp.execution.interruption import Interruption, deferred_signals
from runexp.execution.job import Placement
from runexp.execution.local import local_executor
from runexp.execution.submitting import Submitting
from runexp.io.memory import Arguments
from runexp.logs import show_notes
from runexp.manifest.layers import IN_MEMORY
from runexp.pipeline.computing import Resources, complete
from runexp.pipeline.machines import Machines
from runexp.pipeline.planning import Experiment
from runexp.pipeline.preflight import check_steps, dry_run
from runexp.pipeline.publishing import mark_dropped
from runexp.steps import load_manifest
from runexp.steps.base import Step
from runexp.store.entries import Store

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("runexp")

Manifest = str | Path | Mapping[str, Any]
Manifests = Manifest | Iterable[Manifest]
Overrides = Mapping[str, Any] | Iterable[str]


def open_experiments(
    manifests: Manifests,
    data: Any,
    overrides: Overrides,
    only: str | None,
    limit: int | None,
    results: str | Path,
) -> list[Experiment]:
    paths = [manifests] if isinstance(manifests, str | Path | Mapping) else list(manifests)
    if not all(isinstance(path, str | Path | Mapping) for path in paths):
        raise InputError("a manifest is a path or a dict. Records go in `data`.")
    overrides = overrides if isinstance(overrides, Mapping) else list(overrides)
    loaded = [load_manifest(path, overrides, data) for path in paths]
    named = {manifest.name: manifest for manifest in loaded}
    for manifest in loaded:
        rival = named[manifest.name].path
        is_other = rival == IN_MEMORY and named[manifest.name] is not manifest
        if is_other or rival.resolve() != manifest.path.resolve():
            raise InputError(
                f"{manifest.path} and {rival} would share a results folder. Give one a `name`."
            )
    is_folder = isinstance(data, str | Path) and data not in CORPUS_NAMES
    corpus = None if data is None else str(Path(data).resolve() if is_folder else data)
    store = Store(Path(results))
    return [Experiment(m, store, only, limit, corpus, bool(overrides)) for m in named.values()]


def run(
    manifest: Manifests,
    *,
    data: Any = None,
    overrides: Overrides = (),
    only: str | None = None,
    limit: int | None = None,
    nproc: int | None = None,
    results: str | Path = "results",
    jobs: int = 1,
    nnodes: int = 1,
    node_rank: int = 0,
    rdzv_endpoint: str | None = None,
    device: str | None = None,
) -> "pd.DataFrame":
    """Compute each step that has no result yet, and return the table of all the steps.

    A manifest is a path or a dict, and `data` may also be a DataFrame, a list of records or a dict
    of splits. The other arguments are the command's options. `overrides` is `--set`: a mapping of
    dotted keys to values, or `KEY=VALUE` strings. If a step fails, those that do not need it still
    finish, and the RunError then has the table as `table`.
    """
    show_notes()
    placement = Placement(nproc, nnodes, node_rank, rdzv_endpoint, jobs, device=device)
    store = Store(Path(results))
    with ExitStack() as stack:
        machines = stack.enter_context(Machines(store, placement))
        data = stack.enter_context(Arguments(store.root)).splits(data)
        experiments = open_experiments(manifest, data, overrides, only, limit, results)
        submitting = {e: _submitting(e, placement) for e in experiments}
        pending = check_steps(experiments)
        stop = stack.enter_context(deferred_signals())
        stack.enter_context(store.in_use())
        local = stack.enter_context(local_executor(store.root))
        resources = Resources(local, placement, stop, machines=machines)
        if node_rank == 0:
            # With an executor, this machine need not have the GPUs that the steps will.
            is_sent = any(submitting.values())
            dry_run(pending, replace(resources, placement=Placement()) if is_sent else resources)
            for experiment in experiments:
                mark_dropped(experiment)
        attempts = _run_steps(_slots(submitting, resources), stop)
    from runexp.reporting.tables import tabulate

    table = tabulate([attempt.result for attempt in attempts])
    if errors := [attempt.error for attempt in attempts if attempt.error]:
        message = "\n".join(map(str, errors))
        if all(isinstance(error, InputError) for error in errors) and table.seconds.isna().all():
            raise InputError(message) from errors[0]
        failure = RunError(message)
        failure.table = table
        raise failure from errors[0]
    return table


@dataclass
class _Attempt:
    experiment: Experiment
    step: Step
    # Why it did not finish, for the table, and the error if that was its own.
    note: str | None = None
    error: InputError | RunError | None = None
    done: bool = False

    @property
    def result(self) -> Result:
        if self.done:
            return self.experiment.results[self.step.name]
        record = self.experiment.describe(self.step) | {"note": self.note}
        return Result.of(Path(), record, {})


def _submitting(experiment: Experiment, placement: Placement) -> Submitting | None:
    manifest = experiment.manifest
    if (executor := manifest.executor) is None:
        return None
    try:
        if placement.nnodes > 1:
            raise InputError("it gives each step one machine. Leave it or --nnodes out.")
        with explain_missing_dependency():
            return Submitting(executor.factory(executor.options))
    except InputError as error:
        raise InputError(f"{manifest.path}: executor: {error}") from error


def _slots(
    submitting: Mapping[Experiment, Submitting | None], resources: Resources
) -> dict[Experiment, list[Resources]]:
    """What each of an experiment's concurrent steps gets. Those on this machine share one list."""
    placement = resources.placement
    here = [replace(resources, placement=replace(placement, slot=n)) for n in range(placement.jobs)]

    def elsewhere(executor: Submitting) -> list[Resources]:
        own = replace(resources, executor=executor, placement=replace(placement, jobs=1))
        return [own] * (placement.jobs if placement.jobs > 1 else executor.submitter.jobs)

    return {e: elsewhere(executor) if executor else here for e, executor in submitting.items()}


def _run_steps(free: Mapping[Experiment, list[Resources]], stop: Interruption) -> list[_Attempt]:
    attempts = {(e, step.name): _Attempt(e, step) for e in free for step in e.steps}
    waiting = dict(attempts)
    running: dict[Future[None], tuple[_Attempt, Resources]] = {}
    with ThreadPoolExecutor(sum(map(len, free.values()))) as threads:
        while running or (waiting and not stop.asked):
            for key, attempt in list(waiting.items()):
                needs = [attempts[attempt.experiment, name] for name in attempt.step.needs]
                if lost := [need.step.name for need in needs if need.note]:
                    waiting.pop(key).note = f"not started: needs {', '.join(lost)}"
                elif free[attempt.experiment] and not stop.asked and all(n.done for n in needs):
                    slot = free[attempt.experiment].pop(0)
                    future = threads.submit(complete, attempt.experiment, attempt.step, slot)
                    running[future] = waiting.pop(key), slot
            for future in wait(running, timeout=0.2, return_when=FIRST_COMPLETED).done:
                attempt, slot = running.pop(future)
                free[attempt.experiment].append(slot)
                try:
                    future.result()
                    attempt.done = True
                except (InputError, RunError) as error:
                    attempt.note, attempt.error = "failed", error
                    # The caller gets the error too, but perhaps hours from now.
                    if running or any(
                        attempt.step.name not in w.step.needs for w in waiting.values()
                    ):
                        log.error("%s\nThe steps that do not need it go on.", error)
    return list(attempts.values())

"""The runner: give it steps, and it returns their results. `run` and `auto` both use it."""

import shutil
import uuid
from collections.abc import Hashable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from runexp.data.settings import CORPUS_NAMES
from runexp.errors import InputError, RunError, explain_missing_dependency
from runexp.evaluation.results import Result
from runexp.execution.interruption import Interruption, deferred_signals
from runexp.execution.job import Placement, Workspace
from runexp.execution.local import local_executor
from runexp.execution.submitting import Submitting
from runexp.io.memory import Arguments
from runexp.logs import log, show_notes
from runexp.manifest.layers import IN_MEMORY
from runexp.manifest.steps import Manifest
from runexp.pipeline.computing import complete, follow
from runexp.pipeline.machines import Follower, machine_role
from runexp.pipeline.planning import Experiment
from runexp.pipeline.preflight import Pending, check_output, check_steps, dry_run
from runexp.records import Splits
from runexp.steps import load_manifest
from runexp.steps.base import Step
from runexp.steps.context import JobFunction, Report, Resources, StepContext
from runexp.store.entries import Store
from runexp.store.views import mark_dropped

if TYPE_CHECKING:
    import pandas as pd


ManifestSource = str | Path | Mapping[str, Any]
Manifests = ManifestSource | Iterable[ManifestSource]
Overrides = Mapping[str, Any] | Iterable[str]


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
    with Runner(results, placement) as runner, Arguments(Path(results)) as arguments:
        experiments = runner.load(manifest, arguments.splits(data), overrides, only, limit)
        pending = runner.check(experiments)
        runner.start()
        if node_rank == 0:
            runner.dry_run(pending)
            for experiment in experiments:
                mark_dropped(runner.store, experiment.manifest)
        finished = runner.run(experiments)
    from runexp.reporting.tables import tabulate

    return tabulate(finished)


@dataclass
class _Attempt:
    experiment: Experiment
    step: Step
    # Why it did not finish, for the table, and the error if the step itself failed.
    note: str | None = None
    error: InputError | RunError | None = None

    @property
    def done(self) -> bool:
        return self.step.name in self.experiment.results

    @property
    def result(self) -> Result:
        if self.done:
            return self.experiment.results[self.step.name]
        return Result.of(Path(), self.experiment.describe(self.step) | {"note": self.note}, {})


class Runner(ExitStack):
    """Runs steps in one results folder. While it is open, it keeps its workers and its corpora."""

    def __init__(
        self, results: str | Path, placement: Placement | None = None, *, warm: bool = False
    ) -> None:
        """`warm` starts a worker at once, so that it imports torch while the data is read."""
        super().__init__()
        self.store, self.stop = Store(Path(results)), Interruption()
        self._placement, self._warm = placement or Placement(), warm
        self._cache: dict[Hashable, Any] = {}
        self._finished: dict[Hashable, Result] = {}

    def __enter__(self) -> Self:
        self._role = self.enter_context(machine_role(self.store, self._placement))
        self._executor = self.enter_context(local_executor(self.store.root, self._warm))
        return self

    def open(self, manifest: Manifest[Step], **selection: Any) -> Experiment:
        """`selection` has the keywords of `Experiment`, such as `only`."""
        return Experiment(manifest, self.store, cache=self._cache, **selection)

    def load(
        self,
        manifests: Manifests,
        data: Any = None,
        overrides: Overrides = (),
        only: str | None = None,
        limit: int | None = None,
    ) -> list[Experiment]:
        """Read and validate manifests, with the changes that a command makes to them."""
        sources = [manifests] if isinstance(manifests, str | Path | Mapping) else list(manifests)
        if not all(isinstance(source, str | Path | Mapping) for source in sources):
            raise InputError("a manifest is a path or a dict. Records go in `data`.")
        overrides = overrides if isinstance(overrides, Mapping) else list(overrides)
        loaded = [load_manifest(source, overrides, data) for source in sources]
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
        changes = {"other_data": corpus, "is_overridden": bool(overrides)}
        return [self.open(m, only=only, limit=limit, **changes) for m in named.values()]

    def check(self, experiments: Sequence[Experiment]) -> Pending:
        """Refuse what cannot run, download what will be needed, and list the steps to compute."""
        for experiment in experiments:
            self._submitting(experiment)
        return check_steps(experiments)

    def start(self) -> None:
        """From here on, Ctrl-C asks the workers for a checkpoint, and `runexp clean` is refused."""
        self.stop = self.enter_context(deferred_signals())
        self.enter_context(self.store.in_use())

    def dry_run(self, pending: Pending) -> None:
        # With an executor, this machine need not have the GPUs that the steps will.
        is_sent = any(experiment.manifest.executor for experiment, _ in pending)
        placement = Placement() if is_sent else self._placement
        dry_run(pending, Resources(self._executor, placement, self.stop))

    def run(
        self,
        experiments: Sequence[Experiment],
        *,
        train_until: float | None = None,
        resume_from: Workspace | None = None,
        interruptible: bool = True,
    ) -> list[Result]:
        """Run each step as soon as those that it needs have finished, and go on past failures.

        At the time `train_until`, training writes a checkpoint and raises `Interrupted`.
        `resume_from` has checkpoints of another run, for the one step that is not stored.
        """
        stop = self.stop if interruptible else Interruption()
        free = self._slots(
            experiments, Resources(self._executor, self._placement, stop, train_until)
        )
        attempts = {(e, step.name): _Attempt(e, step) for e in experiments for step in e.steps}
        waiting = dict(attempts)
        running: dict[Future[None], tuple[_Attempt, Resources]] = {}
        with ThreadPoolExecutor(sum(map(len, free.values()))) as threads:
            while running or waiting:
                if not running:
                    stop.check()
                for key, attempt in list(waiting.items()):
                    needs = [attempts[attempt.experiment, name] for name in attempt.step.needs]
                    if lost := [need.step.name for need in needs if need.note]:
                        waiting.pop(key).note = f"not started: needs {', '.join(lost)}"
                    elif free[attempt.experiment] and not stop.asked and all(n.done for n in needs):
                        slot = free[attempt.experiment].pop(0)
                        future = threads.submit(self._complete, attempt, slot, resume_from)
                        running[future] = waiting.pop(key), slot
                for future in wait(running, timeout=0.2, return_when=FIRST_COMPLETED).done:
                    attempt, slot = running.pop(future)
                    free[attempt.experiment].append(slot)
                    try:
                        future.result()
                    except (InputError, RunError) as error:
                        attempt.note, attempt.error = "failed", error
                        # The caller gets the error too, but perhaps hours from now.
                        others = (
                            w for w in waiting.values() if attempt.step.name not in w.step.needs
                        )
                        if running or any(others):
                            log.error("%s\nThe steps that do not need it go on.", error)
        return _results(list(attempts.values()), stop)

    def trial(
        self,
        experiment: Experiment,
        step: Step,
        function: JobFunction,
        splits: Splits,
        train_until: float | None = None,
    ) -> Report:
        """Call a function in a worker, with a step's settings. Nothing is stored."""
        check_output(experiment)
        workspace = self.store.workspace(f"trial-{uuid.uuid4().hex[:8]}")
        resources = Resources(self._executor, self._placement, self.stop, train_until)
        context = StepContext(step, experiment.datasets, {}, workspace, resources, quiet=True)
        report = context.launch(function, splits)
        shutil.rmtree(workspace.root)
        return report

    def _complete(
        self, attempt: _Attempt, resources: Resources, resume_from: Workspace | None
    ) -> None:
        experiment, name = attempt.experiment, attempt.step.name
        planned = experiment.plan(attempt.step)
        assert planned is not None
        # A step that several calls of `run` need is completed, and announced, once.
        key = experiment.manifest.name, name, planned.fingerprint, *planned.dataset.digests.items()
        if key not in self._finished or not experiment.find(planned):
            if isinstance(self._role, Follower):
                self._finished[key] = follow(experiment, planned, resources, self._role)
            else:
                self._finished[key] = complete(
                    experiment, planned, resources, self._role, resume_from
                )
        experiment.results[name] = self._finished[key]

    def _submitting(self, experiment: Experiment) -> Submitting | None:
        manifest = experiment.manifest
        if (executor := manifest.executor) is None:
            return None
        try:
            if self._placement.nnodes > 1:
                raise InputError("it gives each step one machine. Leave it or --nnodes out.")
            with explain_missing_dependency():
                return experiment.datasets.shared(
                    (experiment, "executor"), lambda: Submitting(executor.factory(executor.options))
                )
        except InputError as error:
            raise InputError(f"{manifest.path}: executor: {error}") from error

    def _slots(
        self, experiments: Sequence[Experiment], resources: Resources
    ) -> dict[Experiment, list[Resources]]:
        """The resources of each step that may run at once. Local experiments share one list."""
        placement, jobs = self._placement, self._placement.jobs
        local = [replace(resources, placement=replace(placement, slot=n)) for n in range(jobs)]
        slots = dict.fromkeys(experiments, local)
        for experiment in experiments:
            if executor := self._submitting(experiment):
                remote = replace(resources, executor=executor, placement=replace(placement, jobs=1))
                slots[experiment] = [remote] * (jobs if jobs > 1 else executor.submitter.jobs)
        return slots


def _results(attempts: Sequence[_Attempt], stop: Interruption) -> list[Result]:
    """If a step failed, raise its error instead, with the table of all the steps."""
    results = [attempt.result for attempt in attempts]
    if not (errors := [attempt.error for attempt in attempts if attempt.error]):
        return results
    from runexp.reporting.tables import tabulate

    stop.check()
    message, table = "\n".join(map(str, errors)), tabulate(results)
    if all(isinstance(error, InputError) for error in errors) and table.seconds.isna().all():
        raise InputError(message) from errors[0]
    failure = RunError(message)
    failure.table = table
    raise failure from errors[0]

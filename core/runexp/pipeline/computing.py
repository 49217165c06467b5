"""Bringing one step to its result: its model, then its predictions, then its scores."""

import platform
import shutil
from contextlib import nullcontext
from datetime import UTC, datetime
from time import monotonic, sleep

from runexp import __version__
from runexp.atomic import write_json
from runexp.digests import digest, digest_files
from runexp.errors import RunError
from runexp.evaluation.results import METRICS, Result
from runexp.execution.job import Workspace
from runexp.logs import log
from runexp.pipeline.machines import Follower, Leader
from runexp.pipeline.planning import Experiment, library_version, other_libraries, unpredicted
from runexp.pipeline.publishing import assess, publish
from runexp.steps.context import Resources, StepContext, Stored
from runexp.store.fingerprint import PlannedStep


def complete(
    experiment: Experiment,
    planned: PlannedStep,
    resources: Resources,
    leader: Leader | None = None,
    resume_from: Workspace | None = None,
) -> Result:
    """Compute what the store lacks of the step, and show it in its folder."""
    step, store = planned.step, experiment.store
    with (
        store.lock(planned.fingerprint, step.name, resources.stop),
        experiment.error_context(step),
        leader.computing(planned.fingerprint) if leader else nullcontext(),
    ):
        if (stored := experiment.find(planned)) and not experiment.why_retry(step, stored):
            how = experiment.how_reused(planned, stored)
            log.info("%s: reused%s", step.name, how and f", {how}")
            if libraries := other_libraries(stored):
                log.warning("%s: %s", step.name, libraries)
        else:
            why = stored.record["retry"] if stored else experiment.why_missing(planned)
            log.info("%s: running, because %s", step.name, why)
            store.adopt_checkpoints(planned, resume_from)
            stored = _compute(experiment, planned, resources)
        if unpredicted(planned, stored):
            stored = _predict(experiment, planned, stored, resources.one_process)
        return publish(experiment, planned, stored)


def follow(
    experiment: Experiment, planned: PlannedStep, resources: Resources, follower: Follower
) -> Result:
    """On any machine but the first: join machine 0's job, and wait until it has the result."""
    workspace, joined = experiment.store.workspace(planned.fingerprint), False
    with experiment.error_context(planned.step):
        while not (stored := experiment.find(planned)) or unpredicted(planned, stored):
            resources.stop.check()
            if follower.poll(planned.fingerprint) and not joined:
                log.info("%s: joining machine 0", planned.step.name)
                with follower.watching(planned.fingerprint):
                    resources.executor.join(workspace, resources.placement, resources.stop)
                joined = True
            sleep(0.2)
        return assess(experiment, planned, stored)


def _context(experiment: Experiment, planned: PlannedStep, resources: Resources) -> StepContext:
    (workspace := experiment.store.workspace(planned.fingerprint)).clear()
    needs = {name: experiment.stored[name] for name in planned.step.needs}
    return StepContext(planned.step, experiment.datasets, needs, workspace, resources)


def _compute(experiment: Experiment, planned: PlannedStep, resources: Resources) -> Stored:
    step, started, clock = planned.step, datetime.now(UTC), monotonic()
    context = _context(
        experiment, planned, resources if step.distributed else resources.one_process
    )
    report, workspace, output = step.compute(context), context.workspace, context.workspace.output
    # `output` identifies the model to later steps. The same files may predict otherwise under
    # other code, so it covers the code too, and `fitted_on`, which those steps inherit.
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
    experiment: Experiment, planned: PlannedStep, stored: Stored, resources: Resources
) -> Stored:
    """Give each split's predictions an entry of their own, beside the model's."""
    splits = {name: planned.dataset.splits[name] for name in unpredicted(planned, stored)}
    context = _context(experiment, planned, resources)
    planned.step.predict(context, stored.model, splits)
    for name in splits:
        file, draft = f"predictions/{name}.jsonl", context.workspace.output / name
        (draft / file).parent.mkdir(parents=True)
        (context.workspace.output / file).rename(draft / file)
        ingredients = planned.prediction_ingredients(stored.record, name)
        record = {"fingerprint": digest(ingredients), "ingredients": ingredients}
        record |= {"texts": {name: ingredients["texts"]}, **experiment.describe(planned.step)}
        experiment.store.commit(draft, record)
    return _committed(experiment, planned)


def _committed(experiment: Experiment, planned: PlannedStep) -> Stored:
    # Another machine may still have its log open. `runexp clean` finds what is left.
    shutil.rmtree(experiment.store.workspace(planned.fingerprint).root, ignore_errors=True)
    if stored := experiment.find(planned):
        return stored
    raise RunError(f"its files changed as soon as they were stored. Check {experiment.store.root}.")

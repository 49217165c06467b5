"""`runexp plan`: what a manifest would do, in plain words."""

import textwrap
from collections.abc import Iterator

from runexp.api.components import Component
from runexp.data.records import is_single_label
from runexp.errors import RunError, count
from runexp.manifest.schema import (
    EnsembleSettings,
    ExportSettings,
    PretrainSettings,
    RunSettings,
    TrainingSettings,
)
from runexp.manifest.steps import Step
from runexp.pipeline.datasets import Dataset
from runexp.pipeline.planning import Experiment
from runexp.pipeline.preflight import check_data


def narrate(experiment: Experiment) -> str:
    check_data(experiment)
    experiment.leaks.warn(experiment.steps)
    manifest = experiment.manifest
    lines = [": ".join(filter(None, (str(manifest.path), manifest.description)))]
    data = None
    for step in experiment.steps:
        if (own := _data(experiment.datasets.of(step))) != data:
            lines += ["", f"Data: {(data := own)}"]
        lines += ["", f"{step.name} ({step.settings.kind}): {_status(experiment, step)}"]
        lines += [f"    {line}" for line in _work(step, experiment.datasets.of(step))]
        if step.settings.description:
            lines.append(textwrap.indent(step.settings.description.strip(), "    "))
    lines += ["", f"Results go to {experiment.store.root / manifest.name}."]
    return "\n".join(lines)


def _data(dataset: Dataset) -> str:
    corpus = dataset.corpus
    sizes = ", ".join(f"{len(split):,} {name}" for name, split in corpus.splits.items())
    return f"{corpus.name}{' (synthetic)' if corpus.synthetic else ''}, with {sizes} records."


def _status(experiment: Experiment, step: Step) -> str:
    try:
        planned = experiment.plan(step)
    except RunError as error:
        return f"would run, but {error.__cause__}"
    if planned is None:
        waiting = [name for name in step.needs if name not in experiment.finished]
        return f"would run, after {' and '.join(waiting)}."
    if experiment.find(planned):
        return "would be reused, because its settings, data and code have not changed."
    if any(experiment.store.workspace(planned.fingerprint).checkpoints.glob("*.pt")):
        return "would resume from its last checkpoint."
    return f"would run, because {experiment.reason(planned)}."


def _named(part: Component) -> str:
    given = part.options.model_dump(mode="json", exclude_unset=True)
    options = ", ".join(f"{key} = {value}" for key, value in given.items())
    return f"{part.name} ({options})" if options else part.name


def _work(step: Step, dataset: Dataset) -> Iterator[str]:
    settings = step.settings
    if isinstance(settings, EnsembleSettings):
        fitted = f"fitted on {settings.fitting_split(dataset.splits)}"
        weights = settings.weights or (1,) * len(settings.members)
        shown = fitted if isinstance(weights, str) else ", ".join(f"{w:g}" for w in weights)
        yield f"A vote on the spans of {', '.join(settings.members)}. Weights: {shown}."
        if is_single_label(dataset.corpus.splits["train"]):
            yield "Members that give each text one class need no threshold: most support wins."
        else:
            yield f"Threshold: {fitted if settings.threshold == 'fit' else settings.threshold}."
    if isinstance(settings, ExportSettings):
        yield f"Exports {settings.model} to ONNX, and verifies it against the torch model."
        if settings.int8:
            yield f"It is int8, and fails if that loses more than {settings.max_f1_loss:g} F1."
    if not isinstance(settings, TrainingSettings):
        return
    start = f"as {settings.init} leaves it" if settings.init else None
    yield f"Encoder: {', '.join(filter(None, (_named(settings.encoder), start)))}."
    if isinstance(settings, PretrainSettings):
        yield f"Objective: {_named(settings.objective)}. {settings.objective.spec.summary}."
        raw = dataset.corpus.raw_split
        yield f"It learns from the train{f' and {raw}' if raw else ''} text, without labels."
    if step.fold:
        held_out = count(len(dataset.splits["oof"]), "record")
        yield f"Fold {step.fold.number + 1} of {step.fold.of}: it holds out {held_out} of train."
    if teacher := getattr(settings, "pseudo_labels", None):
        yield f"It also learns from the {dataset.corpus.raw_split} text, as {teacher} labels it."
    if isinstance(settings, RunSettings) and settings.loss:
        yield f"Head: {_named(settings.head)}. Loss: {_named(settings.loss)}."
    if settings.strategies:
        yield f"Strategies: {', '.join(map(_named, settings.strategies))}."
    length = (
        count(settings.epochs, "epoch") if settings.steps is None else count(settings.steps, "step")
    )
    yield f"{length} in batches of {settings.batch_size}, at a rate of {settings.learning_rate:g}."

"""`runexp plan`: what a manifest would do, in plain words."""

import textwrap

from runexp.data.corpus import Corpus
from runexp.errors import RunError
from runexp.pipeline.planning import Experiment, other_libraries
from runexp.pipeline.preflight import check_data
from runexp.steps.base import Step
from runexp.store.views import check_views


def describe_plan(experiment: Experiment) -> str:
    check_data(experiment)
    experiment.leaks.warn(experiment.steps)
    check_views(experiment.store, experiment.manifest, [step.name for step in experiment.steps])
    manifest, data = experiment.manifest, None
    lines = [": ".join(filter(None, (str(manifest.path), manifest.description)))]
    for step in experiment.steps:
        if (corpus := _data(experiment.datasets.of(step).corpus)) != data:
            lines += ["", f"Data: {(data := corpus)}"]
        lines += ["", f"{step.name} ({step.kind}): {_status(experiment, step)}"]
        lines += [f"    {line}" for line in step.describe(experiment.datasets)]
        if step.settings.description:
            lines.append(textwrap.indent(step.settings.description.strip(), "    "))
    lines += ["", f"Results go to {experiment.store.root / manifest.name}."]
    return "\n".join(lines)


def _data(corpus: Corpus) -> str:
    sizes = ", ".join(f"{len(split):,} {name}" for name, split in corpus.splits.items())
    return f"{corpus.name}{' (synthetic)' if corpus.synthetic else ''}, with {sizes} records."


def _status(experiment: Experiment, step: Step) -> str:
    try:
        planned = experiment.plan(step)
    except RunError as error:
        return f"would run, but {error.__cause__}"
    if planned is None:
        waiting = [name for name in step.needs if name not in experiment.stored]
        return f"would run, after {' and '.join(waiting)}."
    if (stored := experiment.find(planned)) and (why := experiment.why_retry(step, stored)):
        return f"would run, because {why}."
    if stored:
        how = (
            experiment.how_reused(planned, stored)
            or "because its settings, data and code have not changed"
        )
        return f"would be reused, {how}. {other_libraries(stored)}".rstrip()
    if experiment.store.checkpoints(planned):
        return "would resume from its last checkpoint."
    return f"would run, because {experiment.why_missing(planned)}."

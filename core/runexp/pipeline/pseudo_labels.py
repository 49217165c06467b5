"""Training records that an earlier step labelled."""

import logging

from runexp.data.native import read_native
from runexp.data.records import Example
from runexp.errors import InputError, RunError, count
from runexp.manifest.schema import RunSettings
from runexp.manifest.steps import Step
from runexp.pipeline.planning import Experiment

log = logging.getLogger("runexp")


def check_teacher(experiment: Experiment, step: Step, teacher: str) -> None:
    own = experiment.datasets.of(step)
    theirs = experiment.datasets.of(experiment.manifest.steps[teacher])
    split = own.corpus.raw_split
    if split is None:
        raise InputError("`pseudo_labels` needs text without labels. Give data.unlabelled a file.")
    if theirs.digests.get(split) != own.digests[split]:
        raise InputError(
            f"`pseudo_labels` is {teacher}, which does not predict this step's {split} split. "
            f"Give both the same data.{split}."
        )
    if others := sorted(set(theirs.labels) - set(own.labels)):
        raise InputError(
            f"`pseudo_labels` is {teacher}, which gives labels that this step's train split lacks "
            f"({', '.join(others)}). Rename or drop them in that step's data."
        )


def pseudo_labelled(experiment: Experiment, step: Step, settings: RunSettings) -> list[Example]:
    """A record is kept whole or not at all: one span left out would be taught as no entity."""
    teacher, floor = str(settings.pseudo_labels), settings.pseudo_floor
    folder = experiment.store.entry(experiment.finished[teacher]["fingerprint"])
    split = experiment.datasets.of(step).corpus.raw_split
    predicted = read_native(folder / "predictions" / f"{split}.jsonl")
    kept = [
        Example(f"{split}:{example.id}", example.text, example.spans)
        for example in predicted
        if example.text.strip()
        and all((span.score or 0) >= floor for span in example.spans or ())
        and all((span.score or 0) <= 1 - floor for span in example.candidates)
    ]
    if not kept:
        raise RunError(f"{teacher} is not sure enough of any record. Lower `pseudo_floor`.")
    log.info(
        "%s: %s labelled %s of %s surely enough for a floor of %g",
        *(step.name, teacher, f"{len(kept):,}", count(len(predicted), f"{split} record"), floor),
    )
    return kept

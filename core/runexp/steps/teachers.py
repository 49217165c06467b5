"""A run's `teachers`: the records that they give it, and a step's agreement with them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from runexp.data.teaching import Teacher, combine, vary_names
from runexp.errors import InputError, count
from runexp.evaluation.scoring import score
from runexp.logs import log
from runexp.models.rules import read_names
from runexp.models.vote import abstention
from runexp.records import Example, Unknown, labels_of
from runexp.steps.base import Step
from runexp.steps.context import Stored
from runexp.steps.splits import Datasets
from runexp.text.normalising import identity

TEXTS = "unlabelled"
# Each record that a person labelled is learnt this many times in an epoch.
HUMAN_WEIGHT = 3


def read_teachers(stored: Sequence[Stored]) -> list[Teacher]:
    return [
        Teacher(
            each.record["labels"],
            each.predicted(TEXTS),
            bool(each.record.get("nested")),
            abstention(each.model) == "unlisted",
            read_names(each.model),
        )
        for each in stored
    ]


def taught_train(
    teachers: Sequence[Teacher], splits: Mapping[str, Sequence[Example]], seed: int
) -> list[Example]:
    """The labelled records of train, and the other texts as the teachers label them."""
    train, dev = splits.get("train", ()), splits.get("dev", ())
    labelled = {identity(example.text, ()) for example in (*train, *dev)}
    taught = [e for e in combine(teachers) if identity(e.text, ()) not in labelled]
    if not (labels := labels_of(taught)):
        raise InputError(
            f"its teachers found nothing in the {TEXTS} texts. Check that they suit those texts."
        )
    if unused := sorted({name for t in teachers for name in t.labels} - {*labels}):
        log.warning("no teacher found any span of %s in the %s texts", ", ".join(unused), TEXTS)
    names = {label: [n for t in teachers for n in t.names.get(label, ())] for label in labels}
    # Neither side was asked about a label that only the other has.
    human = labels_of(train)
    ours = _without(train, {*labels} - {*human})
    theirs = _without(vary_names(taught, names, seed), {*human} - {*labels})
    return HUMAN_WEIGHT * ours + [replace(e, id=f"{TEXTS}:{e.id}") for e in theirs]


def _without(examples: Sequence[Example], labels: set[str]) -> list[Example]:
    return [
        replace(e, unknown=(*e.unknown, *(Unknown(0, len(e.text), n) for n in sorted(labels))))
        for e in examples
    ]


def describe_teaching(step: Step, datasets: Datasets) -> str:
    splits, names = datasets.of(step).splits, ", ".join(step.settings.teachers)
    weight = f" Each record of train counts {HUMAN_WEIGHT} times." * ("train" in splits)
    return f"It learns from {count(len(splits[TEXTS]), 'text')}, as labelled by {names}.{weight}"


def first_teachers(step: Step, datasets: Datasets) -> list[str]:
    """The teachers behind a step that were not themselves taught."""
    # A student chooses the texts of an LLM with `doubts`, but teaches it nothing.
    if getattr(step.settings, "doubts", None):
        return []
    behind = {each.name: each for each in datasets.manifest.select(step.name)}
    named = (name for each in behind.values() for name in getattr(each.settings, "teachers", ()))
    return [name for name in dict.fromkeys(named) if not first_teachers(behind[name], datasets)]


def agreement(step: Step, datasets: Datasets, stored: Mapping[str, Stored]) -> float | None:
    """The F1 of a step against its teachers' spans. It is given only if nothing can score it."""
    names = first_teachers(step, datasets)
    if not names or datasets.of(step).scored or TEXTS not in stored[step.name].predictions:
        return None
    predicted = {example.id: example for example in stored[step.name].predicted(TEXTS)}
    taught = combine(read_teachers([stored[name] for name in names]))
    gold = [replace(example, partial=False) for example in taught if example.id in predicted]
    return score(gold, [predicted[example.id] for example in gold]).f1 if gold else None

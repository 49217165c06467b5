"""All that can be known to go wrong before anything trains."""

import logging
import tempfile
from collections.abc import Sequence

from runexp.api.components import Component, walk
from runexp.api.specs import resolve
from runexp.errors import InputError
from runexp.evaluation.alignment import align
from runexp.manifest.schema import EnsembleSettings, RunSettings
from runexp.manifest.steps import Step
from runexp.pipeline.planning import Experiment

log = logging.getLogger("runexp")


def check_data(experiment: Experiment) -> None:
    for step in experiment.steps:
        splits = experiment.datasets.of(step).splits
        with experiment.citing(step):
            if isinstance(step.settings, EnsembleSettings):
                _check_members(experiment, step, step.settings)
            elif isinstance(step.settings, RunSettings) and "dev" not in splits:
                if step.settings.patience:
                    raise InputError("`patience` needs a dev split. Add one, or remove the key.")
                log.warning("%s: there is no dev split, so its last weights are kept", step.name)


def _check_members(experiment: Experiment, step: Step, settings: EnsembleSettings) -> None:
    splits = experiment.datasets.of(step).splits
    if settings.threshold == "fit" and "dev" not in splits:
        raise InputError('threshold = "fit" needs a dev split. Add one, or give a number.')
    members = {
        name: experiment.datasets.of(experiment.manifest.steps[name]) for name in settings.members
    }
    (first, expected), *others = members.items()
    for name, dataset in others:
        if dataset.labels != expected.labels:
            odd = ", ".join(sorted(set(dataset.labels) ^ set(expected.labels)))
            raise InputError(f"{name} and {first} would learn different labels ({odd}).")
        for split in splits:
            if split not in dataset.splits:
                raise InputError(f"{name} has no {split} split, and {first} has. Give both one.")
            if dataset.digests[split] != expected.digests[split]:
                align([(member, members[member].splits[split]) for member in (first, name)])


def check_output(experiment: Experiment) -> None:
    store = experiment.store
    for step in experiment.steps:
        store.check_view(experiment.manifest.name, step.name)
    for folder in (store.entries / "locks", store.root / experiment.manifest.name):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(
                f"{folder} cannot be written ({error.strerror}). Give another --results."
            ) from error


def prepare_plugins(experiment: Experiment, pending: Sequence[Step]) -> None:
    for step in pending:
        started = getattr(step.settings, "init", None) is not None
        for place, part in walk(step.settings):
            inherited = started and place[:1] == ("encoder",)
            if isinstance(part, Component) and part.spec.prepare and not inherited:
                with experiment.citing(step):
                    resolve(part.spec.prepare)(part.options)

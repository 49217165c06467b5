"""`auto`'s use of the pipeline: a manifest that grows, and whose corpus is read once."""

import shutil
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from runexp.automl.journal import BEST, MANIFEST, Entry
from runexp.data.corpus import Corpus
from runexp.data.holdout import sample
from runexp.ensemble.members import Member
from runexp.ensemble.voting import Fit, fit_vote, least_squares_weights
from runexp.evaluation.results import Result
from runexp.evaluation.scoring import score
from runexp.execution.job import Job, Worker, Workspace
from runexp.manifest.layers import Table
from runexp.pipeline.computing import Resources, complete
from runexp.pipeline.planning import Experiment
from runexp.pipeline.preflight import check_data, check_output
from runexp.pipeline.publishing import check_views
from runexp.steps import load_manifest
from runexp.steps.base import Report, Step
from runexp.store.entries import Store

# A run is timed on so many records of train.
TRIAL_RECORDS = 200
# A member with less of the weight than this is not worth its time in prediction.
LEAST_WEIGHT = 0.08
# Nor is a given model that adds less to the F1 of the vote.
LEAST_GAIN = 0.001


class Workbench:
    """Runs the steps of the manifest in `store.root / name`, and times others."""

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name = store, name
        self.folder = store.root / name
        self._experiment: Experiment | None = None

    def _open(self, source: Path | Mapping[str, Any]) -> Experiment:
        """The next version of the manifest, which keeps all that is known of the last."""
        experiment = Experiment(load_manifest(source), self.store)
        if last := self._experiment:
            experiment.datasets.share_with(last.datasets)
            experiment.stored, experiment.results = last.stored, last.results
        self._experiment = experiment
        return experiment

    def _alone(self, data: Table, run: Table) -> tuple[Experiment, Step]:
        experiment = self._open({"name": self.name, "data": data, "runs": {"trial": run}})
        return experiment, experiment.manifest.steps["trial"]

    def read(self, data: Table, run: Table) -> Corpus:
        """The corpus, if that run could learn from it."""
        experiment, step = self._alone(data, run)
        step.splits(experiment.datasets)
        return experiment.datasets.corpus(step)

    def fetch(self, data: Table, run: Table) -> None:
        experiment, step = self._alone(data, run)
        step.prepare(experiment.datasets)

    def prepare(self, name: str) -> None:
        """Download what a step of the manifest needs, unless the store has its result."""
        experiment = self._open(self.folder / MANIFEST)
        check_data(experiment)
        planned = experiment.plan(step := experiment.manifest.steps[name])
        if planned and not experiment.find(planned):
            with experiment.citing(step):
                step.prepare(experiment.datasets)

    def time(
        self, function: Callable[[Worker], Report], data: Table, run: Table, resources: Resources
    ) -> Report:
        """Call a job's function with that run's settings and a sample of its train split."""
        experiment, step = self._alone(data, run | {"steps": 1000})
        train = experiment.datasets.of(step).splits["train"]
        with_label = {span.label: example for example in train for span in example.spans or ()}
        records = {e.id: e for e in (*sample(train, TRIAL_RECORDS, 0), *with_label.values())}
        job: Job = replace(
            experiment.job(step, function, {}), quiet=True, train_until=resources.train_until
        )
        check_output(experiment)
        workspace = self.store.workspace(f"trial-{uuid.uuid4().hex[:8]}")
        workspace.lay_out(job, {"train": list(records.values())})
        report = resources.executor.run(workspace, resources.placement, resources.stop)
        shutil.rmtree(workspace.root)
        return report

    def run(self, name: str, resources: Resources) -> Result:
        """Bring a step of the manifest, and those that it needs, to their results."""
        experiment = self._open(self.folder / MANIFEST)
        experiment.steps = experiment.manifest.select(name)
        experiment.results.pop(BEST, None)
        waiting = [step for step in experiment.steps if step.name not in experiment.results]
        check_data(experiment)
        check_views(experiment)
        if not experiment.results:
            experiment.leaks.warn(waiting)
        for step in waiting:
            complete(experiment, step, resources)
        return experiment.results[name]

    def workspace(self, name: str) -> Workspace | None:
        """That of a step of the manifest, if the steps that it needs have finished."""
        experiment = self._open(self.folder / MANIFEST)
        planned = experiment.plan(experiment.manifest.steps[name])
        return self.store.workspace(planned.fingerprint) if planned else None

    @property
    def experiment(self) -> Experiment:
        assert self._experiment is not None
        return self._experiment

    def best(
        self, own: Sequence[Entry], given: Sequence[Entry], corpus: Corpus
    ) -> tuple[Entry, float]:
        """A vote of these members if that gains on dev, and otherwise the best, with its F1."""
        results, entries = self.experiment.results, [*own, *given]
        first = max(entries, key=lambda entry: results[entry.name].scores["dev"].f1)
        f1 = results[first.name].scores["dev"].f1
        comment = f"The best model on dev, at {100 * f1:.2f}."
        if entries[1:]:
            members = [self._member(entry.name) for entry in entries]
            voted, weights = _vote(members[: len(own)], corpus)
            for member in members[len(own) :]:
                kept = [m for at, m in enumerate(members) if at < len(own) or m.name in weights]
                trial = _vote([*kept, member], corpus)
                if trial[0] > voted + LEAST_GAIN:
                    voted, weights = trial
            if voted > f1 and len(weights) > 1:
                table = {"members": list(weights), "weights": list(weights.values())}
                comment = (
                    f"A vote, with its weights and threshold fitted on dev. It has "
                    f"{100 * voted:.2f} there, and {first.name} alone {100 * f1:.2f}."
                )
                tables = {f"ensembles.{BEST}": table | {"fit_on": "dev"}}
                return Entry(name=BEST, comment=comment, tables=tables), voted
            comment += " No vote gained on it."
        section = "models" if first in given else "runs"
        tables = {f"{section}.{BEST}": {"extends": first.name}}
        return Entry(name=BEST, comment=comment, tables=tables), f1

    def _member(self, name: str) -> Member:
        return self.experiment.stored[name].member(name, "dev")


def _vote(members: Sequence[Member], corpus: Corpus) -> tuple[float, dict[str, float]]:
    """The dev F1 of their vote, and its weights."""
    gold = corpus.splits["dev"]
    shares = zip(members, least_squares_weights(members, gold), strict=True)
    weights = {member.name: round(share, 2) for member, share in shares if share >= LEAST_WEIGHT}
    members = [member for member in members if member.name in weights]
    fit: Fit | None = None if corpus.is_single_label else "fit"
    vote = fit_vote(members, list(weights.values()), fit, gold=gold)
    return score(gold, vote.combine(members, warn=False)).f1, weights

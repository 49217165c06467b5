"""The manifest that `auto` grows: saving it, running its steps, and keeping `best`."""

from typing import Any

from runexp.automl.budget import Clock
from runexp.automl.profile import DatasetProfile, profile_dataset
from runexp.automl.selection import Choice, choose_best, headline, refitted
from runexp.automl.state import BEST, MANIFEST, SAMPLE, Entry, SearchState, as_manifest, as_toml
from runexp.automl.teaching import Teaching, with_train, write_sample
from runexp.digests import digest, digest_path
from runexp.errors import RunError
from runexp.evaluation.results import Damaged, Result, read_result
from runexp.logs import log, quiet
from runexp.manifest.layers import Table
from runexp.pipeline.planning import Experiment
from runexp.pipeline.runner import Runner
from runexp.steps import load_manifest
from runexp.steps.base import Step
from runexp.steps.splits import Split
from runexp.steps.teachers import TEXTS, read_teachers, taught_train
from runexp.store.views import mark_dropped


class GrowingManifest:
    """One search's manifest, with its state and the results of its steps."""

    # Set by the search, once it has read the data.
    profile: DatasetProfile
    teaching: Teaching | None = None

    def __init__(
        self, runner: Runner, name: str, given: list[Entry], clock: Clock, fast: bool
    ) -> None:
        self.runner, self.name, self.folder = runner, name, runner.store.root / name
        self.given, self.clock, self.fast = given, clock, fast
        self.state = SearchState()
        self.results: dict[str, Result] = {}
        self._student: Entry | None = None
        self._best: Entry | None = None

    @property
    def teachers(self) -> Table:
        """The key that gives the next run its teachers."""
        return {"teachers": self.teaching.teachers(self.state.members)} if self.teaching else {}

    def _entries(self, *more: Entry) -> list[Entry]:
        members = self.state.members
        given = self.teaching.entries(members) if self.teaching else self.given
        return [*given, *members, *more, *filter(None, [self._student, self._best])]

    def resume(self) -> None:
        """Take up the saved search if the data is the same, and bring its members to a result."""
        saved, splits = SearchState.open(self.folder), self.profile.corpus.splits
        parts = [Split(splits.get(name, ())).bare.digest for name in ("train", "dev")]
        if self.teaching:
            teachers = self._open(self.profile.table, self.teaching.entries([]))
            self.runner.check([teachers])
            plans = filter(None, map(teachers.plan, teachers.steps))
            parts += [Split(splits[TEXTS]).digest, *(plan.fingerprint for plan in plans)]
        if saved.data != (data := digest(parts)):
            if saved.members:
                log.info("The data is not what it was last time, so the search starts again.")
            saved = SearchState(data=data, manifest=saved.manifest, sample=saved.sample)
        self.state = saved
        self.clock.zero -= saved.seconds
        self.ask_teachers()
        # If this is interrupted, the state and `best` stay as they were.
        for entry in self._entries():
            self.run(self.experiment(entry.name))

    def ask_teachers(self) -> None:
        """Have the next run's teachers label the texts, and profile what it will learn from."""
        if not self.teaching:
            return
        corpus, stored = self.teaching.corpus, []
        for name in self.teachers["teachers"]:
            with self.clock.stopped():
                self.run(experiment := self.experiment(name))
            stored.append(experiment.stored[name])
        with quiet():
            train = taught_train(read_teachers(stored), corpus.splits, 0)
        self.profile = profile_dataset(self.profile.table, [], with_train(corpus, train))

    def save(self, *more: Entry) -> list[Entry]:
        """Write the state and the manifest, and return the manifest's entries."""
        entries, profile = self._entries(*more), self.profile
        self.state.seconds = round(self.clock.spent, 1)
        self.state.save(self.folder, as_toml(self.name, str(profile), profile.table, entries))
        return entries

    def _open(self, data: Table, entries: list[Entry], only: str | None = None) -> Experiment:
        manifest = load_manifest(as_manifest(self.name, data, entries), path=self.folder / MANIFEST)
        return self.runner.open(manifest, only=only)

    def experiment(self, step: str, *more: Entry) -> Experiment:
        """That step of the manifest as it is now, and those that it needs."""
        return self._open(self.profile.table, self.save(*more), step)

    def best_as(self, entry: Entry) -> Experiment:
        """The manifest with this entry in the place of `best`."""
        self._best = None
        return self.experiment(BEST, entry)

    def trial(self, data: Table, run: Table) -> tuple[Experiment, Step]:
        """A run that is not part of the manifest."""
        entry = Entry.of("runs", "trial", "", run | self.teachers)
        experiment = self._open(data, [*(self._entries() if self.teaching else ()), entry])
        return experiment, experiment.manifest.steps[entry.name]

    def prepare(self, experiment: Experiment) -> None:
        """Check its steps, and download what they need, outside the budget."""
        with self.clock.stopped():
            self.runner.check([experiment])

    def run(self, experiment: Experiment, **options: Any) -> None:
        self.prepare(experiment)
        results = self.runner.run([experiment], **options)
        self.results |= {result.run.step: result for result in results}

    def final_results(self) -> list[Result]:
        """Those of the manifest's steps."""
        steps = self._open(self.profile.table, self._entries()).manifest.steps
        return [self.results[name] for name in steps if name in self.results]

    def choose_best(self) -> Choice:
        if self.teaching:
            return self.teaching.choose(self.state.members, self.results)
        return choose_best(self.state.members, self.given, self.results)

    def keep_best(self, has_ended: bool, choice: Choice | None = None) -> bool:
        """Replace `best` if the search has ended or has a model as good, and say whether."""
        best, f1, winner = choice or self.choose_best()
        if is_replaced := has_ended or self._matches_best(f1):
            steps = self.state.refitted.get(winner.name) if winner else None
            self._publish(refitted(winner, steps) if winner and steps else best)
        self.save()
        return is_replaced

    def keep_student(self, student: Entry) -> None:
        """Train the student, and make its export `best`."""
        self._student = student
        self.run(self.experiment(student.name))
        comment, table = "The student in ONNX, which needs no torch.", {"model": student.name}
        try:
            self._publish(Entry.of("exports", BEST, comment, table | {"int8": True}))
        except RunError as error:
            log.info("%s So it is exported without int8.", str(error).partition(". ")[0] + ".")
            self._publish(Entry.of("exports", BEST, comment, table))

    def _publish(self, best: Entry) -> None:
        self._best = best
        # This takes seconds, and an interrupted search must still leave a model.
        self.run(experiment := self.experiment(BEST), interruptible=False)
        mark_dropped(self.runner.store, experiment.manifest)
        self.state.headline = headline(self.results[BEST], self.profile.table)
        self._offer_sample()

    def _offer_sample(self) -> None:
        """Write the held-out texts for the user to check, but never over their work."""
        best, file = self.results[BEST], self.folder / SAMPLE
        if not self.profile.table.get("hold_out_texts") or "test" in best.scores:
            return
        if not file.exists() or digest_path(file) == self.state.sample:
            write_sample(best, file)
            self.state.sample = digest_path(file)

    def _matches_best(self, f1: float) -> bool:
        """Scores on different dev splits cannot be compared, so the old model then stays."""
        try:
            old = read_result(self.folder / BEST)
        except Damaged:
            return True
        if self.fast and old.run.export:
            return False
        dev, new = old.scores.get("dev"), self.results[self.state.members[0].name]
        is_comparable = old.run.splits.get("dev") == new.run.splits.get("dev")
        if dev is None:
            # With nothing to choose on, a later student replaces an earlier one of this search.
            return self._best is not None
        return is_comparable and f1 >= (dev.clean or dev).f1

"""The search of `auto`: choose a model, time it and train it, until the budget is spent."""

from functools import partial
from math import ceil, inf
from time import monotonic, time

from runexp import hub
from runexp.automl.distilling import plan_student, student_key, student_run
from runexp.automl.given import require_models
from runexp.automl.growing import GrowingManifest
from runexp.automl.planner import Planner
from runexp.automl.portfolio import Option, Portfolio
from runexp.automl.profile import held_out_keys, profile_dataset
from runexp.automl.selection import Choice, refitted
from runexp.automl.state import (
    BEST,
    Entry,
)
from runexp.automl.teaching import Teaching, teaching_data, with_train
from runexp.automl.timing import Estimate, Estimator, time_machine, time_run, trial_records
from runexp.errors import InputError, RunError
from runexp.execution.interruption import Interrupted
from runexp.logs import log
from runexp.manifest.layers import Table
from runexp.paths import size_of
from runexp.steps.context import JobFunction, Report
from runexp.steps.teachers import TEXTS

# Shares of the budget. Timings drift, so the search is planned to end MARGIN early, and a member
# is cut short if it would end more than GRACE late.
MARGIN, GRACE = 0.02, 0.04
TRIAL_SHARE = 0.015
# The time that is kept for training the winner again, as a multiple of its estimate.
REFIT_MARGIN = 1.05


class Search:
    """Chooses one model at a time, and adds it to the manifest."""

    def __init__(self, manifest: GrowingManifest, portfolio: Portfolio) -> None:
        self._manifest, self._portfolio = manifest, portfolio
        self._runner, self._clock = manifest.runner, manifest.clock
        # The cheapest run, with which the corpus is read and the machine is timed.
        self._first_run = {"encoder": next(portfolio.options(portfolio.stages[0])).encoder}
        self._announced: set[str] = set()
        # The share of the budget that is kept for the student.
        self._reserved = portfolio.student.share if manifest.fast else 0
        # It ends once a vote has won.
        self._may_refit = True

    @property
    def _members(self) -> list[Entry]:
        return self._manifest.state.members

    def read(self, table: Table, unlabelled: list[str]) -> None:
        manifest = self._manifest
        taught = teaching_data(table, unlabelled) if manifest.given else None
        # Without the corrections, so that adding some does not change what is held out.
        first = taught or {key: value for key, value in table.items() if key != "corrections"}
        began, (experiment, step) = monotonic(), manifest.trial(first, self._first_run)
        corpus, self._reading_seconds = experiment.datasets.corpus(step), monotonic() - began
        if taught:
            manifest.teaching = Teaching(manifest.given, corpus)
            manifest.profile = profile_dataset(taught, [], with_train(corpus, corpus.splits[TEXTS]))
            return
        require_models(manifest.given)
        table = table | held_out_keys(corpus, table)
        experiment, step = manifest.trial(table, self._first_run)
        step.splits(experiment.datasets)
        manifest.profile = profile_dataset(table, unlabelled, experiment.datasets.corpus(step))

    def spend(self, budget: float) -> None:
        manifest, choice = self._manifest, None
        manifest.resume()
        log.info("%s.", manifest.profile)
        if manifest.fast:
            # A wrong key of the student's is refused before the search, and not after it.
            manifest.trial(manifest.profile.table, student_run(self._portfolio, manifest))
        state, best = manifest.state, manifest.folder / BEST
        searching, is_shipped = (1 - self._reserved) * budget, False
        try:
            if searching > state.finished:
                self._explore(planner := self._planner(budget))
                if not (choice := manifest.choose_best()).winner and self._kept_for_refit(planner):
                    self._may_refit = False
                    self._explore(planner)
                    choice = manifest.choose_best()
                self._refit(planner, choice)
                state.finished = searching
                spent = self._clock.spent
                if not manifest.fast and (advice := planner.larger_budget(state.members, spent)):
                    log.info("%s", advice)
            elif not manifest.fast:
                log.info(
                    "The search for this budget has ended, so nothing more is trained. To try "
                    "further models, give a larger --budget, or another --name to start again."
                )
            if manifest.fast:
                self._distil(budget, (choice or manifest.choose_best()).entry)
                is_shipped = True
        finally:
            has_ended = state.finished >= budget and not manifest.fast
            if is_shipped or (state.members and manifest.keep_best(has_ended, choice)):
                log.info("The best model so far is %s.", best)
            elif state.members:
                log.info("This search has not ended, so %s is still the last one's model.", best)

    def _distil(self, budget: float, best: Entry) -> None:
        """The student gets what is left, and at least its share. Later searches are not charged."""
        manifest, state = self._manifest, self._manifest.state
        student, key = state.student, student_key(self._portfolio, manifest, best)
        if not student or budget > student.budget or student.family != key:
            estimator = self._planner(budget).estimator
            seconds = max(budget - self._clock.spent, (self._reserved - GRACE) * budget)
            timing = partial(self._time, time_run, until=time() + TRIAL_SHARE * budget)
            student = plan_student(manifest, best, self._portfolio, estimator, timing, seconds)
            student.budget, student.family, state.student = budget, key, student
            log.info("[%s] %s. %s", self._clock.progress(budget), student.name, student.comment)
        with self._clock.stopped():
            manifest.keep_student(student)
        manifest.save()

    def _time(self, function: JobFunction, run: Table, until: float | None = None) -> Report:
        profile = self._manifest.profile
        experiment, step = self._manifest.trial(profile.table, run | {"steps": 1000})
        train = trial_records(profile.corpus.splits["train"])
        return self._runner.trial(experiment, step, function, {"train": train}, until)

    def _planner(self, budget: float) -> Planner:
        machine, portfolio = self._time(time_machine, self._first_run), self._portfolio
        log.info("%s: %.0f GFLOPS.", machine["device"], machine["speed"] / 1e9)
        if teaching := self._manifest.teaching:
            portfolio = teaching.portfolio(portfolio)
        estimator = Estimator(self._manifest.profile, self._reading_seconds, machine["speed"])
        planner = Planner(portfolio, estimator, budget, machine["gpu"])
        self._note_scores(planner)
        return planner

    def _note_scores(self, planner: Planner) -> None:
        scores = ((m.name, self._manifest.results[m.name].scores) for m in self._members)
        planner.scores = {name: found["dev"].f1 for name, found in scores if "dev" in found}

    def _explore(self, planner: Planner) -> None:
        state, teaching = self._manifest.state, self._manifest.teaching
        if state.pending:
            self._train(state.pending, planner)
        if outline := planner.outline(state.members, self._left(planner)):
            log.info("It expects to train: %s.", ", ".join(map(str, outline)))
        self._announce(outline)
        for stage in list(planner.stages(state.members)):
            while entry := self._choose(planner, stage):
                if self._train(entry, planner) and not planner.portfolio.stages[stage].repeats:
                    break
        if not state.members:
            raise RunError("no model of the portfolio could be trained in this time. See above.")
        for further in teaching.rounds(state.members) if teaching else ():
            if entry := further.entry(state.members[-1], self._left(planner)):
                self._train(entry, planner)

    def _left(self, planner: Planner) -> float:
        """The seconds that a member may take, if the vote is to end within the budget."""
        results = self._manifest.results.values()
        size = size_of(*(result.folder / "model" for result in results))
        voting = planner.estimator.overhead(size) * bool(self._members)
        return (1 - MARGIN - self._reserved) * planner.budget - self._clock.spent - voting

    def _allowance(self, planner: Planner, stage: int) -> float:
        """The seconds that this stage's next member may take."""
        left, teaching = self._left(planner), self._manifest.teaching
        left -= self._kept_for_refit(planner) if planner.portfolio.stages[stage].repeats else 0
        # The first student leaves time for a second, which gets the rest of an LLM's answers.
        is_first = teaching and teaching.self_trains and not self._members
        return min(planner.allowance(stage, self._members, left), left / 2 if is_first else left)

    def _training_limit(self, planner: Planner, entry: Entry) -> float:
        """The seconds that a run may train before it would make the search too late."""
        return self._left(planner) + (MARGIN + GRACE) * planner.budget - entry.rest

    def _choose(self, planner: Planner, stage: int) -> Entry | None:
        members, estimator = self._members, planner.estimator
        for option in planner.options(stage):
            self._runner.stop.check()
            seconds = self._allowance(planner, stage)
            guess, is_needed = estimator.guess(option), stage == 0 and not members
            if not (is_needed or planner.steps(option, guess, members, seconds)):
                continue
            if not (estimate := self._trial(planner, option, guess)):
                continue
            seconds = self._allowance(planner, stage)
            steps = planner.steps(option, estimate, members, seconds)
            if is_needed and not steps:
                steps = option.candidate.least.in_steps(estimate.steps_in_epoch)
                self._require(planner.budget, estimate.seconds(steps))
            if steps:
                entry = planner.entry(option, estimate, steps, members, stage)
                entry.table.update(self._manifest.teachers)
                self._announce([option])
                return entry
        return None

    def _require(self, budget: float, seconds: float) -> None:
        if (total := self._clock.spent + seconds) > (1 + GRACE) * budget:
            raise InputError(
                f"a budget of {budget:g} s is too small for any model. Starting took "
                f"{self._clock.spent:.0f} s, and the cheapest needs about {seconds:.0f} s more. "
                f"Give --budget {ceil(2 * total)}s or more."
            )

    def _trial(self, planner: Planner, option: Option, guess: Estimate) -> Estimate | None:
        """Time a few steps of it. None if it cannot be downloaded, or fails to train."""
        run = planner.trial_table(option, guess.batch_size, self._members)
        try:
            with self._clock.stopped():
                experiment, step = self._manifest.trial(self._manifest.profile.table, run)
                step.prepare(experiment.datasets)
        except (InputError, RunError) as error:
            self._give_up(planner, option.family, error)
            if isinstance(error, RunError):
                log.warning("With no network, only the models that are in the cache are used.")
                stages = map(planner.portfolio.options, planner.portfolio.stages)
                planner.unusable |= {o.family for stage in stages for o in stage if _is_remote(o)}
            return None
        try:
            figures = self._time(time_run, run, time() + TRIAL_SHARE * planner.budget)
        except (InputError, RunError) as error:
            self._give_up(planner, option.family, error)
            return None
        estimate = planner.estimator.estimate(option, guess.batch_size, figures)
        log.debug("%s: guessed %s, and timed %s", option.family, guess, estimate)
        planner.estimator.correct(option, guess, estimate)
        return estimate

    def _give_up(self, planner: Planner, family: str, error: Exception) -> None:
        # If the data is wrong for the first model, it is wrong for all.
        if isinstance(error, InputError) and not self._members:
            raise error
        log.warning("%s is left out: %s", family, error)
        planner.unusable.add(family)

    def _announce(self, options: list[Option]) -> None:
        sizes = {str(o.download): o.candidate.megabytes for o in options if _is_remote(o)}
        if new := [f"{m} ({mb:,.0f} MB)" for m, mb in sizes.items() if m not in self._announced]:
            log.info("It expects to download %s, outside the budget.", " and ".join(new))
        self._announced.update(sizes)

    def _train(self, entry: Entry, planner: Planner) -> bool:
        """Whether the member finished."""
        manifest, state = self._manifest, self._manifest.state
        log.info("[%s] %s. %s", self._clock.progress(planner.budget), entry.name, entry.comment)
        state.pending = entry
        try:
            try:
                manifest.prepare(experiment := manifest.experiment(entry.name, entry))
                manifest.run(experiment, train_until=time() + self._training_limit(planner, entry))
            except Interrupted:
                self._runner.stop.check()
                stopped = experiment.checkpoints(entry.name)
                if not (stopped and self._cut_short(entry, stopped.saved_step)):
                    log.warning("%s ran out of time. A larger budget resumes it.", entry.name)
                    planner.unusable |= set(planner.portfolio.candidates)
                    return False
                # Up to that step the two runs are the same, so the checkpoint is true of both.
                manifest.run(manifest.experiment(entry.name, entry), resume_from=stopped)
        except (InputError, RunError) as error:
            state.pending = None
            self._give_up(planner, entry.family, error)
            return False
        state.pending, state.members = None, [*state.members, entry]
        self._note_scores(planner)
        if (f1 := planner.scores.get(entry.name)) is not None:
            progress = self._clock.progress(planner.budget)
            log.info("[%s] %s has %.2f on dev.", progress, entry.name, 100 * f1)
        # Later members are large, and the choice among them is made once, at the end.
        if len(state.members) == 1:
            manifest.keep_best(has_ended=False)
            manifest.ask_teachers()
            planner.estimator.profile = manifest.profile
            # A busy moment can halve one timing, which would rule the best encoders out.
            again = self._time(time_machine, self._first_run)["speed"]
            planner.estimator.speed = max(planner.estimator.speed, again)
        return True

    def _cut_short(self, entry: Entry, reached: int) -> bool:
        """Make a late run end at its checkpoint, if it is the only model or is half trained."""
        if not reached or (self._members and 2 * reached < entry.table["steps"]):
            return False
        log.info("%s is slower than it was timed, so it ends after step %d.", entry.name, reached)
        entry.effort *= reached / entry.table["steps"]
        entry.comment += " It was slower than that, and was cut short."
        entry.table["stop_after"] = reached
        return True

    def _kept_for_refit(self, planner: Planner) -> float:
        """Learning from dev tends to gain more than another voter, so it comes first if it fits."""
        leader = max(self._members, key=lambda m: planner.scores.get(m.name, 0), default=None)
        seconds = REFIT_MARGIN * self._refit_seconds(leader)
        return seconds if self._may_refit and seconds <= self._left(planner) else 0

    @property
    def _refit_growth(self) -> float:
        splits = self._manifest.profile.corpus.splits
        return 1 + len(splits["dev"]) / len(splits["train"])

    def _refit_seconds(self, run: Entry | None) -> float:
        """The time to train a member again with dev. It is infinite if that is not to be done."""
        manifest = self._manifest
        if manifest.teaching or manifest.fast or not run or run not in self._members:
            return inf
        is_done = run.name in manifest.state.refitted
        if is_done or run.table.keys() & {"folds", "stop_after", "patience"}:
            return inf
        return self._refit_growth * (manifest.results[run.name].run.seconds or 0) + run.rest

    def _refit(self, planner: Planner, choice: Choice) -> None:
        """Train the winner again with dev, if it is a single run and there is time."""
        manifest, winner = self._manifest, choice.winner
        if not winner or self._refit_seconds(winner) > self._left(planner):
            return
        entry = refitted(winner, steps := ceil(self._refit_growth * winner.table["steps"]))
        log.info("[%s] %s", self._clock.progress(planner.budget), entry.comment)
        try:
            until = time() + self._training_limit(planner, winner)
            manifest.run(manifest.best_as(entry), train_until=until)
            manifest.state.refitted[winner.name] = steps
        except Interrupted:
            self._runner.stop.check()
            log.info("That ran out of time, so %s stays as it is.", winner.name)
        except RunError as error:
            log.warning("That failed, so %s stays as it is: %s", winner.name, error)


def _is_remote(option: Option) -> bool:
    """Whether its model would have to be downloaded."""
    return bool(option.download) and not hub.is_downloaded(str(option.download))

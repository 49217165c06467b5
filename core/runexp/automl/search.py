"""`runexp auto`: choose a model, time it and train it, until the budget is spent."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from math import ceil, inf
from pathlib import Path
from time import monotonic, time
from typing import TYPE_CHECKING, Any

from runexp import hub
from runexp.automl.given import Given, given_models
from runexp.automl.planner import Planner
from runexp.automl.portfolio import Option, Portfolio, load_portfolio
from runexp.automl.profile import held_out_keys, locate_data, profile_dataset
from runexp.automl.selection import Choice, choose_best, headline, refitted
from runexp.automl.state import BEST, MANIFEST, Entry, Headline, SearchState, as_manifest, as_toml
from runexp.automl.timing import Estimate, Estimator, time_machine, time_run, trial_records
from runexp.digests import digest
from runexp.errors import InputError, RunError
from runexp.evaluation.results import Damaged, Result, read_result
from runexp.execution.interruption import Interrupted
from runexp.execution.job import Placement
from runexp.io.memory import Arguments
from runexp.io.options import ReadOptions
from runexp.logs import log, show_notes
from runexp.manifest.layers import Table
from runexp.pipeline.planning import Experiment
from runexp.pipeline.runner import Runner
from runexp.steps import load_manifest
from runexp.steps.base import Step
from runexp.steps.context import JobFunction, Report
from runexp.steps.splits import Split
from runexp.store.views import mark_dropped

if TYPE_CHECKING:
    import pandas as pd

    from runexp.prediction.model import Model


# Shares of the budget. Timings drift, so the search is planned to end MARGIN early, and a member
# is cut short if it would end more than GRACE late.
MARGIN, GRACE = 0.02, 0.04
# A candidate is timed if its guessed time is within this factor of the time that is left.
GUESS_SLACK = 1.1
TRIAL_SHARE = 0.015
_UNITS = {"h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class AutoResult:
    """What `runexp.auto` leaves."""

    # As `runexp.run` gives it.
    table: "pd.DataFrame"
    # The folder of the step `best`, and the manifest that reproduces it.
    path: Path
    manifest: Path
    # Its score on texts that chose nothing: `f1`, `low`, `high` and `measured_on`.
    headline: Headline

    @cached_property
    def model(self) -> "Model":
        from runexp.prediction.model import load

        return load(self.path)


def auto(
    data: Any,
    *,
    budget: str | float = "10m",
    results: str | Path = "results",
    name: str = "auto",
    portfolio: str | Path | None = None,
    options: ReadOptions | Mapping[str, Any] | None = None,
    models: Given = (),
    corrections: Any = (),
    partial: bool = False,
) -> AutoResult:
    """Train the best model that fits in `budget`: "90s", "10m", "1h30m" or a number of seconds.

    `data` is a file, a folder, a known corpus, a DataFrame, a list of records, or a dict of
    splits. `options` has the keys of [data] that say how it is read, such as `text_field`.
    `models` lists those that you already have, or is a dict like a manifest's [models].
    `corrections` lists files or frames of labels to lay over the data, such as a reviewed sheet.
    `partial` says that the given spans are right, and that others may be missing.
    """
    show_notes()
    clock, seconds = _Clock(), parse_budget(budget)
    candidates = load_portfolio(None if portfolio is None else Path(portfolio))
    folder = Path(results) / name
    given = given_models(models, {BEST, *candidates.candidates}, folder)
    # Another manifest's name is refused before any time is spent.
    SearchState.open(folder)
    with (
        Runner(results, Placement(nproc=1), warm=True) as runner,
        Arguments(Path(results)) as saved,
    ):
        table, unlabelled = locate_data(saved.splits(data), options)
        if files := saved.files(corrections, "corrections"):
            table["corrections"] = [str(file.resolve()) for file in files]
        table |= {"partial": True} if partial else {}
        search = _Search(runner, name, candidates, given, clock)
        search.read(table, unlabelled)
        runner.start()
        with clock.stopped():
            runner.enter_context(runner.store.lock(digest(["auto", name]), name, runner.stop))
        search.spend(seconds)
    from runexp.reporting.tables import tabulate

    return AutoResult(
        tabulate(search.final_results()), folder / BEST, folder / MANIFEST, search.headline
    )


def parse_budget(budget: str | float) -> float:
    """In seconds."""
    amount = r"(\d+(?:\.\d+)?) ?(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
    if isinstance(budget, str) and re.fullmatch(f"(?:{amount})+", text := budget.strip().lower()):
        budget = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(amount, text))
    if isinstance(budget, bool) or not isinstance(budget, int | float) or not 0 < budget < inf:
        raise InputError(f"the budget is {budget!r}. Give a time, such as 90s, 10m or 1h30m.")
    return budget


class _Clock:
    """The seconds that count against the budget."""

    def __init__(self) -> None:
        self.zero = monotonic()

    @property
    def spent(self) -> float:
        return monotonic() - self.zero

    @contextmanager
    def stopped(self) -> Iterator[None]:
        began = monotonic()
        try:
            yield
        finally:
            self.zero += monotonic() - began


class _Search:
    """Grows a manifest one model at a time, and has the runner run each."""

    def __init__(
        self, runner: Runner, name: str, portfolio: Portfolio, given: list[Entry], clock: _Clock
    ) -> None:
        self._runner, self._name, self._folder = runner, name, runner.store.root / name
        self._portfolio, self._given, self._clock = portfolio, given, clock
        # The cheapest run, with which the corpus is read and the machine is timed.
        self._first_run = {"encoder": next(portfolio.options(portfolio.stages[0])).encoder}
        self._best: Entry | None = None
        self._announced: set[str] = set()
        self._results: dict[str, Result] = {}

    def read(self, table: Table, unlabelled: list[str]) -> None:
        # Without the corrections, so that adding some does not change what is held out.
        first = {key: value for key, value in table.items() if key != "corrections"}
        began, (experiment, step) = monotonic(), self._trial_step(first, self._first_run)
        table = table | held_out_keys(experiment.datasets.corpus(step), table)
        self._reading_seconds = monotonic() - began
        experiment, step = self._trial_step(table, self._first_run)
        step.splits(experiment.datasets)
        corpus = experiment.datasets.corpus(step)
        self._profile = profile_dataset(table, unlabelled, corpus)
        log.info("%s.", self._profile)

    def spend(self, budget: float) -> None:
        state, splits = SearchState.open(self._folder), self._profile.corpus.splits
        data = digest([Split(splits[name]).bare.digest for name in ("train", "dev")])
        if state.members and state.data != data:
            log.info("The data is not what it was last time, so the search starts again.")
        if state.data != data:
            state = SearchState(data=data, manifest=state.manifest)
        self._state = state
        self._clock.zero -= state.seconds
        # If this is interrupted, the state and `best` stay as they were.
        for member in [*self._given, *state.members]:
            self._run(self._experiment(member.name))
        try:
            if budget > state.finished:
                self._explore(planner := self._planner(budget))
                self._refit(planner)
                state.finished = budget
            else:
                log.info(
                    "The search for this budget has ended, so nothing more is trained. To try "
                    "further models, give a larger --budget, or another --name to start again."
                )
        finally:
            if state.members and self._keep_best(has_ended=state.finished >= budget):
                log.info("The best model so far is %s.", self._folder / BEST)
            elif state.members:
                note = "This search has not ended, so %s is still the model of the last one."
                log.info(note, self._folder / BEST)

    @property
    def headline(self) -> Headline:
        assert self._state.headline is not None
        return self._state.headline

    def final_results(self) -> list[Result]:
        """Those of the manifest's steps, in its order."""
        return [self._results[name] for name in self._manifest.steps]

    def _save(self, *more: Entry) -> list[Entry]:
        """Write the state and the manifest, and return the manifest's entries."""
        state, profile = self._state, self._profile
        entries = [*self._given, *state.members, *more, *filter(None, [self._best])]
        state.seconds = round(self._clock.spent, 1)
        state.save(self._folder, as_toml(self._name, str(profile), profile.table, entries))
        return entries

    def _experiment(self, step: str, *more: Entry) -> Experiment:
        """That step of the manifest as it is now, and those that it needs."""
        table = as_manifest(self._name, self._profile.table, self._save(*more))
        self._manifest = load_manifest(table, path=self._folder / MANIFEST)
        return self._runner.open(self._manifest, only=step)

    def _run(self, experiment: Experiment, **options: Any) -> None:
        with self._clock.stopped():
            self._runner.check([experiment])
        results = self._runner.run([experiment], **options)
        self._results |= {result.run.step: result for result in results}

    def _trial_step(self, data: Table, run: Table) -> tuple[Experiment, Step]:
        manifest = load_manifest({"name": self._name, "data": data, "runs": {"trial": run}})
        return self._runner.open(manifest), manifest.steps["trial"]

    def _time(self, function: JobFunction, run: Table, until: float | None = None) -> Report:
        experiment, step = self._trial_step(self._profile.table, run | {"steps": 1000})
        train = trial_records(experiment.datasets.of(step).splits["train"])
        return self._runner.trial(experiment, step, function, {"train": train}, until)

    def _planner(self, budget: float) -> Planner:
        machine = self._time(time_machine, self._first_run)
        log.info("%s: %.0f GFLOPS.", machine["device"], machine["speed"] / 1e9)
        estimator = Estimator(self._profile, self._reading_seconds, machine["speed"])
        return Planner(self._portfolio, estimator, budget, machine["gpu"])

    def _explore(self, planner: Planner) -> None:
        state = self._state
        if state.pending:
            self._train(state.pending, planner)
        outline = planner.outline(state.members, self._left(planner))
        if outline:
            log.info("It expects to train: %s.", ", ".join(option.family for option in outline))
        self._announce(outline)
        for stage in list(planner.stages(state.members)):
            while entry := self._choose(planner, stage):
                if self._train(entry, planner) and not planner.portfolio.stages[stage].repeats:
                    break
        if not state.members:
            raise RunError("no model of the portfolio could be trained in this time. See above.")

    def _left(self, planner: Planner) -> float:
        """The seconds that a member may take, if the vote is to end within the budget."""
        files = (
            file for result in self._results.values() for file in result.folder.glob("model/*")
        )
        size = sum(file.stat().st_size for file in files)
        voting = planner.estimator.overhead(size) * bool(self._state.members)
        return (1 - MARGIN) * planner.budget - self._clock.spent - voting

    def _training_limit(self, planner: Planner, entry: Entry) -> float:
        """The seconds that a run may train before it would make the search too late."""
        return self._left(planner) + (MARGIN + GRACE) * planner.budget - entry.rest

    def _choose(self, planner: Planner, stage: int) -> Entry | None:
        members, estimator = self._state.members, planner.estimator
        for option in planner.options(stage):
            self._runner.stop.check()
            seconds = planner.allowance(stage, members, self._left(planner))
            guess, is_needed = estimator.guess(option), stage == 0 and not members
            if not (is_needed or planner.steps(option, guess, members, GUESS_SLACK * seconds)):
                continue
            if not (estimate := self._trial(planner, option, guess)):
                continue
            least = option.candidate.least.in_steps(estimate.steps_in_epoch)
            seconds = planner.allowance(stage, members, self._left(planner))
            if steps := planner.steps(option, estimate, members, seconds):
                return planner.entry(option, estimate, steps, members, stage)
            if is_needed:
                self._require(planner.budget, estimate.seconds(least))
                return planner.entry(option, estimate, least, members, stage)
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
        run = planner.run_table(option, guess.batch_size, self._state.members)
        self._announce([option])
        try:
            with self._clock.stopped():
                experiment, step = self._trial_step(self._profile.table, run)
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
        if option.download:
            # Correct the estimates for other transformers by this one's error.
            planner.estimator.speed *= guess.step / estimate.step
        return estimate

    def _give_up(self, planner: Planner, family: str, error: Exception) -> None:
        # If the data is wrong for the first model, it is wrong for all.
        if isinstance(error, InputError) and not self._state.members:
            raise error
        log.warning("%s is left out: %s", family, error)
        planner.unusable.add(family)

    def _announce(self, options: list[Option]) -> None:
        sizes = {str(o.download): o.candidate.megabytes for o in options if _is_remote(o)}
        if new := [
            f"{m} ({size:,.0f} MB)" for m, size in sizes.items() if m not in self._announced
        ]:
            log.info("It will download %s, outside the budget.", " and ".join(new))
        self._announced.update(sizes)

    def _train(self, entry: Entry, planner: Planner) -> bool:
        """Whether the member finished."""
        state = self._state
        log.info("[%s] %s. %s", self._progress(planner.budget), entry.name, entry.comment)
        seconds = self._training_limit(planner, entry)
        state.pending = entry
        try:
            try:
                experiment = self._experiment(entry.name, entry)
                self._run(experiment, train_until=time() + seconds)
            except Interrupted:
                self._runner.stop.check()
                stopped = experiment.checkpoints(entry.name)
                if not (stopped and self._cut_short(entry, stopped.saved_step)):
                    log.warning("%s ran out of time. A larger budget resumes it.", entry.name)
                    planner.unusable |= set(planner.portfolio.candidates)
                    return False
                # Up to that step the two runs are the same, so the checkpoint is true of both.
                self._run(self._experiment(entry.name, entry), resume_from=stopped)
        except (InputError, RunError) as error:
            state.pending = None
            self._give_up(planner, entry.family, error)
            return False
        state.pending, state.members = None, [*state.members, entry]
        f1 = 100 * self._results[entry.name].scores["dev"].f1
        log.info("[%s] %s has %.2f on dev.", self._progress(planner.budget), entry.name, f1)
        # Later members are large, and the choice among them is made once, at the end.
        if len(state.members) == 1:
            self._keep_best(has_ended=False)
        return True

    def _cut_short(self, entry: Entry, reached: int) -> bool:
        """Make a late run end at its checkpoint, if it is the only model or is half trained."""
        run = entry.tables[f"runs.{entry.name}"]
        if not reached or (self._state.members and 2 * reached < run["steps"]):
            return False
        log.info("%s is slower than it was timed, so it ends after step %d.", entry.name, reached)
        entry.effort *= reached / run["steps"]
        entry.comment += " It was slower than that, and was cut short."
        run["stop_after"] = reached
        return True

    def _progress(self, budget: float) -> str:
        return " of ".join(
            f"{s // 60}:{s % 60:02}" for s in map(round, (self._clock.spent, budget))
        )

    def _choose_best(self) -> Choice:
        return choose_best(self._state.members, self._given, self._results)

    def _refit(self, planner: Planner) -> None:
        """Train the winner again with dev, if it is a single run and there is time."""
        winner, splits = self._choose_best().winner, self._profile.corpus.splits
        run = winner.tables.get(f"runs.{winner.name}", {}) if winner else {}
        if not winner or not run or run.keys() & {"folds", "stop_after", "patience"}:
            return
        growth = 1 + len(splits["dev"]) / len(splits["train"])
        seconds = growth * (self._results[winner.name].run.seconds or 0) + winner.rest
        if winner.name in self._state.refitted or seconds > self._left(planner):
            return
        entry = refitted(winner, steps := ceil(growth * run["steps"]))
        log.info("[%s] %s", self._progress(planner.budget), entry.comment)
        self._best = None
        try:
            until = time() + self._training_limit(planner, winner)
            self._run(self._experiment(BEST, entry), train_until=until)
            self._state.refitted[winner.name] = steps
        except Interrupted:
            self._runner.stop.check()
            log.info("That ran out of time, so %s stays as it is.", winner.name)
        except RunError as error:
            log.warning("That failed, so %s stays as it is: %s", winner.name, error)

    def _keep_best(self, has_ended: bool) -> bool:
        """Replace `best` if the search has ended or has a model as good, and say whether."""
        best, f1, winner = self._choose_best()
        if is_replaced := has_ended or self._matches_best(f1):
            steps = self._state.refitted.get(winner.name) if winner else None
            self._best = refitted(winner, steps) if winner and steps else best
            # This takes seconds, and an interrupted search must still leave a model.
            self._run(experiment := self._experiment(BEST), interruptible=False)
            mark_dropped(self._runner.store, experiment.manifest)
            is_held_out = "hold_out_test" in self._profile.table
            self._state.headline = headline(self._results[BEST], is_held_out)
        self._save()
        return is_replaced

    def _matches_best(self, f1: float) -> bool:
        """Scores on different dev splits cannot be compared, so the old model then stays."""
        try:
            old = read_result(self._folder / BEST)
        except Damaged:
            return True
        new = self._results[self._state.members[0].name]
        return (
            old.run.splits.get("dev") == new.run.splits["dev"]
            and f1 >= (old.scores["dev"].clean or old.scores["dev"]).f1
        )


def _is_remote(option: Option) -> bool:
    """Whether its model would have to be downloaded."""
    files = ("model.safetensors", "pytorch_model.bin")
    return bool(option.download) and not any(hub.cached(str(option.download), f) for f in files)

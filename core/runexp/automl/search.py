"""Spending a budget: time, choose, train, and again, and then keep the best."""

import logging
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, inf
from pathlib import Path
from time import monotonic, time
from typing import TYPE_CHECKING, Any

from runexp import hub
from runexp.automl.given import Given, given_models
from runexp.automl.journal import BEST, MANIFEST, Entry, SearchState, render
from runexp.automl.planner import Planner
from runexp.automl.portfolio import Option, Portfolio, load_portfolio
from runexp.automl.survey import DatasetProfile, limits, locate_data, survey
from runexp.automl.timing import Estimate, Estimator, time_machine, time_run
from runexp.automl.workbench import Workbench
from runexp.digests import digest
from runexp.errors import InputError, RunError
from runexp.evaluation.results import Damaged, read_result
from runexp.execution.interruption import Interrupted, Interruption, deferred_signals
from runexp.execution.job import Placement
from runexp.execution.local import local_executor
from runexp.io.memory import Arguments
from runexp.io.options import ReadOptions
from runexp.logs import show_notes
from runexp.pipeline.computing import Resources
from runexp.pipeline.publishing import mark_dropped
from runexp.steps.splits import Split
from runexp.store.entries import Store

if TYPE_CHECKING:
    import pandas as pd

    from runexp.models.predictor import Model

log = logging.getLogger("runexp")

# Timings drift. So the search is planned to end one share of the budget early, and a member that
# would make it the other share late is cut short.
MARGIN, GRACE = 0.02, 0.04
# A guess is checked by a trial if it misses by no more than this factor.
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

    @cached_property
    def model(self) -> "Model":
        from runexp.models.loading import load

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
) -> AutoResult:
    """Train the best model that fits in `budget`: "90s", "10m", "1h30m" or a number of seconds.

    `data` is a file, a folder, a known corpus, a DataFrame, a list of records, or a dict of
    splits. `options` has the keys of [data] that say how it is read, such as `text_field`.
    `models` lists those that you already have, or is a dict like a manifest's [models].
    `corrections` lists files or frames of labels to lay over the data, such as a reviewed sheet.
    """
    show_notes()
    clock, seconds = _Clock(), parse_budget(budget)
    candidates = load_portfolio(None if portfolio is None else Path(portfolio))
    bench = Workbench(Store(Path(results)), name)
    given = given_models(models, {BEST, *candidates.candidates}, bench.folder)
    # Another manifest's name is refused before any time is spent.
    SearchState.open(bench.folder)
    with ExitStack() as stack:
        # It imports torch while the corpus is read.
        executor = stack.enter_context(local_executor(bench.store.root, at_once=True))
        arguments = stack.enter_context(Arguments(bench.store.root))
        source, files = arguments.splits(data), arguments.files(corrections, "corrections")
        corpus, reading = _read(source, options, files, candidates, bench)
        stop = stack.enter_context(deferred_signals())
        stack.enter_context(bench.store.in_use())
        with clock.stopped():
            stack.enter_context(bench.store.lock(digest(["auto", name]), name, stop))
        resources = Resources(executor, Placement(nproc=1), stop)
        search = _Search(bench, SearchState.open(bench.folder), corpus, reading, clock, resources)
        search.spend(candidates, given, seconds)
    from runexp.reporting.tables import tabulate

    experiment = bench.experiment
    table = tabulate([experiment.results[step] for step in experiment.manifest.steps])
    return AutoResult(table, bench.folder / BEST, bench.folder / MANIFEST)


def parse_budget(budget: str | float) -> float:
    """In seconds."""
    amount = r"(\d+(?:\.\d+)?) ?(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
    if isinstance(budget, str) and re.fullmatch(f"(?:{amount})+", text := budget.strip().lower()):
        budget = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(amount, text))
    if isinstance(budget, bool) or not isinstance(budget, int | float) or not 0 < budget < inf:
        raise InputError(f"the budget is {budget!r}. Give a time, such as 90s, 10m or 1h30m.")
    return budget


def _read(
    data: Any,
    options: ReadOptions | Mapping[str, Any] | None,
    corrections: Iterable[str | Path],
    among: Portfolio,
    bench: Workbench,
) -> tuple[DatasetProfile, float]:
    """The corpus, and the seconds that reading it takes."""
    table, unlabelled = locate_data(data, options)
    if files := [str(Path(file).resolve()) for file in corrections]:
        table["corrections"] = files
    run = {"encoder": next(among.options(among.stages[0])).encoder}
    began = monotonic()
    corpus = bench.read(table, run)
    reading = monotonic() - began
    if keys := limits(corpus, table):
        corpus = bench.read(table := table | keys, run)
    return survey(table, unlabelled, corpus), reading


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
    def __init__(
        self,
        bench: Workbench,
        journal: SearchState,
        corpus: DatasetProfile,
        reading: float,
        clock: _Clock,
        resources: Resources,
    ) -> None:
        self._bench, self._survey, self._reading = bench, corpus, reading
        self._clock, self._resources = clock, resources
        splits = corpus.corpus.splits
        data = digest([Split(splits[name]).bare.digest for name in ("train", "dev")])
        if journal.members and journal.data != data:
            log.info("The data is not what it was last time, so the search starts again.")
        is_same = journal.data == data
        self._journal = journal if is_same else SearchState(data=data, manifest=journal.manifest)
        self._best: Entry | None = None
        self._given: list[Entry] = []
        self._announced: set[str] = set()
        log.info("%s.", corpus)

    def spend(self, portfolio: Portfolio, given: list[Entry], budget: float) -> None:
        journal, earlier, self._given = self._journal, list(self._journal.members), given
        self._clock.zero -= journal.seconds
        # If this is interrupted, the journal and `best` stay as they were.
        for member in [*given, *earlier]:
            self._write()
            with self._clock.stopped():
                self._bench.prepare(member.name)
            self._bench.run(member.name, self._resources)
        try:
            if budget > journal.finished:
                self._explore(self._planner(portfolio, budget))
                journal.finished = budget
            else:
                log.info(
                    "The search for this budget has ended, so nothing more is trained. To try "
                    "further models, give a larger --budget, or another --name to start again."
                )
        finally:
            if journal.members and self._keep_best(has_ended=journal.finished >= budget):
                log.info("The best model so far is %s.", self._bench.folder / BEST)
            elif journal.members:
                note = "This search has not ended, so %s is still the model of the last one."
                log.info(note, self._bench.folder / BEST)

    def _planner(self, portfolio: Portfolio, budget: float) -> Planner:
        run = {"encoder": next(portfolio.options(portfolio.stages[0])).encoder}
        machine = self._bench.time(time_machine, self._survey.table, run, self._resources)
        log.info("%s: %.0f GFLOPS.", machine["device"], machine["speed"] / 1e9)
        estimator = Estimator(self._survey, self._reading, machine["speed"])
        return Planner(portfolio, estimator, budget, machine["gpu"])

    def _explore(self, planner: Planner) -> None:
        journal = self._journal
        if journal.pending:
            self._train(journal.pending, planner)
        outline = planner.outline(journal.members, self._left(planner))
        if outline:
            log.info("It expects to train: %s.", ", ".join(option.family for option in outline))
        self._announce(outline)
        for stage in list(planner.stages(journal.members)):
            while entry := self._choose(planner, stage):
                if self._train(entry, planner) and not planner.portfolio.stages[stage].repeats:
                    break
        if not journal.members:
            raise RunError("no model of the portfolio could be trained in this time. See above.")

    def _left(self, planner: Planner) -> float:
        """The seconds that a member may take, if the vote is to end within the budget."""
        results = self._bench.experiment.stored.values()
        size = sum(file.stat().st_size for stored in results for file in stored.model.glob("*"))
        voting = planner.estimator.overhead(size) * bool(self._journal.members)
        return (1 - MARGIN) * planner.budget - self._clock.spent - voting

    def _choose(self, planner: Planner, stage: int) -> Entry | None:
        members, estimator = self._journal.members, planner.estimator
        for option in planner.options(stage):
            self._resources.stop.check()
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
        """None if its model cannot be had, or does not train here."""
        data, members = self._survey.table, self._journal.members
        run = planner.run_table(option, guess.batch_size, members)
        self._announce([option])
        try:
            with self._clock.stopped():
                self._bench.fetch(data, run)
        except (InputError, RunError) as error:
            self._give_up(planner, option.family, error)
            if isinstance(error, RunError):
                log.warning("With no network, only the models that are in the cache are used.")
                stages = map(planner.portfolio.options, planner.portfolio.stages)
                planner.unusable |= {o.family for stage in stages for o in stage if _is_remote(o)}
            return None
        timed = replace(self._resources, train_until=time() + TRIAL_SHARE * planner.budget)
        try:
            figures = self._bench.time(time_run, data, run, timed)
        except (InputError, RunError) as error:
            self._give_up(planner, option.family, error)
            return None
        estimate = planner.estimator.estimate(option, guess.batch_size, figures)
        log.debug("%s: guessed %s, and timed %s", option.family, guess, estimate)
        if option.download:
            # Later guesses, of other transformers, learn from this one's error.
            planner.estimator.speed *= guess.step / estimate.step
        return estimate

    def _give_up(self, planner: Planner, family: str, error: Exception) -> None:
        # If the data is wrong for the first model, it is wrong for all.
        if isinstance(error, InputError) and not self._journal.members:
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
        journal = self._journal
        log.info("[%s] %s. %s", self._progress(planner.budget), entry.name, entry.comment)
        seconds = self._left(planner) + (MARGIN + GRACE) * planner.budget - entry.rest
        journal.pending = entry
        self._write(entry)
        try:
            try:
                timed = replace(self._resources, train_until=time() + seconds)
                result = self._bench.run(entry.name, timed)
            except Interrupted:
                self._resources.stop.check()
                if not self._cut_short(entry):
                    log.warning("%s ran out of time. A larger budget resumes it.", entry.name)
                    planner.unusable |= set(planner.portfolio.candidates)
                    return False
                result = self._bench.run(entry.name, self._resources)
        except (InputError, RunError) as error:
            journal.pending = None
            self._give_up(planner, entry.family, error)
            return False
        journal.pending, journal.members = None, [*journal.members, entry]
        f1 = 100 * result.scores["dev"].f1
        log.info("[%s] %s has %.2f on dev.", self._progress(planner.budget), entry.name, f1)
        # Later members are large, and the choice among them is made once, at the end.
        if len(journal.members) == 1:
            self._keep_best(has_ended=False)
        return True

    def _cut_short(self, entry: Entry) -> bool:
        """Make a late run end at its checkpoint, if that is worth having."""
        run, stopped = entry.tables[f"runs.{entry.name}"], self._bench.workspace(entry.name)
        reached = stopped.saved_step if stopped else 0
        if not (stopped and reached) or (self._journal.members and 2 * reached < run["steps"]):
            return False
        log.info("%s is slower than it was timed, so it ends after step %d.", entry.name, reached)
        entry.effort *= reached / run["steps"]
        entry.comment += " It was slower than that, and was cut short."
        run["stop_after"] = reached
        self._write(entry)
        # Up to that step the two runs are the same, so the checkpoint is true of both.
        shorter = self._bench.workspace(entry.name)
        assert shorter is not None
        shutil.rmtree(shorter.root, ignore_errors=True)
        stopped.root.rename(shorter.root)
        return True

    def _progress(self, budget: float) -> str:
        return " of ".join(
            f"{s // 60}:{s % 60:02}" for s in map(round, (self._clock.spent, budget))
        )

    def _keep_best(self, has_ended: bool) -> bool:
        """Whether `best` was replaced. Until the search ends, that takes a model as good."""
        best, f1 = self._bench.best(self._journal.members, self._given, self._survey.corpus)
        if not (has_ended or self._matches_best(f1)):
            self._write()
            return False
        self._best = best
        self._write()
        # This takes seconds, and is what an interruption is to leave.
        self._bench.run(BEST, replace(self._resources, stop=Interruption()))
        mark_dropped(self._bench.experiment)
        self._write()
        return True

    def _matches_best(self, f1: float) -> bool:
        """Scores on different dev splits cannot be compared, so the old model then stays."""
        try:
            old = read_result(self._bench.folder / BEST)
        except Damaged:
            return True
        own = self._bench.experiment.results[self._journal.members[0].name]
        return old.run.splits.get("dev") == own.run.splits["dev"] and f1 >= old.scores["dev"].f1

    def _write(self, *more: Entry) -> None:
        journal, survey = self._journal, self._survey
        entries = [*self._given, *journal.members, *more, *filter(None, [self._best])]
        journal.seconds = round(self._clock.spent, 1)
        journal.save(
            self._bench.folder, render(self._bench.name, str(survey), survey.table, entries)
        )


def _is_remote(option: Option) -> bool:
    """Whether its model would have to be downloaded."""
    files = ("model.safetensors", "pytorch_model.bin")
    return bool(option.download) and not any(hub.cached(str(option.download), f) for f in files)

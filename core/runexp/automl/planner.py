"""Which model to train next, and for how long. Nothing here trains or waits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from runexp import hub
from runexp.automl.portfolio import Option, Portfolio, change_lowest
from runexp.automl.state import Entry
from runexp.automl.timing import Estimate, Estimator
from runexp.errors import count
from runexp.manifest.layers import Table

# A candidate is trained again only with this many times the effort.
AGAIN = 2
FIRST_SEED = 13
# A model that has been timed may do with this share of its `least`, since timing another costs too.
ONCE_TIMED = 0.8
# A run goes past its candidate's `most` only within this share of its stage's time.
PLENTY = 1 / 3
# The budgets, in minutes, that may be suggested.
BUDGETS = (1, 2, 5, 10, 20, 30, 40, 60, 120, 240, 480)


def _run_of(member: Entry) -> Table:
    return member.tables[f"runs.{member.name}"]


@dataclass
class Planner:
    """Chooses from a portfolio, for one corpus and one budget."""

    portfolio: Portfolio
    estimator: Estimator
    budget: float
    on_gpu: bool
    # The candidates that failed, or could not be fetched.
    unusable: set[str] = field(default_factory=set)
    # The dev F1 of each finished member, by its name.
    scores: dict[str, float] = field(default_factory=dict)

    def stages(self, members: Sequence[Entry]) -> Iterator[int]:
        """The stages still to run. The first is skipped once there is any model."""
        done = {member.stage for member in members if member.budget == self.budget}
        for number, stage in enumerate(self.portfolio.stages):
            if stage.repeats or not (number in done or (number == 0 and members)):
                yield number

    def options(self, stage: int) -> Iterator[Option]:
        profile = self.estimator.profile
        met = {"gpu": self.on_gpu, "unlabelled": bool(profile.unlabelled)}
        for option in self.portfolio.options(self.portfolio.stages[stage]):
            candidate, language = option.candidate, profile.language
            reads = language in (candidate.languages or [language])
            suits = reads and language not in candidate.other_than
            if suits and all(map(met.get, candidate.needs)) and option.family not in self.unusable:
                yield option

    def allowance(self, stage: int, members: Sequence[Entry], left: float) -> float:
        """The stage's share of the time, or all of it if the next stage could use none."""
        share, after = self.portfolio.stages[stage].share * left, stage + 1
        if members or after == len(self.portfolio.stages):
            return share
        guesses = ((option, self.estimator.guess(option)) for option in self.options(after))
        rest = self.portfolio.stages[after].share * (left - share)
        return share if any(self.steps(*guess, members, rest) for guess in guesses) else left

    def steps(
        self, option: Option, estimate: Estimate, members: Sequence[Entry], seconds: float
    ) -> int | None:
        """The training steps that fit in `seconds`, or None if that is too few."""
        if option.stage.longer:
            steps = self._doubled_steps(option, members)
            return steps if 0 < steps <= estimate.steps_within(seconds) else None
        candidate, in_epoch = option.candidate, estimate.steps_in_epoch
        least = candidate.least.in_steps(in_epoch)
        most = max(least, candidate.most.in_steps(in_epoch))
        stretched = min(int(option.stage.stretch * most), estimate.steps_within(PLENTY * seconds))
        steps = min(estimate.steps_within(seconds), max(most, stretched))
        earlier = [member.effort for member in members if member.family == option.family]
        is_new = option.cost * steps >= AGAIN * max(earlier, default=0)
        is_enough = steps >= least * (1 if estimate.is_guess else ONCE_TIMED)
        return steps if is_enough and is_new else None

    def _doubled_steps(self, option: Option, members: Sequence[Entry]) -> int:
        """Twice its last member's steps, if that is the best on dev and can improve. Or else 0."""
        best = max(members, key=lambda member: self.scores.get(member.name, 0), default=None)
        last = next((m for m in reversed(members) if m.family == option.family), None)
        if last is None or last is not best or not 0 < self.scores.get(last.name, 0) < 1:
            return 0
        steps = _run_of(last)["steps"]
        # Of the candidate's depths, only the member's own gives its effort.
        return AGAIN * steps if option.cost * steps == last.effort else 0

    def larger_budget(self, members: Sequence[Entry], spent: float) -> str | None:
        """A sentence that says what the next larger budget would add, if any would."""
        for minutes in (minutes for minutes in BUDGETS if 60 * minutes >= 1.5 * self.budget):
            larger = replace(self, budget=60 * minutes)
            if more := larger.outline(members, larger.budget - spent):
                return (
                    f"The same command with --budget {minutes}m would keep these models, and "
                    f"expects to add {', '.join(map(str, more))}."
                )
        return None

    def outline(self, members: Sequence[Entry], left: float) -> list[Option]:
        """The models that would be trained, if every estimate of time were exact."""
        members, chosen = list(members), []
        for stage in self.stages(members):
            while True:
                seconds = self.allowance(stage, members, left)
                guesses = ((option, self.estimator.guess(option)) for option in self.options(stage))
                fits = (
                    (*pair, steps)
                    for pair in guesses
                    if (steps := self.steps(*pair, members, seconds))
                )
                if fit := next(fits, None):
                    chosen.append(fit[0])
                    members.append(self.entry(*fit, members, stage))
                    left -= members[-1].seconds
                if not (fit and self.portfolio.stages[stage].repeats):
                    break
        return chosen

    def run_table(self, option: Option, batch_size: int, members: Sequence[Entry]) -> Table:
        turn = len(members)
        if option.stage.longer:
            # The same seed and head as last time.
            turn = [_run_of(m)["seed"] for m in members if m.family == option.family][
                -1
            ] - FIRST_SEED
        head = self.portfolio.head(self.estimator.profile.corpus.label_kind, turn)
        chosen = {"batch_size": batch_size, "seed": FIRST_SEED + turn}
        run = self.portfolio.run | head | chosen | option.candidate.run
        return {"encoder": None} | run | {"encoder": option.encoder}

    def trial_table(self, option: Option, batch_size: int, members: Sequence[Entry]) -> Table:
        """A run to time. It downloads no weights, since the model may prove too slow to train."""
        run = self.run_table(option, batch_size, members)
        is_transformer = option.lowest.get("name") == "transformer"
        if option.download and is_transformer and not hub.is_downloaded(option.download):
            run["encoder"] = change_lowest(option.encoder, {"random_weights": True})
        return run

    def entry(
        self, option: Option, estimate: Estimate, steps: int, members: Sequence[Entry], stage: int
    ) -> Entry:
        candidate, profile = option.candidate, self.estimator.profile
        again = sum(member.family == option.family for member in members)
        name, epochs = (
            option.family + (f"_{again + 1}" if again else ""),
            steps / estimate.steps_in_epoch,
        )
        run = self.run_table(option, estimate.batch_size, members)
        # The learning rate falls to zero, so the last weights are nearly always the best.
        run |= {"steps": steps, "evaluate_every": 2 * int(epochs) + 2}
        tables = {}
        if candidate.pretrain:
            text = {"unlabelled": profile.unlabelled, "max_unlabelled": steps * estimate.batch_size}
            keys = {key: run[key] for key in ("encoder", "steps", "batch_size")}
            tables[f"pretrain.{name}_text"] = keys | candidate.pretrain | {"data": text}
            run = {"init": f"{name}_text"} | {k: v for k, v in run.items() if k != "encoder"}
        tables[f"runs.{name}"] = run | ({"folds": candidate.folds} if candidate.folds else {})
        seconds = estimate.seconds(steps)
        return Entry(
            name=name,
            comment=f"{self.portfolio.stages[stage].purpose}: {count(steps, 'step')}, or "
            f"{epochs:.1f} epochs, in about {seconds:,.0f} s.",
            tables=tables,
            family=option.family,
            effort=option.cost * steps,
            stage=stage,
            budget=self.budget,
            seconds=seconds,
            rest=estimate.rest / (candidate.folds or 1) - estimate.encoding,
        )

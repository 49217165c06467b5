"""Which model to train next, and for how long. Nothing here trains or waits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from runexp.automl.portfolio import Option, Portfolio
from runexp.automl.state import Entry
from runexp.automl.timing import Estimate, Estimator
from runexp.errors import count
from runexp.manifest.layers import Table

# A candidate is trained again only with this many times the effort.
AGAIN = 2
FIRST_SEED = 13


@dataclass
class Planner:
    """Chooses from a portfolio, for one corpus and one budget."""

    portfolio: Portfolio
    estimator: Estimator
    budget: float
    on_gpu: bool
    # The candidates that failed, or could not be fetched.
    unusable: set[str] = field(default_factory=set)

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
            languages, needs = option.candidate.languages, option.candidate.needs
            suits = all(map(met.get, needs)) and (not languages or profile.language in languages)
            if suits and option.family not in self.unusable:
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
        candidate, in_epoch = option.candidate, estimate.steps_in_epoch
        least = candidate.least.in_steps(in_epoch)
        steps = min(estimate.steps_within(seconds), max(least, candidate.most.in_steps(in_epoch)))
        earlier = [member.effort for member in members if member.family == option.family]
        is_new = option.cost * steps >= AGAIN * max(earlier, default=0)
        return steps if steps >= least and is_new else None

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
        head = self.portfolio.head(self.estimator.profile.corpus.label_kind, len(members))
        chosen = {"batch_size": batch_size, "seed": FIRST_SEED + len(members)}
        return (
            {"encoder": None} | head | chosen | option.candidate.run | {"encoder": option.encoder}
        )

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
            rest=estimate.rest / (candidate.folds or 1),
        )

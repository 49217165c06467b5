"""Choosing `best`: the best model on dev, or a vote of several; and its headline score."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from runexp.automl.state import BEST, Entry, Headline
from runexp.data.holdout import related
from runexp.ensemble.members import Member
from runexp.ensemble.voting import Fit, Vote, fit_vote, least_squares_weights
from runexp.errors import count
from runexp.evaluation.results import Result
from runexp.evaluation.scoring import score
from runexp.evaluation.significance import f1_interval, paired_test, record_counts
from runexp.manifest.layers import Table
from runexp.records import Example, is_single_label

# A member with less of the weight than this is not worth its time in prediction.
LEAST_WEIGHT = 0.08
# Nor is a given model that adds less to the F1 of the vote.
LEAST_GAIN = 0.001
# Fewer dev records than this, and than half of dev, are too few to choose on.
FEWEST_UNSEEN = 50
# A vote must beat the best member with this one-sided p-value, on records that did not fit it.
SIGNIFICANCE = 0.1
_ORIGINS = {"hold_out_test": "held out from train", "hold_out_texts": "of the checked sample"}


class Choice(NamedTuple):
    """The step `best`, its dev F1, and the member that it is, unless it is a vote."""

    entry: Entry
    f1: float
    winner: Entry | None


def choose_best(
    trained: Sequence[Entry], given: Sequence[Entry], results: Mapping[str, Result]
) -> Choice:
    """Only the dev records that no model was trained on take part, if there are enough."""
    entries = [*trained, *given]
    gold = results[entries[0].name].records("dev")[0]
    seen = {name for entry in entries for name in results[entry.name].scores["dev"].seen_ids}
    rows = [at for at, example in enumerate(gold) if example.id not in seen]
    if len(rows) < min(FEWEST_UNSEEN, len(gold) / 2):
        # Too few are left to choose on, so the given models that have seen the rest drop out.
        fair = [entry for entry in given if not results[entry.name].scores["dev"].seen_ids]
        if len(fair) < len(given):
            return choose_best(trained, fair, results)
        rows = list(range(len(gold)))
    gold, members = (
        [gold[at] for at in rows],
        [_rows(_member(results[e.name]), rows) for e in entries],
    )
    scores = [score(gold, member.examples).f1 for member in members]
    f1, first = max(scores), scores.index(max(scores))
    winner, comment = entries[first], f"The best model on dev, at {100 * f1:.2f}."
    if members[1:]:
        voted, voters, vote = _best_vote(members[: len(trained)], members[len(trained) :], gold)
        if voters[1:] and voted > f1 and _gain_is_real(voters, members[first], gold):
            table = {
                "members": [m.name for m in voters],
                "weights": [*vote.weights],
                "fit_on": "dev",
            }
            comment = (
                f"A vote, with its weights and threshold fitted on dev. It has "
                f"{100 * voted:.2f} there, and {winner.name} alone {100 * f1:.2f}."
            )
            return Choice(Entry.of("ensembles", BEST, comment, table), voted, None)
        comment += " No vote clearly gained on it."
    section = "models" if winner in given else "runs"
    return Choice(Entry.of(section, BEST, comment, {"extends": winner.name}), f1, winner)


def refitted(winner: Entry, steps: int) -> Entry:
    """The step `best` as that member, trained again on train and dev together."""
    comment = f"{winner.name} again, on train and dev together. Its dev score is {winner.name}'s."
    table = {"extends": winner.name, "refit": winner.name, "steps": steps}
    return Entry.of("runs", BEST, comment, table)


def headline(best: Result, data: Table) -> Headline:
    """The score on test, without any texts that a model behind `best` was trained on."""
    pairs = list(zip(*best.records("test"), strict=True)) if "test" in best.scores else []
    pairs = [pair for pair in pairs if pair[0].id not in best.scores["test"].seen_ids]
    if best.agreement is not None:
        return Headline(agreement=best.agreement, measured_on="the texts that it learnt from")
    if not any(truth.spans for truth, _ in pairs):
        return Headline(measured_on="no labelled text that it had not seen. Label more")
    gold, predicted = zip(*pairs, strict=True)
    low, high = f1_interval(record_counts(gold, predicted))
    origin = next((words for key, words in _ORIGINS.items() if data.get(key)), "of test")
    words = f"{count(len(gold), 'record')} {origin}"
    estimate = ", as estimated from their partial labels" * any(e.partial for e in gold)
    measured_on = f"{words}, which chose nothing{estimate}"
    return Headline(f1=score(gold, predicted).f1, low=low, high=high, measured_on=measured_on)


def _member(result: Result) -> Member:
    run = result.run
    predicted = result.records("dev")[1]
    return Member(run.step, predicted, run.labels, run.nested, run.single_label, run.abstains)


def _rows(member: Member, rows: Sequence[int]) -> Member:
    return replace(member, examples=[member.examples[at] for at in rows])


def _best_vote(
    trained: Sequence[Member], given: Sequence[Member], gold: Sequence[Example]
) -> tuple[float, list[Member], Vote]:
    """The F1 of a vote of the trained members and of the given ones that help, and that vote."""

    def attempt(members: Sequence[Member]) -> tuple[float, list[Member], Vote]:
        voters, vote = _fit(members, gold)
        return score(gold, vote.combine(voters, warn=False)).f1, voters, vote

    best = attempt(trained)
    for member in given:
        trial = attempt([*trained, *(m for m in best[1] if m in given), member])
        best = trial if trial[0] > best[0] + LEAST_GAIN else best
    return best


def _fit(members: Sequence[Member], gold: Sequence[Example]) -> tuple[list[Member], Vote]:
    shares = zip(members, least_squares_weights(members, gold), strict=True)
    kept = [(member, round(share, 2)) for member, share in shares if share >= LEAST_WEIGHT]
    voters, weights = [member for member, _ in kept], [weight for _, weight in kept]
    threshold: Fit | None = None if is_single_label(gold) else "fit"
    return voters, fit_vote(voters, weights, threshold, gold=gold)


def _gain_is_real(members: Sequence[Member], rival: Member, gold: Sequence[Example]) -> bool:
    """Fit the vote on each half of dev, apply it to the other, and test it against `rival`."""
    groups = related(gold)
    halves = [sorted(at for group in groups[side::2] for at in group) for side in (0, 1)]
    if not all(halves):
        return False
    voted: dict[int, Example] = {}
    for fitting, scored in (halves, halves[::-1]):
        voters, vote = _fit([_rows(m, fitting) for m in members], [gold[at] for at in fitting])
        names = {voter.name for voter in voters}
        rest = [_rows(member, scored) for member in members if member.name in names]
        voted.update(zip(scored, vote.combine(rest, warn=False), strict=True))
    counts = record_counts(gold, [voted[at] for at in range(len(gold))])
    gain, p = paired_test(counts, record_counts(gold, rival.examples))
    return gain > 0 and p / 2 < SIGNIFICANCE

"""Choosing `best`: the best model on dev, or a vote of several."""

from collections.abc import Mapping, Sequence

from runexp.automl.state import BEST, Entry
from runexp.data.corpus import Corpus
from runexp.ensemble.members import Member
from runexp.ensemble.voting import Fit, fit_vote, least_squares_weights
from runexp.evaluation.results import Result
from runexp.evaluation.scoring import score

# A member with less of the weight than this is not worth its time in prediction.
LEAST_WEIGHT = 0.08
# Nor is a given model that adds less to the F1 of the vote.
LEAST_GAIN = 0.001


def choose_best(
    trained: Sequence[Entry], given: Sequence[Entry], results: Mapping[str, Result], corpus: Corpus
) -> tuple[Entry, float]:
    """The step `best`, and its dev F1. It is a vote if that gains on dev."""
    entries = [*trained, *given]
    first = max(entries, key=lambda entry: results[entry.name].scores["dev"].f1)
    f1 = results[first.name].scores["dev"].f1
    comment = f"The best model on dev, at {100 * f1:.2f}."
    if entries[1:]:
        members = [_member(results[entry.name]) for entry in entries]
        voted, weights = _vote(members[: len(trained)], corpus)
        for member in members[len(trained) :]:
            kept = [m for at, m in enumerate(members) if at < len(trained) or m.name in weights]
            trial = _vote([*kept, member], corpus)
            if trial[0] > voted + LEAST_GAIN:
                voted, weights = trial
        if voted > f1 and len(weights) > 1:
            table = {"members": list(weights), "weights": list(weights.values()), "fit_on": "dev"}
            comment = (
                f"A vote, with its weights and threshold fitted on dev. It has "
                f"{100 * voted:.2f} there, and {first.name} alone {100 * f1:.2f}."
            )
            return Entry(name=BEST, comment=comment, tables={f"ensembles.{BEST}": table}), voted
        comment += " No vote gained on it."
    tables = {f"{'models' if first in given else 'runs'}.{BEST}": {"extends": first.name}}
    return Entry(name=BEST, comment=comment, tables=tables), f1


def _member(result: Result) -> Member:
    run = result.run
    return Member(run.step, result.records("dev")[1], run.labels, run.nested, run.single_label)


def _vote(members: Sequence[Member], corpus: Corpus) -> tuple[float, dict[str, float]]:
    """The dev F1 of their vote, and its weights."""
    gold = corpus.splits["dev"]
    shares = zip(members, least_squares_weights(members, gold), strict=True)
    weights = {member.name: round(share, 2) for member, share in shares if share >= LEAST_WEIGHT}
    members = [member for member in members if member.name in weights]
    fit: Fit | None = None if corpus.is_single_label else "fit"
    vote = fit_vote(members, list(weights.values()), fit, gold=gold)
    return score(gold, vote.combine(members, warn=False)).f1, weights

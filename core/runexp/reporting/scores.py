"""One score as text, for `runexp score` and `runexp evaluate`."""

from runexp.evaluation.scoring import Score
from runexp.reporting.layout import text_table


def describe_score(score: Score) -> str:
    """A table in percentages, with a row for each label and for each micro-average."""
    rows = [["label", "precision", "recall", "F1", "correct", "predicted", "gold"]]
    totals = {"all entities": score.entities, "all relations": score.relations, "all labels": score}
    for label, counts in (*score.labels.items(), *totals.items()):
        if counts is None:
            continue
        ratios = (f"{100 * ratio:.2f}" for ratio in (counts.precision, counts.recall, counts.f1))
        predicted = f"{counts.predicted:.{int(isinstance(score.predicted, float))}f}"
        rows.append([label, *ratios, str(counts.correct), predicted, str(counts.gold)])
    lines = text_table(rows, [False] + [True] * 6)
    if score.accuracy is not None:
        lines += ["", f"Accuracy {100 * score.accuracy:.2f}, macro F1 {100 * score.macro_f1:.2f}."]
    if links := score.links:
        right = f"{links.correct:,} right of {links.gold:,} linked spans"
        given = f"with {links.predicted:,} links given"
        lines += ["", f"Link accuracy {100 * links.accuracy:.2f}: {right}, {given}."]
    if score.estimated:
        lines += ["", "The gold is partial, so precision and F1 are estimates."]
    if score.f1_interval:
        low, high = (100 * bound for bound in score.f1_interval)
        lines += ["", f"The 95% interval of F1 is {low:.2f} to {high:.2f}."]
    return "\n".join(lines)

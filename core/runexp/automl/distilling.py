"""`auto --fast`: the small student of the search's best model."""

from collections.abc import Callable
from dataclasses import replace

from runexp.automl.growing import GrowingManifest
from runexp.automl.portfolio import Option, Portfolio
from runexp.automl.profile import ENOUGH_HELD_OUT, profile_dataset
from runexp.automl.state import STUDENT, TEACHER, Entry
from runexp.automl.timing import Estimator
from runexp.errors import count
from runexp.manifest.layers import Table
from runexp.steps.context import Report
from runexp.steps.teachers import TEXTS

# The seconds that exporting a small model takes, mostly in importing the exporter.
EXPORT_SECONDS = 15
# A student is never cut short, so it is planned to take only this share of its time.
SAFETY = 0.9
# The texts a second of a model whose result does not give its speed.
UNKNOWN_SPEED = 50


def plan_student(
    manifest: GrowingManifest,
    portfolio: Portfolio,
    estimator: Estimator,
    time_run: Callable[[Table], Report],
    seconds: float,
) -> Entry:
    """The student's run, after the teacher's step if that is a vote."""
    student, profile, best = portfolio.student, manifest.profile, manifest.choose_best().entry
    run = portfolio.run | student.run | student.heads.get(profile.corpus.label_kind, {})
    if "head" not in run:
        run |= portfolio.head(profile.corpus.label_kind, 0)
    data = _student_data(manifest)
    if not manifest.teaching:
        experiment, step = manifest.trial(profile.table | data, run)
        profile = profile_dataset(profile.table, [], experiment.datasets.corpus(step))
    train, unlabelled = profile.corpus.splits["train"], len(profile.corpus.splits.get(TEXTS, ()))
    option, estimator = (
        Option(STUDENT, student, portfolio.stages[0]),
        replace(estimator, profile=profile),
    )
    run["batch_size"] = estimator.guess(option).batch_size
    estimate = estimator.estimate(option, run["batch_size"], time_run(run))
    seconds = SAFETY * (seconds - estimate.rest - EXPORT_SECONDS)

    members = best.table.get("members") or [best.table["extends"]]
    speeds = (manifest.results[name].run.texts_per_second or UNKNOWN_SPEED for name in members)
    per_text, partial = sum(1 / speed for speed in speeds), sum(bool(e.partial) for e in train)
    affordable = max(1, int(student.labelling * seconds / per_text) - partial)
    if manifest.teaching:
        # Its texts are those of its teachers, so they cannot be fewer.
        affordable = max(affordable, unlabelled)
    elif unlabelled > affordable:
        data["max_unlabelled"] = affordable
    texts = min(affordable, max(unlabelled, int(student.growth * len(train))))
    labelling = (partial + texts) * per_text

    in_epoch = estimate.steps_in_epoch * (1 + texts / len(train))
    least, most = (length.in_steps(in_epoch) for length in (student.least, student.most))
    steps = max(least, min(most, int((seconds - labelling) / estimate.step)))
    teacher = best.table.get("extends", TEACHER)
    distill = {"name": "distill", "teacher": teacher, "weight": 0.0, "texts": texts}
    run |= {"strategies": [distill, *run.get("strategies", ())], "steps": steps}
    run |= {"evaluate_every": 2 * int(steps / in_epoch) + 2, **manifest.teachers}
    tables = {f"ensembles.{TEACHER}": best.table} if teacher == TEACHER else {}
    tables[f"runs.{STUDENT}"] = run | ({"data": data} if data else {})
    comment = (
        f"A small student of {teacher}, which labels {count(partial + texts, 'text')} for it: "
        f"{count(steps, 'step')}, in about {estimate.seconds(steps) + labelling:,.0f} s."
    )
    return Entry(name=STUDENT, comment=comment, tables=tables)


def _student_data(manifest: GrowingManifest) -> Table:
    """It also learns from the unlabelled text, and from the part of dev that can be spared."""
    profile = manifest.profile
    data: Table = {TEXTS: profile.unlabelled} if profile.unlabelled else {}
    is_large = len(profile.corpus.splits.get("dev", ())) > ENOUGH_HELD_OUT
    if not manifest.teaching and (is_large or "max_dev" in profile.table):
        data |= {"max_dev": ENOUGH_HELD_OUT, "spare_dev": "train"}
    return data

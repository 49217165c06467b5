"""`auto --fast`: the small student of the search's best model."""

from collections.abc import Callable
from dataclasses import replace

from runexp.automl.growing import GrowingManifest
from runexp.automl.portfolio import Option, Portfolio, change_lowest
from runexp.automl.profile import ENOUGH_HELD_OUT, DatasetProfile, profile_dataset
from runexp.automl.state import STUDENT, TEACHER, Entry
from runexp.automl.timing import Estimator
from runexp.digests import digest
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
    best: Entry,
    portfolio: Portfolio,
    estimator: Estimator,
    time_run: Callable[[Table], Report],
    seconds: float,
) -> Entry:
    """The student's run, after the teacher's step if that is a vote."""
    student, profile = portfolio.student, manifest.profile
    run, data = _student_run(portfolio, profile), _student_data(manifest)
    unlabelled = len(profile.corpus.splits.get(TEXTS, ()))
    if not manifest.teaching:
        experiment, step = manifest.trial(profile.table | data, run)
        corpus = experiment.datasets.corpus(step)
        # Only as many of these are used as the teacher can label, which takes far longer.
        unlabelled = len((splits := dict(corpus.splits)).pop(TEXTS, ()))
        profile = profile_dataset(profile.table, [], replace(corpus, splits=splits))
    option = Option(STUDENT, student, portfolio.stages[0])
    estimator = replace(estimator, profile=profile)
    # A step of so small a model is mostly overhead, and synthetic texts add to its corpus.
    size = min(2 * estimator.guess(option).batch_size, student.max_batch_size)
    estimate = estimator.estimate(option, run.setdefault("batch_size", size), time_run(run))
    seconds = SAFETY * (seconds - estimate.rest - EXPORT_SECONDS)

    train = profile.corpus.splits["train"]
    members = best.table.get("members") or [best.table["extends"]]
    speeds = (manifest.results[name].run.texts_per_second or UNKNOWN_SPEED for name in members)
    per_text, partial = sum(1 / speed for speed in speeds), sum(bool(e.partial) for e in train)
    affordable = max(1, int(student.labelling * seconds / per_text) - partial)
    if manifest.teaching:
        # It shares its unlabelled texts with its teachers, so they cannot be fewer.
        affordable = max(affordable, unlabelled)
    elif unlabelled > affordable:
        data["max_unlabelled"] = affordable
    has_mentions = profile.corpus.task == "spans"
    texts = min(affordable, max(unlabelled, int(student.growth * len(train) * has_mentions)))
    labelling = (partial + texts) * per_text

    in_epoch = estimate.steps_in_epoch * (1 + texts / len(train))
    least, most = (length.in_steps(in_epoch) for length in (student.least, student.most))
    steps = max(least, min(most, int((seconds - labelling) / estimate.step)))
    teacher = best.table.get("extends", TEACHER)
    distill = {
        "name": "distill",
        "teacher": teacher,
        "scores": False,
        "weight": 0.0,
        "texts": texts,
    }
    run |= {"strategies": [distill, *run.get("strategies", ())], "steps": steps}
    run |= {"evaluate_every": 2 * int(steps / in_epoch) + 2, **manifest.teachers}
    tables = {} if "extends" in best.table else {f"ensembles.{TEACHER}": best.table}
    tables[f"runs.{STUDENT}"] = run | ({"data": data} if data else {})
    comment = (
        f"A small student of {teacher}, which labels {count(partial + texts, 'text')} for it: "
        f"{count(steps, 'step')}, in about {estimate.seconds(steps) + labelling:,.0f} s."
    )
    return Entry(name=STUDENT, comment=comment, tables=tables, family=student_key(manifest, best))


def student_key(manifest: GrowingManifest, best: Entry) -> str:
    """A digest of what a student is planned for."""
    return digest([best.table, _student_data(manifest)])


def _student_run(portfolio: Portfolio, profile: DatasetProfile) -> Table:
    student, corpus = portfolio.student, profile.corpus
    heads = student.heads if profile.train.records >= student.heads_from else {}
    head = heads.get(corpus.label_kind) or portfolio.head(corpus.label_kind, 0)
    run = portfolio.run | head | student.run
    inside = sum(s.end - s.start for e in corpus.splits["train"] for s in e.spans or ())
    is_prose = corpus.task == "classes" or 2 * inside < profile.train.characters
    keys = student.unspaced_prose if corpus.has_character_positions and is_prose else {}
    return run | {"encoder": change_lowest(run["encoder"], keys)}


def _student_data(manifest: GrowingManifest) -> Table:
    """It also learns from the unlabelled text, and from the part of dev that can be spared."""
    profile = manifest.profile
    data: Table = {TEXTS: profile.unlabelled} if profile.unlabelled else {}
    is_large = len(profile.corpus.splits.get("dev", ())) > 1.2 * ENOUGH_HELD_OUT
    if not manifest.teaching and (is_large or "max_dev" in profile.table):
        data |= {"max_dev": ENOUGH_HELD_OUT, "spare_dev": "train"}
    return data

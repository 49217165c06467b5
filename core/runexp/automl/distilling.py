"""`auto --fast`: the small student of the search's best model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

from runexp.automl.growing import GrowingManifest
from runexp.automl.portfolio import Option, Portfolio, change_lowest, lowest_of
from runexp.automl.profile import ENOUGH_HELD_OUT, profile_dataset
from runexp.automl.state import STUDENT, TEACHER, Entry
from runexp.automl.timing import Estimator
from runexp.digests import digest
from runexp.errors import count
from runexp.manifest.layers import UNSET, Table, merge, without_unset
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
    run, data = student_run(portfolio, manifest), _student_data(manifest)
    others = profile.corpus.splits.get(TEXTS, ())
    if not manifest.teaching:
        experiment, step = manifest.trial(profile.table | data, run)
        corpus = experiment.datasets.corpus(step)
        # Only as many of these are used as the teacher can label, which takes far longer.
        others = (splits := dict(corpus.splits)).pop(TEXTS, ())
        profile = profile_dataset(profile.table, [], replace(corpus, splits=splits))
    option = Option(STUDENT, student, portfolio.stages[0])
    estimator = replace(estimator, profile=profile)
    # A step of so small a model is mostly overhead, and synthetic texts add to its corpus.
    size = min(2 * estimator.guess(option).batch_size, student.max_batch_size)
    estimate = estimator.estimate(option, run.setdefault("batch_size", size), time_run(run))
    seconds = SAFETY * (seconds - estimate.rest - EXPORT_SECONDS)

    train, unlabelled = profile.corpus.splits["train"], len(others)
    # Speeds were measured on labelled records, and an unlabelled text may take as long as several.
    length = max(1, fmean([len(e.text) for e in others] or [0]) / fmean(len(e.text) for e in train))
    members = best.table.get("members") or [best.table["extends"]]
    speeds = (manifest.results[name].run.texts_per_second or UNKNOWN_SPEED for name in members)
    per_text, partial = sum(1 / speed for speed in speeds), sum(bool(e.partial) for e in train)
    affordable = max(1, int((student.labelling * seconds / per_text - partial) / length))
    if manifest.teaching:
        # It shares its unlabelled texts with its teachers, so they cannot be fewer.
        affordable = max(affordable, unlabelled)
    elif unlabelled > affordable:
        data["max_unlabelled"] = affordable
    has_mentions = profile.corpus.task == "spans"
    texts = min(affordable, max(unlabelled, int(student.growth * len(train) * has_mentions)))
    labelling = (partial + length * texts) * per_text

    in_epoch = estimate.steps_in_epoch * (1 + length * texts / len(train))
    least, most = (limit.in_steps(in_epoch) for limit in (student.least, student.most))
    steps = max(least, min(most, (seconds - labelling) / estimate.step))
    epochs = max(1, int(steps / in_epoch))
    seconds = estimate.seconds(int(epochs * in_epoch)) + labelling
    teacher = best.table.get("extends", TEACHER)
    distill = {
        "name": "distill",
        "teacher": teacher,
        "scores": False,
        "weight": 0.0,
        "texts": texts,
    }
    run |= {"strategies": [distill, *run.get("strategies", ())], "epochs": epochs}
    run |= {"evaluate_every": epochs, **manifest.teachers}
    tables = {} if "extends" in best.table else {f"ensembles.{TEACHER}": best.table}
    tables[f"runs.{STUDENT}"] = run | ({"data": data} if data else {})
    comment = (
        f"A small student of {teacher}, which labels {count(partial + texts, 'text')} for it: "
        f"{count(epochs, 'epoch')}, in about {seconds:,.0f} s."
    )
    return Entry(name=STUDENT, comment=comment, tables=tables)


def student_key(portfolio: Portfolio, manifest: GrowingManifest, best: Entry) -> str:
    """A digest of what a student is planned for."""
    return digest([best.table, student_run(portfolio, manifest), _student_data(manifest)])


def student_run(portfolio: Portfolio, manifest: GrowingManifest) -> Table:
    """The student's keys for this corpus, apart from its teaching and its length."""
    student, train, corpus = portfolio.student, manifest.profile.train, manifest.profile.corpus
    inside = sum(s.end - s.start for e in corpus.splits["train"] for s in e.spans or ())
    is_prose = corpus.task == "classes" or 2 * inside < train.characters
    met = {corpus.label_kind: True, "prose": is_prose, "characters": corpus.has_character_positions}
    run = portfolio.run | portfolio.head(corpus.label_kind, 0) | student.run
    for case in student.cases:
        if all(map(met.get, case.needs)) and train.records >= case.least_records:
            run = merge(run, case.run)
    if lowest_of(run["encoder"]).get("start_from") is True:
        start = _pretrained_layer(manifest.state.members) or UNSET
        run["encoder"] = change_lowest(run["encoder"], {"start_from": start})
    return without_unset(run)


def _pretrained_layer(members: Sequence[Entry]) -> Table | None:
    """The first layer of the most trained member's pretrained model. A word alone needs no more."""
    for member in sorted(members, key=lambda member: -member.effort):
        # After pretraining, the first table is the one that names the encoder.
        lowest = lowest_of(next(iter(member.tables.values())).get("encoder", {}))
        is_pretrained = "model" in lowest and not lowest.get("random_weights")
        if is_pretrained and lowest.get("name") == "transformer":
            return {"name": "transformer", "model": lowest["model"], "layers": 1}
    return None


def _student_data(manifest: GrowingManifest) -> Table:
    """It also learns from the unlabelled text, and from the part of dev that can be spared."""
    profile = manifest.profile
    data: Table = {TEXTS: profile.unlabelled} if profile.unlabelled else {}
    is_large = len(profile.corpus.splits.get("dev", ())) > 1.2 * ENOUGH_HELD_OUT
    if not manifest.teaching and (is_large or "max_dev" in profile.table):
        data |= {"max_dev": ENOUGH_HELD_OUT, "spare_dev": "train"}
    return data

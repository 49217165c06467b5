"""A text that a model was trained on chooses nothing, and is not counted as its success."""

import json
import shutil

import pytest

import runexp
import tiny
from project import LSTM
from runexp.evaluation.scoring import score
from runexp.io.native import read_native
from runexp.models.calibration import calibrate
from runexp.pipeline.runner import Runner

RUN = f'{LSTM}\nhead = "softmax"\nlearning_rate = 3e-2\nsteps = 40\n'
pytestmark = pytest.mark.usefixtures("no_dry_run")


def numbered(first, last):
    """Records with distinct texts, the same for the same numbers."""
    records = list(tiny.records(last))
    return [records[at] | {"text": f"{records[at]['text']} {at}"} for at in range(first, last)]


def write(project, **splits):
    for split, records in splits.items():
        tiny.write_lines(project.corpus / f"{split}.jsonl", records)


def seen(project, step, split):
    return len(project.read("metrics.json", step)[split].get("seen_ids", ()))


def test_dev_texts_that_are_in_train_choose_no_epoch_and_no_calibration(project):
    wrong = [record | {"spans": record["spans"][:1]} for record in numbered(0, 10)]
    write(project, train=numbered(0, 30), dev=[*wrong, *numbered(30, 40)])
    project.write(f'[runs.a]\n{RUN}[runs.raw]\nextends = "a"\ncalibrate = false').run()
    raw = project.step("raw")
    gold, predicted = (read_native(raw / part / "dev.jsonl") for part in ("gold", "predictions"))
    best = max(epoch["dev_f1"] for epoch in project.read("run.json", "raw")["history"])
    assert best == score(gold[10:], predicted[10:]).f1 != score(gold, predicted).f1
    expected = calibrate(gold[10:], predicted[10:], False, False)
    assert project.read("model/runexp.json")["calibration"] == expected.model_dump(mode="json")


def test_an_earlier_model_cannot_win_by_the_texts_that_it_was_trained_on(project, caplog, cli):
    write(project, train=numbered(0, 30), dev=numbered(30, 40), test=numbered(40, 50))
    project.write(f'[runs.a]\n{RUN}[ensembles.v]\nmembers = ["a"]').run()
    shutil.copytree(project.step("v"), project.root / "old")
    shutil.copytree(project.step("v") / "model", project.root / "shipped")
    # The earlier model is right on the texts that it knows, and the list on the others.
    text = {"text": "zz q", "spans": [{"start": 3, "end": 4, "label": "LOC"}]}
    write(project, train=numbered(50, 60), dev=[*numbered(0, 20), text], test=numbered(25, 45))
    steps = """[models.old]
        from = "old"
        [models.shipped]
        from = "shipped"
        [models.list]
        lexicon = { LOC = ["q"], PER = ["nobody"] }
        [choices.best]
        members = ["old", "list"]
        [ensembles.both]
        members = ["old", "list"]
        weights = "fit"
    """
    table = project.write(steps).run().set_index("step")
    assert (seen(project, "old", "dev"), seen(project, "old", "test")) == (20, 15)
    assert seen(project, "shipped", "dev") == 0 and "old: 20 of 21 dev texts" in caplog.text
    assert table.dev_f1["old"] > table.dev_f1["list"] and table.note["best"].startswith("list,")
    assert table.dev_clean_f1["both"] == 1
    printed = cli("table", project.results)[1]
    assert "both *" in printed and "old *" not in printed
    assert project.read("seen.json", "both")["trained"] == project.read("seen.json")["trained"]

    write(project, test=numbered(60, 65))
    table = project.run().set_index("step")
    assert table.test_f1["best"] == table.test_f1["list"] != table.test_f1["old"]

    write(project, dev=numbered(0, 20))
    table = project.run().set_index("step")
    assert table.note["best"].startswith("list,") and "fitted" not in table.note["both"]
    assert project.read("run.json", "both")["weights"] == [1, 1]

    write(project, dev=numbered(30, 40))
    project.run()
    assert seen(project, "old", "dev") == 0


def test_a_step_without_hashes_shows_what_its_files_and_its_members_still_do(project):
    write(project, train=numbered(0, 30), dev=numbered(30, 40))
    project.write(f'[runs.a]\n{RUN}[ensembles.v]\nmembers = ["a"]').run()
    earlier = shutil.copytree(project.results / "mine", project.root / "earlier")
    for file in earlier.glob("*/seen.json"):
        file.unlink()
    tiny.write_lines(project.root / "today/test.jsonl", numbered(25, 45))
    project.write('[models.old]\nfrom = "earlier/v"').run(data=project.root / "today")
    assert seen(project, "old", "test") == 15
    shutil.rmtree(project.corpus)
    project.run(data=project.root / "today")
    assert seen(project, "old", "test") == 10


def test_refit_trains_on_dev_and_keeps_the_dev_score_of_the_run_that_it_names(project):
    new = {"text": "Zed saw Oakby", "spans": [{"start": 0, "end": 3, "label": "PER"}]}
    write(project, train=numbered(0, 30), dev=[*numbered(30, 39), new], test=numbered(35, 50))
    steps = f'[runs.a]\n{RUN}[runs.b]\nextends = "a"\nrefit = "a"\n[exports.e]\nmodel = "b"'
    table = project.write(steps).run().set_index("step")
    assert table.dev_f1["b"] == table.dev_f1["a"] and "trained on dev too" in table.note["b"]
    a, b = (project.read("model/runexp.json", step) for step in "ab")
    assert a["calibration"] == b["calibration"] is not None and a["files"] != b["files"]
    counts = {step: (seen(project, step, "dev"), seen(project, step, "test")) for step in "abe"}
    assert counts == {"a": (0, 0), "b": (0, 4), "e": (10, 4)}
    hashes = project.read("seen.json", "b")["trained"]
    shipped = b"".join(f.read_bytes() for f in project.step("e").rglob("*") if f.is_file())
    assert len(hashes) == 40 and not any(text.encode() in shipped for text in hashes)
    card = (project.step("e") / "model/README.md").read_text(encoding="utf-8")
    assert "On test:" in card and "On dev:" not in card
    with pytest.raises(runexp.InputError, match="cannot go with `folds` or `patience`"):
        project.run("runs.b.patience=1")


@pytest.mark.parametrize(
    ("key", "split"),
    [
        ("", "oof"),
        ('init = "other"', "oof"),
        ('init = "teacher"', "dev"),
        ('pseudo_labels = "teacher"', "dev"),
        ('strategies = [{ name = "distill", teacher = "teacher" }]', "dev"),
    ],
)
def test_a_vote_is_not_fitted_on_folds_whose_teacher_saw_their_labels(project, key, split):
    write(project, train=numbered(0, 30), unlabelled=[{"text": "Bo left"}])
    tiny.write_lines(project.root / "other.jsonl", numbered(28, 60))
    steps = f"""[runs.teacher]
        [runs.other]
        data.train = "other.jsonl"
        [runs.a]
        folds = 2
        {key}
        [ensembles.v]
        members = ["a"]
    """
    [experiment] = Runner(project.results).load(project.write(steps).manifest, None, [], None)
    vote = experiment.manifest.steps["v"]
    assert vote.reads(experiment.datasets.of(vote)) == [split]


def test_a_vote_is_fitted_on_all_of_dev_if_all_of_it_is_in_train(project):
    write(project, train=numbered(0, 20), dev=numbered(0, 10))
    places = f"[models.list]\nlexicon.LOC = {json.dumps(tiny.PLACES)}\n"
    project.write(f'{places}[runs.a]\n{RUN}[ensembles.v]\nmembers = ["a", "list"]').run()
    record = project.read("run.json", "v")
    assert record["calibrated"] and record["fitted_on"] == ["dev"]

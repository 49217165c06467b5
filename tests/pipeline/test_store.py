"""The store shows only what is true, and loses nothing that is wanted."""

import json
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import pytest

import runexp
import tiny
from project import LSTM, InProcess
from runexp.execution.executor import use_executor

QUICK = f'{LSTM}\nhead = "softmax"\nlearning_rate = 3e-2\nhead_learning_rate = 5e-2\n'
RUNS = f"[runs.a]\n{QUICK}[runs.b]\nseed = 2\n{QUICK}"
VOTE = f'{RUNS}[ensembles.vote]\nmembers = ["a", "b"]\nthreshold = "fit"\n'
EXPORT = '[exports.out]\nmodel = "a"\n'
WEIGHTS = "model/head.safetensors"


def entry(project, step="a"):
    return project.results / ".store" / project.read("run.json", step)["fingerprint"]


def plan(project, cli, *flags):
    printed = cli("plan", project.manifest, "--results", project.results, *flags)[1]
    lines = (line.partition("): ") for line in printed.splitlines())
    return {name.split()[0]: status for name, _, status in lines if status.startswith("would")}


def scores(table):
    return table.drop(columns="seconds").to_dict()


def zero_half(file):
    content = file.read_bytes()
    file.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


DAMAGES = {
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:100]),
    "zeroed": zero_half,
    "deleted": Path.unlink,
}


def test_two_invocations_at_once_each_get_their_own_row(project):
    project.write(f"[runs.a]\n{QUICK}epochs = 6\n[runs.slow]\n{QUICK}seed = 2")
    shown, replaced = Event(), Event()

    class Pausing(InProcess):
        def launch(self, workspace, *others):
            if workspace.read_job().step == "slow":
                shown.set()
                assert replaced.wait(60)
            return super().launch(workspace, *others)

    def whole():
        with use_executor(Pausing()):
            return project.run()

    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(whole)
        assert shown.wait(60)
        own_f1 = project.read("metrics.json")["dev"]["f1"]
        second = project.run("runs.a.steps=1", only="a")
        replaced.set()
        assert first.result().dev_f1[0] == own_f1 > second.dev_f1[0]
    assert project.read("metrics.json")["dev"]["f1"] == second.dev_f1[0]


@pytest.mark.usefixtures("no_dry_run")
def test_rows_that_were_made_from_an_earlier_result_are_stale(project, cli):
    project.write(f'{VOTE}{EXPORT}[ensembles.top]\nmembers = ["vote"]').run()
    assert "stale" not in cli("table", project.results)[1]
    project.run("runs.a.epochs=1", only="a")
    notes = runexp.results(project.results).set_index("step").note
    assert list(notes[notes.str.startswith("stale: made from an earlier a")].index) == [
        *("vote", "top", "out")
    ]
    for format in ("text", "md", "csv", "latex"):
        assert cli("table", project.results, "--format", format)[1].count("stale") == 3
    assert "stale" in runexp.results(project.step("top")).note[0]
    runexp.report(project.results, page := project.root / "report.html")
    # In its row, and above its mistakes.
    assert page.read_text("utf-8").count("stale") == 2 * 3
    project.run(only="a")
    assert "stale" not in cli("table", project.results)[1]


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_files_in_the_store_are_computed_again_and_no_others(
    project, executor, cli, damage
):
    first = scores(project.write(VOTE).run())
    predictions = project.step("b") / "predictions" / "dev.jsonl"
    expected = predictions.read_bytes(), (project.step() / WEIGHTS).read_bytes()
    DAMAGES[damage](entry(project) / WEIGHTS)
    DAMAGES[damage](entry(project, "b") / "predictions" / "dev.jsonl")
    statuses = plan(project, cli)
    assert statuses["a"] == f"would run, because its stored result is damaged ({WEIGHTS})."
    assert statuses["b"] == "would be reused, and its stored model predicts dev."
    shutil.rmtree(project.results / "mine")
    for _ in range(2):
        assert scores(project.run()) == first
        assert (executor.computed, executor.predicted) == (["a", "b", "a"], ["b"])
    assert (predictions.read_bytes(), (project.step() / WEIGHTS).read_bytes()) == expected
    assert runexp.load(project.step("vote")).predict(["Bo left Oakby"])[0].spans


@pytest.mark.parametrize("content", ["", "{}"])
def test_an_emptied_record_is_written_again(project, launches, content):
    first = scores(project.write(f"[runs.a]\n{QUICK}").run())
    stored = entry(project) / "run.json"
    (project.step() / "run.json").write_text(content)
    assert scores(project.run()) == first and launches == ["a"]
    stored.write_text(content)
    assert scores(project.run()) == first and launches == ["a", "a"]


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_model_whose_weights_changed_is_refused_until_it_is_published_again(
    project, launches, cli, damage
):
    project.write(VOTE).run()
    for step, file in (("a", WEIGHTS), ("vote", "model/members/1/head.safetensors")):
        DAMAGES[damage](project.step(step) / file)
        status, printed, message = cli("predict", project.step(step), "--text", "Bo left")
        assert (status, printed) == (2, "") and "head.safetensors changed or went" in message
    project.run()
    assert cli("predict", project.step("vote"), "--text", "Bo")[0] == 0 and launches == ["a", "b"]


def test_an_edit_to_a_steps_folder_reaches_nothing_else(project, launches, caplog):
    project.write(VOTE).run()
    copies = [entry(project) / WEIGHTS, project.step("vote") / "model/members/0/head.safetensors"]
    weights = copies[0].read_bytes()
    shutil.copyfile(project.step("b") / WEIGHTS, project.step() / WEIGHTS)
    assert [file.read_bytes() for file in copies] == [weights] * 2
    with pytest.raises(runexp.InputError, match="is damaged"):
        runexp.load(project.step())
    project.run()
    assert (project.step() / WEIGHTS).read_bytes() == weights and launches == ["a", "b"]
    assert f"changed or lost, and are replaced: {WEIGHTS}" in caplog.text


def test_a_folder_that_is_the_only_copy_goes_back_into_the_store(project, launches):
    first = project.write(f"[runs.a]\n{QUICK}").run()
    (notes := project.step() / "notes.txt").write_text("mine")
    shutil.rmtree(project.results / ".store")
    project.run("runs.a.epochs=1")
    assert project.run().equals(first) and launches == ["a", "a"] and notes.exists()


@pytest.mark.parametrize("trial", [("--limit", 9), ("--set", "defaults.epochs=1")])
def test_clean_keeps_what_the_manifest_asks_for_after_a_trial(project, launches, cli, trial):
    first = project.write(VOTE).run()
    assert cli(project.manifest, "--results", project.results, *trial)[0] == 0
    assert "nothing to clean" in cli("clean", project.results, "--delete")[1]
    assert project.run().equals(first) and len(launches) == 4
    assert cli("clean", project.results, "--delete")[1].count("removed") == 3
    assert project.run().equals(first) and len(launches) == 4


def test_clean_waits_for_an_edited_manifest_to_be_run(project, launches, cli):
    project.write(f"[runs.a]\n{QUICK}").run()
    project.run("runs.a.epochs=1")
    project.run(limit=9)
    project.write(f"[runs.a]\n{QUICK}epochs = 1")
    assert "may still ask for it" in cli("clean", project.results, "--delete")[1]
    project.run()
    assert cli("clean", project.results, "--delete")[1].count("removed") == 2
    assert len(launches) == 3


LOSS = """
import sys
from pathlib import Path
from runexp.api import LossSpec, hookimpl

def make(options):
    sys.path.insert(0, str(Path(__file__).parent))
    from helpers.outer import loss
    return loss

@hookimpl
def runexp_plugins():
    return [LossSpec(name="mine", summary="", factory=make, accepts=("tags",))]
"""
OUTER = """
from torch.nn.functional import cross_entropy
from .inner import SCALE

def loss(scores, gold, batch):
    return SCALE * scores.total(cross_entropy(scores.cells(), gold[scores.mask], reduction="none"))
"""


@pytest.mark.parametrize("folder", [".", "lib"])
def test_an_edit_to_a_plugins_helper_trains_again(project, launches, cli, monkeypatch, folder):
    monkeypatch.setattr("sys.path", path := [*sys.path])
    (project.root / "idea.py").write_text(LOSS.replace(".parent", f'.parent / "{folder}"'))
    (helpers := project.root / folder / "helpers").mkdir(parents=True)
    for name, source in {"__init__.py": "", "outer.py": OUTER, "inner.py": "SCALE = 1"}.items():
        (helpers / name).write_text(source)
    project.write(f'[runs.a]\n{QUICK}loss = "mine"', top='plugins = ["idea.py"]').run()
    assert plan(project, cli)["a"].startswith("would be reused")
    # As in a new process.
    del path[0], sys.modules["helpers"], sys.modules["helpers.outer"], sys.modules["helpers.inner"]
    (helpers / "inner.py").write_text("SCALE = 2")
    assert "code that a plugin imports changed (loss mine)" in plan(project, cli)["a"]
    project.run()
    del sys.modules["helpers"], sys.modules["helpers.outer"], sys.modules["helpers.inner"]
    assert launches == ["a", "a"]


def test_another_version_of_torch_is_pointed_out(project, launches, cli, caplog):
    project.write(f"[runs.a]\n{QUICK}").run()
    record = json.loads((file := entry(project) / "run.json").read_text())
    file.write_text(json.dumps(record | {"versions": record["versions"] | {"torch": "1.0"}}))
    assert "It was computed with torch 1.0 (now 2." in plan(project, cli)["a"]
    project.run()
    assert "a: It was computed with torch 1.0" in caplog.text and launches == ["a"]


@pytest.mark.usefixtures("no_dry_run")
def test_a_corrected_label_rescores_and_new_text_predicts(project, executor, cli):
    later = '[runs.c]\ninit = "a"\nlearning_rate = 1e-3\n'
    trained = VOTE.replace(QUICK, f"{QUICK}epochs = 6\n")
    before = project.write(trained + EXPORT + later).run().set_index("step")
    computed, test = [*executor.computed], tiny.read_lines(project.corpus / "test.jsonl")
    test[0]["spans"][0]["label"] = "NEW"
    tiny.write_lines(project.corpus / "test.jsonl", test)
    assert set(plan(project, cli).values()) == {
        "would be reused, and scored again, because its gold changed (test)."
    }
    after = project.run().set_index("step")
    assert (executor.computed, executor.predicted) == (computed, [])
    assert (after.test_f1 < before.test_f1).all() and after.dev_f1.equals(before.dev_f1)
    for step in after.index:
        predictions = project.step(step) / "predictions" / "test.jsonl"
        scored = cli("score", project.corpus / "test.jsonl", predictions, "--json")[1]
        assert json.loads(scored)["f1"] == after.test_f1[step]
    assert list(project.read("metrics.json")["unreachable"]["test"].values()) == [1]
    card = (project.step("out") / "model" / "README.md").read_text()
    assert f"F1 {100 * after.test_f1['out']:.2f}" in card

    texts = [record["text"] for record in tiny.records(7, 5)]
    tiny.write_lines(project.corpus / "unlabelled.jsonl", [{"text": text} for text in texts])
    assert (
        plan(project, cli)["vote"] == "would be reused, and its stored model predicts unlabelled."
    )
    project.run()
    assert (executor.computed, executor.predicted) == (computed, ["a", "b", "c"])
    stored = tiny.read_lines(project.step("vote") / "predictions" / "unlabelled.jsonl")
    assert [[tuple(span.values())[:3] for span in record["spans"]] for record in stored] == [
        [span.key for span in e.spans] for e in runexp.load(project.step("vote")).predict(texts)
    ]
    assert "nothing to clean" in cli("clean", project.results, "--delete")[1]
    assert "stale" not in cli("table", project.results)[1]


@pytest.mark.parametrize(
    ("keys", "trained"),
    [
        ('pseudo_labels = "t"', ["a"]),
        ('strategies = [{ name = "distill", teacher = "t" }]', ["a"]),
        ('strategies = [{ name = "distill", teacher = "t", unlabelled = false }]', []),
    ],
)
def test_new_text_trains_only_the_steps_that_learn_from_it(project, launches, keys, trained):
    for seed in (8, 9):
        raw = ({"text": record["text"]} for record in tiny.records(5, seed))
        tiny.write_lines(project.corpus / "unlabelled.jsonl", raw)
        project.write(f"[runs.t]\n{QUICK}[runs.a]\n{QUICK}{keys}").run("defaults.steps=2")
    assert launches == ["t", "a", *trained]


def test_a_built_in_plugin_counts_by_its_version_and_not_its_source(project):
    import runexp_plugins

    copy = project.root / "site" / "runexp_plugins"
    shutil.copytree(Path(runexp_plugins.__file__).parent, copy)
    project.write(f"[runs.a]\n{QUICK}").run()
    env = os.environ | {"PYTHONPATH": str(copy.parent)}
    specs, head = copy / "heads" / "__init__.py", copy / "heads" / "tagging.py"
    head.write_text(head.read_text("utf-8") + "# A comment.\n", "utf-8")
    assert "a (run): would be reused" in project.command("plan", "mine.toml", env=env).stdout
    specs.write_text(specs.read_text("utf-8").replace("version=", "version=1 + "), "utf-8")
    assert "code changed (head softmax)" in project.command("plan", "mine.toml", env=env).stdout


@pytest.mark.skipif(os.name != "posix", reason="it needs file modes")
@pytest.mark.parametrize("umask", [0o022, 0o007])
def test_the_umask_decides_who_may_read_results(project, umask):
    earlier = os.umask(umask)
    try:
        project.write('[runs.a]\nepochs = 1\n[ensembles.v]\nmembers = ["a"]').run()
    finally:
        os.umask(earlier)
    for path in project.results.rglob("*"):
        assert path.stat().st_mode & 0o777 == (0o777 if path.is_dir() else 0o666) & ~umask, path


@contextmanager
def unprivileged():
    """Root may read any file."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.skipif(os.name != "posix", reason="it needs file modes")
def test_weights_that_may_not_be_read_are_not_called_damaged(project):
    project.write(f"[runs.a]\n{QUICK}").run()
    with tempfile.TemporaryDirectory() as folder:
        model = shutil.copytree(project.step() / "model", folder, dirs_exist_ok=True)
        runexp.load(model)
        (Path(model) / "head.safetensors").chmod(0)
        with unprivileged(), pytest.raises(runexp.InputError) as refusal:
            runexp.load(model)
    assert "Permission denied" in str(refusal.value) and "damaged" not in str(refusal.value)


def test_a_manifest_of_the_same_stem_is_warned_of_and_name_keeps_both(project, cli):
    text = project.write(f"[runs.a]\n{QUICK}").manifest.read_text()
    project.run()
    (other := project.root / "y" / "mine.toml").parent.mkdir()
    other.write_text(text := text.replace('"corpus"', '"../corpus"') + "epochs = 1")
    for command in ("plan", "run"):
        notes = cli(command, other, "--results", project.results)[2]
        assert f"holds results of {project.manifest}" in notes and 'name = "..."' in notes
    other.write_text(f'name = "theirs"\n{text}')
    project.run()
    assert "holds results" not in cli(other, "--results", project.results)[2]
    assert list(runexp.results(project.results).experiment) == ["mine", "theirs"]


def test_a_table_and_a_report_outlast_copies_strays_and_cut_files(project, cli):
    project.write(VOTE).run()
    shutil.copytree(project.results / "mine", project.results / "backup")
    for folder in (project.results, project.results / "mine"):
        (folder / "metrics.json").write_text("{}")
    (project.step("b") / "run.json").write_text("")
    cut = project.step() / "predictions" / "dev.jsonl"
    cut.write_bytes(b"".join(cut.read_bytes().splitlines(keepends=True)[:3]))
    table = runexp.results(project.results, baseline="mine/vote")
    assert list(table.experiment + "/" + table.step) == [
        *("backup/a", "backup/b", "backup/vote", "mine/a", "mine/vote")
    ]
    assert "copied from mine/a" in table.note[0] and "not compared" in table.note[3]
    page = project.root / "report.html"
    for command in (("table",), ("report", "-o", page)):
        status, _, notes = cli(*command, project.results)
        assert status == 0 and notes.count("it is of no step") == 2 and "not valid JSON" in notes
    assert "the mistakes of mine/a are left out" in page.read_text("utf-8")
    assert "vote on dev: F1" in page.read_text("utf-8")


def test_rows_that_were_scored_on_earlier_gold_are_stale(project):
    project.write(VOTE).run()
    tiny.write_lines(project.corpus / "test.jsonl", tiny.records(9, seed=7))
    project.run(only="a")
    notes = runexp.results(project.results).set_index("step").note
    assert list(notes.index[notes.str.contains("stale: scored on an earlier test")]) == [
        "b",
        "vote",
    ]
    assert not project.run().note.str.contains("stale").any()


def test_a_folder_with_no_record_keeps_the_users_files_alone(project):
    project.write(f"[runs.a]\n{QUICK}").run()
    (project.step() / "link").symlink_to(project.corpus)
    shutil.rmtree(project.step() / "model")
    for file in (project.step() / "run.json", project.corpus / "test.jsonl"):
        file.unlink()
    project.run("runs.a.epochs=1")
    assert (project.step() / "link").is_symlink() and not list(project.step().glob("*/test.jsonl"))


def test_clean_waits_for_a_manifest_whose_parent_was_edited(project, launches, cli):
    parent = project.write(f"[runs.a]\n{QUICK}").manifest.rename(project.root / "parent.toml")
    project.manifest.write_text('extends = "parent.toml"')
    project.run()
    project.run("runs.a.epochs=1")
    project.run(limit=9)
    parent.write_text(parent.read_text() + "epochs = 1")
    cli("clean", project.results, "--delete")
    project.run()
    assert len(launches) == 3

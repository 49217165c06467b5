import json
import shutil

import pytest

import runexp
import tiny

VOTE = """
[runs.a]
[runs.b]
seed = 2
[ensembles.vote]
members = ["a", "b"]
weights = [1, 1]
threshold = "fit"
"""


def test_a_second_run_trains_nothing_and_a_weight_redoes_only_the_vote(project, launches, cli):
    first = project.write(VOTE).run()
    assert list(first.step) == ["a", "b", "vote"] and launches == ["a", "b"]
    assert project.run().equals(first) and runexp.results(project.results).equals(first)
    changed = "ensembles.vote.weights=[1, 1.2]"
    _, plan, _ = cli("plan", project.manifest, "--set", changed, "--results", project.results)
    assert "a (run): would be reused" in plan
    assert "vote (ensemble): would run, because its settings changed (weights)" in plan
    project.run(changed)
    assert launches == ["a", "b"] and project.read("run.json", "vote")["weights"] == [1, 1.2]


def test_an_ensemble_is_a_model_that_predicts_what_it_voted(project):
    project.write(VOTE).run("defaults.epochs=4")
    stored = tiny.read_lines(project.step("vote") / "predictions" / "test.jsonl")
    moved = shutil.move(project.step("vote") / "model", project.root / "moved")
    shutil.rmtree(project.results)
    predicted = runexp.load(moved).predict(record["text"] for record in stored)
    expected = [[tuple(span.values())[:3] for span in record["spans"]] for record in stored]
    assert [[span.key for span in example.spans] for example in predicted] == expected
    assert any(expected)


def test_names_and_paths_are_no_part_of_a_fingerprint(project, launches):
    project.run()
    corpus = shutil.copytree(project.corpus, project.root / "copy")
    model = shutil.copytree(project.model, project.root / "same-model")
    project.manifest = project.root / "other.toml"
    table = project.write('[runs.z]\ndescription = "The same"').run(
        f"defaults.encoder.model={model}", data=corpus, nproc=2
    )
    assert launches == ["a"]
    assert table[["experiment", "step", "corpus"]].values.tolist() == [["other", "z", "copy"]]


def test_other_data_trains_again_and_going_back_does_not(project, launches):
    first = project.run()
    assert project.run(limit=9).corpus[0] == "corpus (limit 9)"
    assert project.read("metrics.json")["dev"]["gold"] == 18
    assert project.run().equals(first) and launches == ["a", "a"]
    tiny.write_lines(project.corpus / "train.jsonl", tiny.records(48, seed=99))
    project.run()
    assert launches == ["a", "a", "a"]


def test_changed_weights_in_a_model_folder_train_again(project, launches):
    project.model = shutil.copytree(project.model, project.root / "model")
    project.write().run()
    tiny.save_model(project.model, initializer_range=0.03)
    project.run()
    assert launches == ["a", "a"]


def test_only_runs_a_step_and_what_it_needs(project, launches):
    table = project.write('[runs.a]\n[runs.b]\ninit = "a"\n[runs.c]\nseed = 1').run(only="b")
    assert launches == list(table.step) == ["a", "b"]


def test_a_failed_rerun_leaves_the_last_result(project):
    first = project.run()
    with pytest.raises(runexp.RunError, match="not finite for the records with ids"):
        project.run("defaults.learning_rate=1e30")
    assert runexp.results(project.results).equals(first)


def test_what_the_user_keeps_among_the_results_is_not_lost(project):
    project.run()
    kept = [project.step() / "notes.txt", project.results / "table.md"]
    for file in kept:
        file.write_text("mine")
    project.run("defaults.epochs=1")
    assert [file.read_text() for file in kept] == ["mine", "mine"]
    project.step("b").mkdir()
    (project.step("b") / "thesis.tex").touch()
    with pytest.raises(runexp.InputError, match="not a result of runexp"):
        project.write("[runs.b]").run()


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ('[runs.b]\ndata.dev = "corpus/test.jsonl"', "ensembles.v: b has 9 records"),
        ('[runs.b]\nencoder.model = "./absent"', "runs.b: .*absent"),
        ("[runs.b]\nencoder.layers = 9", "runs.b: `layers` is 9"),
    ],
)
def test_a_fault_of_the_last_step_is_found_before_the_first_trains(project, launches, steps, words):
    project.write(f'[runs.a]\n{steps}\n[ensembles.v]\nmembers = ["a", "b"]')
    with pytest.raises(runexp.InputError, match=words):
        project.run()
    assert launches == [] and not project.results.exists()


def test_a_model_of_a_later_format_is_refused(project):
    project.run()
    file = project.step() / "model" / "runexp.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    with pytest.raises(runexp.InputError, match="format 99"):
        runexp.load(project.step())

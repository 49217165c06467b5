"""Folds, seeds, sweeps, fitted votes, pseudo-labels and the leak guard."""

import logging
import statistics
from dataclasses import replace
from pathlib import Path

import pytest

import runexp
import tiny
from project import LSTM
from runexp.datasets.addresses import generate
from runexp.io.native import write_native
from runexp.pipeline.runner import Runner
from runexp.steps import load_manifest
from runexp.training.extraction import Extraction

FULL = Path(__file__).parents[2] / "experiments" / "ccks2021_full.toml"
QUICK = f'{LSTM}\nhead = "softmax"\nlearning_rate = 3e-2\nhead_learning_rate = 5e-2\n'


@pytest.fixture
def trained_on(monkeypatch):
    """The examples of each run that trains."""
    seen, start = [], Extraction.__init__

    def spy(task, settings, *others):
        start(task, settings, *others)
        seen.extend([task.examples] if settings.steps != 0 else [])

    monkeypatch.setattr(Extraction, "__init__", spy)
    return seen


def predictions(project, step, split):
    return tiny.read_lines(project.step(step) / "predictions" / f"{split}.jsonl")


def test_folds_predict_each_record_once_without_having_seen_it(project, trained_on):
    rare = {"text": "Zed", "spans": [{"start": 0, "end": 3, "label": "RARE"}]}
    train = [r | {"document": str(i // 2)} for i, r in enumerate([*tiny.records(48), rare])]
    tiny.write_lines(project.corpus / "train.jsonl", train)
    steps = (
        f'[runs.a]\n{QUICK}steps = 40\nfolds = 3\n[ensembles.v]\nmembers = ["a"]\nthreshold = "fit"'
    )
    table = project.write(steps).run().set_index("step")
    parts = [predictions(project, f"a-fold{number}", "oof") for number in (1, 2, 3)]
    for number, (part, examples) in enumerate(zip(parts, trained_on, strict=True), 1):
        assert len(part) + len(examples) == len(train)
        assert not {r["text"] for r in part} & {example.text for example in examples}
        assert not {int(r["id"]) // 2 for r in part} & {int(e.id) // 2 for e in examples}
        assert project.read("run.json", f"a-fold{number}")["labels"] == ["LOC", "PER", "RARE"]
    whole = sorted((r for part in parts for r in part), key=lambda r: int(r["id"]))
    assert predictions(project, "a", "oof") == whole and len(whole) == len(train)
    assert list(table.note[["a", "v"]]) == ["vote of folds; fitted on dev", "fitted on dev and oof"]
    assert "oof_seen" not in table and min(table.oof_f1["a"], table.test_f1["v"]) > 0.5
    assert project.run("ensembles.v.fit_on=dev").note.iloc[-1] == "fitted on dev"


def test_a_sweep_of_seeds_gives_means_and_names_what_differs(project, launches):
    sweep = 'sweep = { epochs = [1, 2], "head.size" = [8] }'
    table = project.write(f"[runs.a]\n{LSTM}\nlearning_rate = 3e-2\nseeds = [4, 5]\n{sweep}").run()
    assert launches == ["a-1-seed4", "a-1-seed5", "a-2-seed4", "a-2-seed5"]
    runs, mean = table[table.kind == "run"], table[table.kind == "mean"].iloc[1]
    assert runs.settings.iloc[2] == "seed=4, epochs=2" and mean.step == "a-2"
    assert mean.dev_f1 == pytest.approx(statistics.mean(runs.dev_f1[2:]))
    assert mean.dev_f1_sd == pytest.approx(statistics.stdev(runs.dev_f1[2:])) and mean.dev_f1_sd
    assert project.read("run.json", "a-2-seed5")["settings"]["head"]["size"] == 8


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("[runs.a]\nfolds = 1", r"runs\.a\.folds: should be a number"),
        ("[runs.a]\nfold = 2", 'Did you mean "folds"'),
        ("[runs.a]\nfolds = 99", "99 folds need"),
        ("[runs.a]\nseeds = [1, 1]", "different seeds"),
        ("[runs.a]\nsweep = { epochs = 2 }", r"sweep\.epochs: should give a list"),
        ("[runs.a]\nsweep = { epoch = [2] }", r'runs\.a\.sweep\.epoch: .*Did you mean "epochs"'),
        ('[runs.a]\nsweep.epochs = [1]\n[runs.b]\ninit = "a"', "comes of folds"),
        ('[runs.a]\nfolds = 2\n[runs.b]\ninit = "a"', "comes of folds"),
        ('[runs.a]\nfolds = 2\n[runs.b]\ninit = "a-fold1"', "comes of folds"),
        ('[runs.a]\nsweep.epochs = [1]\n[runs.b]\nextends = "a"\nepochs = 9', r"b\.epochs: would"),
        ("[runs.a]\nseeds = [1, 2]\nseed = 3", r"a\.seed: would be ignored"),
        ("[runs.a]\nfolds = 2\n[runs.a-fold1]", "that name is taken"),
        ('[runs.a]\n[runs.b]\npseudo_labels = "a"', "needs text without labels"),
        ("[runs.a]\npseudo_floor = 0.5", "does nothing without"),
        ('[runs.a]\n[ensembles.v]\nmembers = ["a"]\nweights = "best"', 'or "fit"'),
        ('[runs.a]\n[ensembles.v]\nmembers = ["a"]\nweights = "fit"\nfit_on = "oof"', "`folds`"),
    ],
)
def test_what_cannot_work_is_refused_before_training(project, launches, steps, words):
    with pytest.raises(runexp.InputError, match=words):
        project.write(steps).run()
    assert not launches


def with_raw_text(project, steps):
    raw = ({"text": record["text"]} for record in tiny.records(30, 9))
    tiny.write_lines(project.corpus / "unlabelled.jsonl", raw)
    return project.write(steps)


def test_pseudo_labels_are_the_teachers_sure_records(project, trained_on):
    steps = f'[runs.t]\n{QUICK}[runs.a]\n{QUICK}pseudo_labels = "t"'
    with_raw_text(project, steps).run()
    taught = predictions(project, "t", "unlabelled")
    assert any(record["spans"] for record in taught)
    assert [[list(s.key) for s in e.spans] for e in trained_on[-1][48:]] == [
        [[s["start"], s["end"], s["label"]] for s in record["spans"]] for record in taught
    ]

    def sureness(record):
        against = (1 - span["score"] for span in record.get("candidates", ()))
        return min([*(span["score"] for span in record["spans"]), *against], default=1)

    floor = statistics.median(map(sureness, taught)) + 1e-7
    project.run(f"runs.a.pseudo_floor={floor}")
    sure = [record["text"] for record in taught if sureness(record) >= floor]
    assert [example.text for example in trained_on[-1][48:]] == sure and 0 < len(sure) < 30
    tiny.write_lines(project.corpus / "unlabelled.jsonl", [{"text": " "}, {"text": "Bo left Elm"}])
    with pytest.raises(runexp.RunError, match="not sure enough of any record"):
        project.run("runs.a.pseudo_floor=1")


def test_the_guard_catches_a_folds_labels_through_its_teacher(project, caplog):
    steps = f'[runs.t]\n{QUICK}[runs.a]\n{QUICK}folds = 2\npseudo_labels = "t"'
    table = with_raw_text(project, steps).run().set_index("step")
    held_out = len(predictions(project, "a-fold1", "oof"))
    warning = f"a-fold1: {held_out} of {held_out} oof texts are seen with their labels"
    assert caplog.text.index(warning) < caplog.text.index("t: running")
    assert f"({held_out} by t)" in caplog.text and table.oof_seen["a"] == 48


def test_the_clean_score_leaves_out_what_init_saw_and_drop_leaks_mends_it(project, cli):
    train, extra, fresh = list(tiny.records(48)), list(tiny.records(4, 1)), list(tiny.records(6, 2))
    for number, record in enumerate([*extra, *fresh]):
        record["text"] += f" {'x' * number} 12"
    respelled = [record | {"text": record["text"][:-2] + "98"} for record in extra]
    tiny.write_lines(project.root / "extra.jsonl", [*train, *respelled])
    tiny.write_lines(project.corpus / "dev.jsonl", [*extra, *fresh])
    project.write(f'[runs.x]\n{QUICK}data.train = "extra.jsonl"\n[runs.a]\ninit = "x"')
    assert "dev_seen" not in project.run()
    assert list(project.run("data.normalise=digits").dev_seen) == [4, 4]
    clean = project.read("metrics.json")["dev"]["clean"]
    found = [span for record in predictions(project, "a", "dev")[4:] for span in record["spans"]]
    assert (clean["gold"], clean["predicted"]) == (12, len(found))
    assert "dev clean F1" in cli("table", project.results)[1]
    assert "dev_seen" not in project.run("data.normalise=digits", "data.drop_leaks=true")


def datasets(project, steps):
    [experiment] = Runner("unused").load(project.write(steps).manifest)
    return experiment, {step.name: experiment.datasets.of(step).splits for step in experiment.steps}


def bo(text, label="PER"):
    return {"text": text, "spans": [{"start": 0, "end": 2, "label": label}]}


def test_folds_follow_each_runs_normalising_and_are_scored_against_the_file(project):
    train = [bo(f"Bo {'x' * (i // 3)} {i % 3}") for i in range(60)]
    train += [bo("Bo z", "LOC"), bo("Al", "LOC")]
    tiny.write_lines(project.corpus / "train.jsonl", train)
    own = 'normalise = ["digits"]\ndata.denoise = true'
    _, splits = datasets(project, f"[runs.a]\nfolds = 2\n[runs.b]\nfolds = 2\n{own}")
    folds = [splits["b-fold1"], splits["b-fold2"]]
    for fold in folds:
        assert not {e.text[:-1] for e in fold["oof"]} & {e.text[:-1] for e in fold["train"]}
    for part, label in (("oof", "LOC"), ("train", "PER")):
        assert [e.spans[0].label for f in folds for e in f[part] if e.text == "Bo z"] == [label]


def test_a_stage_with_its_own_corpus_drops_what_its_heirs_are_scored_on(project):
    tiny.write_lines(project.root / "x" / "train.jsonl", [bo("Bo , 1"), bo("Bo left")])
    tiny.write_lines(project.corpus / "dev.jsonl", [bo("Bo, 2")])
    steps = '[runs.a]\ninit = "x"\nnormalise = ["digits"]\n[runs.x]\ndata.corpus = "x"\n'
    experiment, _ = datasets(project, steps)
    assert experiment.leaks.sources(experiment.manifest.steps["a"], "dev") == {"x": {"0"}}
    _, splits = datasets(project, f"{steps}data.drop_leaks = true")
    assert [example.text for example in splits["x"]["train"]] == ["Bo left"]


def test_a_leak_is_no_gain_and_the_table_names_the_files_that_differ(project):
    tiny.write_lines(project.corpus / "dev.jsonl", [*[bo("Zy z")] * 20, bo("Bo left us")])
    tiny.write_lines(project.root / "x" / "leak.jsonl", [bo("Zy z")] * 9)
    tiny.write_lines(project.root / "x" / "own.jsonl", [bo("Bo left"), bo("z z Zy z", "LOC")] * 9)
    files = 'sweep."data.train" = [["x/own.jsonl"], ["x/own.jsonl", "x/leak.jsonl"]]'
    project.write(f"[runs.a]\n{QUICK}epochs = 8\nevaluate_every = 8\n{files}").run()
    own, leaking, _ = runexp.results(project.results, baseline="a-1").itertuples()
    assert leaking.dev_f1 > own.dev_f1 + 0.5 and leaking.dev_p == 1
    assert leaking.settings == "data.train=x/own.jsonl+x/leak.jsonl"


def test_the_table_marks_a_vote_whose_seed_failed_and_steps_that_are_gone(project):
    project.write(f"[runs.a]\n{LSTM}\nsteps = 2\nseeds = [1, 2, 3]").run()
    project.run("runs.a.seeds=[1, 2]")
    assert runexp.results(project.results).set_index("step").note["a-seed3"].startswith("no longer")
    with pytest.raises(runexp.RunError) as failed:
        project.run("runs.a.learning_rate=1e30", "runs.a.head_learning_rate=1e30")
    *seeds, vote = failed.value.table.note
    assert seeds == ["failed"] * 3 and vote.startswith("not started: needs a-seed1")


def test_runs_that_leak_the_same_records_share_one_warning(project, caplog):
    tiny.write_lines(project.corpus / "train.jsonl", [bo("Bo a"), bo("Bo b")])
    tiny.write_lines(project.root / "other.jsonl", [bo("Bo c")])
    tiny.write_lines(project.corpus / "dev.jsonl", [bo("Bo a"), bo("Bo c"), bo("Bo d")])
    steps = '[runs.a]\nseeds = [1, 2, 3]\n[runs.b]\ndata.train = "other.jsonl"'
    experiment, _ = datasets(project, steps)
    experiment.leaks.warn(experiment.steps)
    shared, own = (line for line in caplog.messages if "dev texts are seen" in line)
    assert shared.startswith("a-seed1: 1 of 3") and "holds for 2 other runs" in shared
    assert own.startswith("b: 1 of 3") and "other run" not in own


def test_the_guard_finds_the_dev_texts_of_ccks_in_ncap(corpora, tmp_path, caplog):
    extra = [corpora / "ncap" / f"{split}.txt" for split in ("train", "dev", "test")]
    overrides = {"runs.extra_bert.data.train": extra}
    [experiment] = Runner(tmp_path).load(FULL, corpora / "ccks2021", overrides, "row05")
    caplog.set_level(logging.INFO)
    experiment.leaks.warn(experiment.steps)
    assert "extra_bert: 849 of 1,970 dev texts are seen" in caplog.text
    sources = experiment.leaks.sources(experiment.manifest.steps["row05"], "dev")
    assert {name: len(ids) for name, ids in sources.items()} == {"extra_bert": 849, "row05": 20}


def test_every_step_of_the_full_recipe_runs_through_to_a_submission(tmp_path, launches, cli):
    sample, data = generate(40), tmp_path / "ccks2021"
    for split in ("train", "dev"):
        write_native(sample[split], data / f"{split}.jsonl")
    lines = [f"{number}\x01{e.text}" for number, e in enumerate(sample["test"], 1)]
    (data / "final_test.txt").write_text("\n".join(lines), encoding="utf-8")
    write_native([replace(e, id=f"x{e.id}") for e in sample["train"][:20]], tmp_path / "x.jsonl")
    small = {"num_hidden_layers": 1, "max_position_embeddings": 128}
    bert = tiny.save_model(tmp_path / "bert", "BertForMaskedLM", **small)
    electra = tiny.save_model(tmp_path / "electra", "ElectraForPreTraining", **small)
    generator = tiny.save_model(tmp_path / "generator", "ElectraForMaskedLM", **small)
    overrides = {
        **{f"{key}.encoder.model": bert for key in ("defaults", "runs.row01", "pretrain.roberta")},
        "defaults.head": {"size": 8, "max_width": 8},
        "defaults.epochs": 1,
        "runs.extra_bert.data": {"train": tmp_path / "x.jsonl", "drop": "", "rename": ""},
    }
    for size in ("base", "large"):
        overrides[f"runs.extra_{size}.encoder.model"] = electra
        overrides[f"pretrain.electra_{size}.encoder.model"] = electra
        overrides[f"pretrain.electra_{size}.objective.generator"] = generator
    table = runexp.run(FULL, data=data, overrides=overrides, results=tmp_path / "results")
    assert {f"row{number:02}" for number in range(1, 17)} <= set(table.step)
    assert len(table) + 3 == len(load_manifest(FULL).steps) and table.dev_f1.notna().all()
    final = tmp_path / "results" / "ccks2021_full" / "row16" / "predictions" / "test.jsonl"
    assert cli("convert", final, "-o", tmp_path / "out.txt", "--to", "competition")[0] == 0
    written = [
        row.rpartition("\x01") for row in (tmp_path / "out.txt").read_text("utf-8").splitlines()
    ]
    assert [row[0] for row in written] == lines
    assert all(
        len(tags.split(" ")) == len(e.text)
        for (*_, tags), e in zip(written, sample["test"], strict=True)
    )

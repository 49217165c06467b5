import csv
import shutil

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import runexp
import tiny
from project import LSTM, distance
from runexp import Example, Span
from runexp.data.holdout import hold_out
from runexp.data.relabelling import relabel
from runexp.evaluation.scoring import score
from runexp.text.targets import label_windows
from runexp.text.windows import TextRule, Windower
from runexp_plugins.encoders.words import Words
from runexp_plugins.heads import ClassifyOptions
from runexp_plugins.heads.class_decoding import ClassifyDecoder

RUN = f"[runs.a]\n{LSTM}\nhead = 'classify'\nepochs = 5\nlearning_rate = 2e-2\n"


def single(text):
    return "went" if "went" in text or "left" in text else "saw" if "saw" in text else "other"


def several(text):
    return [word for word in ("Oakby", "saw") if word in text]


def save(project, label=single):
    """One table, sorted by class."""
    shutil.rmtree(project.corpus)
    rows = sorted((label(r["text"]), r["text"]) for r in tiny.records(200))
    tiny.write_lines(project.corpus / "unlabelled.jsonl", [{"text": text} for _, text in rows[::9]])
    with (project.corpus / "train.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("label", "text"), *rows])
    return project


def classed(*labels):
    texts = [f"text {index}" for index in range(len(labels))]
    return [
        Example(text, text, tuple(Span(0, len(text), name) for name in own))
        for text, own in zip(texts, labels, strict=True)
    ]


def answers(model, texts):
    return [[span.key for span in example.spans] for example in model.predict(texts)]


@pytest.mark.usefixtures("no_dry_run")
def test_folds_votes_pseudo_labels_and_export(project):
    steps = f"""{RUN}folds = 2
[runs.b]
head = "classify"
pseudo_labels = "a"
epochs = 5
[ensembles.vote]
members = ["a", "b"]
weights = "fit"
threshold = "fit"
[exports.out]
model = "b"
"""
    table = save(project).write(steps).run().set_index("step")
    assert (table.loc[["a", "b", "vote", "out"], ["dev_accuracy", "dev_macro_f1"]] > 0.9).all(
        axis=None
    )
    assert table.loc["a", "oof_accuracy"] > 0.9
    assert project.read("run.json", "vote")["threshold"] == 0
    texts = [" Bo saw Oakby .", "", "Dee left Elmford . " * 100]
    expected = [[(0, 15, "saw")], [], [(0, 1900, "went")]]
    for step in ("vote", "b", "out"):
        assert answers(runexp.load(project.step(step)), texts) == expected
    # A trial on a sorted file still sees every class.
    project.write(RUN).run(limit=30)
    assert len(project.read("run.json")["labels"]) == 3


def test_any_number_of_classes_from_any_window(project):
    steps = f"{RUN}max_length = 8\n[ensembles.vote]\nmembers = ['a']\n[exports.out]\nmodel = 'vote'"
    save(project, several).write(steps).run("runs.a.epochs=8")
    long = "Dee likes Elmford . " * 10 + "Dee likes Oakby"
    for step in ("a", "out"):
        found = answers(runexp.load(project.step(step)), ["Bo saw Oakby", "Dee left Elmford", long])
        assert found == [[(0, 12, "Oakby"), (0, 12, "saw")], [], [(0, len(long), "Oakby")]]


def test_one_class_weighs_the_windows_by_length():
    decoder = ClassifyDecoder(ClassifyOptions(), "ab", nested=True)
    pooled = decoder.pool([np.array([[2.0, 0]]), np.array([[0, 2.0]])], [1, 3])
    guesses = [(g.label, round(g.score, 3), g.chosen) for g in decoder.decode(pooled, None)]
    assert guesses == [(0, 0.269, False), (1, 0.731, True)]


@pytest.mark.parametrize("label", [single, several])
def test_two_processes_give_the_gradient_of_one(real_project, request, label):
    project = save(real_project, label).write(RUN)
    overrides = ("runs.a.head.dropout=0", "runs.a.steps=2")
    two = project.watch("'fgm'", *overrides, nproc=2)
    request.getfixturevalue("launches")
    assert distance(two[0]["gradients"], project.watch("'fgm'", *overrides)[0]["gradients"]) < 1e-5


def test_data_that_does_not_fit_the_head_is_refused_before_training(project, launches):
    with pytest.raises(runexp.InputError, match="has spans inside its text"):
        project.write(RUN).run()
    with pytest.raises(runexp.InputError, match="multi_label is false, but the train record"):
        save(project, several).run("runs.a.head.multi_label=false")
    with pytest.raises(runexp.InputError, match="`trim` would cut classes"):
        project.write(f"{RUN}[ensembles.v]\nmembers = ['a']\ntrim = true").run()
    with pytest.raises(runexp.InputError, match="nothing to learn"):
        save(project, lambda text: "same").write(RUN).run()
    assert not launches


@pytest.mark.parametrize(
    ("gold", "predicted"), [("aabbc", "abbbd"), (["ab", "", "c", "a"], ["a", "", "c", "bc"])]
)
def test_accuracy_and_macro_f1_are_scikit_learns(gold, predicted):
    result = score(classed(*gold), classed(*predicted)).to_json()
    pair = list(map(MultiLabelBinarizer().fit([*gold, *predicted]).transform, (gold, predicted)))
    assert result["accuracy"] == accuracy_score(*pair)
    assert result["macro_f1"] == pytest.approx(f1_score(*pair, average="macro"))


@pytest.mark.parametrize("seed", range(5))
def test_a_held_out_split_has_each_class_in_proportion(seed):
    _, dev = hold_out(classed(*"a" * 80, *"b" * 15, *"c" * 5, "d"), 0.2, seed)
    assert sorted(example.spans[0].label for example in dev) == [*"a" * 16, *"bbbc"]


def test_files_vote_for_the_class_with_most_support_however_little(cli, tmp_path):
    files = [
        tiny.write_lines(tmp_path / label, [{"text": "Soup", "label": label}]) for label in "abc"
    ]
    assert cli("vote", *files, "--weights", "2,3,2", "-o", tmp_path / "out")[0] == 0
    assert [span["label"] for span in tiny.read_lines(tmp_path / "out")[0]["spans"]] == ["b"]
    assert "Accuracy 100.00" in cli("score", files[1], tmp_path / "out")[1]


def test_files_keep_several_classes_however_few_texts_have_them(cli, tmp_path):
    lines = [{"text": "Soup", "label": own} for own in [["a", "b"], *[["a"]] * 300]]
    files = [tiny.write_lines(tmp_path / name, lines) for name in "12"]
    cli("vote", *files, "-o", tmp_path / "out")
    assert len(tiny.read_lines(tmp_path / "out")[0]["spans"]) == 2


def test_classes_too_small_to_share_take_nothing_from_the_others():
    _, dev = hold_out(classed(*([f"rare{n}"] for n in range(60)), *"a" * 5, *"b" * 100), 0.1, 0)
    assert sorted(example.spans[0].label for example in dev) == ["a", *"b" * 10]


def test_a_text_without_a_class_is_not_taught_as_the_first():
    windower = Windower(TextRule("words"), Words([], False))
    for multi_label, expected in ((False, []), (True, [[]])):
        decoder = ClassifyDecoder(ClassifyOptions(multi_label=multi_label), "ab", False)
        assert [w.targets for w in label_windows(windower, *classed(""), decoder)[0]] == expected


def test_a_dropped_class_takes_its_texts_along():
    examples = classed(*"abc")
    assert relabel({"train": examples}, {}, ["b"])["train"] == examples[::2]


@pytest.mark.parametrize("sign", ["a text without a class", "run.json"])
def test_files_of_multi_label_models_keep_each_class_with_support(tmp_path, sign):
    files = [tmp_path / name / "predictions" / "dev.jsonl" for name in "ab"]
    for file, (chosen, near) in zip(files, ("xy", "yx"), strict=True):
        spans = [{"start": 0, "end": 4, "label": chosen, "score": 0.95}]
        candidates = [{"start": 0, "end": 4, "label": near, "score": 0.45}]
        other = {"text": "Rice", "spans": spans if sign == "run.json" else []}
        tiny.write_lines(file, [{"text": "Soup", "spans": spans, "candidates": candidates}, other])
        if sign == "run.json":
            (file.parents[1] / sign).write_text('{"single_label": false}')
    assert [span.label for span in runexp.vote(files, tmp_path / "out")[0].spans] == ["x", "y"]


def test_an_empty_text_is_neither_right_nor_wrong():
    empty = Example("", "", ())
    assert score([*classed(*"ab"), empty], [*classed(*"aa"), empty]).accuracy == 0.5


def test_the_flags_for_gold_classes_suit_the_predictions_too(cli, tmp_path):
    (table := tmp_path / "table.csv").write_text("text,label\nSoup,0;1\nRice,0\n")
    flags = ("--class-separator", ";", "--label-names", "hot,late")
    assert "Accuracy 100.00" in cli("score", table, table, *flags)[1]
    cli("convert", table, "-o", own := tmp_path / "own.jsonl", *flags)
    (gold := tmp_path / "gold.csv").write_text(table.read_text().replace("label", "mood"))
    fit = ("--fit", gold, "--class-field", "mood", *flags)
    assert "F1 there is 100.00" in cli("vote", own, *fit, "-o", tmp_path / "out")[2]

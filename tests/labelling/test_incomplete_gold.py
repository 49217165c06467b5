"""Corrections, audits and scores where the gold does not say everything."""

import json
from dataclasses import replace

import pandas as pd
import pytest

import runexp
import tiny
from runexp import Example, Span
from runexp.api import Unknown
from runexp.api.registry import installed
from runexp.data.corrections import correct
from runexp.data.settings import DataSettings
from runexp.evaluation.disputes import disputes
from runexp.evaluation.mistakes import analyse
from runexp.io.files import write_examples
from runexp.io.native import to_record

ADA, ELM, LEFT = Span(0, 3, "PER"), Span(9, 12, "LOC"), Span(4, 8, "ACT")


def record(number, *spans, **extra):
    return Example(str(number), f"Ada left Elm {number}", spans, extra=extra)


def corpus():
    numbers = {"train": (0, 1), "dev": (2, 3), "test": (4, 5)}
    return {split: [record(n, ADA, ELM) for n in numbers[split]] for split in numbers}


@pytest.fixture
def corrected(tmp_path):
    def call(*files, to=None, **keys):
        splits = corpus()
        for records in files:
            write_examples(records, path := tmp_path / "new", installed().formats(), to)
            correct(splits, path, installed().formats(), DataSettings(**keys))
        return splits

    return call


def unknown_labels(splits):
    return {e.id: [item.label for item in e.unknown] for split in splits.values() for e in split}


def test_an_added_label_is_unknown_in_the_other_records(corrected):
    splits = corrected([record(0, ADA, LEFT), record(2, ADA, ELM)], [record(1, ADA)])
    assert unknown_labels(splits) == {n: [] if n in "02" else ["ACT"] for n in "012345"}


def test_a_file_of_only_a_new_label_keeps_the_old_ones(corrected):
    splits = corrected([record(0, LEFT), record(9, LEFT)])
    assert splits["train"][0] == record(0, ADA, LEFT, ELM)
    assert unknown_labels(splits)["9"] == ["LOC", "PER"]


def test_a_new_label_inside_an_old_span_deletes_nothing(corrected):
    initial = Span(0, 1, "INITIAL")
    assert corrected([record(0, initial)])["train"][0] == record(0, initial, ADA, ELM)


def test_a_sheet_of_predicted_classes_replaces_no_gold(tmp_path):
    gold = [Example(str(n), text := f"message {n}", (Span(0, len(text), "ab"[n]),)) for n in (0, 1)]
    (file := tmp_path / "guesses.csv").write_text("text,class,class_score\nmessage 0,b,0.51\n")
    splits = {"train": list(gold)}
    correct(splits, file, installed().formats(), DataSettings(class_field="class"))
    assert splits["train"] == gold


@pytest.mark.parametrize("to", ["jsonl", "doccano", "label-studio"])
def test_unreviewed_model_output_changes_nothing(corrected, to):
    guess = replace(ADA, score=0.9)
    tasks = [record(0, guess, doubt=1), record(1, doubt=1), record(9, guess, doubt=1)]
    assert corrected(tasks, to=to) == corpus()


def test_model_output_counts_once_it_is_marked_as_reviewed(corrected):
    guess = replace(ADA, score=0.9)
    train = corrected([record(0, guess), record(1, guess, reviewed=True)])["train"]
    assert [len(example.spans) for example in train] == [2, 1]


def test_a_scored_record_that_a_model_relabelled_moves_to_train(corrected):
    tasks = [record(n, ADA, suspicion=1, reviewed="x") for n in (2, 4)]
    tasks.append(record(3, ADA, ELM, suspicion=1, reviewed="x"))
    splits = corrected(tasks, hold_out_test=0.1)
    assert splits["train"][2:] == [record(2, ADA), record(4, ADA)]
    assert (splits["dev"], splits["test"]) == (corpus()["dev"][1:], corpus()["test"][1:])
    assert corrected(tasks)["test"] == corpus()["test"]


def test_the_users_own_labels_mend_a_held_out_record_in_place(corrected, caplog):
    assert corrected([record(4, ADA)], hold_out_test=0.1)["test"][0] == record(4, ADA)
    assert "changed in test" in caplog.text


@pytest.mark.parametrize(
    "keys", [{"unknown": (Unknown(9, 12, "LOC"),)}, {"partial": True}, {"partial": 0.5}]
)
def test_an_unknown_span_is_no_mistake_and_is_not_disputed(keys):
    gold, predicted = [replace(record(0, ADA), **keys)], [record(0, Span(0, 3, "LOC"), ELM)]
    assert analyse(gold, predicted).counts == {"label": 1}
    assert [dispute.mistake.kind for dispute in disputes(gold, [predicted])] == ["label"]


def half_labelled():
    names = [f"Name{n % 10}" for n in range(60)]
    texts = [f"{name} left on day {n}" for n, name in enumerate(names)]
    return pd.DataFrame({"text": texts, "PER": names[:20] + [None] * 40})


def test_score_and_inspect_leave_unlabelled_rows_out(tmp_path, cli):
    half_labelled().to_csv(sheet := tmp_path / "sheet.csv", index=False)
    found = [Example(str(n), t, (Span(0, 5, "PER"),)) for n, t in enumerate(half_labelled().text)]
    options = {"mention_fields": "PER"}
    assert runexp.score(sheet, found, gold_options=options).f1 == 1
    assert runexp.score(sheet, found, gold_options=options | {"blank_rows": "empty"}).f1 == 0.5
    assert "taken as unlabelled: 40" in cli("inspect", sheet, "--mention-fields=PER")[1]
    report = json.loads(cli("inspect", sheet, "--mention-fields=PER", "--json")[1])
    assert report["blank_rows"] == {"empty": 0, "unlabelled": 40}


def test_inspect_counts_incomplete_records(tmp_path, cli):
    records = [replace(record(0), partial=True), replace(record(1), unknown=(Unknown(0, 3),))]
    file = tiny.write_lines(tmp_path / "in.jsonl", map(to_record, records))
    assert "2 records (1 with unknown parts, 1 partial)" in cli("inspect", file)[1]


@pytest.fixture
def rules(project):
    project.write("[models.a]\npatterns = { PER = 'Name[0-9]' }").run()
    return project.step()


def test_evaluate_leaves_unlabelled_rows_out(rules):
    score = runexp.evaluate(rules, half_labelled(), options={"mention_fields": "PER"})
    assert (score.gold, score.f1) == (20, 1)


@pytest.mark.parametrize("names", [("in.csv", "out.jsonl"), ("in.jsonl", "out.csv")])
@pytest.mark.parametrize("value", ["yes", True])
def test_predict_keeps_a_column_that_is_called_partial_or_unknown(rules, tmp_path, names, value):
    source, output = (tmp_path / name for name in names)
    frame = pd.DataFrame({"text": ["Name1 left"], "partial": [value], "unknown": ["who"]})
    if source.suffix == ".csv":
        frame.to_csv(source, index=False)
    else:
        frame.to_json(source, orient="records", lines=True)
    runexp.predict(rules, source, output)
    [row] = pd.read_csv(output).to_dict("records") if "csv" in names[1] else tiny.read_lines(output)
    assert (str(row["partial"]), row["unknown"]) == (str(value), "who")


def test_an_audit_of_a_frame_finds_a_planted_fault_and_its_sheet_mends_it(tmp_path, monkeypatch):
    monkeypatch.setattr("runexp.labelling.audit.FOLDS", 2)
    monkeypatch.setattr("runexp.labelling.audit.LEAST_STEPS", 60)
    rows = [(f"r{n}", f"Name{n % 4} left Elm on day {n}", f"Name{n % 4}", "Elm") for n in range(60)]
    frame = pd.DataFrame(rows, columns=["id", "note_text", "PER", "LOC"])
    frame.loc[17, "LOC"] = None
    options = {"text_field": "note_text", "mention_fields": "PER,LOC"}
    [task] = runexp.audit(frame, sheet := tmp_path / "review.csv", n=1, options=options)
    assert (task.id, task.extra["disputes"][0]["fault"]) == ("r17", "missing")
    pd.read_csv(sheet).assign(reviewed="x").to_csv(sheet, index=False)
    splits = {"train": [Example("r17", task.text, (Span(0, 5, "PER"),))]}
    correct(splits, sheet, installed().formats(), DataSettings(**options))
    assert splits["train"][0].spans == (Span(0, 5, "PER"), Span(11, 14, "LOC"))


def test_an_audit_refuses_to_overwrite_its_data_or_to_run_on_too_little(tmp_path, cli):
    file = tiny.write_lines(tmp_path / "in.jsonl", tiny.records(3))
    assert "would be lost" in cli("audit", file, "-o", file, "--overwrite")[2]
    assert "5 or more different texts" in cli("audit", file, "-o", tmp_path / "out.csv")[2]
    assert "no such file" in cli("audit", tmp_path / "gone", "-o", tmp_path / "out.csv")[2]

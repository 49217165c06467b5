import json
from dataclasses import replace

import pandas as pd
import pytest

import runexp
import tiny
from project import LSTM
from runexp import Example, InputError, Span
from runexp.api.registry import installed
from runexp.data.corpus import load_corpus
from runexp.data.settings import DataSettings
from runexp.evaluation.disputes import disputes
from runexp.labelling.selection import choose
from runexp.labelling.tasks import write_tasks

QUICK = f'[runs.a]\n{LSTM}\nhead = "softmax"\nepochs = 5\nlearning_rate = 3e-2\n'


def test_planted_faults_come_first_and_corrections_mend_them(project, cli, caplog):
    train = list(tiny.records(90))
    train[5]["spans"][0]["label"], lost = "LOC", train[40]["spans"].pop()
    tiny.write_lines(project.corpus / "train.jsonl", train)
    project.write(f"{QUICK}folds = 3").run()
    first = {task.id: task for task in runexp.audit(project.step(), n=2)}
    assert {name: task.extra["disputes"][0]["fault"] for name, task in first.items()} == {
        "5": "wrong label",
        "40": "missing",
    }
    assert first["40"].extra["disputes"][0]["new"] == lost
    assert "as LOC, and the model has" in first["5"].extra["note"]

    out = project.root / "tasks.jsonl"
    assert cli("audit", project.step(), "-o", out, "-n", 2, "--to", "doccano")[0] == 0
    # doccano's export numbers the records itself.
    tiny.write_lines(out, ({"id": 900 + n, **r} for n, r in enumerate(tiny.read_lines(out))))
    caplog.clear()
    project.run(f"data.corrections={out}", "runs.a.epochs=1")
    assert "records replaced in train: 2." in caplog.text and "not read. " not in caplog.text
    mended = [record["spans"] for record in tiny.read_lines(project.step() / "gold/oof.jsonl")]
    assert mended == [record["spans"] for record in tiny.records(90)]
    runexp.report(project.results, page := project.root / "report.html")
    assert "Labels of train that" in page.read_text("utf-8")


def test_without_folds_it_audits_dev_and_says_how_to_audit_train(project, cli):
    project.write(f"[runs.a]\n{LSTM}\nsteps = 0").run()
    status, _, notes = cli(
        "audit", project.step(), "-o", out := project.root / "a.json", "--to=label-studio"
    )
    assert status == 0 and "audit DATA" in notes and len(json.loads(out.read_bytes())) == 11
    assert 'value="$note"' in out.with_suffix(".config.xml").read_text()
    assert cli("audit", project.root, "-o", out)[0] == 2
    assert "would be lost" in cli("audit", project.step(), "-o", project.corpus / "train.jsonl")[2]


def test_disputes_that_the_model_cannot_order_go_by_the_rest_of_the_gold():
    town = (Span(0, 5, "LOC"),)
    gold = [Example(str(n), "Oakby x", town) for n in range(4)]
    gold += [Example("odd", "there x", town), *(Example(f"t{n}", "there x", ()) for n in range(3))]
    blind = [Example(e.id, e.text, () if e.id in ("0", "odd") else e.spans) for e in gold]
    assert [d.mistake.record.id for d in disputes(gold, [blind])] == ["odd", "0"]


def guess(text, score=None):
    return Example(text, text, (Span(0, 1, "x", score),) if score else ())


def test_selection_prefers_doubt_then_novelty_and_avoids_near_copies():
    texts = {"sure one": 0.99, "odd bay": 0.5, "odd bay 7": 0.55, "far cry": 0.6, "sure": None}
    pool = [*(guess(*pair) for pair in texts.items()), guess("quite new words")]
    chosen = [example.id for example in choose(pool, [guess("sure one")], 4)]
    assert chosen[:3] == ["odd bay", "far cry", "quite new words"] and "sure" not in chosen


def test_select_leaves_out_what_is_labelled_and_its_tasks_join_train(project, cli, caplog):
    project.write(QUICK).run()
    known = [tiny.read_lines(project.corpus / f"{s}.jsonl")[0]["text"] for s in ("train", "test")]
    pool, out = project.root / "pool.txt", project.root / "new.jsonl"
    pool.write_text("\n".join([*known, "Zed left Qo", "Zed left Qo", "", "Xi in Yu", "no"]))
    (other := project.root / "other.txt").write_text("no\n")
    status, _, notes = cli("select", project.step(), pool, "-o", out, "--exclude", other)
    assert status == 0 and "already: 5 texts" in notes
    assert sorted(record["text"] for record in tiny.read_lines(out)) == ["Xi in Yu", "Zed left Qo"]
    test, blank = tiny.read_lines(project.corpus / "test.jsonl")[-1], {"text": "not yet"}
    tiny.write_lines(out, [*(r | {"reviewed": "x"} for r in [*tiny.read_lines(out), test]), blank])
    plan = cli("plan", project.manifest, f"--set=data.corrections={out}")
    assert "would run" in plan[1] and "has that id: 2" in plan[2]
    assert "test has that text: 1" in plan[2] and "or reviewed them: 1" in plan[2]
    with pytest.raises(InputError, match="is the input too"):
        runexp.select(project.step(), pool, pool)


def corpus_with(project, *files, **options):
    settings = DataSettings(**({"corpus": project.corpus} | options), corrections=files)
    return load_corpus(settings, installed().formats()).splits


@pytest.mark.parametrize("name", ["tasks.csv", "tasks.xlsx"])
def test_only_the_reviewed_rows_of_a_sheet_come_back(project, name, caplog):
    train = corpus_with(project)["train"]
    guesses = [
        replace(e, spans=(replace(e.spans[0], score=0.9),), extra={"note": "Was"})
        for e in train[:3]
    ]
    write_tasks(guesses, file := project.root / name, None, train)
    read, write = (pd.read_csv, "to_csv") if "csv" in name else (pd.read_excel, "to_excel")
    sheet = read(file, dtype=str)
    assert list(sheet) == ["id", "text", "LOC", "PER", "reviewed", "note"]
    sheet.loc[1, ["LOC", "PER", "reviewed"]] = [sheet.PER[1], None, "x"]
    getattr(sheet, write)(file, index=False)
    mended = corpus_with(project, file)["train"]
    assert [(a.id, b.spans) for a, b in zip(train, mended, strict=True) if a != b] == [
        ("1", (replace(train[1].spans[0], label="LOC"),))
    ]
    assert "reviewed them: 2" in caplog.text and "look" not in caplog.text


def test_a_sheet_of_classes_comes_back(project):
    records = [{"text": f"t {n}", "label": "ab"[n % 2]} for n in range(9)]
    own = {
        "corpus": None,
        "train": tiny.write_lines(project.root / "c.jsonl", records),
        "hold_out": 0,
    }
    train = corpus_with(project, **own)["train"]
    write_tasks(train[:2], file := project.root / "tasks.csv", None, train)
    file.write_text(file.read_text().replace("t 0,a,", "t 0,b,x"))
    assert [e.spans[0].label for e in corpus_with(project, file, **own)["train"][:3]] == [*"bba"]
    with pytest.raises(InputError, match="has classes, and the corpus has spans"):
        corpus_with(project, own["train"])


def test_corrections_may_have_the_layout_of_the_users_own_sheet(project, caplog):
    sheet, more = project.root / "own.csv", project.root / "more.csv"
    blank = "".join(f"row {n},\n" for n in range(40))
    sheet.write_text("Ship To,city\n" + "".join(f"{n} Elm,Elm\n" for n in range(30)) + blank)
    more.write_text("Ship To,city\n1 Elm,\nOakby Oakby,Oakby\nPort Rill,Rill\n")
    options = {"text_field": "Ship To", "mention_fields": ["city"], "occurrences": "skip"}
    own = {"corpus": None, "train": sheet, "hold_out": 0, "rename": {"city": "LOC"}}
    train = corpus_with(project, more, **own, **options)["train"]
    assert (len(train), train[1].spans, train[-1].spans) == (31, (), (Span(5, 9, "LOC"),))
    assert "repeated mention, left out" in caplog.text

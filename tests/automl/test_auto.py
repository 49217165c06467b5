"""`runexp auto`, with portfolios of tiny models."""

import json
import os
import random
import signal

import pandas as pd
import pytest

import runexp
import tiny
from project import LSTM, InProcess, wait_until
from runexp.automl.budget import parse_budget
from runexp.automl.search import REFIT_MARGIN, Search
from runexp.automl.selection import choose_best
from runexp.execution.executor import use_executor

PORTFOLIO = """
[[stages]]
purpose = "First"
share = 0.3
candidates = ["lstm"]

[[stages]]
purpose = "Second"
share = 1.0
candidates = ["chinese", "large", "bert"]

[heads]
"flat spans" = [{{ head = "crf" }}, {{ head = "softmax" }}]

[candidates.lstm]
cost = 0.01
least = {{ steps = 2 }}
most = {{ steps = {steps} }}
run.encoder = {{ name = "bilstm", size = 16, embedding_size = 16 }}
run.learning_rate = 4e-2
run.head_learning_rate = 4e-2

[candidates.chinese]
languages = ["zh"]
cost = 0.01
run.encoder = {{ name = "transformer", model = "nobody/chinese" }}

[candidates.large]
needs = ["gpu"]
cost = 0.01
run.encoder = {{ name = "transformer", model = "nobody/large" }}

[candidates.bert]
cost = 0.01
megabytes = 7
least = {{ steps = 2 }}
most = {{ steps = 20 }}
run.encoder = {{ name = "transformer", model = {model} }}
{more}
"""


@pytest.fixture(autouse=True)
def _no_refit(monkeypatch, request):
    """Only the tests that are named for it train the winner again."""
    if "again_with_dev" not in request.node.name:
        monkeypatch.setattr("runexp.automl.search.Search._refit", lambda *_: None)


@pytest.fixture
def portfolio(real_project):
    def write(steps=30, model=real_project.model, more=""):
        file = real_project.root / "portfolio.toml"
        file.write_text(PORTFOLIO.format(steps=steps, model=json.dumps(str(model)), more=more))
        return file

    return write


@pytest.fixture
def auto(project, portfolio):
    def call(data=project.corpus, budget="10m", name="auto", **keys):
        options = {"budget": budget, "name": name, "results": project.results}
        return runexp.auto(data, portfolio=portfolio(**keys), **options)

    return call


def found(result, text):
    [example] = result.model.predict([text])
    return {(text[s.start : s.end], s.label) for s in example.spans}


def test_it_leaves_the_best_model_and_a_manifest_that_reproduces_it(project, auto, launches):
    result = auto()
    table = result.table.set_index("step")
    assert list(table.index) == ["lstm", "bert", "best"] and launches == ["lstm", "bert"]
    assert table.dev_f1["best"] == table.dev_f1.max() > 0.9
    assert "fitted on dev" in table.note["best"]
    assert found(result, "Bo left Oakby") == {("Bo", "PER"), ("Oakby", "LOC")}
    assert result.path == project.results / "auto" / "best"
    assert "# Second: 20 steps" in result.manifest.read_text()

    scores = result.table.drop(columns=["texts_per_second", "megabytes"])
    assert runexp.run(result.manifest, results=project.results).equals(scores)
    assert auto().table.equals(result.table) and launches == ["lstm", "bert"]
    runexp.run(result.manifest, results=project.root / "anew")
    anew, first = (
        folder / "auto/best/predictions/test.jsonl"
        for folder in (project.root / "anew", project.results)
    )
    assert anew.read_bytes() == first.read_bytes() and len(launches) == 4


def test_the_winner_is_trained_again_with_dev_and_keeps_its_dev_score(project, auto, launches):
    result = auto(model="nobody/bert")
    table = result.table.set_index("step")
    assert launches == ["lstm", "best"] and "dev score of lstm" in table.note["best"]
    assert (
        table.dev_f1["best"] == table.dev_f1["lstm"]
        and 'refit = "lstm"' in result.manifest.read_text()
    )
    assert result.headline.f1 == table.test_f1["best"] > 0.9
    assert auto(model="nobody/bert").table.equals(result.table) and len(launches) == 2


@pytest.mark.parametrize(("vote_wins", "trained"), [(False, ["lstm"]), (True, ["lstm", "bert"])])
def test_further_voters_leave_time_for_the_refit_unless_the_vote_wins(
    project, portfolio, launches, monkeypatch, vote_wins, trained
):
    def choose(*arguments):
        choice = choose_best(*arguments)
        return choice._replace(winner=None) if vote_wins else choice

    monkeypatch.setattr("runexp.automl.growing.choose_best", choose)
    monkeypatch.setattr(Search, "_left", lambda *_: 500)
    monkeypatch.setattr(Search, "_refit_seconds", lambda *_: 499.9 / REFIT_MARGIN)
    file = portfolio()
    file.write_text(file.read_text().replace("share = 1.0", "share = 1.0\nrepeats = true"))
    runexp.auto(project.corpus, portfolio=file, results=project.results)
    assert launches == trained


def test_the_headline_comes_from_texts_that_nothing_learnt_from_or_chose_on(project, auto):
    records = [r | {"text": f"{r['text']} {at}"} for at, r in enumerate(tiny.records(100))]
    result = auto(records, steps=20, model="nobody/bert")
    dev, test = (
        {record["text"] for record in tiny.read_lines(result.path / "gold" / f"{split}.jsonl")}
        for split in ("dev", "test")
    )
    assert len(test) == 10 and not dev & test
    stored = json.loads((result.path.parent / "auto.json").read_bytes())["headline"]
    assert (
        stored == result.headline.model_dump(exclude_none=True)
        and "10 records held out" in stored["measured_on"]
    )
    assert stored["low"] < 0.9 and stored["low"] <= stored["f1"] <= stored["high"]
    assert stored["f1"] == result.table.set_index("step").test_f1["best"]


def test_with_partial_it_finds_the_spans_that_were_left_unmarked(project, portfolio):
    rng, records = random.Random(0), tiny.records(300)
    thinned = [r | {"spans": [s for s in r["spans"] if rng.random() < 0.3]} for r in records]
    data = {"train": thinned, "test": project.corpus / "test.jsonl"}
    options = {"portfolio": portfolio(60, model="nobody/bert"), "results": project.results}
    result = runexp.auto(data, partial=True, **options)
    assert result.table.set_index("step").test_f1["best"] > 0.9


def test_a_given_model_cannot_win_on_the_few_dev_texts_that_it_has_not_seen(project, portfolio):
    dev = tiny.read_lines(project.corpus / "dev.jsonl")
    # It learnt all of today's dev but one record.
    project.write(f"[runs.a]\n{LSTM}\nepochs = 9\nlearning_rate = 4e-2")
    project.run(data={"train": [*tiny.records(40, seed=3), *dev[1:]]})
    file = portfolio(2, model="nobody/bert")
    result = runexp.auto(
        project.corpus, portfolio=file, models=[project.step()], results=project.results
    )
    table = result.table.set_index("step")
    assert table.dev_f1["a"] > table.dev_f1["lstm"] == table.dev_f1["best"]


def test_a_vote_that_gains_by_a_record_or_two_is_not_chosen():
    from runexp.automl.selection import _gain_is_real
    from runexp.ensemble.members import Member

    gold = [runexp.Example(str(at), f"a {at}", (runexp.Span(0, 1, "x"),)) for at in range(60)]

    def member(name, missed):
        sure = (runexp.Span(0, 1, "x", 0.99),)
        return Member(
            name, [e.with_spans(() if at in missed else sure) for at, e in enumerate(gold)]
        )

    for missed, is_real in ((2, False), (12, True)):
        members = [member("a", range(missed)), member("b", range(30, 30 + missed))]
        assert _gain_is_real(members, members[0], gold) is is_real


def search_with_lexicons(project, portfolio, **lexicons):
    """The table, and the manifest's last entry, when the one trained model is a poor one."""
    models = {name: {"lexicon": lexicon} for name, lexicon in lexicons.items()}
    file = portfolio(2, model="nobody/bert")
    result = runexp.auto(project.corpus, portfolio=file, models=models, results=project.results)
    return result.table.set_index("step"), result.manifest.read_text().split("\n\n# ")[-1]


def test_a_vote_is_the_best_where_its_members_complete_each_other(project, portfolio):
    table, best = search_with_lexicons(
        project, portfolio, people={"PER": tiny.PEOPLE}, places={"LOC": tiny.PLACES}
    )
    assert table.dev_f1["people"] == table.dev_f1["places"] == pytest.approx(2 / 3)
    assert (table.kind["best"], table.dev_f1["best"]) == ("ensemble", 1)
    assert '"people", "places"' in best and "fitted on dev" in table.note["best"]


def test_a_vote_that_only_equals_one_member_is_not_chosen(project, portfolio):
    whole = {"PER": tiny.PEOPLE, "LOC": tiny.PLACES}
    twin = whole | {"PER": [*tiny.PEOPLE, "Zed"]}
    table, best = search_with_lexicons(project, portfolio, whole=whole, twin=twin)
    assert (table.kind["best"], table.dev_f1["best"]) == ("model", 1)
    assert "No vote clearly gained" in best and 'extends = "whole"' in best


def test_given_models_are_kept_where_they_help(project, portfolio, tiny_tagger):
    def auto(models, steps=2):
        options = {"portfolio": portfolio(steps, model="nobody/nothing"), "models": models}
        result = runexp.auto(project.corpus, results=project.results, name=f"n{steps}", **options)
        return result.table.set_index("step").dev_f1, result.manifest.read_text().split("best]")[1]

    assert "wrong" not in auto({"wrong": {"patterns": {"PER": "saw|left"}}}, steps=30)[1]
    (file := project.root / "more.toml").write_text(
        f'[models.theirs]\nfrom = "{os.path.relpath(tiny_tagger, project.root)}"\ndrop = ["MISC"]'
    )
    scores, best = auto([file])
    assert scores["best"] == 1 > scores["lstm"] and "theirs" in best
    with pytest.raises(runexp.InputError, match="lacks: MISC"):
        auto([tiny_tagger])


def with_relation(record):
    person, place = record["spans"]
    return record | {"spans": [person, place, place | {"label": "place", "subject": person}]}


def with_nesting(record):
    whole = {"start": 0, "end": record["spans"][1]["end"], "label": "TRIP"}
    return record | {"spans": [*record["spans"], whole]}


def with_class(record):
    return {"text": record["text"], "label": "elm" if "Elm" in record["text"] else "other"}


@pytest.mark.parametrize(
    ("change", "head", "expected"),
    [
        (with_relation, "linker", ("Elmford", "place")),
        (with_nesting, "biaffine", ("Bo left Elmford", "TRIP")),
        (with_class, "classify", ("Bo left Elmford", "elm")),
    ],
)
def test_each_task_is_seen_in_a_list_of_records(auto, change, head, expected):
    result = auto(list(map(change, tiny.records(100))), steps=80)
    record = json.loads((result.path.with_name("lstm") / "run.json").read_bytes())
    assert record["settings"]["head"]["name"] == head
    assert expected in found(result, "Bo left Elmford")


def test_a_dataframe_and_a_dict_of_splits_are_read_as_files_are(auto, project):
    rows = [{"text": r["text"], **span} for r in tiny.records(60) for span in r["spans"]]
    result = auto({"train": pd.DataFrame(rows), "test": project.corpus / "test.jsonl"})
    assert result.table.test_f1.max() > 0.9
    with pytest.raises(runexp.InputError, match=r"^data, row 1: .*outside its text"):
        auto([{"text": "Bo", "spans": []}, {"text": "Bo", "spans": [[0, 9, "PER"]]}], name="b")


def test_run_takes_a_dict_and_records(project):
    manifest = {"runs": {"a": {"encoder": {"name": "bilstm", "size": 16}, "epochs": 4}}}
    frame = pd.DataFrame(tiny.records(60))
    table = runexp.run(manifest, data=frame, results=project.results)
    assert (table.experiment[0], table.corpus[0]) == ("manifest", "memory") and table.dev_f1[
        0
    ] > 0.9
    assert runexp.run(manifest, data=frame, results=project.results).equals(table)
    # The records replace the whole of a manifest's corpus.
    assert "test_f1" not in project.run("runs.a.steps=1", data=list(tiny.records(30)))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"text": ["a"]}, 'the key "text", which is no split'),
        ([], "has no records"),
        (7, "data is int"),
        ({"dev": [{"text": "a", "spans": []}]}, "has only dev"),
        (["no labels", "at all"], "not labelled"),
        ([{"text": "a", "spans": object()}], "data, row 0"),
        ("nowhere", "no such file or folder"),
    ],
)
def test_wrong_data_is_named(auto, data, cause):
    with pytest.raises(runexp.InputError, match=cause):
        auto(data)


def test_one_file_in_a_folder_is_train_and_a_tiny_corpus_still_gets_dev(auto, project):
    tiny.write_lines(project.root / "mine" / "labels.jsonl", tiny.records(12))
    (project.root / "mine" / "README.md").write_text("About these labels")
    assert "hold_out = 0.2" in auto(project.root / "mine", steps=4).manifest.read_text()


def test_unlabelled_text_is_pretrained_on_and_not_predicted(project, portfolio, launches):
    tiny.write_lines(project.corpus / "test.jsonl", ({"text": r["text"]} for r in tiny.records(9)))
    more = 'needs = ["unlabelled"]\npretrain = { objective = "mlm" }\nfolds = 2'
    result = runexp.auto(project.corpus, portfolio=portfolio(more=more), results=project.results)
    assert launches == ["lstm", "bert_text", "bert-fold1", "bert-fold2"]
    assert [file.name for file in (result.path / "predictions").iterdir()][:1] != ["test.jsonl"]
    assert "test.jsonl" in result.manifest.read_text().partition("[pretrain.bert_text]")[2]


def test_with_no_network_it_says_so_and_gives_the_bilstm(auto, caplog):
    caplog.set_level("INFO")
    table = auto(model="nobody/bert").table
    assert list(table.step) == ["lstm", "best"]
    before, _, after = caplog.text.partition("lstm: running")
    assert (
        "expects to download nobody/bert (7 MB)" in before and "nobody/chinese" not in caplog.text
    )
    assert "forbids downloading it" in after and "With no network" in after


def test_a_budget_too_small_for_anything_is_refused(project, portfolio, cli):
    flags = ("--results", project.results, "--portfolio", portfolio())
    status, printed, message = cli("auto", project.corpus, "--budget", "0.1s", *flags)
    assert (status, printed) == (2, "") and "too small for any model" in message
    assert "Give --budget" in message and not (project.results / "auto" / "manifest.toml").exists()


class Late(InProcess):
    """Time runs out for `bert` after so many steps."""

    def __init__(self, monkeypatch, steps):
        super().__init__()
        self._monkeypatch, self._clock = monkeypatch, iter([0] * (steps - 1))

    def launch(self, workspace, placement, stop):
        with self._monkeypatch.context() as patch:
            if workspace.read_job().step == "bert":
                patch.setattr("runexp.training.loop.time", lambda: next(self._clock, 1e12))
            return super().launch(workspace, placement, stop)


def test_a_late_member_is_cut_short_as_its_manifest_says(project, auto, monkeypatch):
    with use_executor(Late(monkeypatch, 15)):
        result = auto()
    assert "stop_after = 15" in result.manifest.read_text()
    runexp.run(result.manifest, only="bert", results=project.root / "anew")
    file = "auto/bert/model/head.safetensors"
    assert (project.root / "anew" / file).read_bytes() == (project.results / file).read_bytes()


def test_a_member_that_has_hardly_begun_waits_for_a_larger_budget(auto, monkeypatch, caplog):
    caplog.set_level("INFO")
    with use_executor(Late(monkeypatch, 3)):
        assert list(auto(budget="1m").table.step) == ["lstm", "best"]
    assert "bert ran out of time" in caplog.text
    with use_executor(again := InProcess()):
        assert list(auto(budget="2m").table.step) == ["lstm", "bert", "best"]
    assert again.computed == ["bert"] and "resuming after step 3" in caplog.text


def test_another_manifests_name_is_refused_and_an_edit_is_kept(project, auto, caplog):
    project.run("runs.a.steps=1")
    with pytest.raises(runexp.InputError, match="results of another manifest"):
        auto(name="mine")
    with pytest.raises(runexp.InputError, match="cannot name a folder"):
        auto(name="../up")
    manifest = auto(steps=3).manifest
    manifest.write_text(edited := f"# Mine\n{manifest.read_text()}")
    auto(steps=3)
    assert [file.read_text() for file in manifest.parent.glob("edited-*.toml")] == [edited]


def test_a_failure_while_reusing_members_forgets_none(project, auto, caplog):
    class Failing(InProcess):
        def launch(self, workspace, placement, stop):
            if workspace.read_job().step == "bert":
                raise runexp.RunError("no luck")
            return super().launch(workspace, placement, stop)

    caplog.set_level("INFO")
    auto(steps=3)
    tiny.write_lines(project.corpus / "test.jsonl", tiny.records(9, seed=5))
    with use_executor(Failing()), pytest.raises(runexp.RunError, match="no luck"):
        auto(steps=3)
    assert runexp.load(project.results / "auto" / "best").labels
    assert list(auto(steps=3).table.step) == ["lstm", "bert", "best"]
    assert "nothing more is trained" in caplog.text
    with pytest.raises(runexp.InputError, match="this search may replace it"):
        runexp.auto(project.corpus, results=project.results, models=[project.results / "auto/best"])


def test_other_data_starts_the_search_again(project, auto, launches):
    auto(steps=3)
    tiny.write_lines(project.corpus / "dev.jsonl", tiny.records(9, seed=5))
    auto(steps=3)
    assert launches == ["lstm", "bert"] * 2


class Stopping(InProcess):
    """As if Ctrl-C came while `bert` trained."""

    def launch(self, workspace, placement, stop):
        if workspace.read_job().step == "bert" and not workspace.read_job().quiet:
            raise KeyboardInterrupt
        return super().launch(workspace, placement, stop)


@pytest.mark.parametrize("split", ["train", "dev"])
def test_a_finished_best_stays_until_it_is_beaten_or_the_search_ends(project, auto, split):
    record = auto().path / "run.json"
    finished = record.read_bytes()
    tiny.write_lines(project.corpus / f"{split}.jsonl", tiny.records(41, seed=5))
    with use_executor(Stopping()), pytest.raises(KeyboardInterrupt):
        auto(steps=2)
    assert record.read_bytes() == finished
    auto(steps=2)
    assert json.loads(record.read_bytes())["splits"] != json.loads(finished)["splits"]


def test_a_better_model_replaces_best_before_the_search_ends(project, auto):
    best = auto(steps=2, model="nobody/bert").path
    before = runexp.results(best.parent).set_index("step").dev_f1["best"]
    tiny.write_lines(project.corpus / "train.jsonl", tiny.records(81, seed=5))
    with use_executor(Stopping()), pytest.raises(KeyboardInterrupt):
        auto()
    assert runexp.results(best.parent).set_index("step").dev_f1["best"] > before


def test_waiting_for_another_search_costs_no_budget(auto, monkeypatch, launches):
    from runexp.automl import budget
    from runexp.store.entries import Store

    lock, now, waited = Store.lock, budget.monotonic, [0]

    def slow_lock(store, key, step="", stop=None):
        waited[0] += 3600 * (step == "auto")
        return lock(store, key, step, stop)

    monkeypatch.setattr(Store, "lock", slow_lock)
    monkeypatch.setattr(budget, "monotonic", lambda: now() + waited[0])
    auto(steps=3)
    assert waited == [3600] and launches == ["lstm", "bert"]


def test_a_loaded_model_can_be_given(project, portfolio, auto):
    first = auto(model="nobody/bert")
    options = {"portfolio": portfolio(2, model="nobody/bert"), "results": project.results}
    table = runexp.auto(project.corpus, models=[first.model], name="next", **options).table
    assert table.set_index("step").dev_f1["given_best"] == first.table.dev_f1.max()


@pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")
def test_ctrl_c_leaves_the_best_so_far_and_the_command_resumes(real_project, portfolio):
    project, file = real_project, portfolio(more="run.checkpoint_steps = 1")
    file.write_text(file.read_text().replace("steps = 20", "steps = 100"))
    command = ("auto", "corpus", "--portfolio", file)
    with project.start(*command) as process:
        wait_until(project.checkpoints)
        process.send_signal(signal.SIGINT)
        notes = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and "The best model so far is results/auto/best" in notes
    assert runexp.load(project.results / "auto" / "best").predict(["Bo left Oakby"])[0].spans
    done = project.command(*command)
    assert done.returncode == 0 and "lstm: reused" in done.stderr and "resuming" in done.stderr
    assert "runexp predict results/auto/best" in done.stdout


def test_a_wrong_portfolio_is_cited(auto):
    with pytest.raises(runexp.InputError, match=r"portfolio.toml: candidates.bert.cots"):
        auto(more="cots = 1")


@pytest.mark.parametrize(
    ("budget", "seconds"), [("90s", 90), ("1h30m", 5400), ("2 minutes", 120), (1.5, 1.5)]
)
def test_budgets(budget, seconds):
    assert parse_budget(budget) == seconds


@pytest.mark.parametrize("budget", ["10", "soon", "0m", "-1m", "10ms", float("nan"), True])
def test_a_budget_that_is_no_time_is_refused(budget):
    with pytest.raises(runexp.InputError, match="Give a time"):
        parse_budget(budget)

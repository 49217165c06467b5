"""A language model as a step, against local servers that the tests script."""

import json
import re
import runpy
import shutil
import socket
import traceback
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import runexp
from runexp import Example, InputError, RunError, Span
from runexp.io.native import read_native
from runexp.records import Unknown
from runexp.store.cleaning import clean

SIMULATED = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "simulated_llm.py"))
completion, serving = SIMULATED["completion"], SIMULATED["serving"]
KEY = "sk-very/secret-0123456789"


def labelled(text):
    at = text.find("Oakby")
    return {"text": text, "spans": [{"start": at, "end": at + 5, "label": "city"}] * (at >= 0)}


def texts(n, start="text"):
    return [{"text": f"{start} {'abcdefghijklmnopqrstuvwxyz'[at] * 3} in Oakby"} for at in range(n)]


class Lab:
    """A server that finds Oakby unless `script` answers first, and a results folder."""

    def __init__(self, root):
        self.results, self.seen, self.script = root / "results", [], lambda text, body: None

    def __call__(self, body, headers):
        text = body["messages"][-1]["content"]
        self.seen.append((text, body, {name.lower(): value for name, value in headers.items()}))
        found = [{"text": "Oakby", "label": "city"}] * ("Oakby" in text)
        return self.script(text, body) or completion(json.dumps({"entities": found}))

    @property
    def asked(self):
        return [text for text, _, _ in self.seen]

    def table(self, **keys):
        llm = {"url": self.url, "model": "m", "retries": 0, **keys}
        return {"llm": llm, "labels": {"city": "a town"}}

    def run(self, data, models=None, more=None, **keys):
        manifest = {"name": "x", "models": models or {"llm": self.table(**keys)}, **(more or {})}
        return runexp.run(manifest, data=data, results=self.results).set_index("step")

    def step(self, name="llm"):
        return self.results / "x" / name

    def predicted(self, split, name="llm"):
        return read_native(self.step(name) / "predictions" / f"{split}.jsonl")

    def files_with(self, words, folder=None):
        files = (file for file in (folder or self.results).rglob("*") if file.is_file())
        return [file for file in files if words.encode() in file.read_bytes()]


@pytest.fixture
def lab(tmp_path):
    with serving(lab := Lab(tmp_path)) as lab.url:
        yield lab


def test_it_is_scored_loaded_and_asked_nothing_twice(lab):
    test = [labelled("to Oakby"), labelled("nowhere"), labelled("to Oakby"), labelled(" ")]
    assert lab.run({"test": test}).test_f1["llm"] == 1
    assert sorted(lab.asked) == ["nowhere", "to Oakby"]
    _, body, headers = lab.seen[0]
    assert "- city: a town" in body["messages"][0]["content"] and "authorization" not in headers
    assert body["response_format"]["type"] == "json_schema"
    shutil.rmtree(lab.step())
    assert any(removed for *_, removed in clean(lab.results, delete=True, unfinished=True))
    lab.run({"test": test}, {"other": lab.table(concurrency=1)})
    assert runexp.evaluate(lab.step("other"), test).f1 == 1 and len(lab.seen) == 2
    [found] = runexp.load(lab.step("other")).predict(["Oakby, Oakby"])
    assert [(span.start, span.text) for span in found.spans] == [(0, "Oakby"), (7, "Oakby")]
    with pytest.raises(InputError, match="cannot be exported"):
        runexp.export(lab.step("other"), lab.results / "out", check=test)


def test_a_bad_reply_is_unknown_wherever_it_goes(lab, tmp_path, caplog):
    whole = json.dumps({"entities": []})
    bad = {
        "cut Oakby": completion(whole, "length"),
        "refused Oakby": completion(None, refusal="No."),
        "broken Oakby": completion(whole[:-2]),
        "invented": completion('{"entities": [{"text": "Paris", "label": "city"}]}'),
    }
    lab.script = lambda text, body: bad.get(text)
    test = list(map(labelled, [*bad, "fine Oakby"]))
    models = {"llm": lab.table(), "list": {"lexicon": {"city": ["Oakby"]}}}
    vote = {"members": ["llm", "list"], "weights": [9, 1]}
    table = lab.run({"test": test}, models, {"ensembles": {"vote": vote}})
    unknown = [(Unknown(0, len(text)),) for text in list(bad)[:3]] + [(), ()]
    for name in ("llm", "vote"):
        assert [example.unknown for example in lab.predicted("test", name)] == unknown
    assert (table.test_recall["llm"], table.test_recall["vote"]) == (1 / 4, 1)
    metrics = json.loads((lab.step() / "metrics.json").read_bytes())
    assert metrics["llm"] == {"requests": 5, "failed": 0, "unusable": 3, "dropped_mentions": 1}
    assert metrics["test"]["unanswered"] == 3 and "3 of 5 replies" in caplog.text
    pool = [{"text": row["text"]} for row in test]
    runexp.predict(lab.step(), pool, tmp_path / "out.jsonl")
    assert [example.unknown for example in read_native(tmp_path / "out.jsonl")] == unknown
    assert len(lab.seen) == 5


def test_an_unanswered_text_is_no_dispute_and_its_score_says_so(lab, caplog):
    lab.script = lambda text, body: completion("[]" if text == "missed Oakby" else "?")
    lab.run({"dev": (dev := [labelled("missed Oakby"), labelled("lost Oakby")])})
    assert [task.text for task in runexp.audit(lab.step())] == ["missed Oakby"]
    scored = runexp.score(dev, lab.step() / "predictions" / "dev.jsonl")
    assert (scored.gold, scored.unanswered) == (2, 1) and "unknown in 1 record" in caplog.text


def test_a_sheet_says_what_is_unknown(lab, tmp_path):
    lab.script = lambda text, body: completion("?") if text == "lost" else None
    lab.run({"unlabelled": texts(1)})
    pool = pd.DataFrame({"text": ["lost", "empty", "Oakby"]})
    runexp.predict(lab.step(), pool, tmp_path / "out.csv", review=0.5)
    assert list(pd.read_csv(tmp_path / "out.csv").unknown.notna()) == [True, False, False]
    long = runexp.load(lab.step()).predict_frame(pool, long=True)
    assert dict(zip(long.text, long.unknown.notna(), strict=True)) == {"lost": 1, "Oakby": 0}


def test_select_asks_only_about_its_tasks_and_prefills_only_answers(lab, tmp_path):
    lab.run({"unlabelled": texts(1)})
    lab.script = lambda text, body: completion("?") if len(lab.seen) == 2 else None
    tasks = runexp.select(lab.step(), texts(20, "new"), tmp_path / "tasks.csv", n=1)
    assert len(lab.seen) == 2 and tasks[0].spans is None and not tasks[0].unknown
    assert "not prefilled" in pd.read_csv(tmp_path / "tasks.csv").note[0]
    tasks = runexp.select(lab.step(), texts(20, "other"), n=3)
    assert len(lab.seen) == 5 and [task.spans[0].text for task in tasks] == ["Oakby"] * 3


def test_a_failed_request_is_unknown_until_the_next_run(lab):
    data = {"test": [labelled(row["text"]) for row in texts(3)]}
    unlucky = data["test"][1]["text"]
    lab.script = lambda text, body: (503, {}, {}) if text == unlucky else None
    more = {"ensembles": {"vote": {"members": ["llm"]}}}
    assert list(lab.run(data, more=more).test_recall) == [2 / 3] * 2
    assert lab.predicted("test")[1].unknown
    lab.script = lambda text, body: None
    assert list(lab.run(data, more=more).test_recall) == [1, 1]
    assert sorted(Counter(lab.asked).values()) == [1, 1, 2]


def test_many_failures_stop_the_step_and_keep_the_replies(lab):
    lab.script = lambda text, body: (500, {}, "Overloaded") if len(lab.seen) > 3 else None
    with pytest.raises(RunError, match=r"no reply to 23 of 26 requests.*HTTP 500: Overloaded"):
        lab.run({"unlabelled": texts(26)}, concurrency=1)
    assert len(lab.seen) < 20
    lab.seen, lab.script = [], lambda text, body: None
    next((lab.results / ".store" / ".replies").iterdir()).write_text('{"cont')
    lab.run({"unlabelled": texts(26)})
    assert len(lab.seen) == 24


def test_a_rejected_parameter_is_left_out(lab):
    lab.script = lambda text, body: (400, {}, {}) if "response_format" in body else None
    lab.run({"unlabelled": texts(3)}, concurrency=1)
    assert all(example.spans for example in lab.predicted("unlabelled")) and len(lab.seen) == 5


def test_the_cap_covers_all_splits_and_doubts_take_its_second_half(lab, tmp_path):
    pool, test = texts(20), [labelled("a test in Oakby"), labelled("another")]
    data = {"dev": [labelled("dev Oakby")], "test": test, "unlabelled": pool}
    with pytest.raises(InputError, match="dev and test would take 3 requests"):
        lab.run(data, max_requests=2)
    assert not lab.seen
    splits = {"splits": ["unlabelled", "test"]}
    first = {"first": lab.table(max_requests=6) | splits}
    lab.run(data, first)
    known = [e.text for e in lab.predicted("unlabelled", "first") if not e.unknown]
    assert len(known) == 4 and sorted(lab.asked) == sorted([*known, "a test in Oakby", "another"])
    doubted = [row["text"] for row in pool if row["text"] not in known][:6]
    span = {"start": 0, "end": 4, "label": "city"}
    guesses = [r | {"spans": [span | {"score": 0.5 if r["text"] in doubted else 1}]} for r in pool]
    (file := tmp_path / "guesses.jsonl").write_text("\n".join(map(json.dumps, guesses)))
    second = lab.table(max_requests=12) | splits | {"doubts": "student"}
    models = {"llm": second, "student": {"predictions": {"unlabelled": file}}}
    # The same texts are asked whether or not the first half is in the cache.
    for _ in range(2):
        lab.run(data, models)
        answered = {e.text for e in lab.predicted("unlabelled") if not e.unknown}
        assert answered == {*known, *doubted} and len(lab.seen) == 12
        lab.seen, lab.results = [], tmp_path / "fresh"


def test_a_loaded_model_keeps_to_its_cap(lab):
    lab.run({"unlabelled": texts(1)}, max_requests=2)
    model = runexp.load(lab.step())
    with pytest.raises(InputError, match="need 3 requests"):
        model.predict(["a", "b", "c"])
    assert len(lab.seen) == 1 and len(model.predict(["a", "b"])) == 2
    with pytest.raises(InputError, match="leaves 0"):
        model.predict(["a", "c"])


def test_a_long_text_loses_only_the_window_that_failed(lab):
    text = "".join(f"Day {n} was spent in Oakby. " for n in range(20))
    lab.script = lambda window, body: completion("{") if "Day 9 was" in window[10:-10] else None
    lab.run({"unlabelled": [{"text": text}]}, window=100)
    [found] = lab.predicted("unlabelled")
    [gap] = found.unknown
    every = [Span(at, at + 5, "city", 1.0) for at in range(len(text)) if text[at:][:5] == "Oakby"]
    assert list(found.spans) == [span for span in every if not gap.covers(span)]
    assert "Day 9 was" in text[gap.start : gap.end] and len(found.spans) > 15
    assert all(window in text and len(window) <= 100 for window in lab.asked)


def test_examples_come_from_train_and_stay_in_the_results(lab, tmp_path, caplog):
    train = [labelled("private Oakby"), labelled("scored Oakby")]
    train.append(labelled("half Oakby") | {"partial": True})
    lab.run({"train": train, "dev": [labelled("dev Oakby")], "test": train[1:2]})
    answer = '{"entities": [{"text": "Oakby", "label": "city"}]}'
    runexp.load(lab.step()).predict(["new"])
    for text, body, _ in lab.seen:
        assert [m["content"] for m in body["messages"][1:]] == ["private Oakby", answer, text]
    shipped = shutil.copytree(lab.step() / "model", tmp_path / "shipped")
    assert not lab.files_with("private", lab.step())
    runexp.load(shipped).predict(["new"])
    assert len(lab.seen[-1][1]["messages"]) == 2 and "without its examples" in caplog.text


def test_only_the_manifest_decides_what_goes_where(lab, monkeypatch):
    with serving(other := Lab(lab.results)) as elsewhere:
        for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, elsewhere)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"OPENAI_{name}", "ambient")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: ambient\nAuthorization: ambient")
        lab.run({"unlabelled": texts(1)})
        assert "ambient" not in str(lab.seen[0][2])
        lab.script = lambda text, body: (307, {"Location": f"{elsewhere}/chat/completions"}, {})
        with pytest.raises(InputError, match="Redirects are not followed"):
            lab.run({"unlabelled": texts(2)})
    assert not other.seen


def test_an_echoed_key_reaches_nothing(lab, monkeypatch, caplog):
    monkeypatch.setenv("MY_KEY", f"{KEY}\n")
    echoes = iter([(500, {}, {"error": {"message": KEY}}), (200, {}, KEY), completion(KEY)])
    lab.script = lambda text, body: next(echoes, (401, {}, {"error": {"message": f"Bad {KEY}"}}))
    lab.run({"unlabelled": texts(3)}, key_env="MY_KEY")
    assert lab.seen[0][2]["authorization"] == f"Bearer {KEY}"
    with pytest.raises(InputError, match=r"HTTP 401: Bad \*\*\*\. Check the key in MY_KEY") as bad:
        lab.run({"unlabelled": texts(3)}, key_env="MY_KEY", retries=5)
    assert "secret-0" not in caplog.text + "".join(traceback.format_exception(bad.value))
    assert not lab.files_with("secret-0")


def test_a_strangers_folder_sends_nothing_until_its_url_is_named(lab, tmp_path, monkeypatch):
    lab.run({"unlabelled": texts(1)}, key_env="MY_KEY")
    monkeypatch.setenv("RUNEXP_CACHE", str(tmp_path / "another user"))
    with pytest.raises(InputError, match=f"the value of MY_KEY to {lab.url}"):
        runexp.load(lab.step())
    monkeypatch.setenv("RUNEXP_TRUST_URL", lab.url)
    assert runexp.load(lab.step()).predict(["Oakby"])[0].spans


def test_a_server_that_is_down_is_not_retried(lab):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        with pytest.raises(RunError, match=r"cannot be reached.*Start the server"):
            lab.run({"unlabelled": texts(9)}, url=url, retries=1000)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('llm = { model = "m" }', "url"),
        ('llm = { url = "http://me:s3cret@127.0.0.1/v1", model = "m" }', "no password"),
        ('llm = { url = "http://127.0.0.1/v1?key=s3cret", model = "m" }', "no password"),
        ('llm = { url = "127.0.0.1:80", model = "m" }', "address of the API"),
        ('llm = { url = "URL", model = "m", key_env = "sk_s3cret" }', "environment variable"),
        ('llm = { url = "URL", model = "m", api_key = "s3cret" }', "api_key"),
        ('llm = { url = "URL", model = "m" }\nsplits = "dev"', "can predict only unlabelled"),
        ('patterns.city = "Oakby"', "does nothing without `llm`"),
        ('llm = { url = "URL", model = "m", max_requests = 2 }', None),
    ],
)
def test_the_plan_sends_nothing(lab, tmp_path, cli, keys, message):
    (tmp_path / "texts.jsonl").write_text("\n".join(map(json.dumps, texts(5))))
    head = '[data]\nunlabelled = "texts.jsonl"\n[models.llm]\nlabels.city = "a town"\n'
    (manifest := tmp_path / "x.toml").write_text(head + keys.replace("URL", lab.url))
    status, printed, error = cli("plan", manifest, "--results", lab.results)
    assert not lab.seen and "s3cret" not in error
    if message:
        assert status == 2 and message in error
    else:
        # Each request has some 350 characters of instructions.
        assert re.search(r"2 requests \(the cap is 2\), with about 1[5-9]\d tokens", printed)
        assert "it asks about 2 of 5" in printed


def test_the_simulated_teacher_has_the_faults_that_it_says(lab):
    spans = (Span(0, 3, "a"), Span(4, 7, "b"))
    gold = [Example(str(n), f"Ada Elm {n}", spans) for n in range(300)]
    teacher = SIMULATED["Teacher"](gold, limited=0, broken=0, invented=0)
    replies = [teacher({"messages": [{"content": e.text}]}, {})[2]["choices"][0] for e in gold]
    given = [e for r in replies for e in json.loads(r["message"]["content"])["entities"]]
    right = sum(e["label"] == {"Ada": "a", "Elm": "b"}[e["text"]] for e in given)
    assert (len(given) / 600, right / 600) == pytest.approx((0.75, 0.65), abs=0.04)
    with serving(teacher := SIMULATED["Teacher"](gold, limited=1)) as url:
        lab.run({"test": gold[:3]}, {"llm": SIMULATED["model_table"](url, "ab")})
    assert teacher.refused == teacher.answered == Counter(e.text for e in gold[:3])

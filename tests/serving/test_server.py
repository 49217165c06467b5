"""A real server on loopback, and the batcher beneath it."""

import asyncio
import http.client
import json
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psutil
import pytest
import uvicorn

import runexp
import tiny
from project import wait_until
from runexp.io.native import to_record
from runexp.models.base import Predictor
from runexp.models.neural_predictor import NeuralPredictor
from runexp.serving import server as serving
from runexp.serving.batching import BATCH_CHARACTERS, Batcher

TEXTS = ["", "Bo 🙂 left 青川市", *(record["text"] for record in tiny.records(30, 7))]
# A model that holds the text "wait" until the file `go` exists.
HELD = """
import pathlib, time, runexp
from runexp.models.base import Predictor
class Held(Predictor):
    labels = ()
    def predict_batch(self, examples):
        while examples[0].text == "wait" and not pathlib.Path("go").exists():
            pathlib.Path("held").touch()
            time.sleep(0.01)
        return [runexp.Example(example.id, example.text, ()) for example in examples]
runexp.serve(runexp.Model(Held()), port=0, max_requests=1)
"""


@contextmanager
def started(*arguments, **options):
    line = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, int(process.stderr.readline().rpartition(":")[2])
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(released):
    limits = "--max-texts=40", "--max-characters=2000"
    with started("-m", "runexp", "serve", released / "onnx", "--port=0", *limits) as running:
        yield running


def ask(port, body=None, path="/predict", **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        sent = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, sent, headers)
        answer = connection.getresponse()
        content = answer.read().decode()
    return answer.status, content if path in ("/", "/docs") else json.loads(content)


def spans_of(record):
    return [(span["start"], span["end"], span["label"]) for span in record["spans"]]


def test_concurrent_requests_each_get_the_spans_of_predict(server, released):
    expected = list(map(to_record, runexp.load(released / "onnx").predict(TEXTS)))
    assert ask(server[1], {"texts": TEXTS}) == (200, {"results": expected})
    with ThreadPoolExecutor(16) as clients:
        answers = clients.map(lambda text: ask(server[1], {"texts": [text]})[1], TEXTS)
    assert [spans_of(a["results"][0]) for a in answers] == list(map(spans_of, expected))
    assert any(map(spans_of, expected))


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"text": "Bo"}, 422, "texts"),
        ({"texts": "Bo"}, 422, "texts"),
        ({"texts": ["Bo", None]}, 422, "texts.1"),
        (b'{"texts": ["\\ud83d"]}', 422, "JSON"),
        (b'{"texts": ["\xff"]}', 422, "UTF-8"),
        (b"[" * 5000, 422, "JSON"),
        ({"texts": ["a"] * 41}, 413, "40 texts"),
        ({"texts": ["a" * 2001]}, 413, "2,000 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_told_why_and_harms_no_other(server, body, status, words):
    answer = ask(server[1], body)
    assert answer[0] == status and words in answer[1]["detail"]
    assert ask(server[1], {"texts": []}) == (200, {"results": []})


def test_a_large_body_is_refused_before_it_is_sent(server):
    assert ask(server[1], b"", **{"Content-Length": str(10**9)})[0] == 413


def test_it_listens_on_loopback_and_describes_itself(server):
    process, port = server
    listening = [c for c in psutil.Process(process.pid).net_connections() if c.status == "LISTEN"]
    assert [c.laddr.ip for c in listening] == ["127.0.0.1"]
    assert ask(port, path="/health") == (200, {"status": "ok", "labels": ["LOC", "PER"]})
    assert "413" in ask(port, path="/openapi.json")[1]["paths"]["/predict"]["post"]["responses"]
    page = ask(port, path="/")[1]
    assert "<textarea" in page and "://" not in page and "innerHTML" not in page
    assert "old/onnx" in page and "<mark>LOC</mark> <mark>PER</mark>" in page


def test_the_docs_describe_the_api_and_load_nothing(server):
    status, page = ask(server[1], path="/docs")
    assert status == 200 and not any(tag in page for tag in ("<script", "src=", 'href="http'))
    assert all(words in page for words in ("POST /predict", "Over 40 texts", "list of FoundSpan"))


def test_a_port_in_use_is_wrong_input(server, rules, cli):
    status, _, message = cli("serve", rules, "--port", server[1])
    assert status == 2 and "another --host or --port" in message


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_a_full_queue_gets_503_and_sigterm_finishes_what_is_in_hand(tmp_path):
    with started("-c", HELD, cwd=tmp_path) as (process, port), ThreadPoolExecutor() as client:
        held = client.submit(ask, port, {"texts": ["wait"]})
        wait_until((tmp_path / "held").exists)
        assert ask(port, {"texts": ["more"]})[0] == 503 and ask(port, path="/health")[0] == 200
        process.send_signal(signal.SIGTERM)
        wait_until(lambda: is_closed(port))
        (tmp_path / "go").touch()
        assert held.result()[0] == 200 and process.wait(60) == 0


class Picky(Predictor):
    labels = ("<i>",)

    def __init__(self):
        self.batches = []

    def predict_batch(self, examples):
        self.batches.append(texts := [example.text for example in examples])
        if "bad" in texts:
            raise runexp.InputError("a bad text")
        if "bug" in texts:
            raise KeyError("a plugin's own words")
        return examples


def together(*requests):
    async def send():
        batcher = Batcher(runexp.Model(model))
        return await asyncio.gather(*map(batcher.predict, requests), return_exceptions=True)

    model = Picky()
    return asyncio.run(send()), model.batches


def test_requests_share_a_batch_and_a_failure_reaches_only_its_own():
    (first, failed, last), batches = together(["a", "b"], ["c", "bad"], ["d"])
    assert batches[0] == ["a", "c", "d", "b", "bad"] and isinstance(failed, runexp.InputError)
    assert [example.text for example in first + last] == ["a", "b", "d"]


def test_a_small_request_does_not_wait_for_all_of_a_large_one():
    (large, _), batches = together(["x" * (BATCH_CHARACTERS // 2)] * 9, ["small"])
    assert "small" in batches[0] and len(batches) > 3
    assert [example.id for example in large] == list(map(str, range(9)))


LONG = " ".join(TEXTS)


class Gate:
    """Logs each batch of windows as "long" or "short", and holds the first until it is opened."""

    def __init__(self, monkeypatch):
        self.log, self.opened = [], threading.Event()
        monkeypatch.setattr("runexp.serving.batching.BATCH_CHARACTERS", 200)
        initialise = NeuralPredictor.__post_init__

        def watch(predictor):
            initialise(predictor)
            score = predictor.scorer

            def scorer(windows):
                self.log.append("short" if "".join(windows[0].pieces).strip() == "Bo" else "long")
                assert self.opened.wait(60)
                return score(windows)

            predictor.scorer, predictor._splitter.positions = scorer, 64

        monkeypatch.setattr(NeuralPredictor, "__post_init__", watch)


@pytest.mark.parametrize("name", ["onnx", "vote"])
def test_a_short_text_goes_between_the_windows_of_a_long_one(released, monkeypatch, name):
    gate, model = Gate(monkeypatch), runexp.load(released / name, max_length=64)

    async def send():
        batcher = Batcher(model)
        long = asyncio.create_task(batcher.predict([LONG]))
        await asyncio.to_thread(wait_until, lambda: gate.log)
        short = asyncio.create_task(batcher.predict(["Bo"]))
        await asyncio.to_thread(wait_until, lambda: len(batcher._turn.queue) == 2)
        gate.opened.set()
        return await long + await short

    answers = asyncio.run(send())
    assert gate.log[:2] == ["long", "short"] and gate.log.count("long") > 2
    assert answers == model.predict([LONG]) + model.predict(["Bo"]) and answers[0].spans


def test_long_and_short_texts_of_one_request_keep_their_order():
    texts = ["a", "b" * (BATCH_CHARACTERS + 1), "c", "d" * (BATCH_CHARACTERS + 1)]
    assert [example.text for example in together(texts)[0][0]] == texts


@contextmanager
def in_thread(model, max_requests=8):
    app = serving._app(model, "<u>", 100, 100_000, max_requests)
    running = uvicorn.Server(serving._config(app))
    with serving._listen("127.0.0.1", 0) as listener, ThreadPoolExecutor(1) as thread:
        stopped = thread.submit(running.run, [listener])
        try:
            yield listener.getsockname()[1]
        finally:
            running.should_exit = True
            stopped.result(60)


@pytest.mark.parametrize("texts", [[LONG], [LONG[:200]] * 9], ids=["long", "many"])
def test_the_work_of_a_client_that_has_gone_is_dropped(released, monkeypatch, texts):
    gate, model = Gate(monkeypatch), runexp.load(released / "onnx", max_length=64)
    with in_thread(model, max_requests=1) as port:
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as leaving:
            leaving.request("POST", "/predict", json.dumps({"texts": texts}))
            wait_until(lambda: gate.log)
        wait_until(lambda: ask(port, {"texts": []})[0] == 200, 30)
        gate.opened.set()
        assert ask(port, {"texts": ["Bo"]})[0] == 200
    served = gate.log.count("long")
    gate.log.clear()
    model.predict(texts[:1])
    # The batch that had begun is finished: one of windows, or one of short texts.
    assert served == (1 if texts == [LONG] else gate.log.count("long"))


HEALTH = b"GET /health HTTP/1.1\r\nHost: here\r\n"


@pytest.mark.parametrize(
    "sent", [b"", HEALTH, HEALTH + b"\r\n" + HEALTH], ids=["none", "half", "next"]
)
def test_a_connection_with_unfinished_headers_is_closed(monkeypatch, sent):
    monkeypatch.setattr(serving, "UPLOAD_SECONDS", 0.2)
    with (
        in_thread(runexp.Model(Picky())) as port,
        socket.create_connection(("127.0.0.1", port), 60) as client,
    ):
        client.sendall(sent)
        if b"\r\n\r\n" in sent:
            first = http.client.HTTPResponse(client)
            first.begin()
            assert first.status == 200 and first.read()
            # Any byte stops uvicorn's own timer for idle connections.
            client.sendall(b"X")
        assert client.recv(1000) == b""


def test_a_failure_of_the_model_is_a_500_in_words_and_labels_stay_text(caplog):
    with in_thread(runexp.Model(Picky())) as port:
        status, answer = ask(port, {"texts": ["bug"]})
        page = ask(port, path="/")[1]
    assert status == 500 and "server's log" in answer["detail"]
    assert "a plugin's own words" in caplog.text
    assert "&lt;i&gt;" in page and "&lt;u&gt;" in page

"""A simulated language model: a local server that answers from a corpus's gold, with mistakes.

python benchmarks/simulated_llm.py DIR [--results DIR]

It prints the simulated teacher's own test F1, through runexp's client. No real model is involved.
"""

import argparse
import json
import tempfile
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from typing import Any

import runexp
from runexp import Example
from runexp.api.registry import installed
from runexp.data.corpus import load_corpus
from runexp.data.settings import DataSettings
from runexp.records import labels_of

# A status, headers, and a JSON value or the body's own text.
Response = tuple[int, dict[str, str], Any]


def completion(content: str | None, finish_reason: str = "stop", **fields: Any) -> Response:
    message = {"role": "assistant", "content": content, **fields}
    return 200, {}, {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}


class Teacher:
    """Its mistakes are seeded by the text, so every run gets the same answers.

    `dropped`, `mislabelled` are shares of each text's distinct mentions, since a client marks a
    mention wherever it stands. The others are shares of the texts.
    """

    def __init__(
        self,
        gold: Iterable[Example],
        *,
        dropped: float = 0.25,
        mislabelled: float = 0.10,
        limited: float = 0.05,
        broken: float = 0.02,
        invented: float = 0.05,
    ) -> None:
        self.gold = {example.text: example for example in gold}
        self.labels = labels_of(self.gold.values())
        self.dropped, self.mislabelled = dropped, mislabelled
        self.limited, self.broken, self.invented = limited, broken, invented
        # How often each text was answered, and how often it got a 429.
        self.answered: Counter[str] = Counter()
        self.refused: Counter[str] = Counter()

    def __call__(self, body: dict[str, Any], headers: Mapping[str, str]) -> Response:
        text = body["messages"][-1]["content"]
        source = Random(text)
        if source.random() < self.limited and not self.refused[text]:
            self.refused[text] += 1
            return 429, {"Retry-After": "0.05"}, {"error": {"message": "Rate limit reached"}}
        self.answered[text] += 1
        entities = []
        for mention, label in self._mentions(text):
            luck, others = source.random(), [other for other in self.labels if other != label]
            if luck >= self.dropped:
                is_wrong = others and luck < self.dropped + self.mislabelled
                given = source.choice(others) if is_wrong else label
                entities.append({"text": mention, "label": given})
        if source.random() < self.invented:
            entities.append({"text": "Zzyzx Quuxamine", "label": source.choice(self.labels)})
        content = json.dumps({"entities": entities}, ensure_ascii=False)
        return completion(content[:-3] if source.random() < self.broken else content)

    def _mentions(self, text: str) -> Iterable[tuple[str, str]]:
        """The gold's distinct mentions in a text, or in a window of one."""
        whole = self.gold.get(text) or next(e for e in self.gold.values() if text in e.text)
        start = whole.text.index(text)
        spans = (s for s in whole.spans or () if start <= s.start and s.end <= start + len(text))
        return dict.fromkeys((whole.text[s.start : s.end], s.label) for s in spans)


@contextmanager
def serving(respond: Any) -> Iterator[str]:
    """Serve `respond(body, headers)`, such as a `Teacher`, on loopback. Yields the API's URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_chat = self.path == "/v1/chat/completions"
            status, headers, reply = respond(body, self.headers) if is_chat else (404, {}, {})
            data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def read_corpus(folder: str | Path) -> dict[str, list[Example]]:
    return load_corpus(DataSettings(corpus=str(folder)), installed().formats()).splits


def model_table(url: str, labels: Iterable[str], **keys: Any) -> dict[str, Any]:
    """The [models.NAME] table for a simulated server. `keys` are those of `llm`."""
    described = {label: f"a mention of {label}" for label in labels}
    return {"llm": {"url": url, "model": "simulated", **keys}, "labels": described}


def teacher_f1(test: list[Example], results: str | Path) -> float:
    """The simulated teacher's own F1 on these records, from 0 to 1."""
    with serving(teacher := Teacher(test)) as url:
        models = {"llm": model_table(url, teacher.labels, max_requests=10**9)}
        manifest = {"name": "simulated", "models": models}
        return float(runexp.run(manifest, data={"test": test}, results=results).test_f1.iloc[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--results")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        f1 = teacher_f1(read_corpus(given.corpus)["test"], given.results or scratch)
    print(f"The simulated teacher's test F1: {100 * f1:.2f}")


if __name__ == "__main__":
    main()

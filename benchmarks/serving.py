"""How fast `runexp serve` answers beside `runexp predict`, and how much memory each holds.

python benchmarks/serving.py speed MODEL FILE [--clients 32] [--requests 100000] [--texts 1]
python benchmarks/serving.py wait MODEL FILE
python benchmarks/serving.py memory MODEL FILE [--rows 100000]

The texts of FILE are repeated as needed. A table's memory is that of all its processes, sampled
ten times a second.
"""

import argparse
import asyncio
import csv
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter, sleep
from typing import Any

import psutil

import runexp
from runexp.api.registry import installed
from runexp.io.files import read_examples
from runexp.io.native import to_record

COMMAND = (sys.executable, "-m", "runexp")
LONG_CHARACTERS = 99_000
# Its seconds, its texts and its body.
Answer = tuple[float, Sequence[str], bytes]


async def _client(port: int, requests: Iterator[Sequence[str]], answers: list[Answer]) -> None:
    """Bare HTTP on one connection, since the clients share the server's cores."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for texts in requests:
        body, began = json.dumps({"texts": texts}).encode(), perf_counter()
        head = f"POST /predict HTTP/1.1\r\nHost: here\r\nContent-Length: {len(body)}\r\n\r\n"
        writer.write(head.encode() + body)
        headers = (await reader.readuntil(b"\r\n\r\n")).lower()
        answer = await reader.readexactly(int(headers.split(b"content-length:")[1].split()[0]))
        answers.append((perf_counter() - began, texts, answer))
    writer.close()


def _spans(record: dict[str, Any]) -> list[tuple[int, int, str]]:
    return [(span["start"], span["end"], span["label"]) for span in record["spans"]]


def speed(
    model: Path, texts: Sequence[str], clients: int, requests: int, size: int = 1
) -> dict[str, float]:
    loaded, answers = runexp.load(model), list[Answer]()
    expected = {example.text: _spans(to_record(example)) for example in loaded.predict(texts)}
    groups = [texts[at : at + size] for at in range(0, len(texts), size)]

    def predict() -> float:
        began = perf_counter()
        loaded.predict(texts)
        return len(texts) / (perf_counter() - began)

    async def ask(number: int) -> float:
        waiting, began = islice(cycle(groups), number), perf_counter()
        await asyncio.gather(*(_client(port, waiting, answers) for _ in range(clients)))
        return number * len(texts) / len(groups) / (perf_counter() - began)

    line = [*COMMAND, "serve", str(model), "--port=0"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            port = int(server.stderr.readline().rpartition(":")[2])
            rounds = [(predict(), asyncio.run(ask(len(groups)))) for _ in range(3)]
            early = psutil.Process(server.pid).memory_info().rss
            asyncio.run(ask(max(0, requests - len(answers))))
            late = psutil.Process(server.pid).memory_info().rss
        finally:
            server.terminate()
    alone, served = map(statistics.median, zip(*rounds, strict=True))
    waits = statistics.quantiles((1000 * seconds for seconds, _, _ in answers), n=100)
    results = (zip(asked, json.loads(body)["results"], strict=True) for _, asked, body in answers)
    found = ((text, _spans(record)) for pairs in results for text, record in pairs)
    return {
        "predict, texts/s": alone,
        "serve, texts/s": served,
        "share": served / alone,
        "median, ms": waits[49],
        "99th percentile, ms": waits[98],
        "requests": len(answers),
        "with other spans": sum(spans != expected[text] for text, spans in found),
        "MB after three rounds": early / 1e6,
        "MB at the end": late / 1e6,
    }


def wait(model: Path, texts: Sequence[str]) -> dict[str, float]:
    """The server's CPU seconds for which one text waits, again and again, behind a long one."""
    long = " ".join(islice(cycle(texts), LONG_CHARACTERS))[:LONG_CHARACTERS]
    answers, waits = list[Answer](), list[float]()

    def used() -> float:
        return float(sum(psutil.Process(server.pid).cpu_times()[:2]))

    async def ask() -> None:
        first = asyncio.create_task(_client(port, iter([[long]]), answers))
        await asyncio.sleep(0.05)
        while not first.done():
            before = used()
            await _client(port, iter([texts[:1]]), [])
            waits.append(used() - before)

    line = [*COMMAND, "serve", str(model), "--port=0"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            port = int(server.stderr.readline().rpartition(":")[2])
            asyncio.run(ask())
        finally:
            server.terminate()
    expected = to_record(runexp.load(model).predict([long])[0])
    return {
        "median wait, CPU s": statistics.median(waits),
        "longest wait, CPU s": max(waits),
        "requests": len(waits),
        "long text's spans": len(expected["spans"]),
        "equal to predict's": json.loads(answers[0][2])["results"] == [expected],
    }


def memory(model: Path, texts: Sequence[str], rows: int) -> dict[str, float]:
    peaks = {}
    for number in (rows, 10 * rows):
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "in.csv").open("w", encoding="utf-8-sig", newline="") as file:
                table = enumerate(islice(cycle(texts), number))
                csv.writer(file).writerow(["order", "text"])
                csv.writer(file).writerows(table)
            line = [*COMMAND, "predict", str(model), file.name, "-o", f"{folder}/out.csv"]
            began, command, peak = perf_counter(), psutil.Popen(line), 0
            while command.poll() is None:
                sleep(0.1)
                with suppress(psutil.NoSuchProcess):
                    processes = [command, *command.children(recursive=True)]
                    peak = max(peak, sum(process.memory_info().rss for process in processes))
            peaks[f"rows/s for {number:,}"] = number / (perf_counter() - began)
        if command.returncode:
            sys.exit("the prediction failed")
        peaks[f"MB for {number:,} rows"] = peak / 1e6
    return peaks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "wait", "memory"])
    parser.add_argument("model", type=Path)
    parser.add_argument("file", type=Path)
    for name, default in {"clients": 32, "requests": 100_000, "rows": 100_000, "texts": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    texts = [example.text for example in read_examples(given.file, installed().formats())]
    if given.measure == "speed":
        figures = speed(given.model, texts, given.clients, given.requests, given.texts)
    elif given.measure == "wait":
        figures = wait(given.model, texts)
    else:
        figures = memory(given.model, texts, given.rows)
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
